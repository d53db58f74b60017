"""The Python interface to a stored model."""

import os
from collections.abc import Mapping
from typing import NamedTuple, Self

from spamnb import config
from spamnb.errors import InputError
from spamnb.model import lessons
from spamnb.model.handle import Model
from spamnb.text import standins
from spamnb.text.document import Content, document_of, identity_of


class _Fields(NamedTuple):
    verdict: str
    probability: float
    score: float


class Result(_Fields):
    """`probability` and `score` are those of spam if there is such a label, else of the best.

    It unpacks as those three. The rest are only attributes.
    """

    reason: str = ""
    flags: tuple[str, ...] = ()


class Classifier:
    """A model at a path or Redis URL, shared safely with other processes but not between threads.

    A message is `bytes` for mail, or `str` for a plain text. Failures raise `SpamnbError`.

    >>> with Classifier(":memory:") as classifier:
    ...     classifier.learn("Cheap pills, order now", "spam")
    ...     classifier.learn("Lunch is at noon today", "ham")
    ...     classifier.classify("cheap pills").verdict
    'new'
    'new'
    'spam'
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        model: str | None = None,
        alpha: float | None = None,
        prior: float | Mapping[str, float] | None = None,
        spam_cutoff: float | None = None,
        ham_cutoff: float | None = None,
        authserv_id: str | None = None,
    ) -> None:
        """Without `db`, use the model and the settings that the `spamnb` command would."""
        options = dict(
            model=model,
            alpha=alpha,
            prior=prior,
            spam_cutoff=spam_cutoff,
            ham_cutoff=ham_cutoff,
            authserv_id=authserv_id,
        )
        if db is None:
            settings = config.load(None, None, **options)
        else:
            settings = config.merged({"db": os.fspath(db)}, options)
        self._model = Model(settings.db, settings.scoring)

    def learn(self, message: Content, label: str, *, correct: bool = False) -> str:
        """Teach a label, and return `new`, `known` or `relabelled`. May pause to refit.

        With `correct`, a message that was judged otherwise is made to get this verdict, and its
        label is never doubted. Use it for a person's corrections, never for labels in bulk.
        """
        document, label = document_of(_checked(message)), config.label_named(label)
        if isinstance(message, bytes) and standins.is_stub(message):
            raise InputError("this is only mbsync's placeholder; fetch the message, and teach that")
        outcome = self._teach(lessons.lesson_of(document, label)._replace(firm=correct))
        return lessons.KNOWN if outcome == lessons.CORRECTED else outcome

    def forget(self, message: Content) -> bool:
        """Take a message back out, and return whether it had been learned."""
        lesson = lessons.Lesson(identity_of(_checked(message)), None, reason="forget")
        return self._teach(lesson) == lessons.FORGOTTEN

    def classify(self, message: Content) -> Result:
        """Return the verdict: `spam`, `ham`, `unsure` or one of your own labels."""
        judgement = self._model.judge_one(_checked(message))
        result = Result(judgement.verdict, judgement.probability, judgement.score)
        result.reason, result.flags = str(judgement.reason), tuple(map(str, judgement.signs))
        return result

    def explain(self, message: Content) -> list[tuple[str, float]]:
        """Return tokens with their shares, which add up to the score, the largest first."""
        return self._model.explain(_checked(message))[1]

    def close(self) -> None:
        self._model.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _teach(self, lesson: lessons.Lesson) -> str:
        [outcome] = self._model.teach([lesson])
        self._model.refit_if_due()
        return outcome


def _checked(message: object) -> Content:
    if not isinstance(message, bytes | str):
        raise TypeError(f"pass mail as bytes or a text as str, not {type(message).__name__}")
    return message
