"""Score learned messages as if each had never been taught. No I/O."""

from collections.abc import Sequence

import numpy as np

from spamnb.bayes import Batch, Floats, Ints, margin
from spamnb.model.table import DOUBTED, LOST, MESSAGES, WON, Table
from spamnb.store import Entry
from spamnb.text.bag import Bag


def naive_without_each(table: Table, entries: Sequence[Entry], batch: Batch) -> margin.Naive:
    """Work out the naive part of each entry's score, without that entry's own counts.

    It has a column for each token of each message, and a row for each learned label.
    """
    summary = table.summary
    rows = table.rows()
    is_own = _one_hot(table, [None if entry.doubted else entry.label for entry in entries])
    messages = _taken(table, MESSAGES, batch) - is_own.repeat(batch.sizes, axis=1)
    if any(summary.doubted):
        messages -= _taken(table, DOUBTED, batch)
    presences = np.subtract(summary.presences, summary.doubted_presences)[rows, None]
    totals = (presences - is_own * batch.sizes).repeat(batch.sizes, axis=1)
    return margin.naive(messages, totals, summary.vocabulary, summary.alpha)


def held_out(table: Table, entries: Sequence[Entry], bags: Sequence[Bag]) -> Floats:
    """Take each entry's own counts and weight out of the tokens that it is scored by.

    `table` must hold the entries, and every token of their bags. The scores have a row for each
    message, and a column for each label of `summary.learned()`.
    """
    batch = table.zoned_batch(bags)

    def without_own(layer: int, labels: list[str | None], amounts: list[int]) -> Ints:
        own = _one_hot(table, labels) * amounts
        return _taken(table, layer, batch) - own.repeat(batch.sizes, axis=1)

    labels = [e.label for e in entries]
    weights = [e.weight for e in entries]
    evidence = naive_without_each(table, entries, batch).weighted(
        without_own(WON, labels, weights), without_own(LOST, [e.rival for e in entries], weights)
    )
    return evidence.scores(batch.in_place())


def _taken(table: Table, layer: int, batch: Batch) -> Ints:
    return np.array([table.counts[layer, row].take(batch.columns) for row in table.rows()])


def _one_hot(table: Table, labels: list[str | None]) -> Ints:
    """Return a row for each learned label, with 1 where `labels` has it."""
    return np.array(
        [[each == name for each in labels] for name in table.summary.learned()], np.int64
    )
