"""Online naive Bayes estimators with scikit-learn's methods and arithmetic.

They accept new labels and new columns at any time. A column that a row lacks is zero in it,
except for the categorical and Gaussian estimators, where it is unobserved.

Users keep pickles, which hold this module's name and the attributes' names. To change an
attribute, convert the old one in `__setstate__`.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from spamnb.bayes import Floats, inputs, softmax, textbook
from spamnb.bayes.inputs import Matrix
from spamnb.bayes.scikit import Base, NotFittedError


class _Estimator(Base, ABC):
    """The methods that all four share. A subclass supplies `_learn` and `_likelihood`."""

    # Readable before a fit. They sit on the class because scikit-learn lets a constructor set
    # no public attribute but its parameters.
    classes_: NDArray[Any] = np.array([])
    class_count_: Floats = np.zeros(0)

    _table_count = 1  # each table has one number for each label and column

    # For scikit-learn's tags.
    _discrete = True
    _positive_only = False
    _categorical = False

    def __init__(self, *, class_prior: ArrayLike | None = None) -> None:
        self.class_prior = class_prior
        self._clear_tables()

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the rows of `X` with their labels `y`.

        A row counts `sample_weight` times. Bad input leaves the model as it was.
        """
        self._check_parameters()
        X, y, weights = self._read_examples(X, y, sample_weight)
        if len(weights) and not weights.any():
            raise ValueError("sample_weight is zero for every row; give some row a weight")
        self.classes_ = np.array([])
        self.class_count_ = np.zeros(0)
        self._clear_tables()
        self._admit(y)
        self._learn_examples(X, y, weights)
        return self

    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows. `classes` may announce labels that have no rows yet."""
        self._check_parameters()
        X, y, weights = self._read_examples(X, y, sample_weight)
        labels = y if classes is None else np.concatenate([y, inputs.classes(classes)])
        self._admit(labels)
        self._learn_examples(X, y, weights)
        return self

    def predict(self, X: Matrix) -> NDArray[Any]:
        """Return the likeliest label of each row."""
        best: NDArray[Any] = self.classes_[self._joint(X).argmax(axis=1)]
        return best

    def predict_proba(self, X: Matrix) -> Floats:
        """Return a row of probabilities, in the order of `classes_`, for each row."""
        return softmax(self._joint(X))

    def predict_log_proba(self, X: Matrix) -> Floats:
        """Return the logarithms of `predict_proba`, without underflow."""
        joint = self._joint(X)
        logs: Floats = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
        return logs

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows, by weight, whose label is predicted rightly."""
        X, y, weights = self._read_examples(X, y, sample_weight)
        predicted = self.predict(X)
        if not weights.any():
            raise ValueError("there is nothing to score; give a row whose weight is above zero")
        if isinstance(y[0], str) != isinstance(predicted[0], str):
            raise ValueError(f"y holds another type of label; use {self.classes_.tolist()}")
        return float(np.average(predicted == y, weights=weights))

    @property
    def n_features_in_(self) -> int:
        """The width of the widest row learned."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("n_features_in_ is not known yet; call fit or partial_fit first")
        return self._columns()

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.class_count_.any())

    def _check_parameters(self) -> None:
        inputs.check_class_prior(self.class_prior)

    def _read_examples(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, NDArray[Any], Floats]:
        """Check and convert rows, labels and weights, changing nothing in the model."""
        X = self._read(X)
        return X, inputs.labels(y, X.shape[0]), inputs.weights(sample_weight, X.shape[0])

    def _learn_examples(self, X: Matrix, y: NDArray[Any], weights: Floats) -> None:
        labels = np.searchsorted(self.classes_, y)
        for label in np.unique(labels):
            rows = labels == label
            self._learn(X[rows], weights[rows], label)
        self.class_count_ = self.class_count_ + np.bincount(labels, weights, len(self.classes_))

    def _joint(self, X: Matrix) -> Floats:
        """Return log p(row, label), for each row and each label."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("nothing is learned yet; call fit or partial_fit first")
        prior = np.asarray(self.class_count_ if self.class_prior is None else self.class_prior)
        if prior.shape != self.classes_.shape:
            raise ValueError(f"class_prior needs one number for each of {self.classes_.tolist()}")
        with np.errstate(divide="ignore"):
            joint: Floats = self._likelihood(self._read(X)) + np.log(prior / prior.sum())
        return joint

    def _clear_tables(self) -> None:
        self._tables = np.zeros((self._table_count, 0, 0))
        self._width = 0

    def _admit(self, labels: NDArray[Any]) -> None:
        """Add any new labels to `classes_`, which stays sorted, and make room for their counts."""
        classes = np.union1d(self.classes_, labels) if len(self.classes_) else np.unique(labels)
        if len(classes) > len(self.classes_):
            new = ~np.isin(classes, self.classes_.astype(classes.dtype))
            places = np.flatnonzero(new) - np.arange(new.sum())
            self._tables = np.insert(self._tables, places, 0, axis=1)
            self.class_count_ = np.insert(self.class_count_, places, 0)
            self.classes_ = classes

    def _widen(self, width: int) -> None:
        """Make room for `width` columns.

        Capacity doubles, so that a growing vocabulary costs constant time a column.
        """
        self._width = max(self._width, width)
        capacity = self._tables.shape[2]
        if width > capacity:
            self._tables = np.pad(self._tables, [(0, 0), (0, 0), (0, max(width, capacity))])

    def _columns(self) -> int:
        return self._width

    def _read(self, X: Matrix) -> Matrix:
        return inputs.dense_rows(X)

    @abstractmethod
    def _learn(self, X: Matrix, weights: Floats, label: int) -> None:
        """Add rows that all have one label, which is given as its index in `classes_`."""

    @abstractmethod
    def _likelihood(self, X: Matrix) -> Floats:
        """Return log p(row | label), for each row and each label."""


