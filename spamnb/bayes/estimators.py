"""Online naive Bayes estimators with scikit-learn's methods and arithmetic.

They accept new labels and new columns at any time. A column that a row lacks is zero in it,
except for the categorical and Gaussian estimators, where it is unobserved.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from spamnb.bayes import Floats, softmax, textbook

Matrix = Any  # a 2-D array, nested lists or a scipy sparse matrix


class _Estimator(ABC):
    classes_: NDArray[Any]
    class_count_: Floats
    _layers = 1  # tables of one number for each label and column

    def __init__(self, *, alpha: float = 1.0, class_prior: ArrayLike | None = None) -> None:
        if not 0 < alpha < np.inf:
            raise ValueError(f"alpha must be a positive number, not {alpha}")
        self.alpha, self.class_prior = alpha, class_prior
        self._reset()

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Forget everything, then learn the rows of `X` with their labels `y`."""
        self._reset()
        return self.partial_fit(X, y)

    def partial_fit(self, X: Matrix, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. `classes` may announce labels that have no rows yet."""
        X, y = self._read(X), np.asarray(y)
        if y.shape != X.shape[:1]:
            raise ValueError(
                f"X has {X.shape[0]} rows but y has shape {y.shape}; give one label each"
            )
        self._admit(y if classes is None else np.concatenate([y, np.asarray(classes)]))
        labels = np.searchsorted(self.classes_, y)
        for label in np.unique(labels):
            self._learn(X[labels == label], label)
        self.class_count_ += np.bincount(labels, minlength=len(self.classes_))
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

    def _joint(self, X: Matrix) -> Floats:
        if not self.class_count_.any():
            raise ValueError("nothing is learned yet; call fit or partial_fit first")
        prior = np.asarray(self.class_count_ if self.class_prior is None else self.class_prior)
        if prior.shape != self.classes_.shape:
            raise ValueError(f"class_prior needs one number for each of {self.classes_.tolist()}")
        with np.errstate(divide="ignore"):
            joint: Floats = self._likelihood(self._read(X)) + np.log(prior / prior.sum())
        return joint

    def _reset(self) -> None:
        self.classes_, self.class_count_ = np.array([]), np.zeros(0)
        self._tables, self._width = np.zeros((self._layers, 0, 0)), 0

    def _admit(self, labels: NDArray[Any]) -> None:
        classes = np.union1d(self.classes_, labels) if len(self.classes_) else np.unique(labels)
        if len(classes) > len(self.classes_):
            new = ~np.isin(classes, self.classes_.astype(classes.dtype))
            places = np.flatnonzero(new) - np.arange(new.sum())
            self._tables = np.insert(self._tables, places, 0, axis=1)
            self.class_count_ = np.insert(self.class_count_, places, 0)
            self.classes_ = classes

    def _widen(self, width: int) -> None:
        """Capacity doubles, so that a growing vocabulary costs constant time a column."""
        self._width = max(self._width, width)
        if width > (capacity := self._tables.shape[2]):
            self._tables = np.pad(self._tables, [(0, 0), (0, 0), (0, max(width, capacity))])

    def _read(self, X: Matrix) -> Matrix:
        X = X.toarray() if sparse.issparse(X) else X
        return _checked(np.asarray(X, dtype=float))

    @abstractmethod
    def _learn(self, X: Matrix, label: int) -> None: ...

    @abstractmethod
    def _likelihood(self, X: Matrix) -> Floats: ...


def _checked(X: Matrix) -> Matrix:
    if X.ndim != 2:
        raise ValueError("X must have two dimensions; wrap a single row in a list")
    if not np.isfinite(X.data if sparse.issparse(X) else X).all():
        raise ValueError("X holds NaN or infinity; replace or drop those values")
    return X


class _Counting(_Estimator):
    def _read(self, X: Matrix) -> Matrix:
        X = _checked(X.tocsr() if sparse.issparse(X) else np.asarray(X, dtype=float))
        X = sparse.csr_array(X, dtype=float, copy=True)
        X.sum_duplicates()
        return X

    def _learn(self, X: Matrix, label: int) -> None:
        self._widen(X.shape[1])
        np.add.at(self._tables[0, label], X.indices, X.data)

    def _counts_for(self, X: Matrix) -> tuple[Matrix, Floats]:
        """Return `X` and the counts, both narrowed to the columns that `X` uses."""
        X = X[:, : self._width] if X.shape[1] > self._width else X
        used, columns = np.unique(X.indices, return_inverse=True)
        narrow = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(used)))
        return narrow, self._tables[0][:, used]


class MultinomialNB(_Counting):
    """For counts, such as how often each word occurs.

    >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
    >>> model.predict_proba([[0, 1]])
    array([[0.2, 0.8]])
    """

    def _read(self, X: Matrix) -> Matrix:
        X = super()._read(X)
        if (X.data < 0).any():
            raise ValueError("X holds a negative count; use GaussianNB for signed values")
        return X

    def _reset(self) -> None:
        super()._reset()
        self._totals: dict[Any, float] = {}

    def _learn(self, X: Matrix, label: int) -> None:
        super()._learn(X, label)
        name = self.classes_[label]
        self._totals[name] = self._totals.get(name, 0) + X.data.sum()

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
        everything = self._tables[0, :, : self._width]
        absent = textbook.bernoulli_absent(everything, self.class_count_, self.alpha).sum(axis=1)
        odds = textbook.bernoulli_odds(counts, self.class_count_, self.alpha)
        return np.asarray(X @ odds.T + absent)


class CategoricalNB(_Estimator):
    """For columns whose values are categories numbered from 0. An unseen value says nothing."""

    def _reset(self) -> None:
        super()._reset()
        self._slots: list[dict[int, int]] = []  # for each column, where each value is counted

    def _read(self, X: Matrix) -> Matrix:
        X = super()._read(X)
        if (X < 0).any() or (X % 1).any():
            raise ValueError("categories must be whole numbers from 0; encode them first")
        return X.astype(np.int64)

    def _learn(self, X: Matrix, label: int) -> None:
        self._slots += [{} for _ in range(X.shape[1] - len(self._slots))]
        for slots, column in zip(self._slots, X.T, strict=False):
            for value, count in zip(*np.unique(column, return_counts=True), strict=True):
                slot = slots.setdefault(int(value), self._width)
                self._widen(slot + 1)
                self._tables[0, label, slot] += count

    def _likelihood(self, X: Matrix) -> Floats:
        total = np.zeros((len(X), len(self.classes_)))
        for slots, column in zip(self._slots, X.T, strict=False):
            values, rows = np.unique(column, return_inverse=True)
            places = np.array([slots.get(value, -1) for value in values.tolist()], dtype=int)
            counts = self._tables[0][:, places] * (places >= 0)
            seen = self._tables[0][:, list(slots.values())].sum(axis=1)
            logs = textbook.multinomial(counts, seen, max(slots) + 1, self.alpha)
            total += (logs * (values <= max(slots))).T[rows]
        return total


class GaussianNB(_Estimator):
    """For measurements. Each variance is raised by `var_smoothing` times the largest one."""

    _layers = 3  # rows seen, their mean, and their summed squared deviation

    def __init__(
        self, *, var_smoothing: float = 1e-9, class_prior: ArrayLike | None = None
    ) -> None:
        super().__init__(class_prior=class_prior)
        self.var_smoothing = var_smoothing

    def _learn(self, X: Matrix, label: int) -> None:
        self._widen(X.shape[1])
        seen, mean, squares = self._tables[:, label, : X.shape[1]]
        shift, share = X.mean(axis=0) - mean, len(X) / (seen + len(X))
        squares += len(X) * X.var(axis=0) + shift**2 * seen * share
        mean += shift * share
        seen += len(X)

    def _likelihood(self, X: Matrix) -> Floats:
        seen, mean, squares = self._tables[:, :, : min(self._width, X.shape[1])]
        overall_mean = np.average(mean, axis=0, weights=seen)
        overall = (squares + seen * (mean - overall_mean) ** 2).sum(axis=0) / seen.sum(axis=0)
        # A label that never saw a column borrows everyone's distribution for it.
        mean = np.where(seen, mean, overall_mean)
        variance = np.where(seen, squares / np.maximum(seen, 1), overall)
        variance += self.var_smoothing * overall.max() or 1e-9
        X = X[:, : mean.shape[1]]
        distances = [((X - m) ** 2 / v).sum(axis=1) for m, v in zip(mean, variance, strict=True)]
        logs: Floats = -0.5 * (np.transpose(distances) + np.log(2 * np.pi * variance).sum(axis=1))
        return logs
