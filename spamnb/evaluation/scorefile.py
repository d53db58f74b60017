"""Score files: `label<TAB>score<TAB>source` a line, where a higher score is more like spam."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from spamnb.errors import InputError, printable
from spamnb.evaluation.metrics import Prediction
from spamnb.evaluation.replay import Example
from spamnb.labels import HAM, SPAM
from spamnb.sources import texts


class ScoreLine(NamedTuple):
    """One line of a score file. Its source may be empty."""

    label: str
    score: float
    source: str


def written(examples: Sequence[Example], run: Sequence[Prediction]) -> str:
    """Return the text of a run's score file."""
    pairs = zip(examples, run, strict=True)
    return "".join(f"{e.label}\t{o.score!r}\t{printable(e.item.source)}\n" for e, o in pairs)


def read(path: str) -> list[ScoreLine]:
    """Read a score file, or raise InputError. Any white space may part its columns."""
    try:
        lines = texts.read_text(path, "utf-8").splitlines()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            label, score, source, *_ = [*line.split(None, 2), "", ""]
            try:
                rows.append(ScoreLine(label.casefold(), float(score), source.strip()))
                if math.isnan(rows[-1].score):
                    raise ValueError
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: write a label, a score and a source"
                ) from error
    if not rows:
        raise InputError(f"{path} is empty; write a label, a score and a source on each line")
    return rows


def matched(
    rows: list[ScoreLine], examples: Sequence[Example], cutoff: float | None
) -> list[Prediction]:
    """Pair rows with messages by the ends of their paths, or by order if the file names none."""
    if not {example.label for example in examples} <= {SPAM, HAM}:
        raise InputError("a score file tells only spam from ham; use --compare for other labels")
    if cutoff is None:
        cutoff = 0.5 if all(0 <= row.score <= 1 for row in rows) else 0
    named = {os.path.normpath(row.source): row for row in rows if row.source}
    found: Sequence[ScoreLine | None] = rows
    if named:
        found = [_lookup(named, printable(example.item.source)) for example in examples]
    if len(found) != len(examples):
        raise InputError(
            f"there are {len(rows)} scores for {len(examples)} messages; score the same mail"
        )
    outcomes = []
    for example, row in zip(examples, found, strict=True):
        if not row or row.label != example.label:
            raise InputError(
                f"no score is for {example.item.source} as {example.label}; score the same mail"
            )
        verdict = SPAM if row.score > cutoff else HAM
        outcomes.append(Prediction(example.label, verdict, verdict, math.nan, row.score))
    return outcomes


def _lookup(named: dict[str, ScoreLine], source: str) -> ScoreLine | None:
    """Return the row that names `source` itself, or else the longest ending of its path."""
    parts = os.path.abspath(source).split(os.sep)
    endings = [os.path.normpath(source), *(os.sep.join(parts[n:]) for n in range(len(parts)))]
    return next((named[ending] for ending in endings if ending in named), None)
