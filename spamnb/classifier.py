"""The Python interface to a stored model."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from spamnb import config
from spamnb.errors import InputError
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading.document import read
from spamnb.reading.message import Content, identity_of, unwrap
from spamnb.slicing import sliced
from spamnb.text.placeholders import is_placeholder

_CHUNK = 250


class _Fields(NamedTuple):
    """The part of a Result that unpacks. A named tuple cannot have other attributes itself."""

    verdict: str
    probability: float
    score: float


class Result(_Fields):
    """A message's verdict, with its probability and score.

    `probability` and `score` are those of spam if there is such a label, else of the best.
    It unpacks as those three. The rest are only attributes.
    """

    reason: str = ""
    flags: tuple[str, ...] = ()
    probabilities: Mapping[str, float] = {}  # of each label; empty until two are learned
    ready: bool = False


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
        site_db: str | os.PathLike[str] | None = None,
        unsure_below: float | None = None,
    ) -> None:
        """Open a model. Without `db`, use the one and the settings that the command would."""
        options = dict(
            model=model,
            alpha=alpha,
            prior=prior,
            spam_cutoff=spam_cutoff,
            ham_cutoff=ham_cutoff,
            authserv_id=authserv_id,
            site_db=os.fspath(site_db) if site_db else site_db,
            unsure_below=unsure_below,
        )
        if db is None:
            settings = config.load(None, None, **options)
        else:
            settings = config.merged({"db": os.fspath(db)}, options)
        self._model = Model(settings.db, settings.scoring)

    @property
    def ready(self) -> bool:
        """Whether enough is learned for mail to get a verdict, and a text one by the cutoffs."""
        return not self._model.shortfall()

    @property
    def labels(self) -> dict[str, int]:
        """The number of messages learned under each label; 0 if only the site model has it."""
        return self._model.labels()

    def learn(self, message: Content, label: str, *, correct: bool = False) -> str:
        """Teach a label, and return `new`, `known` or `relabelled`. May pause to refit.

        With `correct`, a message that was judged otherwise is made to get this verdict, and its
        label is never doubted. Use it for a person's corrections, never for labels in bulk.
        """
        return self.learn_many([message], [label], correct=correct)[0]

    def learn_many(
        self, messages: Iterable[Content], labels: Iterable[str], *, correct: bool = False
    ) -> list[str]:
        """Teach as `learn` does for each, but far quicker. If any is refused, none is learned."""
        contents = _listed(messages)
        if isinstance(labels, str):
            raise TypeError("pass a label for each message, such as [label] * len(messages)")
        names = list(map(_label, labels))
        if len(names) != len(contents):
            raise ValueError(f"{len(contents)} messages have {len(names)} labels; give one each")
        unwrapped = list(map(unwrap, contents))
        if any(isinstance(raw, bytes) and is_placeholder(raw) for _, raw in unwrapped):
            raise InputError("this is only mbsync's placeholder; fetch the message, and teach that")
        documents = (each for chunk in sliced(unwrapped, _CHUNK) for each in read(chunk))
        taught = [each._replace(firm=correct) for each in map(lessons.lesson_of, documents, names)]
        outcomes = self._teach(taught)
        return [lessons.KNOWN if each == lessons.CORRECTED else each for each in outcomes]

    def forget(self, message: Content) -> bool:
        """Take a message back out, and return whether it had been learned."""
        lesson = lessons.Lesson(identity_of(_checked(message)), None, reason="forget")
        return self._teach([lesson]) == [lessons.FORGOTTEN]

    def classify(self, message: Content) -> Result:
        """Return the verdict: `spam`, `ham`, `unsure` or one of your own labels."""
        return _result(self._model.judge_one(_checked(message)))

    def classify_many(self, messages: Iterable[Content]) -> list[Result]:
        """Score as `classify` does for each, but far quicker. Mail and texts may be mixed."""
        contents = _listed(messages)
        results: dict[int, Result] = {}
        for kind in (bytes, str):
            numbers = [number for number, each in enumerate(contents) if isinstance(each, kind)]
            for chunk in sliced(numbers, _CHUNK):
                judged = self._model.judge(read([unwrap(contents[number]) for number in chunk]))
                results.update(zip(chunk, map(_result, judged), strict=True))
        return [results[number] for number in range(len(contents))]

    def explain(self, message: Content, label: str | None = None) -> list[tuple[str, float]]:
        """Return tokens with their shares, which add up to the score, the largest first.

        With a `label`, they add up to that label's lead over the best other.
        """
        wanted = None if label is None else _label(label)
        return self._model.explain(_checked(message), wanted).shares

    def close(self) -> None:
        """Release the model's files and caches."""
        self._model.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _teach(self, taught: list[lessons.Lesson]) -> list[str]:
        outcomes = self._model.teach(taught)
        self._model.refit_if_due()
        return outcomes


def _result(judgement: Judgement) -> Result:
    """Turn a judgement into its public form, which holds only built-in types."""
    result = Result(judgement.verdict, judgement.probability, judgement.score)
    result.reason = str(judgement.reason)
    result.flags = tuple(map(str, judgement.flags))
    result.probabilities = judgement.chances
    result.ready = judgement.ready
    return result


def _listed(messages: Iterable[Content]) -> list[Content]:
    if isinstance(messages, bytes | str):
        raise TypeError("pass a list of messages, not one message")
    return list(map(_checked, messages))


def _checked(message: object) -> Content:
    if not isinstance(message, bytes | str):
        raise TypeError(f"pass mail as bytes or a text as str, not {type(message).__name__}")
    return message


def _label(label: object) -> str:
    if not isinstance(label, str):
        raise TypeError(f'pass a label as str, such as "spam" or "ham", not {type(label).__name__}')
    return config.label_named(label)
