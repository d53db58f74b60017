"""What a whole ledger says of each entry's sender. No I/O."""

from collections.abc import Iterable

from spamnb.labels import SPAM
from spamnb.model import tallies
from spamnb.senders import PAST, Past, signs
from spamnb.senders.reputation import signs_of_past
from spamnb.senders.signs import Signs
from spamnb.store import Entry


class Senders:
    """The past of every sender in a ledger."""

    def __init__(self, ledger: Iterable[Entry]) -> None:
        self._sums = tallies.summed(ledger)

    def signs_without_itself(self, entry: Entry) -> Signs:
        """List the signs that a message would show if it had not been taught."""
        own = signs.unpack(entry.signs)
        if not entry.origin:
            return own
        kept, spam = self._past(entry)
        others = Past(kept, spam - 1) if entry.label == SPAM else Past(kept - 1, spam)
        return signs_of_past(others) + own

    def is_sure(self, entry: Entry) -> bool:
        """Say whether a label is beyond doubt: a person gave it, or a sender with no spam did."""
        return bool(entry.firm or (entry.trusted_sender and not self._past(entry).spam))

    def _past(self, entry: Entry) -> Past:
        past = self._sums.get(PAST + entry.origin)
        return past if isinstance(past, Past) else Past()


def count_notice_senders(ledger: Iterable[Entry]) -> int:
    """Count the senders of good mail that looks like a notice."""
    good = (entry for entry in ledger if entry.label != SPAM and not entry.doubted)
    return len({e.origin for e in good if signs.looks_like_a_notice(signs.unpack(e.signs))})
