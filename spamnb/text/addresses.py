"""Mail addresses and domains, each reduced to one spelling."""

import re
import unicodedata
from email import utils
from functools import lru_cache
from typing import Any, NamedTuple

MAX_ADDRESS_CHARS = 320

# Newer Pythons answer a malformed field with nothing, which would let it slip past a block.
_LENIENT: dict[str, Any] = {"strict": False} if hasattr(utils, "supports_strict_parsing") else {}
_BRACKETED = re.compile(r"<([^<>\s]{3,320}+)>\s*+$")
# `"Lee, Ann" <a@b.org>`, `Ann Lee <a@b.org>` or `a@b.org`.
_DOTTED = r"[\w+=-]++(?:\.[\w+=-]++)*+"
_USUAL = re.compile(
    rf'(?:(?:"(?P<quoted>[^"\\\r\n]*+)"|(?P<words>{_DOTTED}(?: {_DOTTED})*+))? ?(?P<bracket><))?'
    rf"(?P<address>{_DOTTED}@{_DOTTED})(?(bracket)>)"
)
_SPELT_ADDRESS = re.compile(r"(?:[=%][\w-]++\.|_at_[a-z0-9-]++[._])[\w-]{2}[^@]*+@")
_DOMAIN = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,20}")


class Named(NamedTuple):
    """An address, and the display name that came with it."""

    name: str  # still encoded, since a decoded name could pass for an address
    address: str


@lru_cache(512)
def parsed(field: str, keeps_tag: bool = False) -> tuple[Named, ...]:
    """Return the addresses in a header field, each as `address` spells it.

    >>> parsed('Team: "bob@x.org" <Ann+news@Bücher.example>, nobody;')
    (Named(name='bob@x.org', address='ann@xn--bcher-kva.example'),)
    """
    found = []
    for name, spelt in _pairs(field):
        if plain := address(spelt, keeps_tag):
            found.append(Named(name, plain))
    if not found:
        # After an open quote or comment, clients still show the address in brackets.
        bracketed = _BRACKETED.search(field)
        plain = address(bracketed[1], keeps_tag) if bracketed else None
        if plain:
            found.append(Named("", plain))
    # "Ann @ Work" before an address is a name.
    with_dotted_domain = [each for each in found if "." in each.address.rpartition("@")[2]]
    return tuple(with_dotted_domain or found)


def _pairs(field: str) -> list[tuple[str, str]]:
    """Split names from addresses. The library reads a character at a time, so it comes second."""
    if usual := _USUAL.fullmatch(field):
        return [(usual["quoted"] or usual["words"] or "", usual["address"])]
    try:
        return utils.getaddresses([field], **_LENIENT)
    except RecursionError:  # comments within comments
        return []


def address(spelt: str, keeps_tag: bool = False) -> str | None:
    """Return an address in lower case, or None if it is malformed.

    Its +tag is dropped, unless that names the sender behind a relay.
    """
    local, _, host = spelt.rpartition("@")
    local = unicodedata.normalize("NFC", local.strip('"').lower())
    if not (local and local.isprintable() and len(spelt) <= MAX_ADDRESS_CHARS):
        return None
    plain = domain(host)
    if not plain:
        return None
    whole = f"{local}@{plain}"
    return whole if keeps_tag or is_relayed(whole) else without_tag(whole)


def without_tag(address: str) -> str:
    local, _, host = address.rpartition("@")
    return f"{local[:1]}{local[1:].partition('+')[0]}@{host}"  # a leading + begins no tag


def is_relayed(address: str) -> bool:
    """Say whether an address spells another before its @, as those that relays make do.

    >>> is_relayed("shop+kim=lab.example@relay.example"), is_relayed("kim+id=7@lab.example")
    (True, False)
    """
    return bool(_SPELT_ADDRESS.search(address))


def domain(spelt: str) -> str | None:
    """Return a domain in lower-case ASCII, or None if it is malformed."""
    if not spelt.isascii():
        import idna

        if max(map(len, spelt.split("."))) > 63:  # and would be slow to encode
            return None
        try:
            spelt = idna.encode(spelt[:MAX_ADDRESS_CHARS], uts46=True).decode()
        except UnicodeError:
            return None
    plain = spelt.lower().removesuffix(".")
    return plain if _DOMAIN.fullmatch(plain) else None


def domains_of(address: str) -> list[str]:
    """Return an address's domain and each domain above it.

    >>> domains_of("a@mail.example.org")
    ['mail.example.org', 'example.org', 'org']
    """
    labels = address.rpartition("@")[2].split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]
