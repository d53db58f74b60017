"""What a whole ledger says of each entry's sender. No I/O."""

from collections.abc import Iterable

from spamnb.labels import SPAM
from spamnb.senders import Past, signs
from spamnb.senders.reputation import signs_of_past
from spamnb.senders.signs import Signs
from spamnb.store import Entry


def count_notice_senders(ledger: Iterable[Entry]) -> int:
    """Count the senders of good mail that looks like a notice."""
    good = (entry for entry in ledger if entry.label != SPAM and not entry.doubted)
    return len({e.origin for e in good if signs.looks_like_a_notice(signs.unpack(e.signs))})


def signs_on_arrival(ledger: Iterable[Entry]) -> list[Signs]:
    """List the signs that each message would have shown, had they come in this order.

    So each sender is a stranger once, as they were in life.
    """
    pasts: dict[str, Past] = {}
    shown = []
    for entry in ledger:
        kept, spam = past = pasts.get(entry.origin, Past())
        shown.append(signs_of_past(past) + signs.unpack(entry.signs))
        if entry.origin:
            is_spam = entry.label == SPAM
            pasts[entry.origin] = Past(kept, spam + 1) if is_spam else Past(kept + 1, spam)
    return shown
