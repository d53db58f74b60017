"""Counts to log scores to probabilities. Knows no mail and no files.

Arrays have a row for each label and a column for each token.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Numbers = Floats | Ints


class Batch:
    """Messages as the rows of a sparse matrix: the columns of each, one row after another."""

    def __init__(self, columns: Ints, sizes: list[int], emphasis: Floats | None = None) -> None:
        self.columns = columns
        self.sizes = sizes
        self.emphasis = np.ones(len(columns)) if emphasis is None else emphasis  # see margin.py
        self._bounds = np.cumsum([0, *sizes])

    def spans(self) -> list[slice]:
        """Return where each message lies in `columns`."""
        return [slice(start, end) for start, end in pairwise(self._bounds.tolist())]

    def rows(self) -> list[Ints]:
        """Return the columns of each message."""
        return [self.columns[span] for span in self.spans()]

    def in_place(self) -> "Batch":
        """Return the batch for terms that were taken by `columns` already."""
        return Batch(np.arange(len(self.columns)), self.sizes, self.emphasis)

    def sums(self, terms: Floats, weights: NDArray[np.uint16] | Floats | None = None) -> Floats:
        """Total each message's terms, giving a row for each message and a column for each label."""
        starts = self._bounds[:-1]
        filled = starts < self._bounds[1:]
        totals = np.zeros((len(starts), len(terms)))
        for label, row in enumerate(terms):
            taken = row[self.columns] if weights is None else row[self.columns] * weights
            totals[filled, label] = np.add.reduceat(taken, starts[filled])
        return totals


def softmax(scores: Floats) -> Floats:
    """Turn log scores, along the last axis, into probabilities."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities
