"""Live the weeks of live.py quickly, to compare values of the constants in tuning.py.

    python benchmarks/simulate.py CORPUS/index... --try WEAR=3 "WEAR=30 STEP=1" [as for live.py]

The owner is live.py's and the daemon's rounds are the real ones. But they run in this process, and
each message is parsed only once for all the trials. The first line is for today's constants.
Besides what was junked, each line has the share of good mail left unsure, and the ranking errors
of the probabilities on arrival as 1-ROCA%, a mean over the lives. Those two vary less by chance.
"""

import logging
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import live
import numpy as np
from common import tune

from spamnb.reading.document import read
from spamnb.reading.message import unwrap

DOCUMENTS = {}  # by identity
LABELS = {}
LEAST_ERRORS = 0.005  # or one perfect life would make the geometric mean zero


def parse_all(options):
    for index in options.indexes:
        for kind, raw in live.read(index, options.notices):
            [document] = read([unwrap(raw)])
            DOCUMENTS[document.identity] = document
            LABELS[document.identity] = "spam" if kind == "spam" else "ham"


def daemon(events, box, site):
    """Return a day's run of `watch --once`, which leaves its history in `events`."""
    # Imported late, since some modules read constants as they load.
    from spamnb import config
    from spamnb.daemon.account import open_account
    from spamnb.daemon.once import maintain_here
    from spamnb.daemon.sync import FIRST, LAST, Syncer

    settings = config.merged({"db": str(box.home / "model.db")}, {"site_db": site and str(site)})
    settings = settings._replace(name="simulated", maildir=str(box.inbox))
    maintain = partial(maintain_here, settings.max_messages)
    real_time = time.time

    def sort(day):
        with (
            mock.patch("time.time", lambda: real_time() + day * live.DAY + 60),
            mock.patch("time.time_ns", lambda: int(time.time() * 1e9)),
            open_account(settings, maintain, lambda: None, timeout=0) as account,
        ):
            syncer = Syncer(account)
            syncer.sync(FIRST)
            syncer.sync(LAST)
            if account.failures.has_failed:
                raise SystemExit(f"day {day}: the daemon failed")
            with account.journal.reading():
                events[:] = account.journal.events()

    return sort


def run_job(job, options):
    """Return live.py's counts with the unsure good mail added, and the life's 1-ROCA%."""
    from spamnb.evaluation.metrics import ranking_error

    events = []
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as home,
        mock.patch(
            "spamnb.journal.cache.read_contained",
            lambda messages: [DOCUMENTS[each.identity] for each in messages],
        ),
    ):
        counts = live.live(job, options, Path(home), partial(daemon, events))
    scored = [e for e in events if e.action in ("kept", "moved") and e.probability is not None]
    counts["ham unsure"] = sum(
        e.verdict == "unsure" and LABELS[e.identity] == "ham" for e in scored
    )
    is_spam = np.array([LABELS[event.identity] == "spam" for event in scored])
    errors = ranking_error(is_spam, np.array([event.probability for event in scored]))
    return counts, max(errors(np.ones(len(scored))), LEAST_ERRORS)


def show(trial, results):
    counts = sum((each for each, _ in results), Counter())
    errors = geometric_mean(errors for _, errors in results)
    unsure = counts["ham unsure"] / counts["ham"]
    live.show(f"{trial or 'as it is':28} 1-ROCA% {errors:.3f}, ham unsure {unsure:.1%}", counts)


def main():
    parser = live.parser_for(__doc__)
    parser.add_argument("--try", dest="trials", nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--by-start", action="store_true", help="add a line for each start")
    options = parser.parse_args()
    logging.getLogger("spamnb").setLevel(logging.ERROR)
    parse_all(options)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = live.jobs_for(options, Path(scratch))
        for trial in ["", *options.trials]:
            with ProcessPoolExecutor(options.jobs, get_context("fork"), tune, [trial]) as pool:
                results = list(pool.map(run_job, jobs, repeat(options)))
            show(trial, results)
            for start in options.start if options.by_start else ():
                own = [each for job, each in zip(jobs, results, strict=True) if job.start == start]
                show(f"  {start}", own)


if __name__ == "__main__":
    main()
