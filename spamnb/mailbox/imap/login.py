"""Connect over verified TLS and log in, or say what the owner can do about it."""

import base64
import re
import shlex
import ssl
from contextlib import suppress

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamnb import imapurl
from spamnb.config import Config
from spamnb.imapurl import ImapUrl
from spamnb.mailbox import LoginRefused, MailboxError, Unreachable
from spamnb.mailbox.imap import failures, providers, secret, tls
from spamnb.mailbox.imap.wire import Client

_SHOWN_CHARS = 200


def logged_in(account: Config, timeout: float) -> Client:
    """Return a client that is logged in, or raise a MailboxError that names the cure."""
    password = secret.read(account)
    try:
        return _logged_in_with(password, account, timeout)
    except LoginRefused:
        # A server may end a token before its time.
        renewed = secret.read(account, refused=password) if account.oauth else password
        if renewed == password:
            raise
    return _logged_in_with(renewed, account, timeout)


def _logged_in_with(password: str, account: Config, timeout: float) -> Client:
    url = imapurl.parse(account.url or "")
    client = _secure(url, account.ca_file, timeout)
    try:
        client.wire.allow(1 << 16, timeout)
        _log_in(client, url.user, password, is_token=bool(account.token_command or account.oauth))
        client.capabilities()
        return client
    except Exception as error:
        drop(client)
        failure = _failure(error, client, account, password)
    raise failure  # out here, so that it does not carry the server's uncensored words


def drop(client: Client) -> None:
    with suppress(OSError):
        client.shutdown()


def words_of(error: BaseException) -> str:
    """Return what the server or the system said, without the libraries' wrapping."""
    said = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return re.sub(r"^(?:command: \w+ => )?(?:b(['\"])(.*)\1$)?", r"\2", said)


def _secure(url: ImapUrl, ca_file: str | None, timeout: float) -> Client:
    """Connect with TLS, from the start or by STARTTLS, as the URL's scheme says."""
    context = tls.context_for(ca_file)
    client = None
    where = f"{url.host}:{url.port}"
    try:
        client = Client(url, context, timeout)
        if url.scheme == "imaps":
            return client
        if client.wire.state == "NONAUTH" and client.has_capability("STARTTLS"):
            client.starttls(context)
            return client
        failure = MailboxError(
            f"{where} offers no STARTTLS, and no password is ever sent in plain text; try imaps://"
        )
    except ssl.SSLCertVerificationError as error:
        failure = tls.distrust(where, error, ca_file)
    except Exception as error:
        failure = Unreachable(
            f"cannot reach {where}: {words_of(error)[:_SHOWN_CHARS]}; check the network, and the "
            "URL: imaps:// is for TLS (port 993), and imap:// for STARTTLS (port 143)"
        )
    if client:
        drop(client)
    raise failure


def _log_in(client: Client, user: str, password: str, *, is_token: bool) -> None:
    """Log in by the mechanism that suits the server. With `is_token`, `password` is for OAuth."""

    def authenticate(mechanism: str, answer: str, after_error: str = "") -> None:
        answers = iter([answer])  # a second challenge is an error report
        client.sasl_login(mechanism, lambda _: next(answers, after_error))

    if is_token:
        if client.has_capability("AUTH=OAUTHBEARER") and not client.has_capability("AUTH=XOAUTH2"):
            name = user.replace("=", "=3D").replace(",", "=2C")  # RFC 7628, 3.1 and 3.2.3
            where = f"host={client.host}\1port={client.port}"
            answer = f"n,a={name},\1{where}\1auth=Bearer {password}\1\1"
            authenticate("OAUTHBEARER", answer, after_error="\1")
        else:
            authenticate("XOAUTH2", f"user={user}\1auth=Bearer {password}\1\1")
    elif (user + password).isascii() and not client.has_capability("LOGINDISABLED"):
        client.login(client.quoted(user), password)  # imaplib quotes only the password
    else:
        authenticate("PLAIN", f"\0{user}\0{password}")


def _failure(error: Exception, client: Client, account: Config, password: str) -> MailboxError:
    """Explain a failed login: LoginRefused if the server meant it, and else a kind that passes."""
    url = imapurl.parse(account.url or "")
    cause = error.__context__ if isinstance(error.__context__, IMAPClientError) else error
    said = _censored(words_of(cause), password)[:_SHOWN_CHARS]
    has_said_no = isinstance(cause, IMAPClientError) and not isinstance(cause, IMAPClientAbortError)
    is_refusal = has_said_no or client.wire.has_said_bye()  # some hang up on a wrong password
    if wait := failures.wait_in(url.host, said, is_about_session=True):
        return wait
    if not is_refusal:
        return Unreachable(f"{url.host} cannot log us in just now: {said}")
    if account.oauth:
        cure = (
            "check that IMAP is switched on for that mailbox, "
            f"and sign in as that user with: spamnb login {shlex.quote(account.name)}"
        )
    elif account.token_command:
        cure = "check that token_command prints a current access token with the IMAP scope"
    elif password != password.strip():
        cure = f"{secret.in_words(account)} begins or ends with a space, so check that it should"
    else:
        advice = providers.advice_for(url.host, url.port)
        cure = f"check the user name and {secret.in_words(account)}. {advice}"
    return LoginRefused(f"{url.host} refused the login of {url.user} ({said}); {cure}")


def _censored(said: str, password: str) -> str:
    """Blank out the password in what a server said.

    A server may echo the command that it refuses, escaped or in base64.
    """
    escapes = r"\\*".join(map(re.escape, password))

    def unless_secret(run: re.Match[str]) -> str:
        with suppress(ValueError):
            if password.encode() not in base64.b64decode(run[0]):
                return run[0]
        return run[0] if run[0].isalpha() else "***"

    return re.sub(r"[A-Za-z0-9+/]{16,}=*", unless_secret, re.sub(escapes, "***", said))
