"""Keep the ledger within bounds."""

import time
from collections import Counter

from spamnb import tuning
from spamnb.labels import SPAM
from spamnb.model.learn.lessons import Lesson
from spamnb.model.ledger import learned_entries
from spamnb.model.model import Model
from spamnb.model.transaction import Transaction, transact
from spamnb.store import Entry

EXPIRED = "expire"
MAX_TOMBSTONES = 200_000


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
    # Their reputation rests on which of their mail was junked, and on whether any was kept.
    junked = {e.sender for e in entries if e.sender and e.firm and e.label == SPAM}
    for entry in sorted(entries, key=lambda e: (e.corrected or e.sender in junked, e.time)):
        is_old = before is not None and entry.time < before
        if sizes[entry.label] > (min(most, tuning.TEXTBOOK_FEWEST_GOOD) if is_old else most):
            sizes[entry.label] -= 1
            chosen.append(entry)
    return chosen


def expire(model: Model, *, keep: int | None, age: float | None = None) -> int:
    """Forget old messages, and return how many. Tombstones keep scans from learning them again."""
    now = time.time()
    chosen = expiring(list(learned_entries(model.store)), keep, None if age is None else now - age)
    if chosen:
        model.teach([Lesson(e.identity, None, reason=EXPIRED, time=now) for e in chosen])
        transact(model.store, _drop_oldest_tombstones)
        model.book.drop_unknown_senders()
        model.refit()  # which also packs what is left, and gives the space back
    return len(chosen)


def _drop_oldest_tombstones(transaction: Transaction) -> None:
    tombstones = [entry for entry in transaction.store.all_entries() if not entry.label]
    tombstones.sort(key=lambda entry: (entry.reason != EXPIRED, entry.time))
    for entry in tombstones[:-MAX_TOMBSTONES]:
        transaction.drop(entry.identity)
