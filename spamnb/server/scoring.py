"""What a scoring worker does with a batch of jobs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice

from spamnb.errors import NoModel
from spamnb.reading.document import Document
from spamnb.server.jobs import UNTAUGHT, Job, Score, Verdicts, or_error
from spamnb.server.pool import Pool
from spamnb.sources import Item, bulk


def answers(pool: Pool, jobs: Sequence[Job]) -> Sequence[Verdicts | Exception]:
    """Answer each job. Mail that defeats the reader ends the process."""
    answered = or_error(partial(_score_in_groups, pool, _read_together(jobs)))
    return [answered] * len(jobs) if isinstance(answered, Exception) else answered


def _read_together(jobs: Sequence[Job]) -> list[Job]:
    """Give documents to the jobs that lack them. One batch is quicker to read than many."""
    unread = [Item("", each) for job in jobs if not job.documents for each in job.contents]
    documents = iter(bulk.documents(unread))
    return [
        job._replace(documents=job.documents or list(islice(documents, len(job.contents))))
        for job in jobs
    ]


def _score_in_groups(pool: Pool, jobs: list[Job]) -> list[Verdicts | Exception]:
    """Score in groups that share a model and a task, and are all mail or all texts."""
    groups = defaultdict(list)
    for number, job in enumerate(jobs):
        is_text = any(isinstance(each, str) for each in job.contents)
        groups[job.db, job.task, is_text].append(number)
    answered: dict[int, Verdicts | Exception] = {}
    with pool.main.holding_site(_readable(jobs)) as is_site_there:
        for numbers in groups.values():
            group = [jobs[number] for number in numbers]
            scored = or_error(partial(_score, pool, group, is_site_missing=not is_site_there))
            for place, number in enumerate(numbers):
                answered[number] = scored if isinstance(scored, Exception) else scored[place]
    return [answered[number] for number in range(len(jobs))]


def _score(pool: Pool, group: list[Job], *, is_site_missing: bool) -> list[Verdicts]:
    """Score one group. A user who has no model yet gets unsure verdicts."""
    task, db, *_ = group[0]
    model = pool.model_at(db)
    if isinstance(task, Score) and task.unsure_below:
        model = model.with_settings(model.scoring._replace(unsure_below=task.unsure_below))
    documents = _readable(group)
    try:
        judged = iter(model.judge(documents))
    except NoModel:
        if db is None:
            raise
        judged = iter([UNTAUGHT] * len(documents))
    results = (
        [(each.identity, next(judged)) if isinstance(each, Document) else each for each in own]
        for own in (job.documents for job in group)
    )
    return [Verdicts(each, is_site_missing) for each in results]


def _readable(jobs: Sequence[Job]) -> list[Document]:
    return [each for job in jobs for each in job.documents if isinstance(each, Document)]
