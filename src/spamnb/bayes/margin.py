"""Naive Bayes that also counts its mistakes. docs/model.md explains each formula.

The constants are one setting for every corpus; `benchmarks/accuracy.py` measures them.
"""

import math
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Floats, Ints, textbook

DEFAULT_ALPHA = 0.1
# Weights are stored as integers, in these units, so that they subtract exactly.
WEIGHT_UNIT = 2.0**-24

_NAIVE_SHARE = 0.45
# Averaging over fewer tokens than these would let a word or two decide.
_FEWEST_KNOWN, _FEWEST_TOKENS = 20, 10
_STEP, _LARGEST_STEP = 1.7, 3.0
# A label that the model contradicts by more than this is likelier a slip than a lesson.
_DOUBT_MARGIN = 0.8
_STRONGEST_TOKENS, _NAIVE_ALARM = 10, 0.15


class Evidence(NamedTuple):
    """What each token says, before a message's length is allowed for."""

    naive: Floats
    learned: Floats
    value: Floats  # how far a token can move the score
    known: Floats

    def of(self, columns: Ints) -> "Evidence":
        return Evidence(*(part.take(columns, axis=-1) for part in self))

    def shares(self) -> Floats:
        """Return each token's part of each label's score."""
        naive, learned = self._scales()
        return naive * self.naive + learned * self.learned

    def scores(self) -> Floats:
        naive, learned = self._scales()
        scores: Floats = naive * self.naive.sum(axis=1) + learned * self.learned.sum(axis=1)
        return scores

    def _scales(self) -> tuple[float, float]:
        return (
            _NAIVE_SHARE / max(int(np.count_nonzero(self.known)), _FEWEST_KNOWN),
            1 / math.sqrt(max(len(self.known), _FEWEST_TOKENS)),
        )


def evidence(
    messages: Ints, won: Ints, lost: Ints, totals: Ints, vocabulary: int, alpha: float
) -> Evidence:
    known = np.sign(messages.sum(axis=0, dtype=float))
    naive = textbook.multinomial(messages, totals, max(vocabulary, 1), alpha)
    naive -= naive.max(axis=0)
    naive *= known
    value = (0.5 - 0.75 * naive.min(axis=0)) / np.sqrt(1 + 10 * WEIGHT_UNIT * won.sum(axis=0))
    return Evidence(naive, (won - lost) * (value * (WEIGHT_UNIT / 2)), value, known)


def rival_of(scores: Floats, label: int) -> int:
    """Return the best label other than `label`."""
    listed = scores.tolist()
    listed[label] = -math.inf
    return int(listed.index(max(listed)))


def step(margin: float, value: Floats) -> int:
    """Return the weight to add to each token of a message whose label led by `margin`."""
    size = len(value)
    if margin >= 1 or not size:
        return 0
    trust = 1 / (1 + math.exp(min(50, -5 * (margin + _DOUBT_MARGIN))))
    wanted = min(_LARGEST_STEP, _STEP * (1 - margin) * size / value.sum())
    return round(trust * wanted / math.sqrt(size) / WEIGHT_UNIT)


def alarm(message: Evidence, label: int, rival: int) -> float:
    """Measure the strongest evidence for `label`, which no amount of padding dilutes."""
    pull = message.learned[label] - message.learned[rival]
    pull += _NAIVE_ALARM * (message.naive[label] - message.naive[rival])
    pull.sort()
    return float(np.maximum(pull[-_STRONGEST_TOKENS:], 0).sum())
