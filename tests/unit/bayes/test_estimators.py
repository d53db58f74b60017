"""The four estimators, against scikit-learn's results and its conventions."""

import base64
import pickle
import subprocess
import sys
import zlib

import numpy as np
import pytest
import sklearn
from helpers import ROOT
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

import spamnb

NAMES = ["BernoulliNB", "MultinomialNB", "CategoricalNB", "GaussianNB"]


def data(name):
    random = np.random.default_rng(1)
    X = random.normal(3, 2, (200, 9)) if name == "GaussianNB" else random.poisson(0.8, (200, 9))
    return X, random.choice(["c", "ab", "b"], 200), {} if name == "GaussianNB" else {"alpha": 0.3}


def weighted_data(name):
    """Half of the weights are 0, and those of the label "b" sum to less than 1."""
    X, y, options = data(name)
    random = np.random.default_rng(2)
    weights = random.uniform(0, 3, len(y)) * random.integers(0, 2, len(y))
    weights[y == "b"] /= 200
    X[0], weights[0] = 9, 0  # an outlier, which still adds a category or widens the variance
    # Enough smoothing that it matters whether the largest variance is weighted.
    return X, y, weights, options or {"var_smoothing": 0.1}


def both(name, **options):
    return [getattr(module, name)(**options) for module in (spamnb, naive_bayes)]


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def python(script, **options):
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT, **options)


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
        (lambda: spamnb.BernoulliNB().fit([1, 2], [0, 1]), "two dimensions"),
        (lambda: spamnb.BernoulliNB().fit([["one"]], [0]), "not a number"),
        (lambda: spamnb.BernoulliNB().fit([[{}]], [0]), "not a number"),
        (lambda: spamnb.BernoulliNB().fit(sparse.csr_array([[1j]]), [0]), "real numbers"),
        (lambda: spamnb.BernoulliNB().fit(sparse.lil_array([[np.inf]]), [0]), "infinity"),
        (lambda: spamnb.BernoulliNB().fit([[1], [1]], ["a", None]), "missing"),
        (lambda: spamnb.BernoulliNB().fit([[1]], np.array([np.nan], object)), "missing"),
        (lambda: spamnb.BernoulliNB().partial_fit([[1]], [0], [np.nan]), "classes holds NaN"),
        (lambda: spamnb.BernoulliNB().partial_fit([[1]], [0], 1), "flat list"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0], [1, 1]), "one weight each"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0], [-1]), "negative"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0], [np.nan]), "sample_weight holds NaN"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0], [0]), "give some row a weight"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0]).score([[1]], [0], [0]), "nothing to score"),
        (lambda: spamnb.BernoulliNB().fit([[1]], [0]).score([[1]], ["0"]), "type of label"),
        (lambda: spamnb.BernoulliNB(class_prior=[1, 1]).fit([[1]], [0]).predict([[1]]), "each of"),
    ],
)
def test_bad_input_is_named(act, cure):
    with pytest.raises(ValueError, match=cure):
        act()


@pytest.mark.parametrize("name", NAMES)
def test_a_refused_fit_leaves_the_model_as_it_was(name):
    X, y, options = data(name)
    model = getattr(spamnb, name)(**options).fit(X, y)
    before = pickle.dumps(model)
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="negative"):
            learn(X[:1], ["new"], sample_weight=[-1])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        *((name, "alpha", value) for name in NAMES[:3] for value in (0, np.inf, "1", None)),
        *(("GaussianNB", "var_smoothing", value) for value in (-1, np.nan, "1")),
        *((name, "class_prior", [-1, 2]) for name in NAMES),
        *(("GaussianNB", "class_prior", value) for value in ([0, 0], [np.nan, 1], 1, "even")),
    ],
)
def test_a_bad_parameter_is_refused_at_the_fit(name, parameter, value, method):
    model = getattr(spamnb, name)().set_params(**{parameter: value})
    with pytest.raises(ValueError, match=parameter):
        getattr(model, method)([[0], [1]], [0, 1])


