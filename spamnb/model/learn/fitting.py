"""Fit the weights, the doubts and the calibration to a whole ledger.

1. Replay: give each entry its weight, in an order that mixes the labels.
2. Score each entry as if it had not been taught, and calibrate on those scores and the signs. The
   calibration also says how likely each label is to be wrong.
3. Set aside the weak labels that are very likely wrong. If they were many, they had blurred the
   scores, so go round again without them.
4. Boost the corrections.
"""

from collections.abc import Iterator
from functools import cache
from itertools import compress, islice

import numpy as np

from spamnb import tuning
from spamnb.bayes import Floats, calibration, margin
from spamnb.labels import SPAM
from spamnb.model.learn import weights
from spamnb.model.learn.heldout import held_out, naive_without_each
from spamnb.model.learn.senders import Claim, are_sure, count_good_senders, signs_in_turn
from spamnb.model.score import padding
from spamnb.model.spool import Chunk, Spool
from spamnb.model.summary import Summary
from spamnb.model.table import LOST, WON, Table
from spamnb.senders import signs
from spamnb.senders.signs import Sign, Signs
from spamnb.slicing import sliced
from spamnb.store import Entry
from spamnb.text.bag import Bag
from spamnb.text.tokenizer import FIRST_WITH_ZONES

_CELLS_AT_ONCE = 400  # messages times labels: few enough for the processor's cache


def fit(table: Table, spool: Spool) -> None:
    """Fit in place. `table` must count just what `spool` has, with no weights or doubts yet."""
    summary = table.summary
    zoned = sum(entry.tokenizer >= FIRST_WITH_ZONES for entry in spool.entries())
    summary.alarm_limit = None
    summary.tilts = {}
    summary.has_zones = 2 * zoned >= sum(summary.messages)
    _weigh(table, spool)
    has_scarce_label = min(summary.messages) < tuning.FEWEST_OF_LABEL
    if has_scarce_label and sum(summary.messages) < tuning.FEWEST_GOOD:  # too few to calibrate on
        summary.slope = tuning.DEFAULT_SLOPE
        summary.bias = {}
        summary.base_rate = {}
        summary.may_junk = False
    else:
        _doubt_and_calibrate(table, spool)
    # Twice over, because one correction can loosen another.
    for identity in 2 * [entry.identity for entry in spool.entries() if entry.corrected]:
        [entry], [bag] = spool.chunk_of([identity])
        spool.update([weights.boosted(table, entry, bag)])


def _chunks(table: Table, spool: Spool) -> Iterator[Chunk]:
    return spool.chunks(_chunk_size(table))


