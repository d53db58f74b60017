"""Read the ledger."""

from collections.abc import Iterator, Sequence

from spamnb.errors import DamagedTables
from spamnb.store import Entry, Store
from spamnb.text.bag import Bag


def learned_entries(store: Store) -> Iterator[Entry]:
    """Yield all but the tombstones, by identity: that order mixes the labels, and is fixed."""
    return (entry for entry in store.all_entries() if entry.label)


def stored_bags(store: Store, identities: Sequence[str]) -> dict[str, Bag]:
    """Return some messages' bags, or raise DamagedTables if any is damaged."""
    found = store.bags(identities)
    whole = _unpacked(found)
    if len(whole) < len(found):
        raise DamagedTables(store.name)
    return whole


def readable_bags(store: Store, identities: Sequence[str]) -> dict[str, Bag]:
    """As `stored_bags`, but leave out a damaged one, which must not stop a reader."""
    return _unpacked(store.bags(identities))


def _unpacked(found: dict[str, bytes]) -> dict[str, Bag]:
    return {key: Bag.unpack(packed) for key, packed in found.items() if Bag.is_whole(packed)}
