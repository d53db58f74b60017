"""Verify the tables against the ledger, and rebuild them from it."""

from typing import NamedTuple

import numpy as np

from spamnb.errors import DamagedTables, StoreError
from spamnb.model import tallies
from spamnb.model.address_book import HOUSEKEEPING
from spamnb.model.ledger import learned_entries
from spamnb.model.model import Model
from spamnb.model.spool import Spool
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.model.transaction import Transaction, transact
from spamnb.senders import SUMS, Sum, unpack_row
from spamnb.store import Store


class Findings(NamedTuple):
    messages: int
    faults: list[str]


def check(model: Model, *, repair: bool) -> Findings:
    """Compare the tables with the ledger's sum. With `repair`, replace them if they differ."""
    store = model.store
    if damage := store.faults():
        raise StoreError(
            f"{store.name} is damaged ({damage[0]}); restore a backup, or save what is left with: "
            "spamnb export | spamnb --db NEW import -"
        )
    return transact(store, lambda transaction: _check(transaction, repair))


def risks(model: Model) -> list[str]:
    """Describe settings under which lessons could be lost, or be read by others."""
    return model.store.risks()


def _check(transaction: Transaction, repair: bool) -> Findings:
    store = transaction.store
    faults = []
    try:
        stored = Table.load(store, NO_KEYS, histogram=True)
    except DamagedTables:
        stored = Table(Summary(), NO_KEYS)
        faults.append("the summary is unreadable")

    listed = list(learned_entries(store))
    mended = {e.identity: e._replace(doubted=False) for e in listed if e.firm and e.doubted}
    if mended:
        faults.append(f"{len(mended)} lessons that a person gave are set aside")
        listed = [mended.get(entry.identity, entry) for entry in listed]

    summary = stored.summary.emptied()
    for label in stored.summary.labels:
        summary.admit(label)
    with Spool() as spool:
        lost = spool.fetch(store, listed)
        sums = tallies.summed(spool.entries())
        table = spool.table(summary)
    if lost:
        faults.append(f"{len(lost)} messages have lost their words and must be taught again")

    has_same_labels = summary.labels == stored.summary.labels
    summary.changes = list(stored.summary.changes if has_same_labels else summary.messages)
    has_same_histogram = np.array_equal(table.histogram(), stored.stored_histogram)
    if listed and (summary != stored.summary or not has_same_histogram):
        faults.append("the totals differ from the ledger's")
    faults += _count_faults(store, table)

    damaged_rows = _damaged_rows(store, sums)
    if damaged_rows:
        fault = f"{len(damaged_rows)} rows of the address book are damaged"
        if notes := [key for key in damaged_rows if not key.startswith(SUMS)]:
            fault += f" (add {', '.join(notes[:5])} again, by allow, block or train --sent)"
        faults.append(fault)

    if repair and faults:
        transaction.replace_counts(table)
        for entry in mended.values():
            transaction.put(entry)
        for entry in lost:
            transaction.drop(entry.identity)
            transaction.put_bag(entry.identity, None)
        transaction.book |= dict.fromkeys(damaged_rows) | sums
    return Findings(len(listed) - len(lost), faults)


def _count_faults(store: Store, expected: Table) -> list[str]:
    stored = Table(expected.summary, expected.keys)
    try:
        for cells in store.all_cells():
            stored.fill(cells)
    except (ValueError, IndexError, DamagedTables):
        return ["the counts hold unreadable cells, or tokens that no message has"]
    wrong = np.count_nonzero((stored.counts != expected.counts).any(axis=(0, 1)))
    return [f"the counts of {wrong} tokens differ from the ledger's"] if wrong else []


def _damaged_rows(store: Store, sums: dict[str, Sum]) -> list[str]:
    """List the unreadable notes, and the tallies that are missing or not the ledger's sums."""
    missing = dict(sums)
    damaged = []
    for key, packed in store.all_book_rows():
        row = unpack_row(key, packed)
        if key.startswith(SUMS):
            if missing.pop(key, None) != row or row is None:
                damaged.append(key)
        elif row is None and key not in HOUSEKEEPING:
            damaged.append(key)
    return damaged + list(missing)
