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
    if not all(map(Bag.is_whole, found.values())):
        raise DamagedTables(store.name)
    return {identity: Bag.unpack(packed) for identity, packed in found.items()}
