"""Recognise near copies of a message by its tokens. No I/O."""

from collections.abc import Sequence

import numpy as np

from spamnb import tuning
from spamnb.labels import SPAM
from spamnb.model.table import MESSAGES, Table
from spamnb.text.bag import Bag


def may_copy_spam(table: Table, bag: Bag) -> bool:
    """A cheap first test: a copy of one spam has most of its tokens in some spam."""
    if SPAM not in table.summary.labels or len(bag.keys) < tuning.FEWEST_KNOWN:
        return False
    in_spam = table.counts[MESSAGES, table.summary.labels.index(SPAM), table.columns(bag.keys)]
    return int(np.count_nonzero(in_spam)) >= tuning.NEAR_COPY_OVERLAP * len(bag.keys)


def copies_one_of(table: Table, bag: Bag, spam: Sequence[Bag]) -> bool:
    """Two short messages to one list share most of their tokens, through their headers.

    So the tokens that no good mail has must be shared as well.
    """
    counts = table.counts[MESSAGES].take(table.columns(bag.keys), axis=1)
    is_telling = counts.sum(axis=0) == counts[table.summary.labels.index(SPAM)]
    if np.count_nonzero(is_telling) < tuning.FEWEST_TOKENS:
        return False
    for original in spam:
        is_shared = np.isin(bag.keys, original.keys, assume_unique=True)
        overlap = np.count_nonzero(is_shared) / max(len(bag.keys), len(original.keys))
        if min(overlap, is_shared[is_telling].mean()) >= tuning.NEAR_COPY_OVERLAP:
            return True
    return False
