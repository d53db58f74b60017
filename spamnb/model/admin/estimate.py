"""What a model's owner can expect of it, estimated from their own mail."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from spamnb import tuning
from spamnb.config import Scoring
from spamnb.labels import HAM, SPAM
from spamnb.model.learn.heldout import held_out
from spamnb.model.ledger import learned_entries, readable_bags
from spamnb.model.model import Model
from spamnb.model.score.scorers import MarginScorer, shortfall
from spamnb.model.score.verdict import Evidence, Opinion, decide
from spamnb.model.summary import Summary
from spamnb.model.table import Table, union
from spamnb.senders import Past, signs
from spamnb.senders.reputation import Reputation, signs_of_past
from spamnb.senders.signs import Sign, Signs
from spamnb.slicing import sliced
from spamnb.store import Entry
from spamnb.text.bag import Bag

_MOST_SPAM = 500
_MOST_GOOD = 2000
_MOST_OF_A_SENDER = 250
_CHUNK = 100  # larger ones would be the peak of a daemon's memory

BySender = Mapping[str, list[Entry]]


class Estimate(NamedTuple):
    """Counts of learned messages, each scored as if it had not been taught."""

    spam: int
    caught: int
    good: int  # those set aside included
    lost: int
    doubted_lost: int  # set aside, and lost too if their labels are right after all
    # Good mail that was scored without any of its sender's, as a stranger's would be.
    good_as_strangers: int = 0
    lost_as_strangers: int = 0
    has_few_notices: bool = False

    def in_words(self) -> str:
        words = (
            f"about {self.caught / self.spam:.0%} of spam caught ({self.caught} of {self.spam}),"
            f" and {self.lost} of {self.good} good messages junked"
        )
        if self.doubted_lost:
            words += f" (besides {self.doubted_lost} that are set aside as likely spam)"
        if self.good_as_strangers:
            words += (
                f", or {self.lost_as_strangers} of {self.good_as_strangers}"
                " if every sender were a stranger"
            )
        if self.has_few_notices:
            words += (
                ". This says nothing of receipts, codes and alerts, as it has learned few or none;"
                " look for those in Junk at first"
            )
        return words


def estimate(model: Model) -> Estimate | None:
    """Estimate the catch and the loss, if it is a margin model that is ready to call spam."""
    summary = model.summary()
    if model.scoring.model != "margin" or shortfall(summary, model.scoring):
        return None
    entries = list(learned_entries(model.store))  # their order is as good as random
    spam = [e for e in entries if e.label == SPAM and not e.doubted][:_MOST_SPAM]
    good = [e for e in entries if e.label != SPAM][:_MOST_GOOD]
    if not spam or not good:
        return None
    by_sender = defaultdict(list)
    for entry in entries:
        if entry.origin:
            by_sender[entry.origin].append(entry)

    junked = list(_junked_without_itself(model, spam + good, by_sender))
    caught = sum(entry.label == SPAM for entry in junked)
    doubted = sum(entry.doubted for entry in junked)
    as_strangers = list(_are_junked_as_strangers(model, _some_good_senders(by_sender)))
    is_of_mail = any(entry.sender for entry in entries)
    return Estimate(
        spam=len(spam),
        caught=caught,
        good=len(good),
        lost=len(junked) - caught - doubted,
        doubted_lost=doubted,
        good_as_strangers=len(as_strangers),
        lost_as_strangers=sum(as_strangers),
        has_few_notices=is_of_mail and Sign.OWN_LINKS in summary.untaught_signs(),
    )


def _junked_without_itself(
    model: Model, sample: Sequence[Entry], by_sender: BySender
) -> Iterator[Entry]:
    """Yield the entries that would be junked, had each alone not been taught."""
    spam_counts = {key: sum(e.label == SPAM for e in own) for key, own in by_sender.items()}

    def signs_of(entry: Entry) -> Signs:
        past = Past()
        if entry.origin:
            spam = spam_counts[entry.origin] - (entry.label == SPAM)
            past = Past(len(by_sender[entry.origin]) - 1 - spam, spam)
        return signs_of_past(past) + signs.unpack(entry.signs)

    for chunk in sliced(sample, _CHUNK):
        table, entries, bags = _loaded(model, chunk)
        scorer = MarginScorer(table, model.scoring)
        if entries and scorer.is_ready:
            # A lesson given meanwhile can make a count negative.
            with np.errstate(invalid="ignore"):
                scores = held_out(table, entries, bags)
            shown = list(map(signs_of, entries))
            opinions = scorer.opinions_from(scores, shown)
            yield from compress(entries, _are_spam(opinions, shown, model.scoring))


def _some_good_senders(by_sender: BySender) -> Iterator[list[Entry]]:
    """Yield all the entries of some senders of good mail. One who sent a flood is passed over."""
    room = _MOST_GOOD // 2
    for _, own in sorted(by_sender.items()):
        if len(own) <= min(_MOST_OF_A_SENDER, room) and any(entry.label != SPAM for entry in own):
            room -= len(own)
            yield own


def _are_junked_as_strangers(model: Model, senders: Iterable[list[Entry]]) -> Iterator[bool]:
    """Say of each good message whether it would be junked, had none of its sender's been taught."""
    for own in senders:
        table, entries, bags = _loaded(model, own)
        table.add(entries, bags, sign=-1)
        is_good = [entry.label != SPAM and not entry.doubted for entry in entries]
        shown = [signs.unpack(entry.signs) for entry in compress(entries, is_good)]
        with np.errstate(invalid="ignore"):
            scorer = MarginScorer(table, model.scoring)
            opinions = scorer.opinions(list(compress(bags, is_good)), shown)
        ready = [each._replace(is_ready=True) for each in opinions]  # as the whole model is
        yield from _are_spam(ready, shown, model.scoring)


def _loaded(model: Model, wanted: Sequence[Entry]) -> tuple[Table, list[Entry], list[Bag]]:
    """Fetch some entries' bags and their counts, less any that were forgotten meanwhile."""
    bags = readable_bags(model.store, [entry.identity for entry in wanted])
    table = Table.load(model.store, union(bag.keys for bag in bags.values()))
    learned = table.summary.learned()
    entries = [entry for entry in wanted if entry.identity in bags and entry.label in learned]
    return table, entries, [bags[entry.identity] for entry in entries]


def _are_spam(opinions: list[Opinion], shown: list[Signs], scoring: Scoring) -> list[bool]:
    return [
        decide(Evidence(words, scoring, sender=Reputation(signs=own))).verdict == SPAM
        for words, own in zip(opinions, shown, strict=True)
    ]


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
        helps.append("a refit, as an earlier release fitted it: run spamnb refit")
    elif summary.is_tilted():
        helps.append("a refit, as the latest lessons pull all scores one way: run spamnb refit")
    if spam < tuning.AMPLE_SPAM or (is_missing_much and spam <= good):
        helps.append(f"more spam (it has {spam}): drag missed spam to Junk, do not delete it")
    if good < tuning.AMPLE_GOOD or (is_missing_much and spam > good):
        helps.append(f"more good mail (it has {good}): keep some, or use spamnb train --ham PATH")
    return helps
