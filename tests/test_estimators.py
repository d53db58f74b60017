import numpy as np
import pytest
from scipy import sparse
from sklearn import naive_bayes

import spamnb

NAMES = ["BernoulliNB", "MultinomialNB", "CategoricalNB", "GaussianNB"]


def data(name):
    random = np.random.default_rng(1)
    X = random.normal(3, 2, (200, 9)) if name == "GaussianNB" else random.poisson(0.8, (200, 9))
    return X, random.choice(["c", "ab", "b"], 200), {} if name == "GaussianNB" else {"alpha": 0.3}


@pytest.mark.parametrize("name", NAMES)
def test_it_equals_scikit_learn(name):
    X, y, options = data(name)
    ours, theirs = (getattr(m, name)(**options).fit(X, y) for m in (spamnb, naive_bayes))
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    assert ours.predict_log_proba(X) == pytest.approx(theirs.predict_log_proba(X), abs=1e-9)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-9)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize("name", NAMES)
def test_sparse_rows_one_at_a_time_equal_a_dense_batch(name):
    X, y, options = data(name)
    batch, stream = getattr(spamnb, name)(**options).fit(X, y), getattr(spamnb, name)(**options)
    for row, label in zip(X, y, strict=True):
        stream.partial_fit(sparse.csr_matrix([row]), [label])
    assert stream.predict_proba(sparse.coo_array(X)) == pytest.approx(
        batch.predict_proba(X), abs=1e-9
    )


@pytest.mark.parametrize("name", NAMES[:2])
def test_new_columns_count_as_zero_in_earlier_rows(name):
    X, y, options = data(name)
    X[:100, 5:] = 0
    grown = getattr(spamnb, name)(**options).fit(X[:100, :5], y[:100]).partial_fit(X[100:], y[100:])
    expected = getattr(naive_bayes, name)(**options).fit(X, y).predict_proba(X)
    assert grown.predict_proba(X) == pytest.approx(expected, abs=1e-9)
    assert grown.predict_proba(X[:100, :5]) == pytest.approx(expected[:100], abs=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_new_labels_columns_and_values_are_welcome(name):
    model = getattr(spamnb, name)().fit([[1, 0], [1, 0]], ["b", "b"])
    model.partial_fit([[0, 2, 1], [0, 2, 1]], ["a", "a"], classes=["z"])
    assert model.classes_.tolist() == ["a", "b", "z"]
    assert model.predict([[0, 2, 1, 7]]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("act", "cure"),
    [
        (lambda: spamnb.MultinomialNB(alpha=0), "positive"),
        (lambda: spamnb.MultinomialNB().predict([[1]]), "call fit"),
        (lambda: spamnb.MultinomialNB().fit([[-1]], [0]), "negative"),
        (lambda: spamnb.GaussianNB().fit([[np.nan]], [0]), "NaN"),
        (lambda: spamnb.CategoricalNB().fit([[0.5]], [0]), "whole numbers"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0, 1]), "one label each"),
    ],
)
def test_bad_input_is_named(act, cure):
    with pytest.raises(ValueError, match=cure):
        act()