class _Discrete(_Estimator):
    """An estimator that smooths its counts by `alpha`."""

    def __init__(self, *, alpha: float = 1.0, class_prior: ArrayLike | None = None) -> None:
        # scikit-learn would wait for the fit, but programs rely on this error coming here.
        inputs.check_alpha(alpha)
        super().__init__(class_prior=class_prior)
        self.alpha = alpha

    def _check_parameters(self) -> None:
        super()._check_parameters()
        inputs.check_alpha(self.alpha)


class _Counting(_Discrete):
    """An estimator that reads sparse rows, and sums each column for each label."""

    def _read(self, X: Matrix) -> Matrix:
        return inputs.sparse_rows(X)

    def _learn(self, X: Matrix, weights: Floats, label: int) -> None:
        self._widen(X.shape[1])
        np.add.at(self._tables[0, label], X.indices, _weighted_entries(X, weights))

    def _counts_for(self, X: Matrix) -> tuple[Matrix, Floats]:
        """Return `X` and the counts, both narrowed to the columns that `X` uses."""
        X = X[:, : self._width] if X.shape[1] > self._width else X
        used, columns = np.unique(X.indices, return_inverse=True)
        narrow = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(used)))
        return narrow, self._tables[0][:, used]


def _weighted_entries(X: Matrix, weights: Floats) -> Floats:
    """Return the stored values of a CSR array, each times the weight of its row."""
    entries: Floats = X.data * np.repeat(weights, np.diff(X.indptr))
    return entries


class MultinomialNB(_Counting):
    """For counts, such as how often each word occurs.

    >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
    >>> model.predict_proba([[0, 1]])
    array([[0.2, 0.8]])
    """

    _positive_only = True

    def _read(self, X: Matrix) -> Matrix:
        X = super()._read(X)
        if (X.data < 0).any():
            raise ValueError(
                "Negative values in data: X holds a negative count; "
                "use GaussianNB for signed values"
            )
        return X

    def _clear_tables(self) -> None:
        super()._clear_tables()
        self._totals: dict[Any, float] = {}

    def _learn(self, X: Matrix, weights: Floats, label: int) -> None:
        super()._learn(X, weights, label)
        name = self.classes_[label]
        self._totals[name] = self._totals.get(name, 0) + _weighted_entries(X, weights).sum()

    def _likelihood(self, X: Matrix) -> Floats:
        X, counts = self._counts_for(X)
        totals = np.array([self._totals.get(name, 0) for name in self.classes_])
        return np.asarray(X @ textbook.multinomial(counts, totals, self._width, self.alpha).T)


class BernoulliNB(_Counting):
    """For presence: any value above zero is present, and absent columns count too."""

    def _read(self, X: Matrix) -> Matrix:
        return (super()._read(X) > 0).astype(float)

    def _likelihood(self, X: Matrix) -> Floats:
        X, counts = self._counts_for(X)
        # Sums of fractional weights round differently, so a count can just exceed its label's.
        ceiling = self.class_count_[:, None]
        counts = np.minimum(counts, ceiling)
        everything = np.minimum(self._tables[0, :, : self._width], ceiling)
        absent = textbook.bernoulli_absent(everything, self.class_count_, self.alpha).sum(axis=1)
        odds = textbook.bernoulli_odds(counts, self.class_count_, self.alpha)
        return np.asarray(X @ odds.T + absent)


