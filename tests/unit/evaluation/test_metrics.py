"""The figures of an evaluation, against scikit-learn and against sums on paper."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from spamnb.evaluation import metrics
from spamnb.evaluation.metrics import Prediction


def test_ranking_error_equals_scikit_learns():
    chance = np.random.default_rng(0)
    is_spam, weights = chance.random(500) < 0.3, chance.integers(3, size=500)
    scores = (is_spam + chance.normal(size=500)).round(1)
    expected = 100 * (1 - roc_auc_score(is_spam, scores, sample_weight=weights))
    assert metrics.ranking_error(is_spam, scores)(weights) == pytest.approx(expected)


def test_figures_can_be_checked_on_paper():
    found = metrics.summarise(
        [
            Prediction("ham", "ham", "ham", 0.0, -2),
            Prediction("ham", "spam", "spam", 1.0, 1),
            Prediction("spam", "spam", "spam", 1.0, 2),
            Prediction("spam", "spam", "unsure", 0.6, 0),
        ]
    )
    names = ("accuracy", "ham_lost", "spam_caught", "one_minus_roca_percent", "ece")
    assert [found[name] for name in names] == pytest.approx([0.75, 0.5, 0.5, 25, 0.35])


def test_mcnemars_test_is_exact():
    right, wrong = (Prediction("ham", best, best, 0, 0) for best in ("ham", "spam"))
    found = metrics.compare([right] * 9 + [wrong], [wrong] * 9 + [right])
    assert (found["mcnemar_p"], found["accuracy_difference"]) == pytest.approx((22 / 1024, 0.8))
