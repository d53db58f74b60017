"""Scores to probabilities, learned from labels of which some are wrong.

A message with scores `s` is of true class k with odds in proportion to `exp(slope·s[k] + bias[k])`,
if all classes are equally common. Each label is a mixture of the true classes: mostly its own, with
a share of each other. Expectation-maximisation fits the slope, the biases and the shares together,
so that old spam among the good mail is explained as such, and does not flatten the slope.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spamnb import tuning
from spamnb.bayes import Floats, Ints, softmax

_MOST_STEPS = 60
_SETTLED = 3e-3


class Calibration(NamedTuple):
    """The fitted parameters, and what they imply about each message's label."""

    slope: float
    bias: Floats  # for each class, were all equally common
    truth: Floats  # for each message, the chance of each true class
    wrongness: Floats  # for each message, the chance that its label is wrong


def fit(scores: Floats, labels: Ints, settled: Mapping[int, Floats] = {}) -> Calibration:
    """Fit a calibration by expectation-maximisation.

    `scores` has a row for each message, which had no part in them, and a column for each label.

    Every label needs a message. `settled` gives some rows' truth from an earlier fit: once wrong
    labels no longer blur the scores, a flat slope can explain them just as well.
    """
    width = scores.shape[1]
    given = np.eye(width)[labels]
    expected = np.full((width, width), tuning.SLIP_RATE / (width - 1))
    np.fill_diagonal(expected, 1 - tuning.SLIP_RATE)
    fitted = _prior_centre(width)  # the slope, and then the biases
    shares = expected  # of each true class, in each label
    rows = list(settled)
    known = np.array(list(settled.values())).reshape(-1, width)
    for _ in range(_MOST_STEPS):
        truth = softmax(fitted[0] * scores + fitted[1:] + np.log(shares)[labels])
        truth[rows] = known
        before = shares
        shares = given.T @ truth + tuning.SLIP_RATE_MESSAGES * expected
        shares /= shares.sum(axis=1, keepdims=True)
        move = _newton_step(fitted, scores, truth)
        fitted = fitted - move
        if max(abs(move).max(), abs(np.log(shares / before)).max()) < _SETTLED:
            break
    slope = max(float(fitted[0]), tuning.LEAST_SLOPE)
    wrongness = 1 - (truth * given).sum(axis=1)
    return Calibration(slope, fitted[1:], truth, wrongness)


def _prior_centre(width: int) -> Floats:
    """Return the parameters that the prior pulls towards: the default slope, and no bias."""
    return np.array([tuning.DEFAULT_SLOPE] + [0.0] * width)


def _newton_step(fitted: Floats, scores: Floats, truth: Floats) -> Floats:
    """Improve a softmax regression of `truth`, whose parameters are the slope and the biases.

    By hand, because importing scipy.optimize takes longer than the whole fit.
    """
    width = scores.shape[1]
    sizes = truth.sum(axis=0)
    precision = np.array([tuning.SLOPE_PRECISION] + [tuning.BIAS_PRECISION] * width)
    chances = softmax(fitted[0] * scores + fitted[1:] + np.log(sizes + 1e-9))
    centred = scores - (chances * scores).sum(axis=1, keepdims=True)

    gradient = precision * (fitted - _prior_centre(width))
    gradient[0] -= (truth * centred).sum()
    gradient[1:] += chances.sum(axis=0) - sizes
    hessian = np.diag(precision)
    hessian[0, 0] += (chances * centred**2).sum()
    hessian[0, 1:] = hessian[1:, 0] = (chances * centred).sum(axis=0)
    hessian[1:, 1:] += np.diag(chances.sum(axis=0)) - chances.T @ chances
    move: Floats = np.linalg.solve(hessian, gradient)
    return move / max(1.0, float(abs(move).max()))  # a longer step can overshoot
