"""Connect over verified TLS and log in, or say what the owner can do about it."""

import base64
import re
import ssl
from contextlib import suppress

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from spamnb import imapurl
from spamnb.config import Config
from spamnb.imapurl import ImapUrl
from spamnb.mailbox import LoginRefused, MailboxError, Unreachable
from spamnb.mailbox.imap import providers, secret
from spamnb.mailbox.imap.wire import Client

PASSING = re.compile(r"\[(?:UNAVAILABLE|LIMIT|INUSE|THROTTLED)\]|too many simultaneous", re.I)
_SHOWN_CHARS = 200


def logged_in(account: Config, timeout: float) -> Client:
    """Return a client that is logged in, or raise a MailboxError that names the cure."""
    url = imapurl.parse(account.url or "")
    tls = _context(account.ca_file)
    password = secret.read(account)
    client = _secure(url, tls, timeout)
    try:
        client.wire.allow(1 << 16, timeout)
        _log_in(client, url.user, password, is_token=bool(account.token_command))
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


def _context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MailboxError(
            f"cannot read certificates from {ca_file}: {words_of(error)}; "
            "ca_file must name a PEM file"
        ) from error


def _secure(url: ImapUrl, tls: ssl.SSLContext, timeout: float) -> Client:
    """Connect with TLS, from the start or by STARTTLS, as the URL's scheme says."""
    client = None
    where = f"{url.host}:{url.port}"
    try:
        client = Client(url, tls, timeout)
        if url.scheme == "imaps":
            return client
        if client.wire.state == "NONAUTH" and client.has_capability("STARTTLS"):
            client.starttls(tls)
            return client
        failure = MailboxError(
            f"{where} offers no STARTTLS, and no password is ever sent in plain text; try imaps://"
        )
    except ssl.SSLCertVerificationError as error:
        failure = MailboxError(
            f"the certificate of {where} cannot be trusted ({error.verify_message}); check the "
            "host's name, or name its authority's certificate with ca_file or SSL_CERT_FILE"
        )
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

    def authenticate(mechanism: str, answer: str) -> None:
        answers = iter([answer])  # a second challenge is an error report, and wants no answer
        client.sasl_login(mechanism, lambda _: next(answers, ""))

    if is_token:
        if client.has_capability("AUTH=OAUTHBEARER") and not client.has_capability("AUTH=XOAUTH2"):
            client.oauthbearer_login(user, password)
        else:
            authenticate("XOAUTH2", f"user={user}\1auth=Bearer {password}\1\1")
    elif (user + password).isascii() and not client.has_capability("LOGINDISABLED"):
        client.login(client.quoted(user), password)  # imaplib quotes only the password
    else:
        authenticate("PLAIN", f"\0{user}\0{password}")


def _failure(error: Exception, client: Client, account: Config, password: str) -> MailboxError:
    """Explain a failed login: LoginRefused if the server meant it, and otherwise Unreachable."""
    url = imapurl.parse(account.url or "")
    cause = error.__context__ if isinstance(error.__context__, IMAPClientError) else error
    said = _censored(words_of(cause), password)[:_SHOWN_CHARS]
    has_said_no = isinstance(cause, IMAPClientError) and not isinstance(cause, IMAPClientAbortError)
    is_refusal = has_said_no or client.wire.has_said_bye()  # some hang up on a wrong password
    if not is_refusal or PASSING.search(said):
        return Unreachable(f"{url.host} cannot log us in just now: {said}")
    if account.token_command:
        cure = "check that token_command prints a current access token with the IMAP scope"
    elif password != password.strip():
        cure = "the password begins or ends with a space, so check that it should"
    else:
        cure = f"check the user name and the password. {providers.advice_for(url.host)}"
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
