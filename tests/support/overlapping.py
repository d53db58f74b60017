"""Mail whose labels share most of their words, so that a model can be wrong about it."""

import random
import string
from itertools import accumulate

import numpy as np
from helpers import documents, teach

from spamnb.model.model import Model

_LETTERS = random.Random(0)
WORDS = ["".join(_LETTERS.choices(string.ascii_lowercase, k=5)) for _ in range(3000)]
# Both labels draw on most words; each favours a tenth of them, and has a few of its own.
_COMMON = [1 / (rank + 20) for rank in range(len(WORDS))]
ODDS = {
    label: [
        odds
        * (4 if rank % 10 == own else 0 if rank % 20 == 3 - own else 1)
        * (1 + (rank % 20 == 2 + own))
        for rank, odds in enumerate(_COMMON)
    ]
    for own, label in enumerate(("ham", "spam"))
}


def mails(label, count, first=0, length=60):
    summed = list(accumulate(ODDS[label]))  # or each message would add them up again
    texts = (
        random.Random(f"{label}{n}").choices(WORDS, cum_weights=summed, k=length)
        for n in range(first, first + count)
    )
    return [b"To: you@home.example\n\n" + " ".join(words).encode() for words in texts]


def share(model, contents, verdict):
    return np.mean([judgement.verdict == verdict for judgement in model.judge(documents(contents))])


def trained(ham=400, spam=200, length=60):
    model = Model(":memory:")
    teach(model, "ham", mails("ham", ham, length=length))
    teach(model, "spam", mails("spam", spam, length=length))
    model.refit_if_due()
    return model


def surprising(looks, label):
    """Return 15 messages of one label that mostly have the words of another."""
    pairs = zip(mails(looks, 15, 6000), mails(label, 15, 6000), strict=True)
    return [b" ".join([mostly, *partly.split()[-25:]]) for mostly, partly in pairs]