# Weights


@pytest.mark.parametrize("name", NAMES)
def test_weighted_fits_and_scores_equal_scikit_learns(name):
    X, y, weights, options = weighted_data(name)
    ours, theirs = (model.fit(X, y, sample_weight=weights) for model in both(name, **options))
    assert ours.class_count_ == close(theirs.class_count_)
    assert ours.predict_log_proba(X) == close(theirs.predict_log_proba(X))
    assert ours.score(X, y) == close(theirs.score(X, y))
    assert ours.score(X, y, weights[::-1]) == close(theirs.score(X, y, weights[::-1]))


@pytest.mark.parametrize("name", NAMES)
def test_weighted_rows_one_at_a_time_equal_scikit_learns_batch(name):
    X, y, weights, options = weighted_data(name)
    ours, theirs = both(name, **options)
    for row, label, weight in zip(X, y, weights, strict=True):
        ours.partial_fit(sparse.csr_array([row]), [label], sample_weight=weight)
    assert ours.predict_log_proba(X) == close(theirs.fit(X, y, weights).predict_log_proba(X))


@pytest.mark.parametrize("name", NAMES)
def test_a_whole_weight_repeats_its_row(name):
    X, y, options = data(name)
    times = np.arange(len(y)) % 3 + 1
    weighted = getattr(spamnb, name)(**options).fit(sparse.csr_array(X), y, times)
    repeated = getattr(spamnb, name)(**options).fit(X.repeat(times, axis=0), y.repeat(times))
    assert weighted.predict_proba(X) == close(repeated.predict_proba(X))


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize("name", NAMES)
def test_a_weightless_label_is_known_but_never_predicted(name):
    X, y, options = data(name)
    ours, theirs = (model.fit(X, y, y != "b") for model in both(name, **options))
    assert ours.classes_.tolist() == ["ab", "b", "c"]
    assert ours.predict_proba(X) == close(theirs.predict_proba(X))
    assert not ours.predict_proba(X)[:, 1].any()


def test_a_measurement_that_only_weightless_rows_had_says_nothing():
    model = spamnb.GaussianNB().fit([[1], [2], [4], [6]], [0, 0, 1, 1])
    before = model.predict_proba([[3]])
    model.partial_fit([[3, 7]], [0], sample_weight=[0])
    assert model.predict_proba([[3, 100]]) == pytest.approx(before)


def test_rounded_weights_cannot_make_an_absence_negative():
    model = spamnb.BernoulliNB(alpha=1e-20).fit([[1], [0]], [0, 1], [0.1, 1])
    model.partial_fit([[1], [1]], [0, 0], sample_weight=[0.2, 0.3])  # (.1+.2)+.3 > .1+(.2+.3)
    assert model.predict_proba([[1], [0]]) == close(np.eye(2))


# scikit-learn's checks


def expected_failed_checks(name):
    any_width = "X may be wider or narrower than before"
    failures = {
        "check_n_features_in_after_fitting": any_width,
        "check_estimators_partial_fit_n_features": any_width,
        "check_classifiers_train": any_width,
        "check_estimators_empty_data_messages": "a stream may start with no rows or no columns",
        "check_classifiers_regression_target": "a fraction may be a label",
    }
    if name != "GaussianNB":
        failures["check_do_not_raise_errors_in_init_or_set_params"] = (
            "the constructor refuses a bad alpha"
        )
    if name == "CategoricalNB":
        fractions = "the check gives fractions as categories, which are refused, not truncated"
        failures["check_sample_weight_equivalence_on_dense_data"] = fractions
        failures["check_sample_weight_equivalence_on_sparse_data"] = fractions
        failures["check_classifiers_one_label_sample_weights"] = fractions
    return failures


