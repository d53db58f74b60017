"""The address book's tally for each sender, which like every table is a sum over the ledger."""

from collections import Counter
from collections.abc import Iterable

from spamnb.labels import SPAM
from spamnb.senders import FROM, Tally, unpack_row
from spamnb.store import Entry, Store


def summed(entries: Iterable[Entry]) -> dict[str, Tally]:
    """Tally some entries by sender, under the address book's keys."""
    kept: Counter[str] = Counter()
    junked: dict[str, list[float]] = {}
    for entry in entries:
        if not (entry.sender and entry.label):
            continue
        if entry.label != SPAM:
            kept[entry.sender] += 1
        elif entry.firm:
            junked.setdefault(entry.sender, []).append(entry.time)
    return {
        FROM + key: Tally(kept[key], tuple(sorted(junked.get(key, ())))) for key in {*kept, *junked}
    }


def after_change(
    store: Store, removed: Iterable[Entry], added: Iterable[Entry]
) -> dict[str, Tally | None]:
    """Return the tallies that change when some entries replace others. None is an empty one."""
    old = summed(removed)
    new = summed(added)
    changed = [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
    stored = store.book_rows(changed)
    tallies = {}
    for key in changed:
        row = unpack_row(key, stored.get(key, ""))
        was = row if isinstance(row, Tally) else Tally()
        minus = old.get(key, Tally())
        plus = new.get(key, Tally())
        junked = Counter(was.junked) - Counter(minus.junked) + Counter(plus.junked)
        tally = Tally(max(was.kept - minus.kept, 0) + plus.kept, tuple(sorted(junked.elements())))
        tallies[key] = None if tally == Tally() else tally
    return tallies
