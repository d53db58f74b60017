"""Measures of a run. Every bootstrap is seeded, so a rerun prints the same figures."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes import Floats, Ints
from spamnb.labels import SPAM, UNSURE
from spamnb.model.score.verdict import Judgement

_RESAMPLES = 1000
_BINS = 10

Flags = NDArray[np.bool_]


class Prediction(NamedTuple):
    """A test message's true label, and what the model made of it."""

    label: str
    best: str  # the likeliest label, whatever the cutoffs
    verdict: str
    probability: float  # of spam if that is among the labels, else of `best`
    score: float


def outcomes(labels: Sequence[str], judgements: Sequence[Judgement]) -> list[Prediction]:
    """Pair each true label with its judgement."""
    return [
        Prediction(
            label,
            max(each.chances, key=each.chances.__getitem__, default=UNSURE),
            each.verdict,
            each.probability,
            each.score,
        )
        for label, each in zip(labels, judgements, strict=True)
    ]


def interval(statistic: Callable[[Ints], float], size: int) -> list[float]:
    """Return the bootstrap 95% interval of a statistic of how often each message is drawn."""
    random = np.random.default_rng(0)
    draws = (
        np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES)
    )
    return [float(end) for end in np.nanpercentile([statistic(d) for d in draws], [2.5, 97.5])]


def ranking_error(is_spam: Flags, scores: Floats) -> Callable[[Ints], float]:
    """Return 1-ROCA%, with ties counted half, as a function of each message's weight.

    >>> ranking_error(np.array([False, True, False, True]), np.array([1, 2, 2, 3]))(np.ones(4))
    12.5
    """
    ranks = np.unique(scores, return_inverse=True)[1]

    def measure(weights: Ints) -> float:
        spam = np.bincount(ranks, weights * is_spam)
        ham = np.bincount(ranks, weights * ~is_spam)
        pairs = spam.sum() * ham.sum()
        return float(100 * ham @ (spam.cumsum() - spam / 2) / pairs) if pairs else np.nan

    return measure


def reliability(probabilities: Floats, happened: Flags) -> tuple[list[dict[str, float]], float]:
    """Return a row for each used tenth of probability, and the expected calibration error."""
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
    rows = [
        {
            "from": number / _BINS,
            "to": (number + 1) / _BINS,
            "messages": int((bins == number).sum()),
            "predicted": float(probabilities[bins == number].mean()),
            "observed": float(happened[bins == number].mean()),
        }
        for number in np.unique(bins).tolist()
    ]
    gaps = sum(row["messages"] * abs(row["predicted"] - row["observed"]) for row in rows)
    return rows, gaps / len(bins)


def summarise(run: Sequence[Prediction]) -> dict[str, Any]:
    """Return a run's figures by name. Those about spam need both spam and other mail."""
    labels, best, verdicts, probabilities, scores = map(np.array, zip(*run, strict=True))
    correct = labels == best
    is_spam = labels == SPAM
    size = len(run)
    has_spam = bool(is_spam.any())
    table, error = reliability(probabilities, is_spam if has_spam else correct)
    confusion: dict[str, dict[str, int]] = {}
    for (label, verdict), count in sorted(Counter((o.label, o.verdict) for o in run).items()):
        confusion.setdefault(label, {})[verdict] = count
    chances_of_best = np.where(has_spam & (best != SPAM), 1 - probabilities, probabilities)
    found = {
        "messages": size,
        "accuracy": float(correct.mean()),
        "accuracy_interval": interval(lambda drawn: float(drawn @ correct) / size, size),
        "confusion": confusion,
        "unsure": float((verdicts == UNSURE).mean()),
        "confidence": float(chances_of_best.mean()),
        "reliability": table,
        "ece": error,
    }
    if has_spam and not is_spam.all():
        measure = ranking_error(is_spam, scores)
        found["one_minus_roca_percent"] = measure(np.ones(size, np.int64))
        found["one_minus_roca_interval"] = interval(measure, size)
        found["ham_lost"] = float((verdicts[~is_spam] == SPAM).mean())
        found["spam_caught"] = float((verdicts[is_spam] == SPAM).mean())
    return found


def compare(ours: Sequence[Prediction], theirs: Sequence[Prediction]) -> dict[str, Any]:
    """Return the figures that compare two runs over the same messages.

    Differences are ours less theirs, over the same resampled messages.
    """
    from scipy.stats import binomtest

    size = len(ours)
    is_spam = np.array([outcome.label == SPAM for outcome in ours])
    # For each message: 1 if only we are right, -1 if only they are, and otherwise 0.
    gain = np.array([_points(a) - _points(b) for a, b in zip(ours, theirs, strict=True)])
    wins = int((gain > 0).sum())
    losses = int((gain < 0).sum())
    found = {
        "accuracy_difference": float(gain.mean()),
        "accuracy_difference_interval": interval(lambda drawn: float(drawn @ gain) / size, size),
        "only_ours_right": wins,
        "only_theirs_right": losses,
        "mcnemar_p": float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0,
    }
    if is_spam.any() and not is_spam.all():
        our_error = ranking_error(is_spam, np.array([each.score for each in ours]))
        their_error = ranking_error(is_spam, np.array([each.score for each in theirs]))

        def difference(drawn: Ints) -> float:
            return our_error(drawn) - their_error(drawn)

        once = np.ones(size, np.int64)
        found["their_one_minus_roca_percent"] = their_error(once)
        found["one_minus_roca_difference"] = difference(once)
        found["one_minus_roca_difference_interval"] = interval(difference, size)
    return found


def _points(prediction: Prediction) -> int:
    return 1 if prediction.best == prediction.label else 0


def log_loss(labels: Sequence[str], judgements: Sequence[Judgement]) -> float:
    """Return the mean negative logarithm of the chance that was given to the true label."""
    chances = [j.chances.get(label, 0.0) for label, j in zip(labels, judgements, strict=True)]
    return float(-np.log(np.maximum(chances, 1e-12)).mean())