@pytest.mark.parametrize("name", NAMES)
def test_it_fails_the_listed_checks_and_no_others(name):
    expected = expected_failed_checks(name)
    results = estimator_checks.check_estimator(
        getattr(spamnb, name)(), expected_failed_checks=expected, on_skip=None
    )
    listed = {(r["check_name"], r["status"]) for r in results if r["expected_to_fail"]}
    assert listed == {(check, "xfail") for check in expected}
    page = (ROOT / "docs/python.md").read_text()
    assert [check for check in expected if f"`{check}`" not in page] == []


@pytest.mark.parametrize("name", NAMES)
def test_the_training_check_passes_but_for_its_demand_for_errors(name):
    class Excused(getattr(spamnb, name)):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.no_validation = True
            return tags

    estimator_checks.check_classifiers_train(name, Excused())


# scikit-learn's tools


def texts():
    random = np.random.default_rng(3)
    words = "cheap pills order now today lunch at noon".split()
    y = np.array(["spam"] * 30 + ["ham"] * 60)  # sorted, so that only stratified folds will do
    chances = np.linspace(2, 1, len(words)) / 12
    drawn = [random.choice(words, 12, p=chances[:: 1 if label == "spam" else -1]) for label in y]
    return [" ".join(text) for text in drawn], y, random.uniform(0, 2, len(y))


@pytest.mark.parametrize("vectorizer", [CountVectorizer, TfidfVectorizer])
@pytest.mark.parametrize("name", NAMES[:2])
def test_weights_pass_through_a_pipeline(name, vectorizer):
    X, y, weights = texts()
    ours, theirs = (
        Pipeline([("words", vectorizer()), ("nb", model)]).fit(X, y, nb__sample_weight=weights)
        for model in both(name)
    )
    assert ours.predict_log_proba(X) == close(theirs.predict_log_proba(X))
    assert ours.score(X, y, sample_weight=weights) == close(theirs.score(X, y, weights))


@pytest.mark.parametrize("name", NAMES)
def test_cross_validation_is_stratified_and_takes_sparse_rows(name):
    X, y, _ = texts()
    X = CountVectorizer(binary=name == "CategoricalNB").fit_transform(X)
    ours, theirs = both(name)
    assert is_classifier(ours)
    assert cross_val_score(ours, X, y, scoring="roc_auc") == close(
        cross_val_score(theirs, X.toarray(), y, scoring="roc_auc")
    )


@pytest.mark.parametrize("name", NAMES)
def test_metadata_routing_brings_weights_to_fit_and_score(name):
    X, y, weights, options = weighted_data(name)
    X = X.clip(max=2)  # scikit-learn's CategoricalNB fails on a value that its fold lacked

    def scores(model):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        return cross_val_score(Pipeline([("nb", model)]), X, y, params={"sample_weight": weights})

    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = map(scores, both(name, **options))
    assert ours == close(theirs)


@pytest.mark.parametrize("name", NAMES)
def test_a_parallel_grid_search_equals_scikit_learns(name):
    X, y, _ = data(name)
    X, grid = X.clip(max=2), {"var_smoothing" if name == "GaussianNB" else "alpha": [0.01, 1, 50]}
    ours, theirs = (GridSearchCV(model, grid, n_jobs=2).fit(X, y) for model in both(name))
    assert ours.cv_results_["mean_test_score"] == close(theirs.cv_results_["mean_test_score"])
    assert ours.predict_proba(X) == close(theirs.predict_proba(X))


@pytest.mark.parametrize("name", NAMES)
def test_a_clone_keeps_the_parameters_and_forgets_the_rows(name):
    X, y, options = data(name)
    model = getattr(spamnb, name)(class_prior=[1, 2, 3], **options).fit(X, y)
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    assert copy.classes_.tolist() == copy.class_count_.tolist() == []


def test_the_repr_shows_what_differs_from_the_defaults():
    assert repr(spamnb.MultinomialNB(alpha=0.5)) == "MultinomialNB(alpha=0.5)"
    assert repr(spamnb.GaussianNB()) == "GaussianNB()"


