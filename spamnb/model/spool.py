"""A private copy of learned entries and their bags, to count and fit from.

It lies in scratch files, so that memory grows with the vocabulary and not with the ledger.
"""

import json
import marshal
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from spamnb.errors import StoreError
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.slicing import sliced
from spamnb.store import Entry, Store
from spamnb.store.vocabulary import Vocabulary
from spamnb.text.bag import Bag

_CHUNK = 400
_BYTES_IN_MEMORY = 4 << 20


class Chunk(NamedTuple):
    entries: list[Entry]
    bags: list[Bag]


class Spool:
    """Holds entries and their bags, and yields them in the order of their identities."""

    def __init__(self) -> None:
        import tempfile  # slow to import, and the pipe filter has no need of it

        self._bags = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._index = sqlite3.connect("")
        self._index.execute(
            "CREATE TABLE kept (identity PRIMARY KEY, entry, start, size, is_new) WITHOUT ROWID"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._index.close()
        self._bags.close()
        if isinstance(error, sqlite3.Error):
            raise StoreError(f"cannot use scratch space ({error}); set TMPDIR to a larger disk")

    def keep(self, entry: Entry, packed: bytes, *, is_new: bool = False) -> None:
        """Add or replace an entry with its bag. A new one has yet to join the ledger."""
        row = entry.identity, _dumped(entry), self._bags.seek(0, 2), len(packed), is_new
        self._index.execute("REPLACE INTO kept VALUES (?, ?, ?, ?, ?)", row)
        self._bags.write(packed)

    def fetch(self, store: Store, learned: Iterable[Entry]) -> list[Entry]:
        """Copy those that are not here yet. Return those that have lost their bags."""
        lost = []
        for chunk in sliced((e for e in learned if not self.entry(e.identity)), _CHUNK):
            bags = store.bags([entry.identity for entry in chunk])
            for entry in chunk:
                if entry.identity in bags and Bag.is_whole(bags[entry.identity]):
                    self.keep(entry, bags[entry.identity])
                else:
                    lost.append(entry)
        return lost

    def update(self, entries: Iterable[Entry]) -> None:
        rows = ((_dumped(entry), entry.identity) for entry in entries)
        self._index.executemany("UPDATE kept SET entry = ? WHERE identity = ?", rows)

    def drop(self, identities: Iterable[str]) -> None:
        self._index.executemany("DELETE FROM kept WHERE identity = ?", zip(identities))

    def entry(self, identity: str) -> Entry | None:
        row = self._index.execute(
            "SELECT entry FROM kept WHERE identity = ?", [identity]
        ).fetchone()
        return _loaded(row[0]) if row else None

    def chunk_of(self, identities: Sequence[str]) -> Chunk:
        query = "SELECT * FROM kept WHERE identity IN (SELECT value FROM json_each(?))"
        return self._chunk(self._index.execute(query, [json.dumps(identities)]).fetchall())

    def chunks(self, size: int = _CHUNK) -> Iterator[Chunk]:
        """Yield everything, a chunk at a time. Entries may be updated meanwhile."""
        query = "SELECT * FROM kept WHERE identity > ? ORDER BY identity LIMIT ?"
        last = ""
        while rows := self._index.execute(query, [last, size]).fetchall():
            yield self._chunk(rows)
            last = rows[-1][0]

    def entries(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.entries_and_newness())

    def new_entries(self) -> Iterator[Entry]:
        """Yield those that have yet to join the ledger."""
        rows = self._index.execute("SELECT entry FROM kept WHERE is_new")
        return (_loaded(entry) for [entry] in rows)

    def entries_and_newness(self) -> Iterator[tuple[Entry, bool]]:
        rows = self._index.execute("SELECT entry, is_new FROM kept ORDER BY identity")
        return ((_loaded(entry), is_new) for entry, is_new in rows)

    def table(self, summary: Summary) -> Table:
        """Count everything into a new table, under an empty `summary`."""
        keys = NO_KEYS
        labels = set()
        for entries, bags in self.chunks():
            keys = union([keys, *(bag.keys for bag in bags)])
            labels |= labels_in(entries)
        for label in sorted(labels):
            summary.admit(label)
        table = Table(summary, keys)
        for chunk in self.chunks():
            table.add(*chunk)
        return table

    def packed_bags(self, table: Table) -> tuple[Vocabulary, Iterator[tuple[str, bytes]]]:
        """Return a vocabulary of the tokens that `table` counts, and every bag packed by it."""
        vocabulary = Vocabulary.of(table.keys)

        def packed() -> Iterator[tuple[str, bytes]]:
            for entries, bags in self.chunks():
                identities = [entry.identity for entry in entries]
                yield from zip(identities, vocabulary.packed(bags, table.batch(bags)), strict=True)

        return vocabulary, packed()

    def _chunk(self, rows: list[Any]) -> Chunk:
        chunk = Chunk([], [])
        for _, entry, start, size, _ in rows:
            self._bags.seek(start)
            chunk.entries.append(_loaded(entry))
            chunk.bags.append(Bag.unpack(self._bags.read(size)))
        return chunk


def labels_in(entries: Iterable[Entry]) -> set[str]:
    return {name for entry in entries for name in (entry.label, entry.rival) if name}


def _dumped(entry: Entry) -> bytes:
    return marshal.dumps(tuple(entry))


def _loaded(dumped: bytes) -> Entry:
    return Entry._make(marshal.loads(dumped))
