"""What one sender is. A company sends from many addresses, and a provider for many people."""

import re

from spamnb.text import suffixes

_BIG_PROVIDERS = re.compile(
    r"(?:gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|aol|icloud|me|mac|gmx|web|mail|yandex"
    r"|proton|protonmail|pm|fastmail|zoho|qq|163|126|naver|orange|t-online|comcast|libero)"
    r"\.(?:com?\.)?[a-z]{2,3}"
)


def origin_of(address: str) -> str:
    """Return the sender behind an address: its registered domain, or at a provider itself.

    >>> origin_of("news@e.shop.co.uk"), origin_of("ann@gmail.com")
    ('shop.co.uk', 'ann@gmail.com')
    """
    host = address.rpartition("@")[2]
    domain = suffixes.registrable_domain(host) if host else None
    return domain if domain and not is_big_provider(domain) else address


def is_big_provider(domain: str) -> bool:
    """Say whether it is the whole domain of a mail provider that anyone can join."""
    return bool(_BIG_PROVIDERS.fullmatch(domain))
