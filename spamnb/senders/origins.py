"""What one sender is. All the rest of spamnb takes it from here.

A message has a *sender*, which is an address that can be written to or junked, and an *origin*,
which has a past:

    From                                        sender                  origin
    news@e.shop.example                         itself                  shop.example
    ann@gmail.com, at a provider                itself                  itself
    shop+kim=lab.example@relay.example          itself, with its tag    the same
    "Kim via Devs" <devs@groups.example>        devs+kim=lab.example@groups.example, as both

So a list, relay or service that writes for many people is a different sender for each of them. It
is never that person's own address, as anyone could claim to write for them.

The owner's own addresses are nobody's, since spam forges them. That takes the address book, so it
is decided in reputation.py.
"""

import re

from spamnb.text import addresses, suffixes
from spamnb.text.fields import Fields

FIELDS = ("x-original-from", "reply-to", "return-path", "content-type", "list-id", "list-post")
_BIG_PROVIDERS = re.compile(
    r"(?:gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|aol|icloud|me|mac|gmx|web|mail|yandex"
    r"|proton|protonmail|pm|fastmail|zoho|qq|163|126|naver|orange|t-online|comcast|libero"
    r"|posteo|mailbox|tutanota|tuta|hey|duck|free|wanadoo|laposte|sfr|att|sbcglobal|verizon|cox"
    r"|bellsouth|earthlink|btinternet|sky|virginmedia|freenet|bluewin|ziggo|telenet|seznam|wp|onet"
    r"|interia|rambler|ukr|sina|daum|rediffmail|bigpond|shaw|rogers|uol|virgilio"
    r"|xtra|substack|zendesk|onmicrosoft)"
    r"\.(?:com?\.)?[a-z]{2,3}"
)
_VIA = re.compile(r"[ (](?:via|on behalf of) ")
_ADDRESS = re.compile(rb"(?<![\w.+=%-])[\w.+=%-]{1,64}+@[\w.-]{1,255}+")
_MOST_SEARCHED_BYTES = 2000


def sender_of(name: str, address: str, fields: Fields) -> str:
    """Return the sender of mail from `name <address>`.

    >>> sender_of("Kim via Devs", "devs@groups.example", {"reply-to": [b"kim@lab.example"]})
    'devs+kim=lab.example@groups.example'
    >>> sender_of("Kim via Devs", "devs@groups.example", {"list-id": [b"devs"]})
    'devs+kim-via-devs=groups.example@groups.example'
    """
    is_from_the_list = address in addresses_in(fields, "list-post") or "x-original-from" in fields
    if not (address and (is_from_the_list or _VIA.search(name))) or addresses.is_relayed(address):
        return address
    local, _, host = address.rpartition("@")
    # A reply address at the service itself is the list's, or is new for each message.
    named = addresses_in(fields, "x-original-from", "reply-to")
    authors = [each for each in named if origin_of(each) != origin_of(address)]
    if not (authors or is_from_the_list or "list-id" in fields):
        return address
    author = authors[0] if authors else "-".join(re.findall(r"\w+", name.lower())) + f"@{host}"
    return f"{local}+{addresses.without_tag(author).replace('@', '=')}@{host}"


def origin_of(sender: str) -> str:
    """Return a sender's registered domain, or their address if they share that with others.

    >>> origin_of("news@e.shop.co.uk"), origin_of("ann@gmail.com")
    ('shop.co.uk', 'ann@gmail.com')
    """
    host = sender.rpartition("@")[2]
    domain = suffixes.registrable_domain(host) if host else None
    is_shared = not domain or is_big_provider(domain) or addresses.is_relayed(sender)
    return sender if is_shared else str(domain)


def is_big_provider(domain: str) -> bool:
    """Say whether it is the whole domain of a mail provider that anyone can join."""
    return bool(_BIG_PROVIDERS.fullmatch(domain))


def is_bounce(address: str, fields: Fields) -> bool:
    """Say whether it is a server's report on some other message."""
    return (
        address.startswith(("mailer-daemon@", "postmaster@"))
        or fields.get("return-path", [b""])[0].strip() == b"<>"
        or fields.get("content-type", [b""])[0].lower().startswith(b"multipart/report")
    )


def addresses_in(fields: Fields, *names: str) -> list[str]:
    """Pick the addresses out of some fields, with their tags. It is quicker than parsing them."""
    values = [value[:_MOST_SEARCHED_BYTES] for name in names for value in fields.get(name, ())[:3]]
    return [each.decode() for each in _ADDRESS.findall(b" ".join(values).lower())] if values else []
