"""What the server asks of a worker, and what comes back. A job's failure is that job's answer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from spamnb.config import Scoring
from spamnb.errors import InputError, SpamnbError
from spamnb.labels import UNSURE
from spamnb.model.score.verdict import Judgement, Reason
from spamnb.model.summary import Summary
from spamnb.reading.document import Document
from spamnb.reading.message import Content
from spamnb.sources import Item, bulk

UNTAUGHT = Judgement(UNSURE, 0.5, 0.0, {}, False, Reason.NOT_READY)  # for a user with no model

T = TypeVar("T")
DocumentOrError = Document | InputError


class Score(NamedTuple):
    """Its answer is a Verdicts."""

    unsure_below: float | None = None


class Verdicts(NamedTuple):
    results: list[tuple[str, Judgement] | InputError]  # each with its message's identity
    is_site_missing: bool  # a site model is named, but is not there


class Explain(NamedTuple):
    """Its answer is a list of Explanations."""

    label: str | None = None


class Teach(NamedTuple):
    """Its answer is a Taught. A label of None forgets."""

    label: str | None
    reason: str


class Taught(NamedTuple):
    """Lessons that are on disk."""

    identities: list[str]
    outcomes: list[str]
    is_new_label: bool  # neither the model nor the site's had it, and it is not spam or ham
    summary: Summary


class Job(NamedTuple):
    """One request's work."""

    task: Score | Explain | Teach
    db: str | None  # a user's model, or None for the config's own
    contents: Sequence[Content]  # all mail, or all texts
    documents: Sequence[DocumentOrError] = ()  # one for each of the contents, once they are read


class Settings(NamedTuple):
    db: str
    scoring: Scoring
    most_open: int  # users' models
    keeps_counts: bool  # of the config's model and the site's, in memory


class Assignment(NamedTuple):
    """Jobs of which all score, or none does. Without any, the worker closes an idle model."""

    settings: Settings
    jobs: Sequence[Job]


class Report(NamedTuple):
    answers: Sequence[object]  # for each job: what its task says, or an exception
    open_models: int  # of users


def with_documents(job: Job) -> Job:
    """Read a job's contents, if that is yet to do. Outside a worker, this survives any mail."""
    if job.documents:
        return job
    is_lesson = isinstance(job.task, Teach) and job.task.label
    items = [Item("", content) for content in job.contents]
    return job._replace(documents=bulk.teachable(items) if is_lesson else bulk.documents(items))


def or_error(work: Callable[[], T]) -> T | Exception:
    """Return a result, or else an error that is sure to survive pickling."""
    try:
        return work()
    except (SpamnbError, OSError) as error:
        return error
    except Exception as error:
        return RuntimeError(repr(error))
