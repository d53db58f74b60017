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

from spamnb import tuning
from spamnb.bayes import Batch, Floats, Ints

# Weights are stored as integers, in these units, so that they subtract exactly.
WEIGHT_UNIT = 2.0**-24
_VOUCHED = -1.0


class TokenEvidence(NamedTuple):
    """What each token says, before a message's length is allowed for."""

    naive: Floats
    learned: Floats
    value: Floats  # how far a token can move the score
    known: Floats  # 1 for a token that some trusted message has, else 0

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

    def tempered(self, label: int, belief: Floats) -> "TokenEvidence":
        """Keep only the share `belief` of each token's lead for `label` over the others."""

        def temper(terms: Floats) -> Floats:
            lowered = terms.copy()
            lowered[label] = -np.inf
            lead = np.maximum(terms[label] - lowered.max(axis=0), 0)
            lowered[label] = terms[label] - (1 - belief) * lead
            return lowered

        return self._replace(naive=temper(self.naive), learned=temper(self.learned))

    def pull(self, label: int, corrections: Ints) -> Floats:
        """Return how strongly each token argues for `label` over every other.

        A token of a message that a person corrected to another label is *vouched* for, and gets a
        negative value instead.
        """
        terms = self.learned + tuning.NAIVE_ALARM * self.naive
        own = terms[label].copy()
        terms[label] = -np.inf
        is_unvouched = corrections.sum(axis=0) == corrections[label]
        return np.where(is_unvouched, np.maximum(own - terms.max(axis=0), 0), _VOUCHED)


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
        known = np.maximum(spans.sums(self.known[None]), tuning.FEWEST_KNOWN)
        return spans.sums(self.terms) * (tuning.NAIVE_SHARE / known)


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


def learned_scores(fresh_value: Floats, won: Ints, lost: Ints) -> tuple[Floats, Floats]:
    """Return the learned part of one message's scores, and its tokens' values."""
    value = _worn(fresh_value, won)
    return (won - lost) @ value * (_scales(0, len(value))[1] * WEIGHT_UNIT / 2), value


def _worn(value: Floats, won: Ints) -> Floats:
    """Lower each token's value, the more weight it has gathered."""
    worn: Floats = value / np.sqrt(1 + tuning.WEAR * WEIGHT_UNIT * won.sum(axis=0))
    return worn


def rival_of(scores: list[float], label: int) -> int:
    """Return the best label other than `label`."""
    others = scores.copy()
    others[label] = -math.inf
    return others.index(max(others))


def leads_over(label: int, scores: Floats) -> list[float]:
    """Return how far the best other label leads `label` in each row."""
    return list((np.delete(scores, label, axis=1).max(axis=1) - scores[:, label]).tolist())


def step(margin: float, value: Floats) -> int:
    """Return the weight to add to each token of a message whose label led by `margin`."""
    size = len(value)
    if margin >= 1 or not size:
        return 0
    trust = 1 / (1 + math.exp(min(50, -tuning.SLIP_STEEPNESS * (margin + tuning.SLIP_MARGIN))))
    wanted = min(tuning.LARGEST_STEP, tuning.STEP * (1 - margin) * size / float(value.sum()))
    return round(trust * wanted / math.sqrt(size) / WEIGHT_UNIT)


def alarm(pull: Floats, for_lead: float) -> float:
    """Total a message's strongest pulls, which no amount of padding dilutes.

    They are the more alarming, the greater a good label's lead over spam: `for_lead` is added.
    """
    if len(pull) < tuning.FEWEST_PADDED:
        return 0.0
    pull = np.sort(pull)
    unvouched = pull[pull.searchsorted(0) :]
    if len(unvouched) < tuning.UNVOUCHED_SHARE * len(pull):
        return 0.0
    return float(sum(unvouched[-tuning.STRONGEST_TOKENS :].tolist())) + for_lead
