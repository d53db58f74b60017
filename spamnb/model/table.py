"""The counts of some tokens, in memory: a batch's own tokens, or all of them for a refit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import Batch, Floats, Ints, margin
from spamnb.errors import DamagedTables
from spamnb.model import histogram as histograms
from spamnb.model.summary import Summary
from spamnb.store import Entry, Store
from spamnb.store.cells import LAYERS, Cells
from spamnb.text.bag import Bag, Keys

# The layers of a table. DOUBTED is the part of MESSAGES that the margin model leaves out.
MESSAGES, WON, LOST, CORRECTIONS, OCCURRENCES, DOUBTED = range(LAYERS)
NO_KEYS = np.zeros(0, np.int64)
_CHUNK = 10_000


def union(keys: Iterable[Keys]) -> Keys:
    """Merge keys, ascending. This and `Table._find` measured 3 to 36 times numpy's own speed."""
    joined = np.concatenate([NO_KEYS, *keys])
    joined.sort()
    distinct = np.ones(len(joined), bool)
    np.not_equal(joined[1:], joined[:-1], out=distinct[1:])
    return joined[distinct]


@contextmanager
def _as_damage_to(store: Store) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        raise DamagedTables(store.name) from error


class Table:
    """`counts` is indexed by layer, by a label's row and by a token's column."""

    def __init__(self, summary: Summary, keys: Keys) -> None:
        self.summary = summary
        self.keys = keys
        self.counts: Ints = np.zeros((LAYERS, len(summary.labels), len(keys)), np.int64)
        self.stored_histogram = histograms.unpack(b"")
        self.is_stored = False
        self.book: Mapping[str, str] = {}
        self._firsts: NDArray[np.int32] | None = None

    @classmethod
    def load(
        cls,
        store: Store,
        keys: Keys,
        *,
        labels: Iterable[str] = (),
        histogram: bool = False,
        book: Sequence[str] = (),
    ) -> "Table":
        """Fetch the counts of `keys`, leaving room for new `labels`, and rows of the `book`."""
        snapshot = store.snapshot(keys, histogram=histogram, book=book)
        summary = Summary.unpack(snapshot.summary, store.name) if snapshot.summary else Summary()
        for label in labels:
            summary.admit(label)
        table = cls(summary, keys)
        table.is_stored = snapshot.summary is not None
        table.book = snapshot.book
        with _as_damage_to(store):
            table.fill(snapshot.cells)
            table.stored_histogram = histograms.unpack(snapshot.histogram or b"")
        return table

    @classmethod
    def whole(cls, store: Store) -> "Table | None":
        """Fetch every token's counts. Return None if a lesson came between the reads."""
        table = cls.load(store, NO_KEYS, histogram=True)
        cells = list(store.all_cells())
        if cls.load(store, NO_KEYS).summary != table.summary:
            return None
        table.widen(union(each.keys for each in cells), ())
        with _as_damage_to(store):
            for each in cells:
                table.fill(each)
        return table

    def fill(self, cells: Cells) -> None:
        """Unpack stored rows into the counts."""
        if not (len(cells.keys) or cells.packed):
            return
        layers, labels, tokens, counts = cells.listed()
        columns = self._find(cells.keys)
        if (self.keys[columns] != cells.keys).any():
            raise ValueError("a row belongs to no listed token")
        self.counts[layers, labels, columns[tokens]] = counts

    def cells(self) -> Iterator[Cells]:
        for start in range(0, len(self.keys), _CHUNK):
            part = slice(start, start + _CHUNK)
            yield Cells.of(self.keys[part], self.counts[:, :, part])

    def columns(self, keys: Keys) -> Ints:
        return self.keys.searchsorted(keys)

    def batch(self, bags: Sequence[Bag]) -> Batch:
        """Return the columns of each bag's tokens, which must all be here."""
        keys = np.concatenate([NO_KEYS, *(bag.keys for bag in bags)])
        return Batch(self._find(keys), [len(bag.keys) for bag in bags])

    def zoned_batch(self, bags: Sequence[Bag]) -> Batch:
        """As `batch`, with each token's emphasis, for the margin model to score."""
        batch = self.batch(bags)
        batch.emphasis = self.emphasis(bags)
        return batch

    def emphasis(self, bags: Sequence[Bag]) -> Floats:
        """Return how much each token of each bag counts. A fit without zones counts all alike."""
        zones = np.concatenate([bag.zones for bag in bags])
        if not self.summary.has_zones:
            return np.ones(len(zones))
        return margin.emphasis(zones, [len(bag.keys) for bag in bags])

    def _find(self, keys: Keys) -> Ints:
        """As `columns`, but several times as fast on a large batch.

        Keys are evenly spread, so their top bits say nearly where they are.
        """
        if len(keys) < 5000 or len(self.keys) < 1000:
            return self.columns(keys)
        bits = len(self.keys).bit_length()
        if self._firsts is None:
            sizes = np.bincount((self.keys >> 64 - bits) + (1 << bits - 1), minlength=1 << bits)
            self._firsts = (sizes.cumsum() - sizes).astype(np.int32)
        columns: Ints = self._firsts[(keys >> 64 - bits) + (1 << bits - 1)].astype(np.int64)
        for _ in range(2):
            columns += self.keys[columns] != keys
        missed = (self.keys[columns] != keys).nonzero()[0]
        columns[missed] = self.columns(keys[missed])
        return columns

    def narrowed(self, keys: Keys) -> "Table":
        """Return a copy that holds only `keys`. Those that are not here count nothing."""
        table = Table(self.summary, keys)
        if len(self.keys):
            columns = self.columns(keys)
            table.counts = self.counts.take(columns, axis=2, mode="clip")
            table.counts[:, :, self.keys.take(columns, mode="clip") != keys] = 0
        table.is_stored = self.is_stored
        table.book = self.book
        table.stored_histogram = self.stored_histogram
        return table

    def widen(self, keys: Keys, labels: Iterable[str]) -> None:
        """Make room for more tokens and labels."""
        for label in labels:
            self.summary.admit(label)
        keys = union([self.keys, keys])
        if self.counts.shape[1:] != (len(self.summary.labels), len(keys)):
            wider = Table(self.summary, keys)
            wider.counts[:, : self.counts.shape[1], wider.columns(self.keys)] = self.counts
            self.keys = keys
            self.counts = wider.counts
            self._firsts = None

    def add(self, entries: Sequence[Entry], bags: Sequence[Bag], sign: int = 1) -> None:
        """Add ledger entries to the counts, or with a `sign` of -1 take them out."""
        summary = self.summary
        before = self.seen()
        for label in {entry.label for entry in entries}:
            assert label
            own = [(e, bag) for e, bag in zip(entries, bags, strict=True) if e.label == label]
            row = summary.labels.index(label)
            batch = self.batch([bag for _, bag in own])
            repeats = np.concatenate([bag.repeats for _, bag in own], dtype=np.int64)
            np.add.at(self.counts[MESSAGES, row], batch.columns, sign)
            np.add.at(self.counts[OCCURRENCES, row], batch.columns, sign * repeats)
            for (entry, _), columns in zip(own, batch.rows(), strict=True):
                self.weigh(columns, label, entry.rival, sign * entry.weight)
                if entry.corrected:
                    self.counts[CORRECTIONS, row][columns] += sign
                if entry.doubted:
                    self.counts[DOUBTED, row][columns] += sign
                    summary.doubted[row] += sign
                    summary.doubted_presences[row] += sign * len(columns)
            summary.messages[row] += sign * len(own)
            summary.presences[row] += sign * len(repeats)
            summary.occurrences[row] += sign * int(repeats.sum())
        summary.vocabulary += self.seen() - before

    def weigh(self, columns: Ints, label: str, rival: str | None, weight: int) -> None:
        """Add weight to some tokens: won for a label, and lost for its rival."""
        if rival and weight:
            self.counts[WON, self.summary.labels.index(label)][columns] += weight
            self.counts[LOST, self.summary.labels.index(rival)][columns] += weight

    def note_tilt(self, entries: Sequence[Entry], bags: Sequence[Bag], sign: int = 1) -> None:
        """Note the weight of entries that were added, or taken out, after the last fit."""
        for entry, bag in zip(entries, bags, strict=True):
            if entry.label and entry.rival:
                step = margin.step_of(entry.weight, len(bag.keys))
                self.summary.tilt(entry.label, entry.rival, sign * step)

    def seen(self) -> int:
        """Count the tokens here that some learned message has."""
        return int(np.count_nonzero(self.counts[MESSAGES].any(axis=0)))

    def histogram(self) -> histograms.Histogram:
        return histograms.of(self.counts[MESSAGES])

    def rows(self) -> list[int]:
        """Return the row of each label in `summary.learned()`."""
        return [self.summary.labels.index(label) for label in self.summary.learned()]

    def evidence(self) -> margin.TokenEvidence:
        """Return what tokens say about each label in `summary.learned()`."""
        summary = self.summary
        rows = self.rows()
        messages, won, lost = self.counts[:CORRECTIONS].take(rows, axis=1)
        messages -= self.counts[DOUBTED, rows]
        totals = np.subtract(summary.presences, summary.doubted_presences)[rows, None]
        return margin.evidence(messages, won, lost, totals, summary.vocabulary, summary.alpha)
