"""Talking to an OAuth server: the device flow of RFC 8628, and renewal. tokens.py keeps the result.

oauthlib writes and reads the token endpoint's messages. They go by http.client, which follows no
redirect, so a token reaches no address but the one in the config.
"""

import http.client
import json
import re
import shlex
import ssl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode, urlsplit

from oauthlib.oauth2 import DeviceClient, OAuth2Error

from spamnb import imapurl
from spamnb.config import Config, OAuth
from spamnb.errors import ConfigError
from spamnb.mailbox import LoginRefused, MailboxError, Throttled, Unreachable
from spamnb.mailbox.imap import providers, tls

_TIMEOUT_SECONDS = 20
_MOST_BYTES = 1 << 20
_SHOWN_CHARS = 300
_TELLING_CHARS = 12  # of a token, in a row
_LONGEST_WAIT_SECONDS = 86400
_USUAL_LIFETIME_SECONDS = 3600
_POLL_SECONDS = 5  # the RFC's default interval, and what it adds for each slow_down
_PASSING = ("temporarily_unavailable", "server_error")
_ENDED = ("invalid_grant", "interaction_required", "login_required", "consent_required")
_CHECK_THE_APP = (
    "check the client id, and that its app allows public client flows and your kind of account"
)


class Tokens(NamedTuple):
    """What a sign-in or a renewal gave."""

    access: str
    refresh: str
    issued: float  # by our clock
    lifetime: float  # of the access token, in seconds


def settings_of(account: Config) -> OAuth:
    """Return an account's OAuth settings, with its provider's for those that it leaves out."""
    assert account.oauth and account.url
    host = imapurl.parse(account.url).host
    provider = providers.of_host(host)
    settings = account.oauth
    if provider and provider.oauth:
        settings = provider.oauth._replace(**settings.given())
    if not all(settings):
        raise ConfigError(
            f"only Microsoft's OAuth is built in; for {host}, give the account "
            "oauth = { client_id = …, scope = …, device_url = …, token_url = … } in the config"
        )
    return settings


def login_command(account: Config) -> str:
    return f"spamnb login {shlex.quote(account.name)}"


def sign_in(account: Config, show: Callable[[str, str], None]) -> Tokens:
    """Have `show` tell the owner an address and a code, and wait until they have signed in."""
    settings = settings_of(account)
    try:
        asked = urlencode({"client_id": settings.client_id, "scope": settings.scope})
        offer = _post(settings.device_url, asked, account)
        try:
            request = DeviceClient(settings.client_id).prepare_request_body(
                offer["device_code"], include_client_id=True
            )
            interval = max(float(offer.get("interval", _POLL_SECONDS)), 0.1)
            deadline = time.monotonic() + float(offer["expires_in"])
            address, code = offer["verification_uri"], offer["user_code"]
        except (KeyError, TypeError, ValueError):
            raise MailboxError(f"{settings.device_url} gave no code; check device_url") from None
        show(address, code)
        tokens = _poll(account, request, interval, deadline)
    except _Declined as declined:
        if declined.code in ("access_denied", "authorization_declined"):
            cure = (
                "if that was not you, your organisation may have to consent, "
                "or may forbid the device flow, and then only a token_command will do"
            )
        else:
            cure = _CHECK_THE_APP
        raise LoginRefused(f"the sign-in was refused ({declined.shown()}); {cure}") from None
    if not tokens.refresh:
        raise LoginRefused("the sign-in cannot be renewed; add offline_access to the oauth scope")
    return tokens


def renewed(account: Config, old: Tokens) -> Tokens:
    """Exchange a refresh token for new tokens. The old one may then be spent."""
    settings = settings_of(account)
    request = DeviceClient(settings.client_id).prepare_refresh_body(
        refresh_token=old.refresh, scope=settings.scope, client_id=settings.client_id
    )
    try:
        new = _tokens_for(request, account)
    except _Declined as declined:
        said = declined.shown(without=old.refresh)
        if declined.code in _ENDED:
            problem = f"the sign-in has expired or was revoked ({said});"
        else:
            problem = f"the sign-in cannot be renewed ({said}); {_CHECK_THE_APP}, and then"
        raise LoginRefused(f"{problem} run: {login_command(account)}") from None
    return new._replace(refresh=new.refresh or old.refresh)