@pytest.mark.parametrize("name", NAMES)
def test_it_takes_pandas_objects_by_position(name):
    pandas = pytest.importorskip("pandas")
    X, y, weights, options = weighted_data(name)
    index = np.arange(len(y))[::-1]
    frame = pandas.DataFrame(X, index).convert_dtypes()
    labels = pandas.Series(y, index, dtype="category")
    model = getattr(spamnb, name)(**options).fit(frame, labels, pandas.Series(weights, index))
    plain = clone(model).fit(X, y, weights)
    assert model.predict_proba(frame) == close(plain.predict_proba(X))
    assert model.score(frame, labels) == plain.score(X, y)
    frame.iloc[0, 0] = pandas.NA
    with pytest.raises(ValueError, match="X holds"):
        model.predict(frame)
    with pytest.raises(ValueError, match="missing"):
        model.fit(X[:2], pandas.Series(["a", None], dtype="string"))


# Without scikit-learn

WITHOUT_SCIKIT_LEARN = """
import pickle, sys
sys.modules["sklearn"] = None  # makes every import of it fail
import pytest, spamnb

for fitted, X, y, weights, expected, score in pickle.load(sys.stdin.buffer):
    model = type(fitted)()
    with pytest.raises(ValueError, match="call fit"):
        model.predict(X)
    with pytest.raises(ValueError, match="use one of"):
        model.set_params(beta=1)
    model.set_params(**fitted.get_params()).fit(X, y, weights)
    for each in (model, fitted):
        assert (each.predict_proba(X) == expected).all()
        assert each.score(X, y, weights) == score
    with pytest.warns(UserWarning, match="ravel"):
        model.partial_fit(X, y[:, None])
assert repr(spamnb.MultinomialNB(alpha=0.5)) == "MultinomialNB(alpha=0.5)"
assert spamnb.GaussianNB().get_params() == {"class_prior": None, "var_smoothing": 1e-9}
"""


def test_everything_works_without_scikit_learn_even_a_pickle_made_with_it():
    cases = []
    for name in NAMES:
        X, y, weights, options = weighted_data(name)
        model = getattr(spamnb, name)(**options).fit(X, y, weights)
        cases.append((model, X, y, weights, model.predict_proba(X), model.score(X, y, weights)))
    python(WITHOUT_SCIKIT_LEARN, input=pickle.dumps(cases))


def test_the_classifier_does_not_import_scikit_learn():
    python(
        "import sys, spamnb; spamnb.Classifier(':memory:').learn('hello', 'ham');"
        "exit('sklearn' in sys.modules)"
    )


# Programs written for the first release

