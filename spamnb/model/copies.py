"""Recognise near copies of a spam by its tokens. No I/O."""

from collections.abc import Sequence

import numpy as np

from spamnb import tuning
from spamnb.labels import SPAM, UNSURE
from spamnb.model.table import CORRECTIONS, MESSAGES, Table
from spamnb.model.verdict import Judgement
from spamnb.text.bag import Bag


def may_copy_spam(table: Table, bag: Bag, judged: Judgement) -> bool:
    """A cheap first test: a copy of one spam has most of its tokens in some spam.

    A model that is ready has pressed its corrections, so their copies are near the cutoff.
    """
    is_near_cutoff = judged.chances.get(SPAM, 0) >= tuning.NEAR_COPY_CHANCE
    if judged.verdict != UNSURE or (judged.ready and not is_near_cutoff):
        return False
    if SPAM not in table.summary.labels or len(bag.keys) < tuning.FEWEST_KNOWN:
        return False
    counts = table.counts[CORRECTIONS if judged.ready else MESSAGES]
    in_spam = counts[table.summary.labels.index(SPAM), table.columns(bag.keys)]
    return int(np.count_nonzero(in_spam)) >= tuning.NEAR_COPY_OVERLAP * len(bag.keys)


def copies_one_of(table: Table, bag: Bag, judged: Judgement, spam: Sequence[Bag]) -> bool:
    """Two short messages to one list share most of their tokens, through their headers.

    So where no score tells them apart yet, the tokens that no good mail has must be shared too.
    """
    counts = table.counts[MESSAGES].take(table.columns(bag.keys), axis=1)
    is_telling = counts.sum(axis=0) == counts[table.summary.labels.index(SPAM)]
    if judged.ready:
        is_telling[:] = True
    elif np.count_nonzero(is_telling) < tuning.FEWEST_TOKENS:
        return False
    for original in spam:
        is_shared = np.isin(bag.keys, original.keys, assume_unique=True)
        overlap = np.count_nonzero(is_shared) / max(len(bag.keys), len(original.keys))
        if min(overlap, is_shared[is_telling].mean()) >= tuning.NEAR_COPY_OVERLAP:
            return True
    return False