class _Declined(Exception):
    """The server answered with one of OAuth's errors."""

    def __init__(self, answer: dict[str, Any]) -> None:
        self.code = str(answer["error"])
        why = str(answer.get("error_description") or "").strip().splitlines()[:1]
        self._said = ": ".join([self.code, *why])

    def shown(self, without: str = "") -> str:
        """Return the start of what the server said, less any echo of a token, whole or in part."""
        pieces = _pieces(without) | _pieces(quote_plus(without))
        said = self._said.replace(without, "***") if without else self._said
        said = re.sub(r"\S+", lambda word: "***" if _pieces(word[0]) & pieces else word[0], said)
        return said[:_SHOWN_CHARS]


def _pieces(text: str) -> set[str]:
    return {text[end - _TELLING_CHARS : end] for end in range(_TELLING_CHARS, len(text) + 1)}


def _poll(account: Config, request: str, interval: float, deadline: float) -> Tokens:
    """Ask for the tokens until the owner has signed in, or the code has expired."""
    while time.monotonic() + interval < deadline:
        time.sleep(interval)
        try:
            return _tokens_for(request, account)
        except Unreachable as error:
            named = error.seconds if isinstance(error, Throttled) else 0
            interval = max(2 * interval, named)  # RFC 8628 asks for the doubling
            if time.monotonic() + interval >= deadline:
                raise
        except _Declined as declined:
            if declined.code == "expired_token":
                break
            if declined.code == "slow_down":
                interval += _POLL_SECONDS
            elif declined.code != "authorization_pending":
                raise
    raise LoginRefused("the code expired before the sign-in was complete; run this again")


def _tokens_for(request: str, account: Config) -> Tokens:
    """Put a request to the token endpoint."""
    settings = settings_of(account)
    issued = time.time()
    answer = _post(settings.token_url, request, account)
    with suppress(OAuth2Error, TypeError, ValueError):
        said = DeviceClient(settings.client_id).parse_request_body_response(json.dumps(answer))
        lifetime = float(said.get("expires_in") or _USUAL_LIFETIME_SECONDS)
        access, refresh = said["access_token"], said.get("refresh_token") or ""
        if access and isinstance(access, str) and isinstance(refresh, str):
            return Tokens(access, refresh, issued, lifetime)
    raise MailboxError(f"{settings.token_url} gave no token; check token_url")


def _post(url: str, form: str, account: Config) -> dict[str, Any]:
    """Send a form, and return the JSON object that answers it, unless that is an error."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_SECONDS)
    if parts.scheme == "https":  # the config allows anything else only on loopback
        context = tls.context_for(account.ca_file)
        connection = http.client.HTTPSConnection(
            parts.netloc, timeout=_TIMEOUT_SECONDS, context=context
        )
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    try:
        with closing(connection):
            connection.request("POST", parts._replace(scheme="", netloc="").geturl(), form, headers)
            response = connection.getresponse()
            body = response.read(_MOST_BYTES)
    except ssl.SSLCertVerificationError as error:
        raise tls.distrust(parts.netloc, error, account.ca_file) from error
    except (OSError, http.client.HTTPException) as error:
        raise Unreachable(f"cannot reach {parts.netloc}: {error}; check the network") from error
    answer = None
    with suppress(ValueError, RecursionError):
        answer = json.loads(body)
    if not isinstance(answer, dict):
        answer = {}
    if response.status == 429 or response.status >= 500 or answer.get("error") in _PASSING:
        outage = f"{parts.netloc} cannot sign us in just now (HTTP {response.status})"
        if seconds := _seconds_in(response.getheader("Retry-After", "")):
            raise Throttled(f"{outage}, and asks us to wait", seconds)
        raise Unreachable(outage)
    if "error" in answer:
        raise _Declined(answer)
    return answer


def _seconds_in(retry_after: str) -> float:
    """Read a Retry-After field, which is seconds or a date. Anything else is no wait.

    >>> [_seconds_in(each) for each in ("90", "Fri, 31 Dec 9999 00:00:00 GMT", "soon", "-1")]
    [90.0, 86400, 0, 0]
    """
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            seconds = float(retry_after)
        else:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_WAIT_SECONDS)
    return 0
