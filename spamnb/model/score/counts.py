"""Fetch the counts that a batch is scored by."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from spamnb.config import Scoring
from spamnb.errors import DamagedTables
from spamnb.model.address_book import book_keys
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.reading.document import Document
from spamnb.store import Store
from spamnb.text.bag import Keys

_LOOK_UPS_PER_MESSAGE = 80  # in a batch of 400, whose messages share most of their tokens
_LOADED_PER_MESSAGE = 400  # tokens, in the time that it takes to look up one message alone
_MOST_PRELOADED = 1_000_000  # tokens times labels, at 48 bytes each


class Counts:
    """One model's counts: fetched for each batch, unless they are in memory already."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._of_whole_batch: Table | None = None  # while a batch is asked for in parts
        self._preloaded: Table | None = None  # all of them, which see no later lesson
        self._cache: _CountsCache | None = None  # all of them, for as long as they are current

    def table(self, batch: Sequence[Document], scoring: Scoring) -> Table:
        """Return the counts of a batch's tokens, and its rows of the address book."""
        keys = batch[0].bag.keys if len(batch) == 1 else union(each.bag.keys for each in batch)
        if self._of_whole_batch:
            return self._of_whole_batch.narrowed(keys)
        book = book_keys([each.facts for each in batch])
        if self._preloaded:
            table = self._preloaded.narrowed(keys)
            table.book = self.store.book_rows(book)
            return table
        if self._cache and (cached := self._cache.narrowed(keys, book)):
            return cached
        table = Table.load(self.store, keys, histogram=scoring.model == "bernoulli", book=book)
        if self._cache:
            self._cache.note_look_up(table.summary, len(batch))
        return table

    @contextmanager
    def holding(self, batch: Sequence[Document], scoring: Scoring) -> Iterator[bool]:
        """Fetch once for a batch that will be asked for in parts. Say if there is a model."""
        self._of_whole_batch = self.table(batch, scoring)
        try:
            yield self._of_whole_batch.is_stored
        finally:
            self._of_whole_batch = None

    def preload(self, messages: int) -> None:
        """Keep all the counts as they are now, if that is quicker for so many messages."""
        summary = Table.load(self.store, NO_KEYS).summary
        is_quicker = 0 < summary.vocabulary < _LOOK_UPS_PER_MESSAGE * messages
        if is_quicker and _fits_in_memory(summary):
            self._preloaded = Table.whole(self.store)

    def keep(self) -> None:
        """From now on keep all the counts in memory, for as long as the model stays the same."""
        self._cache = _CountsCache(self.store)


class _CountsCache:
    """A copy of all of a model's counts. The summary, which every lesson changes, vouches for it.

    After a change it is made afresh only once look-ups have cost as much as that would.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._summary: Summary | None = None
        self._copy: Table | None = None
        self._looked_up = math.inf  # messages since the change. The first copy is made at once.

    def narrowed(self, keys: Keys, book: Sequence[str]) -> Table | None:
        """Return some tokens' counts and rows of the book, or None if they must be looked up."""
        if not self._copy:
            return None
        present = Table.load(self._store, NO_KEYS, book=book)
        if present.summary != self._copy.summary:
            self._copy = None
            return None
        table = self._copy.narrowed(keys)
        table.book = present.book
        return table

    def note_look_up(self, summary: Summary, messages: int) -> None:
        """Count messages that were looked up in a model with this summary, and copy it if due."""
        if self._summary not in (None, summary):
            self._looked_up = 0
        self._summary = summary
        self._looked_up += messages
        is_due = 0 < summary.vocabulary < _LOADED_PER_MESSAGE * self._looked_up
        if is_due and _fits_in_memory(summary):
            self._looked_up = 0
            with suppress(DamagedTables):  # which need not fail mail that lacks those tokens
                self._copy = Table.whole(self._store)


def _fits_in_memory(summary: Summary) -> bool:
    return summary.vocabulary * len(summary.labels) <= _MOST_PRELOADED
