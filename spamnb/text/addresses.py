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
_DOMAIN = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,20}")


class Named(NamedTuple):
    name: str  # still encoded, since a decoded name could pass for an address
    address: str


@lru_cache(512)
def parsed(field: str, keeps_tag: bool = False) -> tuple[Named, ...]:
    """
    >>> parsed('Team: "bob@x.org" <Ann+news@Bücher.example>, nobody;')
    (Named(name='bob@x.org', address='ann@xn--bcher-kva.example'),)
    """
    pairs = _pairs(field)
    found = [Named(name, plain) for name, spelt in pairs if (plain := address(spelt, keeps_tag))]
    # After an open quote or comment, clients still show the address in brackets.
    last = None if found else _BRACKETED.search(field)
    found += [Named("", plain)] if last and (plain := address(last[1], keeps_tag)) else []
    # "Ann @ Work" before an address is a name.
    return tuple([each for each in found if "." in each.address.rpartition("@")[2]] or found)


def _pairs(field: str) -> list[tuple[str, str]]:
    """Split names from addresses. The library reads a character at a time, so it comes second."""
    if usual := _USUAL.fullmatch(field):
        return [(usual["quoted"] or usual["words"] or "", usual["address"])]
    try:
        return utils.getaddresses([field], **_LENIENT)
    except RecursionError:  # comments within comments
        return []


def address(spelt: str, keeps_tag: bool = False) -> str | None:
    local, _, host = spelt.rpartition("@")
    local = unicodedata.normalize("NFC", local.strip('"').lower())
    if not (local and local.isprintable() and len(spelt) <= MAX_ADDRESS_CHARS):
        return None
    plain = domain(host)
    return plain and f"{local if keeps_tag else local[0] + local[1:].partition('+')[0]}@{plain}"


def domain(spelt: str) -> str | None:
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
    """
    >>> domains_of("a@mail.example.org")
    ['mail.example.org', 'example.org', 'org']
    """
    labels = address.rpartition("@")[2].split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]
