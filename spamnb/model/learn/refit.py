"""Refit a stored model without making anyone wait."""

from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import groupby
from operator import itemgetter

from spamnb.errors import DamagedTables
from spamnb.model.address_book import count_servers
from spamnb.model.learn import fitting
from spamnb.model.ledger import learned_entries
from spamnb.model.spool import Spool, labels_in
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.model.transaction import Transaction, transact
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
    summary.is_fit_outdated = False
    spool.fetch(store, map(_unfitted, learned_entries(store)))
    table = spool.table(summary)
    if len(summary.labels) > 1:
        fitting.fit(table, spool)

    def switch(transaction: Transaction) -> None:
        _catch_up(store, spool, table, overtaken)
        transaction.replace_counts(table, spool)
        count_servers(transaction, servers)

    transact(store, switch)
    store.shrink()


def _catch_up(store: Store, spool: Spool, table: Table, overtaken: Spool) -> None:
    """Make `spool` and `table` agree with what the ledger says now."""
    stale = {}  # the spool's entries that are out of date, and whether each was new
    late = []  # the ledger's that were taught since the snapshot
    for ours, is_new, stored in _side_by_side(spool, store):
        expected = None if is_new or not ours else _unfitted(ours)
        if (stored and _unfitted(stored)) == expected:
            continue
        if ours:
            stale[ours.identity] = is_new
        if stored and stored.label:
            late.append(stored)
    for identities in sliced(stale, _CHUNK):
        chunk = spool.chunk_of(identities)
        table.add(*chunk, sign=-1)
        table.note_tilt(*chunk, sign=-1)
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
        table.note_tilt(entries, bags)
        for entry in entries:
            table.summary.count_changes(entry.label)


def _side_by_side(spool: Spool, store: Store) -> Iterator[tuple[Entry | None, bool, Entry | None]]:
    """For each identity, yield the spool's entry, whether that is new, and the ledger's."""
    ours = (
        (entry.identity, "spool", (entry, is_new)) for entry, is_new in spool.entries_and_newness()
    )
    theirs = ((entry.identity, "store", (entry, False)) for entry in store.all_entries())
    for _, group in groupby(merge(ours, theirs), itemgetter(0)):
        found = {side: pair for _, side, pair in group}
        entry, is_new = found.get("spool", (None, False))
        stored, _ = found.get("store", (None, False))
        yield entry, is_new, stored


def _unfitted(entry: Entry) -> Entry:
    """Keep what was taught, and drop what an earlier fit made of it."""
    is_fitted = entry.rival or entry.weight or entry.doubted
    return entry._replace(rival=None, weight=0, doubted=False) if is_fitted else entry