# Made by commit ca219e1; never regenerate it. For each name: an unfitted model, one fitted to the
# rows below, and the latter's predict_log_proba of them.
RELEASED_PICKLE = """
eNrdlH2IE0cUwDcfl+QuscaiNSJtxQM92xKOnrT+cWi82I7t1qBCoWhlmeRWZ+lmN+zsqvGj3CntGdhychnLcYLIwf0l6n+W
Kt6e//jVD7AthVqhoVAUUcy1f5wfhXZ2J3uJMXdaFMUOuzN5b957mffeb6fHf+BwC+eM3aTNDHeJmqIasiyluog5F+dgVknH
0zAv4riIdSkLdVXDBHmKZEkvsT2aoJxDkIAVZRbFDGdkiLGQ0yRVIykz5IgiFoj5kmJkc/m4kFE1MZ41ZF2CmgbzxIwImphR
FaxrRkYnRWI2OZbEDCrdzKRIeO4zkvSkSR9ZT9p4jy2iiNnUredzou3i3byMFPaxXZ/p6SSpVOr9f+hwJp7TSbqQ5AhdzAg7
YUY1FF0gKIxecKJFa0PHCmi+bRsUdJiWRdzAjBryXF/VNCBsk7p1RE9qpJGPlQcFJguDgikUejCKlwpzTO+HS6unR/Po2fko
7+dDzqkXIOoO6ZtlkThM31yNzs4Kvdw4dqyQjFbcEu7q2Lc2ysjL+5yMku33+5RXNF7rYi7hfUZ6E2mjD7B++av1hjW4Fljj
xes7jvpaxGm0994dudW7bhhYF44Xv2tdFWXam+sT5VJpO7BKHx272zt7rSj2EXPGGpscRc1KUKaQIi9a7cL48GrXtLZRwWq3
Wx/acZouZwOi6lDG9P9p29/7f7Q9lGjcZleenXBXt+1oo512sxnAGShDjX6RTnod9elFKuklI7XZkc+pDdqGYskQCxxLuKpp
i5SMPlCT+kiLWCSjyuWv74yHdg63A6t8a/CT4Vc7GWvnVl4dP/IGB6y/v/rx9T3liKMd8w6e3Xvq0yvAOrmhnxTOJ5jtxFs/
LOzouAasS3M/+P230yXGZRLq4hZVkzIulwPPksuAgGVVx2STjWXxecVyJsOyPP0tNOXt9ITGf433+OerfFZhNEKB280YoOWw
54Bhy0zy0TlI51BF56dyE9U3018thlhl/tv+iXNDQwuAdWds5cTNL95kHI8uDiqv/VkCY56au9gVJreZbcVxMpTDfAuABsYS
VBjwF54W8L4GwM/YCjUBZ1VVR5KyhYDls+Lha4t+PkDxv/g84u+r3sr7630ebb1dwaxUh50r+xP3r6W6fW4K/YvVW/9KTZkr
rI1e/mbv27QgYGzxjfDXH68JMH5i8366HO2h2oVfnjl44vtljLV4++Y/wPY8GB04mjrcw3FM+wpcd8gc8gMrsas50NXO2awZ
8X8BOIEK9Q==
"""


@pytest.mark.parametrize("name", NAMES)
def test_a_released_pickle_predicts_and_goes_on_learning(name):
    X, y = [[1, 0, 2], [2, 1, 0], [0, 3, 1], [1, 2, 4]], ["ham", "ham", "spam", "spam"]
    unfitted, fitted, logs = pickle.loads(zlib.decompress(base64.b64decode(RELEASED_PICKLE)))[name]
    assert fitted.predict_log_proba(X) == close(np.array(logs))
    assert fitted.n_features_in_ == 3
    models = [fitted, unfitted.partial_fit(X, y), clone(fitted).fit(X, y)]
    for model in models:
        model.partial_fit([[1, 1, 1, 2], [0, 2, 2, 1]], ["ham", "bills"], sample_weight=[2, 0.5])
        assert model.predict_proba(X) == close(fitted.predict_proba(X))


@pytest.mark.parametrize("name", NAMES)
def test_a_new_estimator_has_the_attributes_of_a_released_one(name):
    released = pickle.loads(zlib.decompress(base64.b64decode(RELEASED_PICKLE)))[name][0]
    public = {key: value for key, value in vars(released).items() if not key.startswith("_")}
    assert "alpha" in public
    new = getattr(spamnb, name)()
    np.testing.assert_equal({key: getattr(new, key) for key in public}, public)


@pytest.mark.parametrize("name", NAMES)
def test_a_stream_may_start_empty_and_announce_its_labels_by_position(name):
    model = getattr(spamnb, name)().fit(np.empty((0, 2)), [])
    model.partial_fit(np.empty((0, 2)), [], [0.5, 1.5])
    assert model.classes_.tolist() == [0.5, 1.5]
    model.fit([[], []], [0.5, 1.5]).partial_fit([[1, 0], [0, 1]], [0.5, 1.5])
    assert model.predict([[0, 1]]).tolist() == [1.5]
    assert model.n_features_in_ == 2