class CategoricalNB(_Discrete):
    """For columns whose values are categories numbered from 0. An unseen value says nothing."""

    _positive_only = True
    _categorical = True

    def _columns(self) -> int:
        return len(self._slots)

    def _clear_tables(self) -> None:
        super()._clear_tables()
        self._slots: list[dict[int, int]] = []  # for each column, where each value is counted

    def _read(self, X: Matrix) -> Matrix:
        X = super()._read(X)
        if (X < 0).any():
            raise ValueError(
                "Negative values in data: categories must be whole numbers from 0; "
                "encode them first"
            )
        if (X % 1).any():
            raise ValueError("categories must be whole numbers from 0; encode them first")
        return X.astype(np.int64)

    def _learn(self, X: Matrix, weights: Floats, label: int) -> None:
        self._slots += [{} for _ in range(X.shape[1] - len(self._slots))]
        for slots, column in zip(self._slots, X.T, strict=False):
            values, rows = np.unique(column, return_inverse=True)
            for value, count in zip(values, np.bincount(rows, weights), strict=True):
                slot = slots.setdefault(int(value), self._width)
                self._widen(slot + 1)
                self._tables[0, label, slot] += count

    def _likelihood(self, X: Matrix) -> Floats:
        total = np.zeros((len(X), len(self.classes_)))
        for slots, column in zip(self._slots, X.T, strict=False):
            values, rows = np.unique(column, return_inverse=True)
            places = np.array([slots.get(value, -1) for value in values.tolist()], dtype=int)
            counts = np.where(places >= 0, self._tables[0][:, places], 0)
            seen = self._tables[0][:, list(slots.values())].sum(axis=1)
            logs = textbook.multinomial(counts, seen, max(slots) + 1, self.alpha)
            is_in_range = values <= max(slots)
            total += np.where(is_in_range, logs, 0).T[rows]
        return total


class GaussianNB(_Estimator):
    """For measurements. Each variance is raised by `var_smoothing` times the largest one."""

    # Two sets of moments. The first is weighted. The second counts each row once, because
    # scikit-learn ignores the weights when it finds the largest variance.
    _table_count = 6
    _discrete = False
    alpha = 1.0  # has no effect here, but released programs may read it from any estimator

    def __init__(
        self, *, var_smoothing: float = 1e-9, class_prior: ArrayLike | None = None
    ) -> None:
        super().__init__(class_prior=class_prior)
        self.var_smoothing = var_smoothing

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if len(self._tables) == 3:  # pickled before there were weights, so the two sets are equal
            self._tables = np.concatenate([self._tables, self._tables])

    def _check_parameters(self) -> None:
        super()._check_parameters()
        inputs.check_var_smoothing(self.var_smoothing)

    def _learn(self, X: Matrix, weights: Floats, label: int) -> None:
        self._widen(X.shape[1])
        weighted, unweighted = np.split(self._tables[:, label, : X.shape[1]], 2)
        _add_to_moments(weighted, X, weights)
        _add_to_moments(unweighted, X, np.ones(len(X)))

    def _likelihood(self, X: Matrix) -> Floats:
        # A column that only weightless rows had is still unobserved.
        observed = np.flatnonzero(self._tables[0, :, : X.shape[1]].any(axis=0))
        X = X[:, observed]
        weighted, unweighted = np.split(self._tables[:, :, observed], 2)
        seen, mean, squares = weighted
        # A label that never saw a column borrows everyone's distribution for it.
        overall_mean, overall_variance = _pooled(weighted)
        mean = np.where(seen, mean, overall_mean)
        variance = np.where(seen, squares / np.where(seen, seen, 1), overall_variance)
        _, unweighted_variance = _pooled(unweighted)
        smoothing = self.var_smoothing * unweighted_variance.max(initial=0)
        variance += smoothing or 1e-9  # no variance may be zero
        distances = [((X - m) ** 2 / v).sum(axis=1) for m, v in zip(mean, variance, strict=True)]
        logs: Floats = -0.5 * (np.transpose(distances) + np.log(2 * np.pi * variance).sum(axis=1))
        return logs


def _add_to_moments(moments: Floats, X: Floats, weights: Floats) -> None:
    """Update, in place, each column's weight seen, mean, and summed squared deviation."""
    added = weights.sum()
    if not added:
        return
    seen, mean, squares = moments
    added_mean = np.average(X, axis=0, weights=weights)
    shift = added_mean - mean
    share = added / (seen + added)
    squares += weights @ (X - added_mean) ** 2 + shift**2 * seen * share
    mean += shift * share
    seen += added


def _pooled(moments: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and variance over all the labels."""
    seen, mean, squares = moments
    total = seen.sum(axis=0)
    overall = (seen * mean).sum(axis=0) / total
    return overall, (squares + seen * (mean - overall) ** 2).sum(axis=0) / total
