"""Fit the weights, the doubts and the calibration to a whole ledger.

1. Replay: give each entry its weight, in an order that mixes the labels.
2. Score each entry as if it had not been taught, and calibrate on those scores. The calibration
   also says how likely each label is to be wrong.
3. Set aside the weak labels that are very likely wrong. If they were many, they had blurred the
   scores, so go round again without them.
4. Press the corrections.
"""

import numpy as np

from spamnb import tuning
from spamnb.bayes import Floats, calibration, margin
from spamnb.labels import SPAM
from spamnb.model import weights
from spamnb.model.heldout import HeldOut, held_out
from spamnb.model.ledger import BagSpool
from spamnb.model.summary import Summary
from spamnb.model.table import DOUBTED, LOST, MESSAGES, WON, Table
from spamnb.slicing import sliced
from spamnb.store import Entry

_CELLS_AT_ONCE = 400  # messages times labels: few enough for the processor's cache


def fit(table: Table, entries: list[Entry], spool: BagSpool) -> None:
    """`table` counts just `entries`, with no weights or doubts yet. Both are more in place."""
    summary = table.summary
    _weigh_afresh(table, entries, spool)
    if min(summary.messages) < tuning.FEWEST_OF_LABEL and len(entries) < tuning.FEWEST_GOOD:
        summary.slope, summary.bias, summary.base_rate = tuning.DEFAULT_SLOPE, {}, {}
        summary.alarm, summary.may_junk = None, False
    else:
        _doubt_and_calibrate(table, entries, spool)
    # Twice over, because one correction can loosen another.
    for number in 2 * [number for number, entry in enumerate(entries) if entry.corrected]:
        entries[number] = weights.pressed(table, entries[number], spool.bag(entries[number]))


def _weigh_afresh(table: Table, entries: list[Entry], spool: BagSpool) -> None:
    table.counts[WON : LOST + 1] = 0
    entries[:] = [
        entry._replace(rival=None, weight=0) if entry.weight else entry for entry in entries
    ]
    for _ in range(min(tuning.MOST_PASSES, -(-tuning.FEWEST_REPLAYED // len(entries)))):
        _replay(table, entries, spool)


def _replay(table: Table, entries: list[Entry], spool: BagSpool) -> None:
    """Weigh the trusted entries in turn, scoring each against the counts of all the others."""
    summary, labels = table.summary, table.summary.labels
    presences = np.subtract(summary.presences, summary.doubted_presences)[:, None]
    trusted = table.counts[MESSAGES] - table.counts[DOUBTED]
    numbers = [number for number, entry in enumerate(entries) if not entry.doubted]
    for chunk in sliced(numbers, _CELLS_AT_ONCE):
        rows = table.batch(spool.bags([entries[number] for number in chunk])).rows()
        for number, columns in zip(chunk, rows, strict=True):
            entry = entries[number]
            label = labels.index(entry.label or "")
            table.weigh(columns, labels[label], entry.rival, -entry.weight)
            messages, totals = trusted.take(columns, axis=1), presences.copy()
            messages[label] -= 1
            totals[label] -= len(columns)
            won, lost = table.counts[WON : LOST + 1].take(columns, axis=2)
            evidence = margin.evidence(
                messages, won, lost, totals, summary.vocabulary, summary.alpha
            )
            entries[number] = weighed = weights.earned(entry, evidence, labels)
            table.weigh(columns, labels[label], weighed.rival, weighed.weight)


def _doubt_and_calibrate(table: Table, entries: list[Entry], spool: BagSpool) -> None:
    summary = table.summary
    labels = np.array([summary.labels.index(entry.label or "") for entry in entries])
    # A label with few messages is too little known to say what does not belong to it.
    may_doubt = np.array(summary.messages)[labels] >= tuning.FEWEST_OF_LABEL
    may_doubt &= [not entry.firm for entry in entries]
    settled: dict[int, Floats] = {}
    for rounds_left in reversed(range(tuning.MOST_DOUBT_ROUNDS)):
        scores, alarms = _held_out(table, entries, spool)
        fitted = calibration.fit(scores, labels, settled)
        wrong = np.flatnonzero(may_doubt & (fitted.wrongness > tuning.DOUBT_CUTOFF)).tolist()
        settled |= {n: fitted.truth[n] for n in wrong if fitted.wrongness[n] > tuning.SURE_DOUBT}
        more = [number for number in wrong if not entries[number].doubted]
        _set_aside(table, entries, more, spool)
        if len(more) <= tuning.SETTLED_SHARE * len(entries) or not rounds_left:
            break
        _weigh_afresh(table, entries, spool)

    summary.may_junk = SPAM in summary.labels and not summary.missing()
    rates = _assumed_rates(summary)
    bias = fitted.bias + np.log(rates)
    summary.slope = fitted.slope
    summary.bias = dict(zip(summary.labels, bias.tolist(), strict=True))
    summary.base_rate = dict(zip(summary.labels, rates.tolist(), strict=True))
    good = sorted(
        alarm
        for alarm, entry, wrongness in zip(alarms, entries, fitted.wrongness, strict=False)
        if entry.label != SPAM and wrongness < 0.5
    )
    summary.alarm = max(good[int(tuning.ALARM_QUANTILE * len(good))], 0) if good else None


def _held_out(table: Table, entries: list[Entry], spool: BagSpool) -> HeldOut:
    chunks = sliced(entries, max(_CELLS_AT_ONCE // len(table.summary.labels), 1))
    parts = [held_out(table, chunk, spool.bags(chunk)) for chunk in chunks]
    alarms = [alarm for part in parts for alarm in part.alarms]
    return HeldOut(np.concatenate([part.scores for part in parts]), alarms)


def _set_aside(table: Table, entries: list[Entry], numbers: list[int], spool: BagSpool) -> None:
    for chunk in sliced(numbers, _CELLS_AT_ONCE):
        old = [entries[number] for number in chunk]
        new = [entry._replace(doubted=True, rival=None, weight=0) for entry in old]
        bags = spool.bags(old)
        table.add(old, bags, sign=-1)
        table.add(new, bags)
        for number, entry in zip(chunk, new, strict=True):
            entries[number] = entry


def _assumed_rates(summary: Summary) -> Floats:
    """The share of spam that was taught says little about the share that will arrive."""
    rates: Floats = np.array(summary.messages) / sum(summary.messages)
    if summary.may_junk:
        spam = summary.labels.index(SPAM)
        rates *= (1 - tuning.ASSUMED_SPAM_SHARE) / (1 - rates[spam])
        rates[spam] = tuning.ASSUMED_SPAM_SHARE
    return rates
