"""How much weight a lesson earns. No I/O."""

import math

from spamnb.bayes import margin
from spamnb.config import Scoring
from spamnb.model.scoring import Scorer
from spamnb.model.summary import SPAM
from spamnb.model.table import Table
from spamnb.store import Entry
from spamnb.text.bag import Bag

# Past any usual cutoff, with room for a near copy to score a little worse.
_STRICT = Scoring(spam_cutoff=0.98, ham_cutoff=0.15)
_MOST_PRESSES = 40


def weighed(table: Table, entry: Entry, bag: Bag) -> Entry:
    """Give an entry, not yet in `table`, the weight that its present score earns."""
    labels = list(table.summary.learned())
    if len(labels) < 2 or entry.label not in labels:
        return entry
    evidence = table.narrowed(bag.keys).evidence()
    scores, label = evidence.shares().sum(axis=1).tolist(), labels.index(entry.label)
    rival = margin.rival_of(scores, label)
    weight = margin.step(scores[label] - scores[rival], evidence.value)
    return entry._replace(rival=labels[rival], weight=weight) if weight else entry


def is_misjudged(table: Table, bag: Bag, label: str) -> bool:
    """While mail is unsure for want of training, only a wrong best label counts."""
    scorer = Scorer(table.narrowed(bag.keys), Scoring())
    [judgement] = scorer.judge([bag], is_text=bool(table.summary.missing()))
    return bool(judgement.chances) and judgement.verdict != label


def pressed(table: Table, entry: Entry, bag: Bag) -> Entry:
    """Raise the weight of a correction, already in `table`, until its verdict is safely right."""
    assert entry.label
    if len(table.summary.learned()) < 2 or not len(bag.keys):
        return entry
    columns = table.columns(bag.keys)
    least = round(0.1 / math.sqrt(len(columns)) / margin.WEIGHT_UNIT)
    for _ in range(_MOST_PRESSES):
        if not (rival := _threat(table.narrowed(bag.keys), bag, entry.label)):
            break
        extra, rival = max(least, entry.weight // 4), entry.rival or rival
        table.weigh(columns, entry.label or "", rival, extra)
        entry = entry._replace(rival=rival, weight=entry.weight + extra)
    return entry


def _threat(table: Table, bag: Bag, label: str | None) -> str | None:
    """Name the best other label, unless `label` would win even in a somewhat altered copy."""
    evidence, scorer = table.evidence(), Scorer(table, _STRICT)
    scores, own = evidence.shares().sum(axis=1).tolist(), scorer.labels.index(label or "")
    rival = margin.rival_of(scores, own)
    [judgement] = scorer.judge([bag], is_text=True)
    is_safe = scores[own] - scores[rival] >= 1 and judgement.verdict == label
    return None if is_safe else scorer.labels[rival]
