"""Measure how much of the good mail in Junk is among the first rows of each week's `review`.

    python benchmarks/review.py CORPUS/index... [--never-rescues] [as for live.py]

The lives are those of simulate.py. At the end of each week, the good mail that was junked in that
week and still lies in Junk is looked for in the first 20 rows. With --never-rescues the owner takes
nothing out of Junk, so that no mistake is mended or teaches anything.
"""

import logging
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import simulate  # first, since it limits numpy's threads

# isort: split
import live

from spamnb import config
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.review import queue

ROWS = 20


class Weeks:
    """A filter for live.py, which reads the review list after every seventh day's sorting."""

    def __init__(self):
        self.counts = Counter()
        self._counted = set()
        self._events = []

    def __call__(self, box, site):
        self._box = box
        self._sort = simulate.daemon(self._events, box, site)
        self._settings = config.merged(
            {"db": str(box.home / "model.db")}, {"site_db": site and str(site)}
        )
        return self.sort

    def sort(self, day):
        self._day = day
        self._sort(day)
        if day and day % 7 == 0:
            self._review()

    def end(self):
        self._sort(self._day + 1)
        self._review()

    def _review(self):
        junked = {
            event.identity for event in self._events if event.action == "moved"
        } - self._counted
        self._counted |= junked
        in_junk = {
            identity_of(path.read_bytes()) for path in self._box.listing(self._box.junk).values()
        }
        good = {key for key in junked if simulate.LABELS[key] == "ham"}
        now = time.time() + self._day * live.DAY + 3600
        with (
            Model(self._settings.db, self._settings.scoring) as model,
            mock.patch("time.time", lambda: now),
        ):
            groups = queue.complete(model, self._settings)
        first = [item.id for items in groups.values() for item in items][:ROWS]
        self.counts.update(
            junked=len(junked),
            good=len(good),
            left=len(good & in_junk),
            found=len(good & in_junk & set(first)),
        )


def run_job(job, options):
    weeks = Weeks()
    if options.never_rescues:
        live.OWNERS[options.owner] = live.OWNERS[options.owner]._replace(rescues_ham=0)
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch(
            "spamnb.journal.cache.read_contained",
            lambda messages: [simulate.DOCUMENTS[each.identity] for each in messages],
        ),
    ):
        live.live(job, options, Path(home), weeks)
        weeks.end()
    return weeks.counts


def main():
    parser = live.parser_for(__doc__)
    parser.add_argument("--never-rescues", action="store_true")
    options = parser.parse_args()
    logging.getLogger("spamnb").setLevel(logging.ERROR)
    simulate.parse_all(options)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.jobs, get_context("fork")) as pool,
    ):
        jobs = live.jobs_for(options, Path(scratch))
        counts = sum(pool.map(run_job, jobs, repeat(options)), Counter())
    print(
        f"{counts['junked']} junked, {counts['good']} of them good. Of the {counts['left']} good"
        f" left in Junk at the week's end, {counts['found']} were in the first {ROWS} rows."
    )


if __name__ == "__main__":
    main()
