"""Verify the tables against the ledger, and rebuild them from it."""

from typing import NamedTuple

import numpy as np

from spamnb.errors import DamagedTables, StoreError
from spamnb.model import address_book, tallies
from spamnb.model import histogram as histograms
from spamnb.model.learn.lessons import atomically
from spamnb.model.ledger import learned_entries
from spamnb.model.spool import Spool
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.senders import FROM
from spamnb.store import Commit, Store


class Findings(NamedTuple):
    messages: int
    faults: list[str]


def check(store: Store, *, repair: bool) -> Findings:
    """Compare the tables with the ledger's sum. With `repair`, replace them if they differ."""
    if damage := store.faults():
        raise StoreError(
            f"{store.name} is damaged ({damage[0]}); restore a backup, or save what is left with: "
            "spamnb export | spamnb --db NEW import -"
        )

    def work() -> Findings:
        listed = list(learned_entries(store))
        faults = []
        try:
            stored = Table.load(store, NO_KEYS, histogram=True)
        except DamagedTables:
            stored = Table(Summary(), NO_KEYS)
            faults.append("the summary is unreadable")
        summary = stored.summary.emptied()
        for label in stored.summary.labels:
            summary.admit(label)
        mended = {e.identity: e._replace(doubted=False) for e in listed if e.firm and e.doubted}
        if mended:
            faults.append(f"{len(mended)} lessons that a person gave are set aside")
            listed = [mended.get(entry.identity, entry) for entry in listed]
        with Spool() as spool:
            lost = [entry.identity for entry in spool.fetch(store, listed)]
            entries = list(spool.entries())
            table = spool.table(summary)
        if lost:
            faults.append(f"{len(lost)} messages have lost their words and must be taught again")
        is_listed = summary.labels == stored.summary.labels
        summary.changes = list(stored.summary.changes if is_listed else summary.messages)
        if listed and (
            summary != stored.summary
            or not np.array_equal(table.histogram(), stored.stored_histogram)
        ):
            faults.append("the totals differ from the ledger's")
        faults += _compare_cells(store, table)
        if mendings := tallies.mendings(store, entries):
            lost_notes = [key for key in mendings if not key.startswith(FROM)]
            cure = f" (add {', '.join(lost_notes[:5])} again, by allow, block or train --sent)"
            faults.append(
                f"{len(mendings)} rows of the address book are damaged{cure * bool(lost_notes)}"
            )
        if repair and faults:
            histogram = histograms.pack(table.histogram())
            bags = [(key, None) for key in lost]
            change = Commit(summary.pack(), histogram, table.cells(), list(mended.values()), bags)
            store.commit(
                change._replace(
                    dropped=lost, replaces_cells=True, book=address_book.packed(mendings)
                )
            )
        return Findings(len(entries), faults)

    return atomically(store, work)


def _compare_cells(store: Store, expected: Table) -> list[str]:
    stored = Table(expected.summary, expected.keys)
    try:
        for cells in store.all_cells():
            stored.fill(cells)
    except (ValueError, IndexError, DamagedTables):
        return ["the counts hold unreadable cells, or tokens that no message has"]
    wrong = np.count_nonzero((stored.counts != expected.counts).any(axis=(0, 1)))
    return [f"the counts of {wrong} tokens differ from the ledger's"] if wrong else []
