"""For each label, how many tokens are in each number of messages.

Bernoulli's sum over absent tokens depends on nothing else, so it needs no pass over the vocabulary.
"""

import numpy as np

from spamnb.bayes import Ints

Histogram = Ints  # rows of a label's position, a number of messages, and a number of tokens


def of(messages: Ints) -> Histogram:
    """Make the histogram of a row of message counts for each label.

    >>> of(np.array([[0, 2, 2], [1, 0, 0]])).tolist()
    [[0, 2, 2], [1, 1, 1]]
    """
    labels, columns = messages.nonzero()
    bins, tokens = np.unique((labels << 32) + messages[labels, columns], return_counts=True)
    return np.column_stack([bins >> 32, bins & 0xFFFFFFFF, tokens])


def updated(whole: Histogram, before: Histogram, after: Histogram) -> Histogram:
    """Replace the share of some tokens in the histogram of all."""
    rows = np.concatenate([whole, before * [1, 1, -1], after], dtype=np.int64)
    _, firsts, bins = np.unique(
        (rows[:, 0] << 32) + rows[:, 1], return_index=True, return_inverse=True
    )
    merged: Histogram = rows[firsts]
    merged[:, 2] = np.bincount(bins, rows[:, 2])
    return merged[merged[:, 2].nonzero()]


def pack(histogram: Histogram) -> bytes:
    return histogram.astype("<i8").tobytes()


def unpack(packed: bytes) -> Histogram:
    return np.frombuffer(packed, "<i8").reshape(-1, 3)
