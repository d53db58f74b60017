"""How much weight a lesson earns. No I/O."""

import math

from spamnb import tuning
from spamnb.bayes import Floats, margin
from spamnb.config import Scoring
from spamnb.labels import SPAM
from spamnb.model.score.scorers import MarginScorer
from spamnb.model.score.verdict import leaning
from spamnb.model.table import Table
from spamnb.senders import signs
from spamnb.senders.signs import Sign
from spamnb.store import Entry
from spamnb.text.bag import Bag, is_form


def earned(entry: Entry, scores: list[float], value: Floats, labels: list[str]) -> Entry:
    """Give an entry the weight that it earns by `scores`, in which it has no part."""
    label = labels.index(entry.label or "")
    rival = margin.rival_of(scores, label)
    weight = margin.step(scores[label] - scores[rival], value)
    if not weight and not entry.weight:
        return entry
    return entry._replace(rival=labels[rival] if weight else None, weight=weight)


def weighed(table: Table, entry: Entry, bag: Bag) -> Entry:
    """Give an entry, not yet in `table`, the weight that its present score earns."""
    labels = list(table.summary.learned())
    if len(labels) < 2 or entry.label not in labels:
        return entry
    evidence = table.narrowed(bag.keys).evidence()
    scores = evidence.shares(table.emphasis([bag])).sum(axis=1).tolist()
    return earned(entry, scores, evidence.value, labels)


def is_misjudged(table: Table, entry: Entry, bag: Bag) -> bool:
    """Say whether a message's words and signs lean away from its label.

    While mail is unsure for want of training, only a wrong best label counts, as for a text.
    """
    settings = Scoring()
    label = entry.label or ""
    [words] = MarginScorer(table.narrowed(bag.keys), settings).opinions(
        [bag], [signs.unpack(entry.signs)]
    )
    is_young = not words.is_ready or words.learned.get(label, 0) < tuning.FEWEST_OF_LABEL
    return bool(words.chances) and leaning(words, settings, is_text=is_young) != label


def boosted(table: Table, entry: Entry, bag: Bag) -> Entry:
    """Raise the weight of a correction, already in `table`, until its verdict is safely right."""
    label = entry.label
    assert label
    if len(table.summary.learned()) < 2 or is_form(bag.keys).all():  # unsure at any weight
        return entry
    if label == SPAM and Sign.IMITATION in signs.unpack(entry.signs):  # it has a rule instead
        return entry
    columns = table.columns(bag.keys)
    unit = 1 / math.sqrt(len(columns)) / margin.WEIGHT_UNIT
    least = round(tuning.LEAST_BOOST * unit)
    most = round(tuning.MOST_WEIGHT * unit)

    def raised(entry: Entry, rival: str | None) -> Entry:
        extra = min(max(least, entry.weight // 4), most - entry.weight)
        table.weigh(columns, label, rival, extra)
        return entry._replace(rival=rival, weight=entry.weight + extra)

    unboosted = entry
    while entry.weight < most and (threat := _threat(table.narrowed(bag.keys), entry, bag)):
        entry = raised(entry, entry.rival or threat)
    # Once more, because a near copy lacks some of the tokens that carry the weight.
    return entry if entry is unboosted else raised(entry, entry.rival)


def _threat(table: Table, entry: Entry, bag: Bag) -> str | None:
    """Name the best other label, unless the entry's wins clearly."""
    label = entry.label or ""
    strict = Scoring(spam_cutoff=tuning.BOOST_SPAM_CUTOFF, ham_cutoff=tuning.BOOST_HAM_CUTOFF)
    scorer = MarginScorer(table, strict)
    [words] = scorer.opinions([bag], [signs.unpack(entry.signs)])
    scores = table.evidence().shares(table.emphasis([bag])).sum(axis=1).tolist()
    own = scorer.labels.index(label)
    rival = margin.rival_of(scores, own)
    # The strict cutoff leaves spam room enough, and any more would drag good mail after it.
    has_room = (label == SPAM and words.is_ready) or scores[own] - scores[rival] >= 1
    is_safe = has_room and leaning(words, strict, is_text=True) == label
    return None if is_safe else scorer.labels[rival]
