"""How much weight a lesson earns. No I/O."""

import math

from spamnb import tuning
from spamnb.bayes import Floats, margin
from spamnb.config import Scoring
from spamnb.labels import SPAM
from spamnb.model.score.scorers import Scorer
from spamnb.model.table import Table
from spamnb.store import Entry
from spamnb.text.bag import Bag, is_form

_STRICT = Scoring(spam_cutoff=tuning.PRESS_SPAM_CUTOFF, ham_cutoff=tuning.PRESS_HAM_CUTOFF)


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
    return earned(entry, evidence.shares().sum(axis=1).tolist(), evidence.value, labels)


def is_misjudged(table: Table, bag: Bag, label: str) -> bool:
    """While mail is unsure for want of training, only a wrong best label counts."""
    scorer = Scorer(table.narrowed(bag.keys), Scoring())
    is_scarce = table.summary.learned().get(label, 0) < tuning.FEWEST_OF_LABEL
    [judgement] = scorer.judge([bag], is_text=not scorer.is_ready or is_scarce)
    return bool(judgement.chances) and judgement.verdict != label


def pressed(table: Table, entry: Entry, bag: Bag) -> Entry:
    """Raise the weight of a correction, already in `table`, until its verdict is safely right."""
    assert entry.label
    if len(table.summary.learned()) < 2 or is_form(bag.keys).all():  # unsure at any weight
        return entry
    columns = table.columns(bag.keys)
    unit = 1 / math.sqrt(len(columns)) / margin.WEIGHT_UNIT
    least = round(tuning.LEAST_PRESS * unit)
    most = round(tuning.MOST_WEIGHT * unit)
    label = entry.label
    unpressed = entry

    def raised(entry: Entry, rival: str) -> Entry:
        extra = min(max(least, entry.weight // 4), most - entry.weight)
        rival = entry.rival or rival
        table.weigh(columns, label, rival, extra)
        return entry._replace(rival=rival, weight=entry.weight + extra)

    while entry.weight < most and (rival := _threat(table.narrowed(bag.keys), bag, label)):
        entry = raised(entry, rival)
    # Once more, because a near copy lacks some of the tokens that carry the weight.
    return entry if entry is unpressed else raised(entry, "")


def _threat(table: Table, bag: Bag, label: str) -> str | None:
    """Name the best other label, unless `label` wins clearly."""
    evidence = table.evidence()
    scorer = Scorer(table, _STRICT)
    scores = evidence.shares().sum(axis=1).tolist()
    own = scorer.labels.index(label)
    rival = margin.rival_of(scores, own)
    [judgement] = scorer.judge([bag], is_text=True)
    # The strict cutoff leaves spam room enough, and any more would drag good mail after it.
    has_room = (label == SPAM and scorer.is_ready) or scores[own] - scores[rival] >= 1
    is_safe = has_room and judgement.verdict == label
    return None if is_safe else scorer.labels[rival]
