"""Score with the filter's own code, always before learning."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from spamnb.config import Scoring
from spamnb.model.learn.lessons import lesson_of
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading.document import Document
from spamnb.slicing import sliced
from spamnb.sources import Item
from spamnb.store import IN_MEMORY

_CHUNK = 250


class Example(NamedTuple):
    """A message or text that has been read, with its true label."""

    item: Item
    label: str
    document: Document


Observer = Callable[[Model, Example, Judgement], None]


def scratch_model(scoring: Scoring) -> Model:
    """Return an empty model in memory, with the settings' alpha."""
    model = Model(IN_MEMORY, scoring)
    model.refit(scoring.alpha)
    return model


def stream(
    model: Model,
    examples: Iterable[Example],
    *,
    mistakes_only: bool = False,
    observe: Observer | None = None,
) -> list[Judgement]:
    """Score each example, then learn it; or, with `mistakes_only`, correct it if need be."""
    judgements = []
    for example in examples:
        document = example.document
        [judgement] = model.judge([document])
        judgements.append(judgement)
        if observe:
            observe(model, example, judgement)
        only_corrects = mistakes_only and judgement.ready  # until then it learns everything
        if only_corrects and judgement.verdict == example.label:
            continue
        model.teach([lesson_of(document, example.label)._replace(firm=only_corrects)])
        _refit_if_due(model)
    return judgements


def split(
    model: Model,
    training: Sequence[Example],
    testing: Sequence[Example],
    *,
    observe: Observer | None = None,
) -> list[Judgement]:
    """Learn `training`, less any copy of a test message, and then score `testing`."""
    held_out = {example.document.identity for example in testing}
    model.teach(
        [
            lesson_of(document, label)
            for _, label, document in training
            if document.identity not in held_out
        ]
    )
    _refit_if_due(model)
    judgements = []
    for chunk in sliced(testing, _CHUNK):
        judgements += model.judge([example.document for example in chunk])
    if observe:
        for example, judgement in zip(testing, judgements, strict=True):
            observe(model, example, judgement)
    return judgements


def _refit_if_due(model: Model) -> None:
    if model.scoring.model == "margin":  # the others use only the plain counts
        model.refit_if_due()
