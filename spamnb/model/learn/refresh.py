"""Replace the bags that an older tokenizer made. Labels, weights and doubts stay as they are."""

from collections.abc import Sequence

from spamnb.model import address_book, tallies
from spamnb.model import histogram as histograms
from spamnb.model.learn.lessons import Lesson, atomically
from spamnb.model.ledger import stored_bags
from spamnb.model.table import Table, union
from spamnb.store import Commit, Entry, Store
from spamnb.text.tokenizer import TOKENIZER_VERSION


def is_stale(entry: Entry) -> bool:
    return bool(entry.label) and entry.tokenizer < TOKENIZER_VERSION


def refresh(store: Store, readings: Sequence[Lesson]) -> int:
    """Take each one's bag and sender, and return how many were stale."""
    fresh = {each.identity: (each.bag, each.sender) for each in readings if each.bag}

    def work() -> int:
        stale = {key: entry for key, entry in store.entries(list(fresh)).items() if is_stale(entry)}
        if not (old_bags := stored_bags(store, list(stale))):
            return 0
        old = [stale[key] for key in old_bags]
        new_bags = [fresh[key][0] for key in old_bags]
        new = [e._replace(tokenizer=TOKENIZER_VERSION, sender=fresh[e.identity][1]) for e in old]
        keys = union(bag.keys for bag in (*old_bags.values(), *new_bags))
        table = Table.load(store, keys, histogram=True)
        before = table.histogram()
        table.add(old, list(old_bags.values()), sign=-1)
        table.add(new, new_bags)
        for entry in new:
            table.summary.changes[table.summary.labels.index(entry.label or "")] += 1
        histogram = histograms.updated(table.stored_histogram, before, table.histogram())
        bags = [(key, bag.pack()) for key, bag in zip(old_bags, new_bags, strict=True)]
        change = Commit(table.summary.pack(), histograms.pack(histogram), table.cells(), new, bags)
        store.commit(change._replace(book=address_book.packed(tallies.retallied(store, old, new))))
        return len(new)

    return atomically(store, work) if fresh else 0
