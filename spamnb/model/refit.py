"""Relearn every weight, and the calibration, in an order that mixes the labels."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Floats, calibration, margin
from spamnb.model import histogram as histograms
from spamnb.model import weights
from spamnb.model.ledger import Copy, chunked, learned_entries
from spamnb.model.lessons import atomically
from spamnb.model.summary import FEWEST_SPAM, SPAM, Summary
from spamnb.model.table import CORRECTIONS, NO_KEYS, Table
from spamnb.store import Change, Entry, Store

_TRIALS_PER_LABEL = 2000
# A small ledger is replayed until about this many lessons have been given.
_FEWEST_LESSONS, _MOST_PASSES = 600, 5
# Until there is this much ham, its rare kinds are unseen, so spam is assumed to be scarce.
_AMPLE_HAM, _SCARCE_SPAM = 1000, 0.1
_ALARM_QUANTILE = 0.99
# Corrections are picked for being hard, so in bulk they would make every verdict look doubtful.
_CORRECTED_SHARE = 0.03


class _Trial(NamedTuple):
    """How a message scored before it was learned."""

    label: int
    scores: list[float]
    alarm: float | None
    corrected: bool


def refit(store: Store, alpha: float | None = None) -> None:
    """Build from a snapshot without blocking anyone, add later lessons, and switch atomically."""
    summary = Table.load(store, NO_KEYS).summary.emptied()
    summary.alpha = alpha or summary.alpha
    with closing(Copy()) as copy:
        snapshot = {entry.identity: entry for entry in copy.fetch(store, learned_entries(store))}
        entries = [entry._replace(rival=None, weight=0) for entry in snapshot.values()]
        table = copy.table(entries, summary)
        if len(summary.labels) > 1:
            _calibrate(summary, _replay(table, entries, copy))
            _press_corrections(table, entries, copy)
        fitted = {entry.identity: entry for entry in entries}

        def switch() -> None:
            stored = {entry.identity: entry for entry in learned_entries(store)}
            stale = [key for key in snapshot if _differs(snapshot[key], stored.get(key))]
            copy.add(table, [fitted.pop(key) for key in stale], sign=-1)
            for key in stale:
                del snapshot[key]
            late = copy.fetch(
                store, [entry for key, entry in stored.items() if key not in snapshot]
            )
            copy.add(table, late)
            for entry in late:
                snapshot[entry.identity] = fitted[entry.identity] = entry
                summary.changes[summary.labels.index(entry.label or "")] += 1
            changed = [
                stored[key]._replace(rival=entry.rival, weight=entry.weight)
                for key, entry in fitted.items()
                if (entry.rival, entry.weight) != (stored[key].rival, stored[key].weight)
            ]
            histogram = histograms.pack(table.histogram())
            store.commit(
                Change(summary.pack(), histogram, table.cells(), changed, replaces_cells=True)
            )

        atomically(store, switch)


def _differs(old: Entry, new: Entry | None) -> bool:
    return new is None or old._replace(rival=new.rival, weight=new.weight) != new


def _replay(table: Table, entries: list[Entry], copy: Copy) -> list[_Trial]:
    """Weigh each entry in place, scoring it against the counts of all the others."""
    summary, labels = table.summary, table.summary.labels
    spam = labels.index(SPAM) if SPAM in labels else None
    to_come, trials = list(summary.messages), []
    totals = np.array(summary.presences) - np.zeros((len(labels), 1), np.int64)
    for lap in range(min(_MOST_PASSES, -(-_FEWEST_LESSONS // len(entries)))):
        rows = (row for chunk in chunked(entries) for row in table.batch(copy.bags(chunk)).rows())
        for number, (entry, columns) in enumerate(zip(entries, rows, strict=True)):
            label = labels.index(entry.label or "")
            table.weigh(columns, labels[label], entry.rival, -entry.weight)
            messages, won, lost = table.counts[:CORRECTIONS].take(columns, axis=2)
            messages[label] -= 1
            totals[label, label] = summary.presences[label] - len(columns)
            evidence = margin.evidence(
                messages, won, lost, totals[label], summary.vocabulary, summary.alpha
            )
            scores = evidence.shares().sum(axis=1).tolist()
            rival = margin.rival_of(scores, label)
            weight = margin.step(scores[label] - scores[rival], evidence.value)
            if weight or entry.weight:
                entries[number] = entry._replace(
                    rival=labels[rival] if weight else None, weight=weight
                )
                table.weigh(columns, labels[label], labels[rival], weight)
            to_come[label] -= 1
            # Early in the replay the weights are unlike the final ones.
            if not lap and to_come[label] < min(_TRIALS_PER_LABEL, 0.6 * summary.messages[label]):
                alarm = None
                if spam is not None and label != spam:
                    corrections = table.counts[CORRECTIONS].take(columns, axis=1)
                    corrections[label] -= entry.corrected
                    alarm = margin.alarm(evidence.pull(spam, corrections))
                trials.append(_Trial(label, scores, alarm, entry.corrected))
    return trials


def _calibrate(summary: Summary, trials: list[_Trial]) -> None:
    alarms = [trial.alarm for trial in trials if trial.alarm is not None]
    summary.alarm = sorted(alarms)[int(_ALARM_QUANTILE * len(alarms))] if alarms else None
    if min(summary.messages) < FEWEST_SPAM and sum(summary.messages) < 10 * FEWEST_SPAM:
        summary.slope, summary.bias, summary.base_rate = calibration.DEFAULT_SLOPE, {}, {}
        return
    rates, labels = _assumed_rates(summary), np.array([trial.label for trial in trials])
    corrected = np.array([trial.corrected for trial in trials], bool)
    most = _CORRECTED_SHARE * max(len(trials) - corrected.sum(), 1)
    weight = np.where(corrected, min(1, most / max(corrected.sum(), 1)), 1)
    weight = weight * (rates * weight.sum() / np.bincount(labels, weight))[labels]
    summary.slope, bias = calibration.fit(np.array([t.scores for t in trials]), labels, weight)
    summary.bias = dict(zip(summary.labels, bias.tolist(), strict=True))
    summary.base_rate = dict(zip(summary.labels, rates.tolist(), strict=True))


def _assumed_rates(summary: Summary) -> Floats:
    counts = np.array(summary.messages, dtype=float)
    if SPAM in summary.labels and not summary.missing():
        spam = summary.labels.index(SPAM)
        ham = counts.sum() - counts[spam]
        most = ham * _SCARCE_SPAM / (1 - _SCARCE_SPAM) * max(1, ham / _AMPLE_HAM) ** 2
        # Where spam outnumbers it too, the words of unseen ham are mostly known from spam.
        most *= min(1, ham / counts[spam]) ** max(0, 1 - ham / _AMPLE_HAM)
        counts[spam] = min(counts[spam], most)
    rates: Floats = counts / counts.sum()
    return rates


def _press_corrections(table: Table, entries: list[Entry], copy: Copy) -> None:
    """Twice over, because one correction can loosen another."""
    for number in 2 * [number for number, entry in enumerate(entries) if entry.corrected]:
        entries[number] = weights.pressed(table, entries[number], copy.bag(entries[number]))
