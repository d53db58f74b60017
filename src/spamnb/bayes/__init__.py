"""Counts to log scores to probabilities. Knows no mail and no files.

Arrays have a row for each label and a column for each token.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Numbers = Floats | Ints


def softmax(scores: Floats) -> Floats:
    """Turn log scores, along the last axis, into probabilities."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities
