"""Read the ledger, and keep a private copy of its bags to count from."""

import tempfile
from collections.abc import Iterable, Sequence

from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.slicing import sliced
from spamnb.store import Entry, Store
from spamnb.text.bag import Bag

_CHUNK = 1000


def learned_entries(store: Store) -> list[Entry]:
    """In the order of their identities, which mixes the labels and depends on nothing else."""
    return sorted(entry for entry in store.all_entries() if entry.label)


def stored_bags(store: Store, identities: Sequence[str]) -> dict[str, Bag]:
    return {identity: Bag.unpack(packed) for identity, packed in store.bags(identities).items()}


def labels_in(entries: Iterable[Entry]) -> list[str]:
    return sorted({name for entry in entries for name in (entry.label, entry.rival) if name})


class BagSpool:
    """Keeps bags in a scratch file, so that memory grows only with the vocabulary."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(32 << 20)  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}

    def close(self) -> None:
        self._file.close()

    def keep(self, identity: str, packed: bytes) -> None:
        self._places[identity] = self._file.seek(0, 2), len(packed)
        self._file.write(packed)

    def fetch(self, store: Store, entries: Sequence[Entry]) -> list[Entry]:
        """Copy the entries' bags, and return the entries that have one."""
        found = []
        for chunk in sliced(entries, _CHUNK):
            bags = store.bags([entry.identity for entry in chunk])
            for entry in chunk:
                if entry.identity in bags and Bag.is_whole(bags[entry.identity]):
                    self.keep(entry.identity, bags[entry.identity])
                    found.append(entry)
        return found

    def packed(self, entry: Entry) -> bytes:
        start, size = self._places[entry.identity]
        self._file.seek(start)
        return self._file.read(size)

    def bag(self, entry: Entry) -> Bag:
        return Bag.unpack(self.packed(entry))

    def bags(self, entries: Sequence[Entry]) -> list[Bag]:
        return [self.bag(entry) for entry in entries]

    def table(self, entries: Sequence[Entry], summary: Summary) -> Table:
        """Count `entries` into a new table, under an empty `summary`."""
        table = Table(summary, NO_KEYS)
        self.add(table, entries)
        return table

    def add(self, table: Table, entries: Sequence[Entry], sign: int = 1) -> None:
        keys = NO_KEYS
        for chunk in sliced(entries, _CHUNK):
            keys = union([keys, *(bag.keys for bag in self.bags(chunk))])
        table.widen(keys, labels_in(entries))
        for chunk in sliced(entries, _CHUNK):
            table.add(chunk, self.bags(chunk), sign)
