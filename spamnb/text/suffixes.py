"""The public suffix list, which comes with its library and is never fetched."""

from functools import cache
from typing import Any


def site_of(host: str) -> str | None:
    """Return the part of a host that one owner registered, or None if it is only a suffix.

    >>> site_of("www.bank.gov.uk"), site_of("gov.uk")
    ('bank.gov.uk', None)
    """
    site: str | None = _list().privatesuffix(host)
    return site


def has_known_suffix(host: str) -> bool:
    return host.endswith((".example", ".test")) or bool(
        _list().publicsuffix(host, accept_unknown=False)
    )


@cache
def _list() -> Any:
    from publicsuffixlist import PublicSuffixList  # slow to load, and seldom needed

    return PublicSuffixList()
