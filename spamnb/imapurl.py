"""imaps://USER@HOST[:PORT][/FOLDER], as owners type it. No error here repeats the URL."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from spamnb.errors import ConfigError

_PORTS = {"imaps": 993, "imap": 143}
_FORM = "write it as imaps://USER@HOST, or imap://USER@HOST for STARTTLS"
_ONE_MESSAGE = re.compile(r"(.*?)/?(?:;UID=(\d{1,10}))?", re.I | re.S)


class ImapUrl(NamedTuple):
    """An account, and perhaps a folder or one message in it."""

    scheme: str
    user: str
    host: str
    port: int
    folder: str = ""
    uid: int | None = None

    @property
    def account(self) -> str:
        """One spelling for each account. Journals are named after it, so it can never change."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{quote(self.user, safe='@+')}@{host}{port}"

    def of_message(self, folder: str, uid: int) -> str:
        """Return the URL of one message in this account."""
        return f"{self.account}/{quote(folder, errors='replace')}/;UID={uid}"


def is_url(text: str) -> bool:
    return text.lstrip().lower().startswith(("imap:/", "imaps:/"))


def parse(text: str) -> ImapUrl:
    """Read a URL, or raise ConfigError.

    A user name may hold an @, and a folder's name anything but an escape such as %20.

    >>> url = parse("IMAPS://al@example.org@Mail.Example.org:993/C# & F#/")
    >>> url.account, url.folder
    ('imaps://al@example.org@mail.example.org', 'C# & F#')
    """
    scheme, _, rest = text.strip().partition("://")
    authority, _, path = rest.partition("/")
    user, _, server = authority.rpartition("@")
    login = user or rest.rpartition("@")[0]  # a password may hold a slash
    if ":" in login:
        raise ConfigError(
            "an IMAP URL must not hold a password, as others can see it there; "
            "leave it out, and use SPAMNB_PASSWORD or: spamnb setup"
        )
    scheme = scheme.lower()
    if scheme not in _PORTS:
        raise ConfigError(f"an IMAP server's address begins with imaps:// or imap://; {_FORM}")
    try:
        parts = urlsplit("//" + server)
        user = unquote(user)
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port or _PORTS[scheme]
    except ValueError as error:
        raise ConfigError(f"the IMAP URL has no usable host and port; {_FORM}") from error
    if not (user and user.isprintable() and re.fullmatch(r"[\w.:-]+", host)):
        raise ConfigError(f"the IMAP URL lacks a {'host' if user else 'user'}; {_FORM}")
    named = _ONE_MESSAGE.fullmatch(path)
    assert named
    folder, uid = named.groups()
    return ImapUrl(scheme, user, host, port, unquote(folder), int(uid) if uid else None)


def canonical_name(name: str) -> str:
    """Return an account's name with imaps:// in place of imap://.

    On their usual ports, imap:// and imaps:// are one account, with one journal and one lock.
    """
    return re.sub("^imap://", "imaps://", name)


def account_of(text: str) -> str:
    """Return the account that a URL names, refusing any folder but the inbox."""
    url = parse(text)
    if url.folder.upper() not in ("", "INBOX"):
        raise ConfigError(f"an account is watched whole, so leave the folder out: {url.account}")
    return url.account
