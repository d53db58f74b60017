"""Find the messages that nearly copy a firm lesson, although their words do not lean its way."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spamnb import tuning
from spamnb.config import Scoring
from spamnb.labels import SPAM, UNSURE
from spamnb.model.ledger import readable_bags
from spamnb.model.score.over_site import SiteScorer
from spamnb.model.score.scorers import Scorer
from spamnb.model.score.verdict import Evidence, Opinion, decide, leaning
from spamnb.model.table import CORRECTIONS, MESSAGES, Table
from spamnb.reading.document import Document
from spamnb.store import Store
from spamnb.text.bag import Bag


class _Candidate(NamedTuple):
    """A message that has passed the cheap tests, and is worth comparing with a label's lessons."""

    number: int  # its position in the batch
    label: str
    score_agrees: bool  # the owner's model already leans to that label


def labels_copied(
    batch: Sequence[Document],
    evidence: Sequence[Evidence],
    scorer: Scorer | SiteScorer,
    store: Store,
    settings: Scoring,
) -> dict[int, str]:
    """Return, by position in the batch, the label of the lesson that a message is or copies."""
    if isinstance(scorer, SiteScorer):
        table = scorer.own.table
        opinions = [each.words for each in evidence]
        candidates = list(_like_a_correction(batch, opinions, scorer.own, settings))
    else:
        table = scorer.table
        candidates = list(_like_junked_spam(batch, evidence, table, settings))
    if not candidates:
        return {}

    @cache
    def latest_lessons(label: str) -> list[Bag]:
        identities = store.latest_firm(label, tuning.NEAR_COPY_LESSONS)
        return list(readable_bags(store, identities).values())

    copied = {}
    taught = store.entries([batch[each.number].identity for each in candidates])
    for number, label, score_agrees in candidates:
        document = batch[number]
        entry = taught.get(document.identity)
        if entry and entry.firm and entry.label:
            copied[number] = entry.label
        elif _copies_any(document.bag, latest_lessons(label), table, label, score_agrees):
            copied[number] = label
    return copied


def _like_junked_spam(
    batch: Sequence[Document], evidence: Sequence[Evidence], table: Table, settings: Scoring
) -> Iterator[_Candidate]:
    """Yield the unsure mail that has most of its tokens in spam.

    A model that is ready has boosted its corrections, so their copies lie near the cutoff.
    """
    if settings.model != "margin":
        return
    for number, (document, gathered) in enumerate(zip(batch, evidence, strict=True)):
        words = gathered.words
        if words.is_ready and words.spam_chance < tuning.NEAR_COPY_CHANCE:
            continue
        if document.is_text or len(document.bag.keys) < tuning.FEWEST_KNOWN:
            continue
        layer = CORRECTIONS if words.is_ready else MESSAGES
        if decide(gathered).verdict == UNSURE and _is_covered(document.bag, table, SPAM, layer):
            yield _Candidate(number, SPAM, score_agrees=words.is_ready)


def _like_a_correction(
    batch: Sequence[Document], opinions: Sequence[Opinion], own: Scorer, settings: Scoring
) -> Iterator[_Candidate]:
    """Yield the messages that have most of their tokens in a user's corrections.

    No lesson of theirs can boost the site's score, so their word has to overrule it.
    """
    for number, (document, words) in enumerate(zip(batch, opinions, strict=True)):
        for label in own.labels:
            if not _is_covered(document.bag, own.table, label, CORRECTIONS):
                continue
            if leaning(words, settings, is_text=document.is_text) != label:
                [alone] = own.opinions([document.bag])
                yield _Candidate(number, label, score_agrees=leaning(alone, settings) == label)


def _is_covered(bag: Bag, table: Table, label: str, layer: int) -> bool:
    """Say whether most of a bag's tokens are counted for a label, in that layer of the table."""
    if label not in table.summary.labels or not len(bag.keys):
        return False
    counts = table.counts[layer, table.summary.labels.index(label), table.columns(bag.keys)]
    return int(np.count_nonzero(counts)) >= tuning.NEAR_COPY_OVERLAP * len(bag.keys)


def _copies_any(
    bag: Bag, originals: Sequence[Bag], table: Table, label: str, score_agrees: bool
) -> bool:
    """Say whether a bag shares most of its tokens with one of the originals.

    Two short messages to one list do that through their headers, and two notices of one service
    through its standing text. So they must also share tokens that no other label has: a few if the
    score bears it out, and otherwise most.
    """
    counts = table.counts[MESSAGES].take(table.columns(bag.keys), axis=1)
    is_telling = counts.sum(axis=0) == counts[table.summary.labels.index(label)]
    telling = np.count_nonzero(is_telling)
    if not score_agrees and telling < tuning.FEWEST_TOKENS:
        return False
    fewest = tuning.NEAR_COPY_TOKENS if score_agrees else tuning.NEAR_COPY_OVERLAP * telling
    for original in originals:
        longer = max(len(bag.keys), len(original.keys))
        if min(len(bag.keys), len(original.keys)) / longer < tuning.NEAR_COPY_OVERLAP:
            continue
        is_shared = (
            original.keys.take(original.keys.searchsorted(bag.keys), mode="clip") == bag.keys
        )
        overlap = np.count_nonzero(is_shared) / longer
        if overlap >= tuning.NEAR_COPY_OVERLAP and is_shared[is_telling].sum() >= fewest:
            return True
    return False
