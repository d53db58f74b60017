"""Read the ledger."""

from collections.abc import Iterator, Sequence

from spamnb.errors import DamagedTables
from spamnb.store import Entry, Store
from spamnb.text.bag import Bag


def learned_entries(store: Store) -> Iterator[Entry]:
    """In the order of their identities, which mixes the labels and depends on nothing else."""
    return (entry for entry in store.all_entries() if entry.label)


def stored_bags(store: Store, identities: Sequence[str]) -> dict[str, Bag]:
    found = store.bags(identities)
    if len(whole := _unpacked(found)) < len(found):
        raise DamagedTables(store.name)
    return whole


def whole_bags(store: Store, identities: Sequence[str]) -> dict[str, Bag]:
    """For readers, which a damaged bag must not stop. It is left out."""
    return _unpacked(store.bags(identities))


def _unpacked(found: dict[str, bytes]) -> dict[str, Bag]:
    return {key: Bag.unpack(packed) for key, packed in found.items() if Bag.is_whole(packed)}
