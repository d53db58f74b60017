"""Recognise near copies of a firm lesson by their tokens. No I/O."""

from collections.abc import Sequence

import numpy as np

from spamnb import tuning
from spamnb.labels import SPAM, UNSURE
from spamnb.model.score.verdict import Judgement
from spamnb.model.table import CORRECTIONS, MESSAGES, Table
from spamnb.text.bag import Bag


def may_copy_spam(table: Table, bag: Bag, judged: Judgement) -> bool:
    """A cheap first test: a copy of one spam has most of its tokens in some spam.

    A model that is ready has pressed its corrections, so their copies are near the cutoff.
    """
    is_near_cutoff = judged.chances.get(SPAM, 0) >= tuning.NEAR_COPY_CHANCE
    if judged.verdict != UNSURE or (judged.ready and not is_near_cutoff):
        return False
    if len(bag.keys) < tuning.FEWEST_KNOWN:
        return False
    return is_covered(table, bag, SPAM, CORRECTIONS if judged.ready else MESSAGES)


def is_covered(table: Table, bag: Bag, label: str, layer: int) -> bool:
    """Say whether most of its tokens are counted for `label` in that layer."""
    if label not in table.summary.labels:
        return False
    counts = table.counts[layer, table.summary.labels.index(label), table.columns(bag.keys)]
    return int(np.count_nonzero(counts)) >= tuning.NEAR_COPY_OVERLAP * len(bag.keys) > 0


def copies_one_of(
    table: Table, bag: Bag, label: str, originals: Sequence[Bag], *, scores_alike: bool
) -> bool:
    """Two short messages to one list share most of their tokens, through their headers.

    So unless the score bears it out, the tokens that no other label has must be shared too.
    """
    counts = table.counts[MESSAGES].take(table.columns(bag.keys), axis=1)
    is_telling = counts.sum(axis=0) == counts[table.summary.labels.index(label)]
    if scores_alike:
        is_telling[:] = True
    elif np.count_nonzero(is_telling) < tuning.FEWEST_TOKENS:
        return False
    for original in originals:
        is_shared = np.isin(bag.keys, original.keys, assume_unique=True)
        overlap = np.count_nonzero(is_shared) / max(len(bag.keys), len(original.keys))
        if min(overlap, is_shared[is_telling].mean()) >= tuning.NEAR_COPY_OVERLAP:
            return True
    return False
