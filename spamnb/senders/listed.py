"""Which entries of the allow and block lists cover a message. No I/O."""

from collections.abc import Mapping

from spamnb.senders import ALLOW, BLOCK, LIST, RECIPIENT, SUFFIX, Note, Row
from spamnb.senders.facts import Facts
from spamnb.text import addresses
from spamnb.text.memo import memo


def keys_for(facts: Facts) -> list[str]:
    return [key for each in _senders(facts) for key in _sender_keys(each)] + _wide_keys(facts)


def allows(facts: Facts, book: Mapping[str, Row]) -> bool:
    """Say whether the most exact entry for a lone sender allows them."""
    return _lists_of(facts.sender, book)[:1] == [ALLOW]


def blocks_sender(facts: Facts, book: Mapping[str, Row], *, has_failed: bool) -> bool:
    """Say whether the most exact entry blocks any sender. If DMARC failed, any entry does."""
    lists = (_lists_of(each, book) for each in _senders(facts))
    return any(BLOCK in (own if has_failed else own[:1]) for own in lists)


def blocks_widely(facts: Facts, book: Mapping[str, Row]) -> bool:
    """Say whether its sender's suffix, or one of its recipients, is blocked."""
    return not book.keys().isdisjoint(_wide_keys(facts))


def _senders(facts: Facts) -> tuple[str, ...]:
    return (facts.sender,) if facts.sender else facts.senders


def _lists_of(address: str, book: Mapping[str, Row]) -> list[str]:
    return [row.text for row in map(book.get, _sender_keys(address)) if isinstance(row, Note)]


@memo(1 << 15)
def _sender_keys(address: str) -> list[str]:
    """List the entries that cover an address, the most exact first, as that outranks the rest."""
    covering = (address, addresses.without_tag(address), *addresses.domains_of(address)[:-1])
    return [LIST + each for each in covering] if address else []


def _wide_keys(facts: Facts) -> list[str]:
    keys = [*map(_suffix_keys, facts.senders), *map(_recipient_keys, facts.recipients)]
    return [key for some in keys for key in some]


@memo(1 << 15)
def _suffix_keys(sender: str) -> list[str]:
    return [LIST + SUFFIX + each for each in addresses.domains_of(sender)[1:][-3:]]


@memo(1 << 15)
def _recipient_keys(recipient: str) -> list[str]:
    return [LIST + RECIPIENT + each for each in {recipient, addresses.without_tag(recipient)}]
