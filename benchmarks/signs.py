"""Refit the weights that signs ship with, and print them for spamnb/tuning.py.

usage: signs.py INDEX PATTERN [INDEX PATTERN]...

Each PATTERN names, by path, the notices among the good mail of its corpus. The fit is a logistic
regression of notices against spam, on the signs that each showed when it came. Every corpus counts
alike, and so do both classes. A weight that comes out on the wrong side of zero is printed as 0.
"""

import sys
from pathlib import Path

import live
import numpy as np
from sklearn.linear_model import LogisticRegression

from spamnb.model.learn.senders import Claim, signs_in_turn
from spamnb.reading.document import read
from spamnb.reading.message import unwrap
from spamnb.senders import signs
from spamnb.senders.signs import FLAGS, Sign

# No public corpus has an address book, and few of their messages are imitations.
FITTED = [sign for sign in Sign if sign not in (*FLAGS, Sign.IMITATION)]
MESSAGES_A_CLASS = 200  # what each class of each corpus counts as, beside a prior of variance 1


def rows_of(index, pattern):
    """Return which signs each notice and spam showed, and whether it is spam."""
    mail = live.read(Path(index), pattern)
    ledger = []
    for kind, raw in mail:
        [document] = read([unwrap(raw)])
        facts = document.facts
        ledger.append(Claim(kind, facts.origin, signs.pack(facts.signs)))
    shown = np.array([[sign in own for sign in FITTED] for own in signs_in_turn(ledger)])
    kinds = np.array([kind for kind, _ in mail])
    return shown[kinds != "ham"], kinds[kinds != "ham"] == "spam"


def main(arguments):
    corpora = list(map(rows_of, arguments[::2], arguments[1::2]))
    counts = [MESSAGES_A_CLASS / np.bincount(is_spam)[is_spam * 1] for _, is_spam in corpora]
    shown, is_spam = map(np.concatenate, zip(*corpora, strict=True))
    [weights] = LogisticRegression().fit(shown, is_spam, np.concatenate(counts)).coef_
    for column, (sign, weight) in enumerate(zip(FITTED, weights, strict=True)):
        weight = max(weight, 0) if sign == Sign.ONLY_SPAM else min(weight, 0)
        shares = (f"{x[~y, column].mean():.0%} / {x[y, column].mean():.0%}" for x, y in corpora)
        print(f'    "{sign}": {weight:.1f},  # {"; ".join(shares)}')


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
