"""Scores to probabilities, learned from labels of which some are wrong.

A message with scores `s` is of true class k with odds in proportion to `exp(slope·s[k] + bias[k])`,
if all classes are equally common. Each sign that it shows adds a weight to one class's exponent.

Each label is a mixture of the true classes: mostly its own, with a share of each other.
Expectation-maximisation fits all of this together, so that old spam among the good mail is
explained as such, and does not flatten the slope.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spamnb import tuning
from spamnb.bayes import Floats, Ints, softmax

_MOST_STEPS = 60
_SETTLED = 3e-3


class Shown(NamedTuple):
    """Which signs each message shows."""

    matrix: Floats  # a row for each message, and a column of 0 or 1 for each sign
    shipped: Floats  # the weight that each sign's prior is centred on
    label: int  # the class that they add to


class Calibration(NamedTuple):
    """The fitted parameters, and what they imply about each message's label."""

    slope: float
    sign_weights: Floats
    bias: Floats  # for each class, were all equally common
    truth: Floats  # for each message, the chance of each true class
    wrongness: Floats  # for each message, the chance that its label is wrong


def fit(
    scores: Floats, labels: Ints, signs: Shown | None = None, settled: Mapping[int, Floats] = {}
) -> Calibration:
    """Fit a calibration by expectation-maximisation.

    `scores` has a row for each message, which had no part in them, and a column for each label.

    Every label needs a message. `settled` gives some rows' truth from an earlier fit: once wrong
    labels no longer blur the scores, a flat slope can explain them just as well.
    """
    width = scores.shape[1]
    signs = signs or Shown(np.zeros((len(scores), 0)), np.zeros(0), 0)
    regression = _Regression(scores, signs)
    given = np.eye(width)[labels]
    expected = np.full((width, width), tuning.SLIP_RATE / (width - 1))
    np.fill_diagonal(expected, 1 - tuning.SLIP_RATE)
    shares = expected  # of each true class, in each label
    rows = list(settled)
    known = np.array(list(settled.values())).reshape(-1, width)
    for _ in range(_MOST_STEPS):
        truth = softmax(regression.exponents() + np.log(shares)[labels])
        truth[rows] = known
        before = shares
        shares = given.T @ truth + tuning.SLIP_RATE_MESSAGES * expected
        shares /= shares.sum(axis=1, keepdims=True)
        moved = regression.improve(truth)
        if max(moved, abs(np.log(shares / before)).max()) < _SETTLED:
            break
    slope, weights, bias = regression.parameters()
    # A mailbox that lacks some kind of mail must not turn that kind's signs against it.
    weights = np.where(weights * signs.shipped > 0, weights, 0)
    wrongness = 1 - (truth * given).sum(axis=1)
    return Calibration(max(slope, tuning.LEAST_SLOPE), weights, bias, truth, wrongness)


class _Regression:
    """A softmax regression with a Gaussian prior, fitted by Newton's method.

    By hand, because importing scipy.optimize takes longer than the whole fit.
    """

    def __init__(self, scores: Floats, signs: Shown) -> None:
        self._scores = scores
        self._signs = signs
        count = len(signs.shipped)
        width = scores.shape[1]
        # The parameters are the slope, then the signs' weights, then the biases.
        self._weights = slice(1, 1 + count)
        self._biases = slice(1 + count, None)
        self._centre = np.concatenate([[tuning.DEFAULT_SLOPE], signs.shipped, np.zeros(width)])
        self._precision = np.repeat(
            [tuning.SLOPE_PRECISION, tuning.SIGN_PRECISION, tuning.BIAS_PRECISION],
            [1, count, width],
        )
        self._fitted = self._centre

    def parameters(self) -> tuple[float, Floats, Floats]:
        return float(self._fitted[0]), self._fitted[self._weights], self._fitted[self._biases]

    def exponents(self) -> Floats:
        slope, weights, bias = self.parameters()
        exponents = slope * self._scores + bias
        exponents[:, self._signs.label] += self._signs.matrix @ weights
        return exponents

    def improve(self, truth: Floats) -> float:
        """Take one step towards predicting `truth`, and return how far any parameter moved."""
        shown, _, label = self._signs
        weights = self._weights
        biases = self._biases
        sizes = truth.sum(axis=0)
        chances = softmax(self.exponents() + np.log(sizes + 1e-9))
        centred = self._scores - (chances * self._scores).sum(axis=1, keepdims=True)
        # How the chance of the signs' class varies with each class's exponent.
        varying = chances[:, [label]] * (np.eye(len(sizes))[label] - chances)

        gradient = self._precision * (self._fitted - self._centre)
        gradient[0] -= (truth * centred).sum()
        gradient[weights] += (chances - truth)[:, label] @ shown
        gradient[biases] += chances.sum(axis=0) - sizes
        hessian = np.diag(self._precision)  # its upper blocks, which are then mirrored
        hessian[0, 0] += (chances * centred**2).sum()
        hessian[0, weights] = (chances * centred)[:, label] @ shown
        hessian[0, biases] = (chances * centred).sum(axis=0)
        hessian[weights, weights] += (shown.T * varying[:, label]) @ shown
        hessian[weights, biases] = shown.T @ varying
        hessian[biases, biases] += np.diag(chances.sum(axis=0)) - chances.T @ chances
        move = np.linalg.solve(np.triu(hessian) + np.triu(hessian, 1).T, gradient)
        move /= max(1.0, float(abs(move).max()))  # a longer step can overshoot
        self._fitted = self._fitted - move
        return float(abs(move).max())
