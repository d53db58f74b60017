"""Score learned messages as if each had never been taught. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Batch, Floats, margin
from spamnb.labels import SPAM
from spamnb.model.table import CORRECTIONS, DOUBTED, LOST, MESSAGES, WON, Table
from spamnb.store import Entry
from spamnb.text.bag import Bag


class HeldOut(NamedTuple):
    scores: Floats  # a row for each message, and a column for each label of `summary.learned()`
    alarms: list[float]  # see margin.alarm; 0 for spam, and empty if there is no such label


def held_out(table: Table, entries: Sequence[Entry], bags: Sequence[Bag]) -> HeldOut:
    """Take each entry's own counts and weight out of the tokens that it is scored by.

    `table` must hold the entries, and every token of their bags.
    """
    summary, rows, names = table.summary, table.rows(), list(table.summary.learned())
    batch = table.batch(bags)
    # From here on there is a column for each token of each message.
    messages, won, lost, corrections, doubted = (
        table.counts[field].take(batch.columns, axis=1)[rows]
        for field in (MESSAGES, WON, LOST, CORRECTIONS, DOUBTED)
    )
    messages -= doubted
    presences = np.subtract(summary.presences, summary.doubted_presences)[rows]
    totals = np.repeat(presences[:, None], len(batch.columns), axis=1)
    spans = batch.spans()
    for entry, span in zip(entries, spans, strict=True):
        if not entry.doubted:
            label = names.index(entry.label or "")
            messages[label, span] -= 1
            totals[label, span] -= span.stop - span.start
            corrections[label, span] -= entry.corrected
            won[label, span] -= entry.weight
            if entry.rival in names:
                lost[names.index(entry.rival), span] -= entry.weight
    evidence = margin.evidence(messages, won, lost, totals, summary.vocabulary, summary.alpha)
    scores = evidence.scores(Batch(np.arange(len(batch.columns)), batch.sizes))
    if SPAM not in names:
        return HeldOut(scores, [])
    pull = evidence.pull(names.index(SPAM), corrections)
    leads = margin.leads_over(names.index(SPAM), scores)
    alarms = [
        margin.alarm(pull[span], lead) if entry.label != SPAM else 0.0
        for entry, span, lead in zip(entries, spans, leads, strict=True)
    ]
    return HeldOut(scores, alarms)
