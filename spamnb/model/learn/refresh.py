"""Replace the bags that an older tokenizer made. Labels, weights and doubts stay as they are."""

from collections.abc import Sequence

from spamnb.model.learn.lessons import Lesson, sender_fields
from spamnb.model.ledger import stored_bags
from spamnb.model.transaction import Transaction, transact
from spamnb.store import Entry, Store
from spamnb.text.tokenizer import TOKENIZER_VERSION


def is_stale(entry: Entry) -> bool:
    return bool(entry.label) and entry.tokenizer < TOKENIZER_VERSION


def refresh(store: Store, readings: Sequence[Lesson]) -> int:
    """Take the bag and the sender of each that is stale, and return how many were."""
    bags = {each.identity: each.bag for each in readings if each.bag}
    senders = {each.identity: sender_fields(each) for each in readings}

    def work(transaction: Transaction) -> int:
        entries = transaction.entries(list(bags))
        old_bags = stored_bags(store, [key for key in entries if is_stale(entries[key])])
        if not old_bags:
            return 0
        old = [entries[key] for key in old_bags]
        new = [e._replace(tokenizer=TOKENIZER_VERSION, **senders[e.identity]) for e in old]
        new_bags = [bags[key] for key in old_bags]
        table = transaction.counts([*old_bags.values(), *new_bags])
        table.add(old, list(old_bags.values()), sign=-1)
        table.add(new, new_bags)
        for entry, bag in zip(new, new_bags, strict=True):
            table.summary.count_changes(entry.label)
            transaction.put(entry)
            transaction.put_bag(entry.identity, bag)
        return len(new)

    return transact(store, work) if bags else 0
