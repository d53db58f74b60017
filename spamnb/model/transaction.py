"""The one way to change a model. The ledger and all that is summed from it change together."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, TypeVar

from spamnb.errors import StoreError
from spamnb.model import histogram, tallies
from spamnb.model.spool import Spool
from spamnb.model.table import Table, union
from spamnb.senders import pack_rows
from spamnb.slicing import sliced
from spamnb.store import Commit, Conflict, Entry, Store
from spamnb.text.bag import Bag

_TRIES = 10
_ENTRIES_AT_ONCE = 5000

T = TypeVar("T")


def transact(store: Store, work: Callable[["Transaction"], T]) -> T:
    """Run `work` as the model's only writer, and store all of its changes or none.

    If another writer got in first, `work` is run again from the start.
    """
    for _ in range(_TRIES):
        try:
            with store.writing():
                transaction = Transaction(store)
                result = work(transaction)
                transaction.commit()
                return result
        except Conflict:
            continue
    raise StoreError(f"other writers keep changing {store.name}; try again")


class Transaction:
    """Gathers changes to a model.

    The caller changes entries, their bags and their counts. The histogram, the senders' tallies and
    the index of firm lessons follow from those here.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.book: dict[str, Any] = {}  # rows of the address book to write; None deletes one
        self._stored: dict[str, Entry | None] = {}  # the entries that were read
        self._entries: dict[str, Entry | None] = {}  # and those to write; None deletes one
        self._bags: dict[str, Bag | None] = {}
        self._table: Table | None = None
        self._histogram_before: histogram.Histogram | None = None  # None if the table is whole
        self._spool: Spool | None = None

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        """Return entries as they were before this transaction."""
        unfetched = [identity for identity in identities if identity not in self._stored]
        for chunk in sliced(unfetched, _ENTRIES_AT_ONCE):
            self._stored |= dict.fromkeys(chunk) | self.store.entries(chunk)
        return {key: entry for key in identities if (entry := self._stored[key])}

    def put(self, entry: Entry) -> None:
        self._entries[entry.identity] = entry

    def put_bag(self, identity: str, bag: Bag | None) -> None:
        """Store a message's bag, or with None delete it."""
        self._bags[identity] = bag

    def drop(self, identity: str) -> None:
        """Delete an entry, leaving no tombstone."""
        self._entries[identity] = None

    def counts(self, bags: Iterable[Bag], labels: Iterable[str] = ()) -> Table:
        """Load the counts of these bags' tokens. What the caller does to them is stored."""
        keys = union(bag.keys for bag in bags)
        self._table = Table.load(self.store, keys, labels=labels, histogram=True)
        self._histogram_before = self._table.histogram()
        return self._table

    def replace_counts(self, table: Table, spool: Spool | None = None) -> None:
        """Replace every count. With a spool, also store its entries, and replace every bag."""
        self._table = table
        self._histogram_before = None
        self._spool = spool

    def commit(self) -> None:
        if not (self._table or self._entries or self._bags or self.book):
            return
        table = self._table or self.counts([])
        replaced = list(self.entries(list(self._entries)).values())
        written = [entry for entry in self._entries.values() if entry]
        joining = self._spool.new_entries() if self._spool else ()
        book = tallies.after_change(self.store, replaced, chain(written, joining)) | self.book
        commit = Commit(
            summary=table.summary.pack(),
            histogram=histogram.pack(self._histogram_of(table)),
            cells=table.cells(),
            entries=written,
            bags=[(identity, bag and bag.pack()) for identity, bag in self._bags.items()],
            dropped=[identity for identity, entry in self._entries.items() if not entry],
            replaces_cells=self._histogram_before is None,
            book=pack_rows(book),
            replaced=replaced,
        )
        if self._spool:
            vocabulary, bags = self._spool.packed_bags(table)
            entries = chain(written, self._spool.entries())
            commit = commit._replace(entries=entries, bags=bags, vocabulary=vocabulary)
        self.store.commit(commit)

    def _histogram_of(self, table: Table) -> histogram.Histogram:
        if self._histogram_before is None:
            return table.histogram()
        return histogram.updated(table.stored_histogram, self._histogram_before, table.histogram())
