"""Scores to probabilities: a regularised softmax fit, with one slope and a bias for each label."""

import numpy as np

from spamnb.bayes import Floats, Ints, softmax

DEFAULT_SLOPE = 3.0
_LEAST_SLOPE = 1.0
# Precisions of the Gaussian priors that hold a fit on few messages near the defaults.
_SLOPE_PRECISION, _BIAS_PRECISION = 0.3, 0.3


def fit(scores: Floats, labels: Ints, weights: Floats) -> tuple[float, Floats]:
    """Fit the slope and biases by Newton's method. `scores` has a row for each message."""
    rows, width = np.arange(len(scores)), scores.shape[1]
    centre = np.array([DEFAULT_SLOPE] + [0.0] * width)
    precision = np.array([_SLOPE_PRECISION] + [_BIAS_PRECISION] * width)

    def predict(fitted: Floats) -> Floats:
        return softmax(fitted[0] * scores + fitted[1:])

    def loss(fitted: Floats) -> float:
        surprise = -np.log(predict(fitted)[rows, labels] + 1e-300)
        return float(weights @ surprise + precision @ (fitted - centre) ** 2 / 2)

    fitted = centre
    for _ in range(50):
        chances = predict(fitted)
        centred = scores - (chances * scores).sum(axis=1, keepdims=True)
        weighted = weights[:, None] * chances
        gradient = precision * (fitted - centre)
        gradient[0] -= weights @ centred[rows, labels]
        gradient[1:] += weighted.sum(axis=0) - np.bincount(labels, weights, width)
        hessian = np.diag(precision)
        hessian[0, 0] += (weighted * centred**2).sum()
        hessian[0, 1:] = hessian[1:, 0] = (weighted * centred).sum(axis=0)
        hessian[1:, 1:] += np.diag(weighted.sum(axis=0)) - weighted.T @ chances
        move, before = np.linalg.solve(hessian, gradient), loss(fitted)
        while loss(fitted - move) > before and abs(move).max() > 1e-7:
            move /= 2
        fitted = fitted - move
        if abs(move).max() < 1e-6:
            break
    return max(float(fitted[0]), _LEAST_SLOPE), fitted[1:]
