"""Refit a stored model without making anyone wait."""

from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import groupby
from operator import itemgetter

from spamnb.errors import DamagedTables
from spamnb.model import address_book, tallies
from spamnb.model.learn import fitting
from spamnb.model.learn.lessons import atomically
from spamnb.model.ledger import learned_entries
from spamnb.model.spool import Spool, labels_in
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.slicing import sliced
from spamnb.store import Entry, Store

_CHUNK = 1000


def refit(store: Store, alpha: float | None = None) -> None:
    with Spool() as spool, Spool() as overtaken:
        refit_with(store, spool, overtaken, {}, alpha)


def refit_with(
    store: Store,
    spool: Spool,
    overtaken: Spool,
    servers: Mapping[str, int],
    alpha: float | None = None,
) -> None:
    """Fit a snapshot of the ledger, add the lessons given meanwhile, and switch atomically.

    The new entries in `spool` join the ledger in that switch, with their count of `servers`. Any
    that it has come to know by then go to `overtaken` instead.
    """
    summary = Table.load(store, NO_KEYS).summary.emptied()
    summary.alpha = alpha or summary.alpha
    summary.is_from_format_1 = False
    spool.fetch(store, map(_unfitted, learned_entries(store)))
    table = spool.table(summary)
    if len(summary.labels) > 1:
        fitting.fit(table, spool)

    def switch() -> None:
        _catch_up(store, spool, table, overtaken)
        new = (entry for entry, is_new in spool.marked() if is_new)
        rows = tallies.retallied(store, [], new) | address_book.servers_counted(store, servers)
        store.commit(spool.whole_change(table)._replace(book=address_book.packed(rows)))

    atomically(store, switch)
    store.shrink()


def _catch_up(store: Store, spool: Spool, table: Table, overtaken: Spool) -> None:
    """Make `spool` and `table` agree with what the ledger says now."""
    stale = {}
    late = []
    for ours, is_new, stored in _side_by_side(spool, store):
        expected = None if is_new or not ours else _unfitted(ours)
        if (stored and _unfitted(stored)) == expected:
            continue
        if ours:
            stale[ours.identity] = is_new
        if stored and stored.label:
            late.append(stored)
    for identities in sliced(stale, _CHUNK):
        table.add(*(chunk := spool.chunk_of(identities)), sign=-1)
        for entry, bag in zip(*chunk, strict=True):
            if stale[entry.identity]:
                overtaken.keep(entry, bag.pack())
        spool.drop(identities)
    if spool.fetch(store, late):
        raise DamagedTables(store.name)
    for some in sliced(late, _CHUNK):
        entries, bags = spool.chunk_of([entry.identity for entry in some])
        table.widen(union(bag.keys for bag in bags), sorted(labels_in(entries)))
        table.add(entries, bags)
        for entry in entries:
            table.summary.changes[table.summary.labels.index(entry.label or "")] += 1


def _side_by_side(spool: Spool, store: Store) -> Iterator[tuple[Entry | None, bool, Entry | None]]:
    """For each identity, yield the spool's entry, whether that is new, and the ledger's."""
    ours = ((entry.identity, "spool", (entry, is_new)) for entry, is_new in spool.marked())
    theirs = ((entry.identity, "store", (entry, False)) for entry in store.all_entries())
    for _, group in groupby(merge(ours, theirs), itemgetter(0)):
        found = {side: pair for _, side, pair in group}
        (entry, is_new), (stored, _) = (found.get(s, (None, False)) for s in ("spool", "store"))
        yield entry, is_new, stored


def _unfitted(entry: Entry) -> Entry:
    """Keep what was taught, and drop what an earlier fit made of it."""
    is_fitted = entry.rival or entry.weight or entry.doubted
    return entry._replace(rival=None, weight=0, doubted=False) if is_fitted else entry
