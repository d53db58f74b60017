"""Verify the tables against the ledger, rebuild them, and keep the ledger within bounds."""

import time
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import numpy as np

from spamnb.errors import DamagedTables, StoreError
from spamnb.model import histogram as histograms
from spamnb.model.ledger import Copy, learned_entries
from spamnb.model.lessons import PERSON, Lesson, atomically, teach
from spamnb.model.summary import FEWEST_HAM, Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.store import Change, Entry, Store

EXPIRED = "expire"
MAX_TOMBSTONES = 200_000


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
        listed, faults = learned_entries(store), []
        try:
            stored = Table.load(store, NO_KEYS, histogram=True)
        except DamagedTables:
            stored = Table(Summary(), NO_KEYS)
            faults.append("the summary is unreadable")
        summary = stored.summary.emptied()
        for label in stored.summary.labels:
            summary.admit(label)
        with closing(Copy()) as copy:
            entries = copy.fetch(store, listed)
            table = copy.table(entries, summary)
        if lost := [entry.identity for entry in set(listed) - set(entries)]:
            faults.append(f"{len(lost)} messages have lost their words and must be taught again")
        is_listed = summary.labels == stored.summary.labels
        summary.changes = list(stored.summary.changes if is_listed else summary.messages)
        if listed and (
            summary != stored.summary
            or not np.array_equal(table.histogram(), stored.stored_histogram)
        ):
            faults.append("the totals differ from the ledger's")
        faults += _compare_cells(store, table)
        if repair and faults:
            histogram, bags = histograms.pack(table.histogram()), [(key, None) for key in lost]
            store.commit(Change(summary.pack(), histogram, table.cells(), (), bags, lost, True))
        return Findings(len(entries), faults)

    return atomically(store, work)


def _compare_cells(store: Store, expected: Table) -> list[str]:
    stored = Table(expected.summary, expected.keys)
    try:
        for packed in store.all_cells():
            stored.fill(packed)
    except (ValueError, IndexError, DamagedTables):
        return ["the counts hold unreadable cells, or tokens that no message has"]
    wrong = np.count_nonzero((stored.counts != expected.counts).any(axis=(0, 1)))
    return [f"the counts of {wrong} tokens differ from the ledger's"] if wrong else []


def quota(sizes: list[int], total: int) -> int:
    """Return the most that any one label may keep, so that only the commonest give way.

    >>> quota([10, 500, 900], total=410)
    200
    """
    for number, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - number)
        if size > share:
            return max(share, 1)
        total -= size
    return max(sizes, default=0)


def expiring(entries: list[Entry], keep: int | None, before: float | None) -> list[Entry]:
    """Choose the oldest, and corrections last. Age alone never leaves a label too few."""
    sizes = Counter(entry.label for entry in entries)
    most = quota(list(sizes.values()), len(entries) if keep is None else keep)
    chosen = []
    for entry in sorted(entries, key=lambda entry: (entry.corrected, entry.time)):
        is_old = before is not None and entry.time < before
        if sizes[entry.label] > (min(most, FEWEST_HAM) if is_old else most):
            sizes[entry.label] -= 1
            chosen.append(entry)
    return chosen


def expire(store: Store, *, keep: int | None, age: float | None) -> int:
    """Forget old messages, leaving tombstones so that no scan learns them again."""
    now = time.time()
    chosen = expiring(learned_entries(store), keep, None if age is None else now - age)
    teach(
        store, [Lesson(entry.identity, None, None, PERSON, EXPIRED, time=now) for entry in chosen]
    )

    def drop_oldest_tombstones() -> None:
        dead = [
            (e.reason != EXPIRED, e.time, e.identity) for e in store.all_entries() if not e.label
        ]
        if dropped := [identity for *_, identity in sorted(dead)[:-MAX_TOMBSTONES]]:
            summary, histogram, _ = store.snapshot(NO_KEYS, histogram=True)
            store.commit(Change(summary or b"", histogram or b"", (), dropped=dropped))

    if chosen:
        atomically(store, drop_oldest_tombstones)
    return len(chosen)
