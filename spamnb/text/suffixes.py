"""The public suffix list, which comes with its library and is never fetched."""

from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from publicsuffixlist import PSLFILE, PublicSuffixList

from spamnb.text.memo import memo

_MOST_LABEL_CHARS = 63


@memo(1 << 17)
def registrable_domain(host: str) -> str | None:
    """Return the part of a host that one owner registered, or None if it is only a suffix.

    >>> registrable_domain("www.bank.gov.uk"), registrable_domain("gov.uk")
    ('bank.gov.uk', None)
    """
    domain: str | None = _list_for(host).privatesuffix(host)
    return domain


def has_known_suffix(host: str) -> bool:
    """Say whether a host ends in a listed suffix, or in one reserved for examples and tests."""
    if host.endswith((".example", ".test")):
        return True
    return bool(_list_for(host).publicsuffix(host, accept_unknown=False))


def _list_for(host: str) -> Any:
    """Return the part of the list that bears on a host. The library is slow to load it all."""
    host = host.lower()
    top = host.removesuffix(".").rpartition(".")[2][: _MOST_LABEL_CHARS + 1]
    return _list_under(top, with_punycode="xn--" in host)


@lru_cache(256)
def _list_under(top: str, *, with_punycode: bool) -> Any:
    """Load the rules for one top-level domain. Encoding them in punycode takes most of the time."""
    if top.startswith("xn--"):  # the list has it in its own script
        with suppress(UnicodeError):
            top = top.encode().decode("idna")
    return PublicSuffixList(_rules().get(top, []), accept_encoded_idn=with_punycode)


@cache
def _rules() -> dict[str, list[str]]:
    """Return the list's rules by their top-level domains."""
    by_top = defaultdict(list)
    for line in Path(PSLFILE).read_text(encoding="utf-8").split("\n"):
        if line and line[0] != "/":  # which opens a comment
            by_top[line.rpartition(".")[2]].append(line)
    return by_top
