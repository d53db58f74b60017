"""Fetch the counts that a batch is scored by."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from spamnb.config import Scoring
from spamnb.model.book import keys_of
from spamnb.model.table import Table, union
from spamnb.store import Store
from spamnb.text.document import Document


class Counts:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._held: Table | None = None

    def table(self, batch: Sequence[Document], scoring: Scoring) -> Table:
        """It also has the batch's rows of the address book."""
        keys = batch[0].bag.keys if len(batch) == 1 else union(each.bag.keys for each in batch)
        if self._held:
            return self._held.narrowed(keys)
        book = keys_of([each.facts for each in batch])
        return Table.load(self.store, keys, histogram=scoring.model == "bernoulli", book=book)

    @contextmanager
    def holding(self, batch: Sequence[Document], scoring: Scoring) -> Iterator[None]:
        """Fetch once for a batch that will be asked for in parts."""
        self._held = self.table(batch, scoring)
        try:
            yield
        finally:
            self._held = None
