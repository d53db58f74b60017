"""A stand-in for an OAuth server, on loopback. It answers as Microsoft's documentation says."""

import itertools
import json
import ssl
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

CLIENT_ID = "our-app"
SCOPE = "offline_access imap"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class Identity:
    """Each refresh token works once, and a second use revokes them all."""

    def __init__(self):
        self.user = "you"  # who signs in
        self.lifetime = 3600
        self.polls = ["authorization_pending"]  # the errors that come before a sign-in
        self.outage = None  # the status and body of every answer
        self.retry_after = None
        self.before_renewal = lambda: None
        self.renewals = 0
        self.access, self.refresh = {}, {}  # token to user
        self._numbers = itertools.count(1)

    def revoke(self):
        self.access.clear()
        self.refresh.clear()

    def answer(self, path, form):
        if path == "/introspect":  # Dovecot's question
            user = self.access.get(form.get("token"))
            return 200, {"active": bool(user), "username": user or ""}
        if self.outage:
            return self.outage
        if form.get("client_id") != CLIENT_ID:
            return self._error("unauthorized_client")
        if path == "/device" and form.get("scope") == SCOPE:
            codes = {"device_code": "device-1", "user_code": "WXYZ-1234"}
            where = "https://sign-in.example/device"
            return 200, codes | {"verification_uri": where, "expires_in": 900, "interval": 0}
        if form.get("grant_type") == DEVICE_GRANT and form.get("device_code") == "device-1":
            return self._error(self.polls.pop(0)) if self.polls else self._issue(self.user)
        if form.get("grant_type") == "refresh_token":
            self.before_renewal()
            self.renewals += 1
            if user := self.refresh.pop(form["refresh_token"], None):
                return self._issue(user)
            self.revoke()
            return self._error("invalid_grant", f"{form['refresh_token']} is not valid.")
        return self._error("invalid_request")

    def _issue(self, user):
        number = next(self._numbers)
        access, refresh = f"access-secret-{number}", f"refresh-secret-{number}"
        self.access[access] = self.refresh[refresh] = user
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return 200, tokens | {"scope": "imap", "expires_in": self.lifetime}

    def _error(self, code, why="It is so."):
        return 400, {"error": code, "error_description": f"AADSTS1: {why}\r\nTrace ID: 7"}


@contextmanager
def listening(identity, tls=None):
    """Yield the port on which `identity` answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            status, answer = identity.answer(self.path, dict(parse_qsl(form)))
            body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            if identity.retry_after:
                self.send_header("Retry-After", identity.retry_after)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def with_dovecot(remote, folder, mechanism="xoauth2"):
    """Yield a stand-in, and a Dovecot that asks it about each token. `remote` is the fixture."""
    identity = Identity()
    with ExitStack() as stack:
        port = stack.enter_context(listening(identity))
        (folder / "oauth2.conf").write_text(
            f"introspection_url = http://127.0.0.1:{port}/introspect\nintrospection_mode = post\n"
            "username_attribute = username\nactive_attribute = active\nactive_value = true\n"
        )
        passdb = f"driver = oauth2\n mechanisms = {mechanism}\n args = {folder}/oauth2.conf"
        provider, proxy = remote(
            extra=f"auth_mechanisms = plain {mechanism}\npassdb {{\n {passdb}\n}}"
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(provider.cert, provider.folder / "key.pem")
        url = f"https://localhost:{stack.enter_context(listening(identity, tls))}"
        identity.config = (
            f'[[accounts]]\nname = "work"\nurl = "{proxy.url}"\n'
            f'oauth = {{ client_id = "{CLIENT_ID}", scope = "{SCOPE}", '
            f'device_url = "{url}/device", token_url = "{url}/token" }}\n'
        )
        yield identity, provider, proxy
