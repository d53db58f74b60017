"""Well-known providers' servers. The table is built in, so that `setup` looks nothing up."""

from typing import NamedTuple

_APP_PASSWORD = "{} wants an app password, which you make in the account's security settings"


class Provider(NamedTuple):
    """A provider's IMAP host, its mail domains between spaces, and advice on logging in."""

    host: str
    domains: str
    advice: str = ""
    junk: str = ""  # if neither its name nor an attribute may show what it is


_SWITCH_ON = "IMAP must first be switched on in the web mail's settings"
_PROVIDERS = (
    Provider("imap.gmail.com", "gmail.com googlemail.com", _APP_PASSWORD.format("Gmail")),
    Provider(
        "outlook.office365.com",
        "outlook.com outlook.de outlook.fr hotmail.com hotmail.co.uk hotmail.de hotmail.fr "
        "hotmail.it live.com live.co.uk msn.com",
        "Microsoft takes no password over IMAP, only OAuth, so give a token_command",
    ),
    Provider(
        "imap.mail.yahoo.com",
        "yahoo.com yahoo.co.uk yahoo.de yahoo.fr ymail.com rocketmail.com",
        _APP_PASSWORD.format("Yahoo"),
        junk="Bulk",
    ),
    Provider("imap.aol.com", "aol.com aim.com", _APP_PASSWORD.format("AOL"), junk="Bulk"),
    Provider("imap.mail.me.com", "icloud.com me.com mac.com", _APP_PASSWORD.format("iCloud")),
    Provider("imap.fastmail.com", "fastmail.com fastmail.fm", _APP_PASSWORD.format("Fastmail")),
    Provider("imap.yandex.com", "yandex.com yandex.ru ya.ru", _APP_PASSWORD.format("Yandex")),
    Provider("imap.mail.ru", "mail.ru inbox.ru list.ru bk.ru", _APP_PASSWORD.format("Mail.ru")),
    Provider("imap.gmx.net", "gmx.net gmx.de gmx.at gmx.ch", _SWITCH_ON),
    Provider("imap.gmx.com", "gmx.com gmx.us gmx.co.uk", _SWITCH_ON),
    Provider("imap.web.de", "web.de", _SWITCH_ON),
    Provider("imap.zoho.com", "zoho.com zohomail.com", _SWITCH_ON),
    Provider("imap.mailbox.org", "mailbox.org"),
    Provider("posteo.de", "posteo.de posteo.net"),
)


def of_domain(domain: str) -> Provider | None:
    """Return the provider of addresses at this domain, if it is known."""
    return next((each for each in _PROVIDERS if domain.lower() in each.domains.split()), None)


def of_host(host: str) -> Provider | None:
    return next((each for each in _PROVIDERS if each.host == host), None)


def advice_for(host: str) -> str:
    """Return a hint for an owner whose password this host has refused."""
    known = of_host(host)
    if known and known.advice:
        return known.advice
    return _APP_PASSWORD.format("With two-step login, a provider")
