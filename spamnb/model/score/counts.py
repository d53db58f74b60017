"""Fetch the counts that a batch is scored by."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from spamnb.config import Scoring
from spamnb.model.address_book import book_keys
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.reading.document import Document
from spamnb.store import Store

_LOOK_UPS_PER_MESSAGE = 80  # in a batch of 400, whose messages share most of their tokens
_MOST_PRELOADED = 1_000_000  # tokens times labels, at 48 bytes each


class Counts:
    """One model's counts: fetched for each batch, unless they are held or preloaded."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._held: Table | None = None
        self._whole: Table | None = None

    def table(self, batch: Sequence[Document], scoring: Scoring) -> Table:
        """Return the counts of a batch's tokens, and its rows of the address book."""
        keys = batch[0].bag.keys if len(batch) == 1 else union(each.bag.keys for each in batch)
        if self._held:
            return self._held.narrowed(keys)
        book = book_keys([each.facts for each in batch])
        if not self._whole:
            return Table.load(self.store, keys, histogram=scoring.model == "bernoulli", book=book)
        table = self._whole.narrowed(keys)
        table.book = self.store.book_rows(book)
        return table

    @contextmanager
    def holding(self, batch: Sequence[Document], scoring: Scoring) -> Iterator[bool]:
        """Fetch once for a batch that will be asked for in parts. Say if there is a model."""
        self._held = self.table(batch, scoring)
        try:
            yield self._held.is_stored
        finally:
            self._held = None

    def preload(self, messages: int) -> None:
        """Keep all the counts as they are now, if that is quicker for so many messages."""
        summary = Table.load(self.store, NO_KEYS).summary
        is_quicker = 0 < summary.vocabulary < _LOOK_UPS_PER_MESSAGE * messages
        if is_quicker and summary.vocabulary * len(summary.labels) <= _MOST_PRELOADED:
            self._whole = Table.whole(self.store)
