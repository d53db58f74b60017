"""Keep other websites, and other users of the machine, away from a page that can move mail."""

import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from flask import Flask, abort, redirect, request
from werkzeug import Response

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would have no Origin
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NO_TOKEN = (
    "Open the whole address that spamnb web printed, with its token. The token changes each time "
    "that it starts, so an old address no longer works. To keep one, set SPAMNB_TOKEN."
)


def protect(app: Flask, token: str, names: Collection[str]) -> None:
    """Make every request prove its host and its token, and every change its form's key.

    `names` are the host names, other than localhost, by which the page may be asked for.
    """
    # Another website can make a browser send the cookie, but cannot read the key in our forms.
    cookie = _derived(token, "cookie")
    form_key = _derived(token, "form")
    cookie_name = "spamnb-" + _derived(token, "name")[:8]
    app.jinja_env.globals["form_key"] = form_key

    @app.before_request
    def check() -> Response | None:
        """Refuse a request, or trade its token for the cookie, or with None let it pass."""
        if not _is_our_host(request.headers.get("Host", ""), names):
            abort(
                403, "This page is not known by that name. Use the address that spamnb web printed."
            )
        if request.endpoint == "static":
            return None
        if request.method == "GET" and _is_same(request.args.get("token", ""), token):
            response = redirect("/")  # which takes the token out of the address bar
            response.set_cookie(cookie_name, cookie, httponly=True, samesite="Lax")
            return response
        if not _is_same(request.cookies.get(cookie_name, ""), cookie):
            abort(403, _NO_TOKEN)
        if request.method not in ("GET", "HEAD"):
            is_ours = request.headers.get("Origin") in (None, f"http://{request.host}")
            if not (is_ours and _is_same(request.form.get("key", ""), form_key)):
                abort(403, "That request did not come from this page. Reload it, and try again.")
        return None

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _is_our_host(header: str, names: Collection[str]) -> bool:
    """Say whether a Host header gives one of our names, or a bare address.

    Another website can point its own name at this machine, but cannot claim a bare address.
    """
    try:
        host = urlsplit("//" + header).hostname or ""
        if host not in ("localhost", *map(str.lower, names)):
            ipaddress.ip_address(host)  # which raises for any other name
    except ValueError:
        return False
    return True


def _derived(token: str, purpose: str) -> str:
    """Derive a secret for one purpose, from which the token cannot be recovered."""
    return hmac.new(token.encode(errors="replace"), purpose.encode(), hashlib.sha256).hexdigest()


def _is_same(given: str, wanted: str) -> bool:
    """Compare secrets in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode(errors="replace"))
