"""Naive Bayes that also counts its mistakes. docs/model.md explains each formula.

The constants are one setting for every corpus; `benchmarks/accuracy.py` measures them.
"""

import math
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Batch, Floats, Ints, textbook

DEFAULT_ALPHA = 0.1
# Weights are stored as integers, in these units, so that they subtract exactly.
WEIGHT_UNIT = 2.0**-24

_NAIVE_SHARE = 0.45
# Averaging over fewer tokens than these would let a word or two decide.
_FEWEST_KNOWN, _FEWEST_TOKENS = 20, 10
_STEP, _LARGEST_STEP = 1.7, 3.0
# A label that the model contradicts by more than this is likelier a slip than a lesson.
_DOUBT_MARGIN = 1.0
_STRONGEST_TOKENS, _NAIVE_ALARM, _FEWEST_PADDED = 10, 0.1, 120
# With fewer unvouched tokens than this share, a message is a near copy of a correction.
_VOUCHED, _NEAR_COPY = -1.0, 0.2


class Evidence(NamedTuple):
    """What each token says, before a message's length is allowed for."""

    naive: Floats
    learned: Floats
    value: Floats  # how far a token can move the score
    known: Floats

    def shares(self) -> Floats:
        """Take the tokens as one message, and return each one's part of each label's score."""
        naive, learned = _scales(int(np.count_nonzero(self.known)), len(self.known))
        return naive * self.naive + learned * self.learned

    def scores(self, batch: Batch) -> Floats:
        """Return the summed `shares` of each message, in rows."""
        known = batch.sums(self.known[None]).ravel().tolist()
        scales = np.array(list(map(_scales, known, batch.sizes))).reshape(-1, 2)
        scores: Floats = scales[:, :1] * batch.sums(self.naive)
        scores += scales[:, 1:] * batch.sums(self.learned)
        return scores

    def pull(self, label: int, corrections: Ints) -> Floats:
        """Return how strongly each token argues for `label` over every other.

        A token that a person's correction to another label vouches for is marked instead.
        """
        terms = self.learned + _NAIVE_ALARM * self.naive
        own = terms[label].copy()
        terms[label] = -np.inf
        is_unvouched = corrections.sum(axis=0) == corrections[label]
        return np.where(is_unvouched, np.maximum(own - terms.max(axis=0), 0), _VOUCHED)


def _scales(known: float, size: int) -> tuple[float, float]:
    return _NAIVE_SHARE / max(known, _FEWEST_KNOWN), 1 / math.sqrt(max(size, _FEWEST_TOKENS))


def evidence(
    messages: Ints, won: Ints, lost: Ints, totals: Ints, vocabulary: int, alpha: float
) -> Evidence:
    known = np.sign(messages.sum(axis=0, dtype=float))
    naive = textbook.multinomial(messages, totals, max(vocabulary, 1), alpha)
    naive -= naive.max(axis=0)
    naive *= known
    value = (0.5 - 0.75 * naive.min(axis=0)) / np.sqrt(1 + 10 * WEIGHT_UNIT * won.sum(axis=0))
    return Evidence(naive, (won - lost) * (value * (WEIGHT_UNIT / 2)), value, known)


def rival_of(scores: list[float], label: int) -> int:
    """Return the best label other than `label`."""
    others = scores.copy()
    others[label] = -math.inf
    return others.index(max(others))


def step(margin: float, value: Floats) -> int:
    """Return the weight to add to each token of a message whose label led by `margin`."""
    size = len(value)
    if margin >= 1 or not size:
        return 0
    trust = 1 / (1 + math.exp(min(50, -5 * (margin + _DOUBT_MARGIN))))
    wanted = min(_LARGEST_STEP, _STEP * (1 - margin) * size / float(value.sum()))
    return round(trust * wanted / math.sqrt(size) / WEIGHT_UNIT)


def alarm(pull: Floats) -> float:
    """Total a message's strongest pulls, which no amount of padding dilutes."""
    if len(pull) < _FEWEST_PADDED:
        return 0.0
    pull = np.sort(pull)
    unvouched = pull[pull.searchsorted(0) :]
    if len(unvouched) < _NEAR_COPY * len(pull):
        return 0.0
    return float(sum(unvouched[-_STRONGEST_TOKENS:].tolist()))
