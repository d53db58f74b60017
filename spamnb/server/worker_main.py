"""A worker's own side: it does each assignment. It waits for no model's lock, and logs nothing."""

from spamnb.model.model import Model
from spamnb.reading.worker import serve
from spamnb.server import learning, scoring
from spamnb.server.jobs import Assignment, Report, Score, Settings
from spamnb.server.pool import Pool

_pools: list[Pool] = []


def do(assignment: Assignment) -> Report:
    settings, jobs = assignment
    pool = _pool(settings)
    if not jobs:
        pool.release_some()
        return Report([], len(pool))
    if isinstance(jobs[0].task, Score):
        return Report(scoring.answers(pool, jobs), len(pool))
    return Report([learning.answer(pool, job) for job in jobs], len(pool))


def _pool(settings: Settings) -> Pool:
    """Return this process's models. Every assignment that it gets has the same settings."""
    if not _pools:
        main = Model(settings.db, settings.scoring, timeout=0)
        if settings.keeps_counts:
            main.keep_counts()
        _pools.append(Pool(main, settings.most_open))
    return _pools[0]


if __name__ == "__main__":
    serve(do)
