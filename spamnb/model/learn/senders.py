"""What a whole ledger says of each entry's sender. No I/O."""

from collections import Counter
from collections.abc import Iterable

from spamnb.labels import SPAM
from spamnb.senders import Past, signs
from spamnb.senders.reputation import signs_of_past
from spamnb.senders.signs import Signs
from spamnb.store import Entry


def count_good_senders(ledger: Iterable[Entry]) -> dict[str, int]:
    """Count, for each sign, the senders of good mail that shows it."""
    good = {(e.origin, e.signs) for e in ledger if e.label != SPAM and not e.doubted}
    shown = {(origin, str(sign)) for origin, bits in good for sign in signs.unpack(bits)}
    return dict(sorted(Counter(sign for _, sign in shown).items()))


def signs_in_turn(ledger: Iterable[Entry]) -> list[Signs]:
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
