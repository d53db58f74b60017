"""The public suffix list, which comes with its library and is never fetched."""

from functools import cache
from typing import Any


def registrable_domain(host: str) -> str | None:
    """Return the part of a host that one owner registered, or None if it is only a suffix.

    >>> registrable_domain("www.bank.gov.uk"), registrable_domain("gov.uk")
    ('bank.gov.uk', None)
    """
    site: str | None = _list(_has_punycode(host)).privatesuffix(host)
    return site


def has_known_suffix(host: str) -> bool:
    return host.endswith((".example", ".test")) or bool(
        _list(_has_punycode(host)).publicsuffix(host, accept_unknown=False)
    )


def _has_punycode(host: str) -> bool:
    return "xn--" in host.lower()


@cache
def _list(with_punycode: bool) -> Any:
    """Encoding each suffix is most of the time that it takes to load."""
    from publicsuffixlist import PublicSuffixList  # slow to load, and seldom needed

    return PublicSuffixList(accept_encoded_idn=with_punycode)
