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
_PRESSED_SPAM, _PRESSED_OTHER = 0.995, 0.95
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
    wanted = _PRESSED_SPAM if entry.label == SPAM else _PRESSED_OTHER
    for _ in range(_MOST_PRESSES):
        own = table.narrowed(bag.keys)
        scorer, scores = Scorer(own, Scoring()), own.evidence().shares().sum(axis=1).tolist()
        label = scorer.labels.index(entry.label)
        rival = margin.rival_of(scores, label)
        [judgement] = scorer.judge([bag], is_text=True)
        is_sure = judgement.chances[entry.label] >= wanted or not judgement.ready
        if scores[label] - scores[rival] >= 1 and is_sure and judgement.verdict == entry.label:
            break
        extra = max(least, entry.weight // 4)
        entry = entry._replace(
            rival=entry.rival or scorer.labels[rival], weight=entry.weight + extra
        )
        table.weigh(columns, scorer.labels[label], entry.rival, extra)
    return entry
