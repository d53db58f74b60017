"""Well-known providers: their servers, which servers.tsv lists, and how to log in to them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from spamnb.config import OAuth

_APP_PASSWORD = "{} wants an app password, which you make in the account's security settings"
_SWITCH_ON = "IMAP must first be switched on in the web mail's settings"
_AUTHORISATION_CODE = f"{_SWITCH_ON}, which then give a code to use as the password"
_BRIDGE = "127.0.0.1"  # Proton's, which runs on the owner's own machine
_MICROSOFT = "outlook.office365.com"
_MICROSOFT_ALIASES = ("outlook.office.com", "imap-mail.outlook.com", "imap.outlook.com")

_ADVICE = {
    _BRIDGE: "Proton Mail Bridge must be running, and has a password of its own, which it shows",
    _MICROSOFT: "Microsoft takes no password over IMAP, so run spamnb setup with --client-id",
    "imap.126.com": _AUTHORISATION_CODE,
    "imap.163.com": _AUTHORISATION_CODE,
    "imap.aol.com": _APP_PASSWORD.format("AOL"),
    "imap.fastmail.com": _APP_PASSWORD.format("Fastmail"),
    "imap.gmail.com": _APP_PASSWORD.format("Gmail"),
    "imap.gmx.com": _SWITCH_ON,
    "imap.gmx.net": _SWITCH_ON,
    "imap.mail.me.com": _APP_PASSWORD.format("iCloud"),
    "imap.mail.ru": _APP_PASSWORD.format("Mail.ru"),
    "imap.mail.yahoo.com": _APP_PASSWORD.format("Yahoo"),
    "imap.qq.com": _AUTHORISATION_CODE,
    "imap.web.de": _SWITCH_ON,
    "imap.yandex.com": _APP_PASSWORD.format("Yandex"),
    "imap.yeah.net": _AUTHORISATION_CODE,
    "imap.zoho.com": _SWITCH_ON,
    "imap.zoho.eu": _SWITCH_ON,
}
_JUNK = {"imap.aol.com": "Bulk", "imap.mail.yahoo.com": "Bulk"}
_OAUTH = {
    _MICROSOFT: OAuth(
        client_id="",  # each owner has their own
        scope="offline_access https://outlook.office.com/IMAP.AccessAsUser.All",
        device_url="https://login.microsoftonline.com/common/oauth2/v2.0/devicecode",
        token_url="https://login.microsoftonline.com/common/oauth2/v2.0/token",
    )
}


class Provider(NamedTuple):
    """A provider's IMAP server, and what an owner must know to log in there."""

    host: str
    port: int
    scheme: str
    domains: tuple[str, ...]
    wants_local_part: bool  # as the user name, in place of the whole address
    advice: str
    junk: str  # the folder's name, if neither that nor an attribute may show what it is
    oauth: OAuth | None  # its endpoints, if it takes no password

    @property
    def server(self) -> str:
        """The server, as an owner would type it."""
        return self.host if self.port == 993 else f"{self.host}:{self.port}"

    @property
    def is_bridge(self) -> bool:
        return self.host == _BRIDGE

    def user_for(self, address: str) -> str:
        """Return the name with which the owner of an address logs in."""
        local_part, _, domain = address.rpartition("@")
        return local_part if self.wants_local_part and domain.lower() in self.domains else address


@cache
def _table() -> list[Provider]:
    table = []
    for line in Path(__file__).with_name("servers.tsv").read_text().splitlines():
        if line.startswith("#"):
            continue
        host, port, security, user_form, domains = line.split("\t")
        provider = Provider(
            host=host,
            port=int(port),
            scheme="imap" if security == "STARTTLS" else "imaps",
            domains=tuple(domains.split()),
            wants_local_part=user_form == "local part",
            advice=_ADVICE.get(host, ""),
            junk=_JUNK.get(host, ""),
            oauth=_OAUTH.get(host),
        )
        table.append(provider)
    return table


def of_domain(domain: str) -> Provider | None:
    """Return the provider of addresses at this domain, if it is known."""
    return next((each for each in _table() if domain.lower() in each.domains), None)


def of_exchanger(host: str) -> Provider | None:
    """Return the provider that an MX host belongs to, by the longest known end of its name.

    >>> of_exchanger("ASPMX.L.GOOGLE.COM").host
    'imap.gmail.com'
    """
    labels = host.split(".")
    ends = (".".join(labels[start:]) for start in range(len(labels)))
    return next(filter(None, map(of_domain, ends)), None)


def of_host(host: str, port: int | None = None) -> Provider | None:
    """Return the provider that has this server. Only its port tells Proton's Bridge."""
    if host in _MICROSOFT_ALIASES:
        host = _MICROSOFT
    for each in _table():
        if each.host == host and (each.port == port or not each.is_bridge):
            return each
    return None


def advice_for(host: str, port: int) -> str:
    """Return a hint for an owner whose password this server has refused."""
    known = of_host(host, port)
    if known and known.advice:
        return known.advice
    return _APP_PASSWORD.format("With two-step login, a provider")
