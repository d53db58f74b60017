"""Naive Bayes that also counts its mistakes. docs/model.md gives the formulas.

A score has two parts. The *naive* part is the mean of the textbook log-probabilities of a message's
tokens. The *learned* part sums weights that earlier messages left on those tokens, each because its
own label did not lead by a *margin* of 1.

Take a model that has seen "cheap" in three spam and "lunch" in three ham, and has no weights yet.
Rows are ham and spam, and columns are the two tokens:

>>> messages, no_weights = np.array([[0, 3], [3, 0]]), np.zeros((2, 2), int)
>>> said = evidence(messages, no_weights, no_weights, np.array([[3], [3]]), 2, alpha=0.1)

Each token counts against the label that lacks it, by log(0.1 / 3.1):

>>> said.naive.round(2).tolist()
[[-3.43, 0.0], [0.0, -3.43]]

So the message "cheap lunch" is a tie, at 0.45 * -3.43 / 20 for both labels:

>>> said.shares().sum(axis=1).round(3).tolist()
[-0.077, -0.077]

Taught as spam, its margin is 0, so it earns a weight. Each of its tokens has now *won* that much
for spam, and *lost* it for ham, the *rival*. The same message then leans to spam:

>>> weight = step(0, said.value)
>>> won, lost = np.array([[0, 0], [weight, weight]]), np.array([[weight, weight], [0, 0]])
>>> after = evidence(messages, won, lost, np.array([[3], [3]]), 2, alpha=0.1)
>>> after.shares().sum(axis=1).round(3).tolist()
[-0.248, 0.094]
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb import tuning
from spamnb.bayes import Batch, Floats, Ints

# Weights are stored as integers, in these units, so that they subtract exactly.
WEIGHT_UNIT = 2.0**-24


def emphasis(zones: NDArray[np.uint8], sizes: list[int]) -> Floats:
    """Return how much each token of some messages counts. In each message the mean is 1.

    A zone's tokens divide its share among them, so that many words drown only the other words:

    >>> text, header = 0, 1
    >>> emphasis(np.array([header] * 50 + [text] * 400, np.uint8), [450])[[0, -1]].tolist()
    [3.0, 0.75]
    """
    shares = np.array(tuning.ZONE_SHARES)
    cells = np.arange(0, len(sizes) * len(shares), len(shares)).repeat(sizes) + zones
    tokens = np.bincount(cells, minlength=len(sizes) * len(shares)).reshape(-1, len(shares))
    of_a_token = shares / np.maximum(tokens, tuning.FEWEST_IN_ZONE)
    mean = (of_a_token * tokens).sum(axis=1) / np.maximum(sizes, 1)
    emphases: Floats = (of_a_token / np.where(mean, mean, 1)[:, None]).take(cells)
    return emphases


class TokenEvidence(NamedTuple):
    """What each token says, before a message's length is allowed for."""

    naive: Floats
    learned: Floats
    value: Floats  # how far a token can move the score
    known: Floats  # 1 for a token that some trusted message has, else 0

    def shares(self, emphasis: Floats | float = 1) -> Floats:
        """Take the tokens as one message, and return each one's part of each label's score."""
        naive, learned = _scales(float((self.known * emphasis).sum()), len(self.known))
        shares: Floats = naive * emphasis * self.naive + learned * np.sqrt(emphasis) * self.learned
        return shares

    def scores(self, batch: Batch) -> Floats:
        """Return the summed `shares` of each message, in rows."""
        known = batch.sums(self.known[None], batch.emphasis).ravel().tolist()
        scales = np.array(list(map(_scales, known, batch.sizes))).reshape(-1, 2)
        scores: Floats = scales[:, :1] * batch.sums(self.naive, batch.emphasis)
        scores += scales[:, 1:] * batch.sums(self.learned, np.sqrt(batch.emphasis))
        return scores

    def tempered(self, label: int, belief: Floats) -> "TokenEvidence":
        """Keep only the share `belief` of each token's lead for `label` over the others."""

        def temper(terms: Floats) -> Floats:
            lowered = terms.copy()
            lowered[label] = -np.inf
            lead = np.maximum(terms[label] - lowered.max(axis=0), 0)
            lowered[label] = terms[label] - (1 - belief) * lead
            return lowered

        return self._replace(naive=temper(self.naive), learned=temper(self.learned))


def _scales(known: float, size: int) -> tuple[float, float]:
    naive = tuning.NAIVE_SHARE / max(known, tuning.FEWEST_KNOWN)
    return naive, 1 / math.sqrt(max(size, tuning.FEWEST_TOKENS))


class Naive(NamedTuple):
    """The part of the evidence that no weight changes, so that a replay can do it in bulk."""

    terms: Floats
    fresh_value: Floats
    known: Floats

    def weighted(self, won: Ints, lost: Ints) -> TokenEvidence:
        value = _worn(self.fresh_value, won)
        return TokenEvidence(
            self.terms, (won - lost) * (value * (WEIGHT_UNIT / 2)), value, self.known
        )

    def scores(self, spans: Batch) -> Floats:
        """Return this part of each message's scores, in rows."""
        known = np.maximum(spans.sums(self.known[None], spans.emphasis), tuning.FEWEST_KNOWN)
        return spans.sums(self.terms, spans.emphasis) * (tuning.NAIVE_SHARE / known)


def naive(messages: Ints, totals: Ints, vocabulary: int, alpha: float) -> Naive:
    """Work out the naive part from how many messages of each label have each token.

    `totals` sums `messages` over the whole vocabulary: in one column, or one for each token.
    """
    known = np.sign(messages.sum(axis=0, dtype=float))
    terms = np.log((messages + alpha) / (totals + alpha * max(vocabulary, 1)))
    terms -= terms.max(axis=0)
    terms *= known
    # A token is worth more the better it tells labels apart.
    return Naive(terms, tuning.BASE_VALUE - tuning.VALUE_OF_CONTRAST * terms.min(axis=0), known)


def evidence(
    messages: Ints, won: Ints, lost: Ints, totals: Ints, vocabulary: int, alpha: float
) -> TokenEvidence:
    return naive(messages, totals, vocabulary, alpha).weighted(won, lost)


def learned_scores(
    fresh_value: Floats, won: Ints, lost: Ints, emphasis: Floats
) -> tuple[Floats, Floats]:
    """Return the learned part of one message's scores, and its tokens' values."""
    value = _worn(fresh_value, won)
    scale = _scales(0, len(value))[1] * WEIGHT_UNIT / 2
    return (won - lost) @ (value * np.sqrt(emphasis)) * scale, value


def _worn(value: Floats, won: Ints) -> Floats:
    """Lower each token's value, the more weight it has gathered."""
    worn: Floats = value / np.sqrt(1 + tuning.WEAR * WEIGHT_UNIT * won.sum(axis=0))
    return worn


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
    trust = 1 / (1 + math.exp(min(50, -tuning.SLIP_STEEPNESS * (margin + tuning.SLIP_MARGIN))))
    wanted = min(tuning.LARGEST_STEP, tuning.STEP * (1 - margin) * size / float(value.sum()))
    return round(trust * wanted / math.sqrt(size) / WEIGHT_UNIT)


def step_of(weight: int, size: int) -> float:
    """Return how far a weight moves the score of its message, of `size` tokens of value 1."""
    return weight * WEIGHT_UNIT * math.sqrt(size)
