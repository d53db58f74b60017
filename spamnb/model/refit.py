"""Refit a stored model without making anyone wait."""

from contextlib import closing

from spamnb.model import fitting
from spamnb.model import histogram as histograms
from spamnb.model.ledger import BagSpool, learned_entries
from spamnb.model.lessons import atomically
from spamnb.model.table import NO_KEYS, Table
from spamnb.store import Change, Entry, Store


def refit(store: Store, alpha: float | None = None) -> None:
    """Fit a snapshot of the ledger, add the lessons given meanwhile, and switch atomically."""
    summary = Table.load(store, NO_KEYS).summary.emptied()
    summary.alpha, summary.is_from_format_1 = alpha or summary.alpha, False
    with closing(BagSpool()) as spool:
        snapshot = {entry.identity: entry for entry in spool.fetch(store, learned_entries(store))}
        entries = list(map(_unfitted, snapshot.values()))
        table = spool.table(entries, summary)
        if len(summary.labels) > 1:
            fitting.fit(table, entries, spool)
        fitted = {entry.identity: entry for entry in entries}

        def switch() -> None:
            stored = {entry.identity: entry for entry in learned_entries(store)}
            stale = [
                key
                for key, old in snapshot.items()
                if key not in stored or _unfitted(stored[key]) != _unfitted(old)
            ]
            spool.add(table, [fitted.pop(key) for key in stale], sign=-1)
            for key in stale:
                del snapshot[key]
            late = spool.fetch(store, [stored[key] for key in stored if key not in snapshot])
            spool.add(table, late)
            for entry in late:
                snapshot[entry.identity] = fitted[entry.identity] = entry
                summary.changes[summary.labels.index(entry.label or "")] += 1
            changed = [entry for key, entry in fitted.items() if entry != stored[key]]
            histogram = histograms.pack(table.histogram())
            store.commit(
                Change(summary.pack(), histogram, table.cells(), changed, replaces_cells=True)
            )

        atomically(store, switch)


def _unfitted(entry: Entry) -> Entry:
    """Keep what was taught, and drop what an earlier fit made of it."""
    return entry._replace(rival=None, weight=0, doubted=False)
