"""The address book's sums for each sender, which like every table are sums over the ledger."""

from collections import Counter
from collections.abc import Iterable

from spamnb.labels import SPAM
from spamnb.senders import FROM, PAST, Past, Sum, Tally, unpack_row
from spamnb.store import Entry, Store


def summed(entries: Iterable[Entry]) -> dict[str, Sum]:
    """Sum some entries by address and by origin, under the address book's keys."""
    kept: Counter[str] = Counter()
    spam: Counter[str] = Counter()
    junked: dict[str, list[float]] = {}
    for entry in entries:
        if entry.label and entry.origin:
            counts = spam if entry.label == SPAM else kept
            counts[PAST + entry.origin] += 1
        if entry.label and entry.sender:
            if entry.label != SPAM:
                kept[FROM + entry.sender] += 1
            elif entry.firm:
                junked.setdefault(FROM + entry.sender, []).append(entry.time)
    sums: dict[str, Sum] = {}
    for key in {*kept, *spam, *junked}:
        if key.startswith(PAST):
            sums[key] = Past(kept[key], spam[key])
        else:
            sums[key] = Tally(kept[key], tuple(sorted(junked.get(key, ()))))
    return sums


def after_change(
    store: Store, removed: Iterable[Entry], added: Iterable[Entry]
) -> dict[str, Sum | None]:
    """Return the sums that change when some entries replace others. None is an empty one."""
    old = summed(removed)
    new = summed(added)
    changed = [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
    stored = store.book_rows(changed)
    sums: dict[str, Sum | None] = {}
    for key in changed:
        was = unpack_row(key, stored[key]) if key in stored else None
        parts = was, old.get(key), new.get(key)
        total: Sum
        if key.startswith(PAST):
            total = _past(*(each if isinstance(each, Past) else Past() for each in parts))
        else:
            total = _tally(*(each if isinstance(each, Tally) else Tally() for each in parts))
        sums[key] = total if any(total) else None
    return sums


def _past(was: Past, minus: Past, plus: Past) -> Past:
    kept = max(was.kept - minus.kept, 0) + plus.kept
    return Past(kept, max(was.spam - minus.spam, 0) + plus.spam)


def _tally(was: Tally, minus: Tally, plus: Tally) -> Tally:
    junked = Counter(was.junked) - Counter(minus.junked) + Counter(plus.junked)
    return Tally(max(was.kept - minus.kept, 0) + plus.kept, tuple(sorted(junked.elements())))
