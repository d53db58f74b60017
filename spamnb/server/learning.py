"""What a learning worker does with a job: store its lessons, or explain its verdicts."""

from functools import partial

from spamnb.errors import InputError, NoModel
from spamnb.labels import HAM, SPAM
from spamnb.model.learn import lessons
from spamnb.model.model import Explanation
from spamnb.server.jobs import UNTAUGHT, Explain, Job, Taught, Teach, or_error, with_documents
from spamnb.server.pool import Pool


def answer(pool: Pool, job: Job) -> Taught | list[Explanation] | Exception:
    """Answer a job. Mail that defeats the reader ends the process."""
    job = with_documents(job)
    if isinstance(job.task, Teach):
        return or_error(partial(_teach, pool, job, job.task))
    assert isinstance(job.task, Explain)
    return or_error(partial(_explain, pool, job, job.task))


def _teach(pool: Pool, job: Job, task: Teach) -> Taught:
    """Store all the lessons, or none if any cannot be read. One alone is a person's, so firm."""
    label, reason = task
    is_firm = len(job.documents) == 1
    given = []
    for each in job.documents:
        if isinstance(each, InputError):
            raise InputError(f"a message cannot be learned: {each}")
        given.append(lessons.lesson_of(each, label, reason)._replace(firm=is_firm))
    model = pool.model_at(job.db)
    is_new_label = label not in (None, SPAM, HAM) and label not in model.labels()
    may_write = label or model.name()  # forgetting what was never taught must not make a model
    outcomes = model.teach(given) if may_write else [lessons.UNKNOWN] * len(given)
    return Taught([each.identity for each in given], outcomes, is_new_label, model.summary())


def _explain(pool: Pool, job: Job, task: Explain) -> list[Explanation]:
    for each in job.documents:
        if isinstance(each, InputError):
            raise each
    try:
        return [pool.model_at(job.db).explain(content, task.label) for content in job.contents]
    except NoModel:
        if job.db is None:
            raise
        return [Explanation(UNTAUGHT, [])] * len(job.contents)
