"""What a worker process does: read mail, and then score it, explain it or learn it.

It never waits for a model's lock, and logs nothing. A job's failure is that job's answer.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from spamnb.config import Scoring
from spamnb.errors import InputError, NoModel, SpamnbError
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.model.learn import lessons
from spamnb.model.model import Explanation, Model
from spamnb.model.score.verdict import Judgement, Reason
from spamnb.model.summary import Summary
from spamnb.reading.document import Document
from spamnb.reading.message import Content
from spamnb.server.pool import Pool
from spamnb.sources import Item, bulk

_UNTAUGHT = Judgement(UNSURE, 0.5, 0.0, {}, False, Reason.NOT_READY)

T = TypeVar("T")
Read = Document | InputError
Scored = tuple[str, Judgement] | InputError  # with the message's identity


class Score(NamedTuple):
    """Its answer is a list of Scored."""

    unsure_below: float | None = None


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
    read: Sequence[Read] | None = None  # one for each of the contents, once they are read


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
    answers: list[object]  # for each job: what its task says, or an exception
    open_models: int  # of users
    has_site: bool | None = None  # false if a site model is named but missing; None if not seen


def do(assignment: Assignment) -> Report:
    """Do an assignment. Mail that defeats the reader ends the process."""
    pool = _pool(assignment.settings)
    if not assignment.jobs:
        pool.release_some()
        return Report([], len(pool))
    jobs = _with_documents(assignment.jobs)
    if not all(isinstance(job.task, Score) for job in jobs):
        return Report([_or_error(partial(_do_alone, pool, job)) for job in jobs], len(pool))
    report = _or_error(partial(_score_together, pool, jobs))
    return Report([report] * len(jobs), len(pool)) if isinstance(report, Exception) else report


def read(job: Job) -> list[Read]:
    """Read a job's contents. Outside a worker, this survives any mail."""
    is_lesson = isinstance(job.task, Teach) and job.task.label
    items = [Item("", content) for content in job.contents]
    return bulk.teachable(items) if is_lesson else bulk.documents(items)


_pools: list[Pool] = []


def _pool(settings: Settings) -> Pool:
    """Return this process's models. Every assignment that it gets has the same settings."""
    if not _pools:
        main = Model(settings.db, settings.scoring, timeout=0)
        if settings.keeps_counts:
            main.keep_counts()
        _pools.append(Pool(main, settings.most_open))
    return _pools[0]


def _with_documents(jobs: Sequence[Job]) -> list[Job]:
    """Read the jobs that have not been read. Mail to be scored is read as one batch."""
    unread = [job for job in jobs if job.read is None and isinstance(job.task, Score)]
    together = iter(bulk.documents([Item("", each) for job in unread for each in job.contents]))
    completed = []
    for job in jobs:
        if job.read is None and isinstance(job.task, Score):
            job = job._replace(read=list(islice(together, len(job.contents))))
        elif job.read is None:
            job = job._replace(read=read(job))
        completed.append(job)
    return completed


def _documents(jobs: Sequence[Job]) -> list[Document]:
    return [each for job in jobs for each in job.read or () if isinstance(each, Document)]


def _or_error(work: Callable[[], T]) -> T | Exception:
    """Return a result, or else an error that is sure to survive pickling."""
    try:
        return work()
    except (SpamnbError, OSError) as error:
        return error
    except Exception as error:
        return RuntimeError(repr(error))


def _score_together(pool: Pool, jobs: list[Job]) -> Report:
    """Score in groups that share a model and a task, and are all mail or all texts."""
    groups = defaultdict(list)
    for number, job in enumerate(jobs):
        is_text = any(isinstance(each, str) for each in job.contents)
        groups[job.db, job.task, is_text].append(number)
    answers: list[object] = [None] * len(jobs)
    with pool.main.holding_site(_documents(jobs)) as has_site:
        for numbers in groups.values():
            scored = _or_error(partial(_score, pool, [jobs[number] for number in numbers]))
            for place, number in enumerate(numbers):
                answers[number] = scored if isinstance(scored, Exception) else scored[place]
    return Report(answers, len(pool), has_site)


def _score(pool: Pool, jobs: list[Job]) -> list[list[Scored]]:
    """Score one group. A user who has no model yet gets unsure verdicts."""
    task, db, *_ = jobs[0]
    model = pool.model_at(db)
    if isinstance(task, Score) and task.unsure_below:
        model = model.with_settings(model.scoring._replace(unsure_below=task.unsure_below))
    documents = _documents(jobs)
    try:
        judged = iter(model.judge(documents))
    except NoModel:
        if db is None:
            raise
        judged = iter([_UNTAUGHT] * len(documents))
    return [
        [(each.identity, next(judged)) if isinstance(each, Document) else each for each in read]
        for read in (job.read or () for job in jobs)
    ]


def _do_alone(pool: Pool, job: Job) -> Taught | list[Explanation]:
    """Teach or explain all of a job's contents, or none if any cannot be read."""
    model = pool.model_at(job.db)
    unreadable = next((each for each in job.read or () if isinstance(each, InputError)), None)
    if isinstance(job.task, Teach):
        if unreadable:
            raise InputError(f"a message cannot be learned: {unreadable}")
        return _teach(model, _documents([job]), job.task)
    assert isinstance(job.task, Explain)
    if unreadable:
        raise unreadable
    try:
        return [model.explain(content, job.task.label) for content in job.contents]
    except NoModel:
        if job.db is None:
            raise
        return [Explanation(_UNTAUGHT, [])] * len(job.contents)


def _teach(model: Model, documents: list[Document], task: Teach) -> Taught:
    """Store lessons. One message is a person's word, and so firm."""
    label, reason = task
    is_firm = len(documents) == 1
    taught = [lessons.lesson_of(each, label, reason)._replace(firm=is_firm) for each in documents]
    is_new_label = label not in (None, SPAM, HAM) and label not in model.labels()
    may_write = label or model.name()  # forgetting what was never taught must not make a model
    outcomes = model.teach(taught) if may_write else [lessons.UNKNOWN] * len(taught)
    return Taught([each.identity for each in documents], outcomes, is_new_label, model.summary())
