"""The address book's tally for each sender, which like every table is a sum over the ledger."""

from collections import Counter
from collections.abc import Iterable

from spamnb.labels import SPAM
from spamnb.model.address_book import HOUSEKEEPING, Writes, row_from
from spamnb.senders import FROM, Tally
from spamnb.store import Entry, Store


def retallied(store: Store, before: Iterable[Entry], after: Iterable[Entry]) -> Writes:
    """Bring the senders' tallies from one set of ledger entries to another."""
    old = summed(before)
    new = summed(after)
    changed = [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
    stored = store.book_rows(changed)
    writes = {}
    for key in changed:
        row = row_from(key, stored.get(key, ""))
        was = row if isinstance(row, Tally) else Tally()
        minus = old.get(key, Tally())
        plus = new.get(key, Tally())
        junked = Counter(was.junked) - Counter(minus.junked) + Counter(plus.junked)
        tally = Tally(max(was.kept - minus.kept, 0) + plus.kept, tuple(sorted(junked.elements())))
        writes[key] = None if tally == Tally() else tally
    return writes


def summed(entries: Iterable[Entry]) -> dict[str, Tally]:
    kept: Counter[str] = Counter()
    junked: dict[str, list[float]] = {}
    for entry in (entry for entry in entries if entry.sender and entry.label):
        if entry.label != SPAM:
            kept[entry.sender] += 1
        elif entry.firm:
            junked.setdefault(entry.sender, []).append(entry.time)
    return {
        FROM + key: Tally(kept[key], tuple(sorted(junked.get(key, ())))) for key in {*kept, *junked}
    }


def mendings(store: Store, entries: Iterable[Entry]) -> Writes:
    """Return the writes that would drop damaged rows, and make the tallies the ledger's sums."""
    wanted = summed(entries)
    writes = {}
    for key, stored in store.all_book_rows():
        row = row_from(key, stored)
        if key.startswith(FROM) and row != (tally := wanted.pop(key, None)):
            writes[key] = tally
        elif row is None and key not in HOUSEKEEPING:
            writes[key] = None
    return writes | wanted
