"""What a model's owner can expect of it, estimated from their own mail."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamnb import tuning
from spamnb.config import Scoring
from spamnb.labels import HAM, SPAM
from spamnb.model.learn.heldout import held_out
from spamnb.model.ledger import learned_entries, readable_bags
from spamnb.model.model import Model
from spamnb.model.score.scorers import MarginScorer, shortfall
from spamnb.model.summary import Summary
from spamnb.model.table import Table, union
from spamnb.slicing import sliced
from spamnb.store import Entry, Store

_MOST_SPAM = 500
_MOST_GOOD = 2000
_CHUNK = 250


class Estimate(NamedTuple):
    """Counts of learned messages, each scored as if it had not been taught."""

    spam: int
    caught: int
    good: int  # those set aside included
    lost: int
    doubted_lost: int  # set aside, and lost too if their labels are right after all

    def in_words(self) -> str:
        words = (
            f"about {self.caught / self.spam:.0%} of spam caught ({self.caught} of {self.spam}),"
            f" and {self.lost} of {self.good} good messages junked"
        )
        if self.doubted_lost:
            words += f" (besides {self.doubted_lost} that are set aside as likely spam)"
        return words


def estimate(model: Model) -> Estimate | None:
    """Estimate the catch and the loss, if it is a margin model that is ready to call spam."""
    store = model.store
    scoring = model.scoring
    if scoring.model != "margin" or shortfall(model.summary(), scoring):
        return None
    entries = list(learned_entries(store))  # their order is as good as random
    spam = [e for e in entries if e.label == SPAM and not e.doubted][:_MOST_SPAM]
    good = [e for e in entries if e.label != SPAM][:_MOST_GOOD]
    if not spam or not good:
        return None
    junked = [e for chunk in sliced(spam + good, _CHUNK) for e in _junked(store, scoring, chunk)]
    caught = sum(entry.label == SPAM for entry in junked)
    doubted = sum(entry.doubted for entry in junked)
    return Estimate(len(spam), caught, len(good), len(junked) - caught - doubted, doubted)


def _junked(store: Store, scoring: Scoring, chunk: Sequence[Entry]) -> list[Entry]:
    bags = readable_bags(store, [entry.identity for entry in chunk])
    table = Table.load(store, union(bag.keys for bag in bags.values()))
    entries = [e for e in chunk if e.identity in bags and e.label in table.summary.learned()]
    scorer = MarginScorer(table, scoring)
    if not entries or not scorer.is_ready or SPAM not in scorer.labels:
        return []
    with np.errstate(invalid="ignore"):  # a lesson given meanwhile can make a count negative
        scores = held_out(table, entries, [bags[entry.identity] for entry in entries])
    chances = scorer.chances(scores)[:, scorer.labels.index(SPAM)]
    return [e for e, chance in zip(entries, chances, strict=True) if chance >= scoring.spam_cutoff]


def advice(expected: Estimate | None, summary: Summary) -> list[str]:
    """Say what would help a model that is ready. An empty list means that it is not weak."""
    learned = summary.learned()
    spam = learned.get(SPAM, 0)
    good = sum(learned.values()) - spam
    helps = []
    if not spam and HAM not in learned:  # it only sorts by other labels
        return []
    is_missing_much = bool(expected and expected.caught < tuning.WEAK_CATCH * expected.spam)
    if is_missing_much and summary.is_fit_outdated:
        helps.append("a refit, to set wrong labels aside: run spamnb refit")
    if spam < tuning.AMPLE_SPAM or (is_missing_much and spam <= good):
        helps.append(f"more spam (it has {spam}): drag missed spam to Junk, do not delete it")
    if good < tuning.AMPLE_GOOD or (is_missing_much and spam > good):
        helps.append(f"more good mail (it has {good}): keep some, or use spamnb train --ham PATH")
    return helps
