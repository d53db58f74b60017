"""What a whole ledger says of its messages' senders, for a refit. No I/O."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from spamnb.labels import SPAM
from spamnb.senders import Past, signs
from spamnb.senders.reputation import signs_of_past
from spamnb.senders.signs import Signs
from spamnb.store import Entry


class Claim(NamedTuple):
    """An entry's label and who stands behind it. It is small enough to hold for every entry."""

    label: str
    origin: str
    signs: int
    firm: bool = False
    trusted_sender: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        label, origin = sys.intern(entry.label or ""), sys.intern(entry.origin)
        return cls(label, origin, entry.signs, entry.firm, entry.trusted_sender)


def are_sure(claims: Sequence[Claim]) -> list[bool]:
    """Say which labels are beyond doubt: a person gave them, or a sender with no spam did."""
    spammers = {each.origin for each in claims if each.label == SPAM} - {""}
    return [bool(x.firm or (x.trusted_sender and x.origin not in spammers)) for x in claims]


def count_good_senders(claims: Iterable[Claim]) -> dict[str, int]:
    """Count, for each sign, the senders of good mail that shows it."""
    good = {(each.origin, each.signs) for each in claims if each.label != SPAM}
    shown = {(origin, str(sign)) for origin, bits in good for sign in signs.unpack(bits)}
    return dict(sorted(Counter(sign for _, sign in shown).items()))


def signs_in_turn(claims: Iterable[Claim]) -> list[Signs]:
    """List the signs that each message would have shown, had they come in this order.

    So each sender is a stranger once, as they were in life.
    """
    pasts: dict[str, Past] = {}
    shown = []
    for each in claims:
        kept, spam = past = pasts.get(each.origin, Past())
        shown.append(signs_of_past(past) + signs.unpack(each.signs))
        if each.origin:
            is_spam = each.label == SPAM
            pasts[each.origin] = Past(kept, spam + 1) if is_spam else Past(kept + 1, spam)
    return shown
