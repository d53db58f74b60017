"""Checks and converts what callers give the estimators. Bad input raises ValueError.

Some messages begin oddly, with the words that scikit-learn's checks look for.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from spamnb.bayes import Floats
from spamnb.bayes.scikit import DataConversionWarning

Matrix = Any  # a 2-D array, nested lists, a data frame or a scipy sparse matrix


class NotNumbersError(ValueError, TypeError):
    """Input that cannot be read as real numbers.

    We promise ValueError for bad input, where numpy and scikit-learn raise TypeError.
    """


def dense_rows(X: Matrix) -> Floats:
    """Return `X` as a 2-D array of finite floats, which may share its memory."""
    rows = _floats(X.toarray() if sparse.issparse(X) else X, "X")
    _check_two_dimensions(rows)
    return rows


def sparse_rows(X: Matrix) -> Matrix:
    """Return a copy of `X` as a CSR array of finite floats, with one entry to a cell."""
    if sparse.issparse(X):
        _check_two_dimensions(X)
        X = X.tocsr()
        _floats(X.data, "X")
    else:
        X = dense_rows(X)
    rows = sparse.csr_array(X, dtype=float, copy=True)
    rows.sum_duplicates()
    return rows


def labels(y: ArrayLike, rows: int) -> NDArray[Any]:
    """Return one label for each of the rows."""
    found = np.asarray(y)
    if found.shape == (rows, 1):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected; flatten it with ravel()",
            DataConversionWarning,
            stacklevel=4,
        )
        found = found.ravel()
    if found.shape != (rows,):
        raise ValueError(
            f"y should be a 1d array: X has {rows} rows but y has shape {found.shape}; "
            "give one label each"
        )
    _check_none_missing(found, "y")
    return found


def classes(announced: ArrayLike) -> NDArray[Any]:
    """Return the labels that `partial_fit` was told to expect."""
    found = np.asarray(announced)
    if found.ndim != 1:
        raise ValueError(f"classes has shape {found.shape}; give a flat list of labels")
    _check_none_missing(found, "classes")
    return found


def weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    """Return one weight for each of the rows. A single number stands for all of them."""
    if sample_weight is None:
        return np.ones(rows)
    found = _floats(sample_weight, "sample_weight")
    if found.shape not in ((), (rows,)):
        raise ValueError(
            f"X has {rows} rows but sample_weight has shape {found.shape}; give one weight each"
        )
    if (found < 0).any():
        raise ValueError("sample_weight holds a negative number; use 0 to leave a row out")
    return np.full(rows, found)


def check_alpha(alpha: float) -> None:
    if not (_is_number(alpha) and alpha > 0):
        raise ValueError(f"alpha must be a positive number, not {alpha!r}")


def check_var_smoothing(var_smoothing: float) -> None:
    if not (_is_number(var_smoothing) and var_smoothing >= 0):
        raise ValueError(f"var_smoothing must be a number from 0 up, not {var_smoothing!r}")


def check_class_prior(class_prior: ArrayLike | None) -> None:
    """Refuse a prior that is not a flat list of usable weights.

    Its length is left for prediction to check, because more labels may come before then.
    """
    if class_prior is not None:
        prior = _floats(class_prior, "class_prior")
        if prior.ndim != 1 or (prior < 0).any() or not prior.any():
            raise ValueError(
                "class_prior must be None, or a list of numbers from 0 up that are not all 0, "
                f"not {class_prior!r}"
            )


def _is_number(value: Any) -> bool:
    try:
        return bool(-np.inf < value < np.inf)
    except (TypeError, ValueError):
        return False


def _floats(values: Any, name: str) -> Floats:
    """Return an array of finite floats. `name` is the argument's, for the error."""
    found = np.asarray(values)
    if found.dtype.kind == "c":
        raise NotNumbersError(f"Complex data not supported; give real numbers in {name}")
    try:
        floats = found.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise NotNumbersError(
            f"{name} holds something that is not a number ({error}); convert it first"
        ) from None
    if not np.isfinite(floats).all():
        raise ValueError(f"{name} holds NaN or infinity; replace or drop those values")
    return floats


def _check_two_dimensions(X: Matrix) -> None:
    if X.ndim != 2:
        raise ValueError("X must have two dimensions. Reshape your data: wrap a lone row in a list")


def _check_none_missing(labels: NDArray[Any], name: str) -> None:
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError(f"{name} holds NaN or infinity; replace or drop those labels")
    if labels.dtype.kind == "O":
        # Among objects, a missing label either cannot be sorted or differs from itself.
        try:
            usable = all(label == label for label in np.unique(labels))
        except TypeError:
            usable = False
        if not usable:
            raise ValueError(f"{name} has missing or mixed labels; give all text or all numbers")
