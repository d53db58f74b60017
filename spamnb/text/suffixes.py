"""The public suffix list, which comes with its library and is never fetched."""

from functools import cache
from typing import Any


def registrable_domain(host: str) -> str | None:
    """Return the part of a host that one owner registered, or None if it is only a suffix.

    >>> registrable_domain("www.bank.gov.uk"), registrable_domain("gov.uk")
    ('bank.gov.uk', None)
    """
    domain: str | None = _list(_has_punycode(host)).privatesuffix(host)
    return domain


def has_known_suffix(host: str) -> bool:
    """Say whether a host ends in a listed suffix, or in one reserved for examples and tests."""
    if host.endswith((".example", ".test")):
        return True
    return bool(_list(_has_punycode(host)).publicsuffix(host, accept_unknown=False))


def _has_punycode(host: str) -> bool:
    return "xn--" in host.lower()


@cache
def _list(with_punycode: bool) -> Any:
    """Load the list. Punycode is optional, as encoding each suffix takes most of the time."""
    from publicsuffixlist import PublicSuffixList  # slow to load, and seldom needed

    return PublicSuffixList(accept_encoded_idn=with_punycode)