def _chunk_size(table: Table) -> int:
    return max(_CELLS_AT_ONCE // len(table.summary.labels), 1)


def _weigh(table: Table, spool: Spool) -> None:
    """Replay the ledger."""
    for chunk in _chunks(table, spool):
        spool.update(_replayed(table, *chunk))


def _replayed(table: Table, entries: list[Entry], bags: list[Bag]) -> Iterator[Entry]:
    """Weigh the trusted entries in turn, each against all the others. Yield those that change."""
    batch = table.zoned_batch(bags)
    labels = table.summary.labels
    naive = naive_without_each(table, entries, batch)
    weighed = table.counts[WON : LOST + 1]
    for entry, span, base in zip(
        entries, batch.spans(), naive.scores(batch.in_place()), strict=True
    ):
        if entry.doubted:
            continue
        columns = batch.columns[span]
        label = entry.label or ""
        table.weigh(columns, label, entry.rival, -entry.weight)
        won, lost = weighed.take(columns, axis=2)
        learned, value = margin.learned_scores(
            naive.fresh_value[span], won, lost, batch.emphasis[span]
        )
        earned = weights.earned(entry, (base + learned).tolist(), value, labels)
        table.weigh(columns, label, earned.rival, earned.weight)
        if earned is not entry:
            yield earned


def _doubt_and_calibrate(table: Table, spool: Spool) -> None:
    """Calibrate on held-out scores, and set aside the labels that the calibration finds wrong."""
    summary = table.summary
    claims = [Claim.of(entry) for entry in spool.entries()]
    labels = np.array([summary.labels.index(each.label) for each in claims])
    is_sure = np.array(are_sure(claims))
    shown = None
    if SPAM in summary.labels:
        matrix = _matrix(signs_in_turn(claims))
        shipped = np.array([tuning.SIGN_WEIGHTS[sign] for sign in Sign])
        shown = calibration.Shown(matrix, shipped, summary.labels.index(SPAM))
    # A label with few messages is too little known to say what does not belong to it.
    may_doubt = (np.array(summary.messages)[labels] >= tuning.FEWEST_OF_LABEL) & ~is_sure
    settled: dict[int, Floats] = {}
    for rounds_left in reversed(range(tuning.MOST_DOUBT_ROUNDS)):
        scores = np.concatenate([held_out(table, *chunk) for chunk in _chunks(table, spool)])
        fitted = calibration.fit(scores, labels, shown, settled)
        is_wrong = may_doubt & (fitted.wrongness > tuning.DOUBT_CUTOFF)
        surely_wrong = np.flatnonzero(is_wrong & (fitted.wrongness > tuning.SURE_DOUBT)).tolist()
        settled |= dict(zip(surely_wrong, fitted.truth[surely_wrong], strict=True))
        more = [e.identity for e in compress(spool.entries(), is_wrong) if not e.doubted]
        _set_aside(table, spool, more)
        if len(more) <= tuning.SETTLED_SHARE * len(labels) or not rounds_left:
            break
        _unweigh(table, spool)
        _weigh(table, spool)

    summary.may_junk = SPAM in summary.labels and not summary.missing()
    rates = _assumed_rates(summary)
    summary.slope = fitted.slope
    summary.bias = dict(zip(summary.labels, (fitted.bias + np.log(rates)).tolist(), strict=True))
    summary.base_rate = dict(zip(summary.labels, rates.tolist(), strict=True))
    if shown:
        summary.sign_weights = dict(zip(map(str, Sign), fitted.sign_weights.tolist(), strict=True))
    summary.good_senders = count_good_senders(compress(claims, ~is_wrong))
    if summary.may_junk:
        summary.alarm_limit = _alarm_limit(table, spool, scores)


def _alarm_limit(table: Table, spool: Spool, scores: Floats) -> float:
    """Return the alarm that few good messages exceed. `scores` has a row for each entry."""
    spam = table.summary.labels.index(SPAM)
    pairs = zip(spool.entries(), padding.leads(scores.T, spam).tolist(), strict=True)
    good = ((e.identity, lead) for e, lead in pairs if e.label != SPAM and not e.doubted)
    leads = dict(islice(good, tuning.ALARM_SAMPLE))  # in the order of identities, which is random
    alarms = []
    for some in sliced(leads, _chunk_size(table)):
        entries, bags = spool.chunk_of(some)
        batch = table.batch(bags)
        token_leads = padding.leads(naive_without_each(table, entries, batch).terms, spam)
        own_leads = np.array([leads[entry.identity] for entry in entries])
        alarms += padding.alarms(batch.in_place(), token_leads, own_leads)
    return sorted(alarms)[int(tuning.ALARM_QUANTILE * len(alarms))] if alarms else 0.0


def _matrix(shown: list[Signs]) -> Floats:
    """Return a row for each message, with 1 in the column of each sign that it shows."""
    bits = np.array(list(map(cache(signs.pack), shown)))
    return np.asarray(bits[:, None] >> np.arange(len(Sign)) & 1, float)


def _unweigh(table: Table, spool: Spool) -> None:
    table.counts[WON : LOST + 1] = 0
    for entries, _ in spool.chunks():
        spool.update(entry._replace(rival=None, weight=0) for entry in entries if entry.weight)


def _set_aside(table: Table, spool: Spool, identities: list[str]) -> None:
    for some in sliced(identities, _CELLS_AT_ONCE):
        old, bags = spool.chunk_of(some)
        new = [entry._replace(doubted=True, rival=None, weight=0) for entry in old]
        table.add(old, bags, sign=-1)
        table.add(new, bags)
        spool.update(new)


def _assumed_rates(summary: Summary) -> Floats:
    """Return each label's share of new mail. For spam, the share that was taught says little."""
    rates: Floats = np.array(summary.messages) / sum(summary.messages)
    if summary.may_junk:
        spam = summary.labels.index(SPAM)
        rates *= (1 - tuning.ASSUMED_SPAM_SHARE) / (1 - rates[spam])
        rates[spam] = tuning.ASSUMED_SPAM_SHARE
    return rates
