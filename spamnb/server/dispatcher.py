"""Serve the requests to score and to learn, by whatever protocol they came.

One thread reads whatever is waiting, a second scores what the first has read, and a third learns.
"""

import logging
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from spamnb.config import Config
from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.errors import InputError, NoModel, cause_of
from spamnb.labels import UNSURE
from spamnb.model.admin.users import Users, name_of
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement, Reason
from spamnb.reading.document import Document
from spamnb.reading.message import Content
from spamnb.server.learner import Learner, Teaching
from spamnb.server.metrics import Metrics
from spamnb.server.pool import Pool
from spamnb.service.log import FailureLog
from spamnb.sources import Item, bulk
from spamnb.text.fields import fields_of
from spamnb.text.transport import canonical

_BATCH = 64  # requests
_IDLE_SECONDS = 1  # after which no model is held open, so that its file may be replaced
_NAMED_BYTES = 1 << 16  # in which to look for the Message-ID of mail that cannot be read
_PROBE = b"Subject: probe\n\nIs anyone there?\n"
_UNTAUGHT = Judgement(UNSURE, 0.5, 0.0, {}, False, Reason.NOT_READY)

Judged = list[Judgement | InputError]

log = logging.getLogger("spamnb")


class _Job(NamedTuple):
    """One request for verdicts, on its way from the reading thread to the scoring thread."""

    user: str | None
    contents: Sequence[Content]  # all mail, or all texts
    is_recorded: bool  # its verdicts are logged and counted
    since: float
    answer: Future[Judged]
    read: Sequence[Document | InputError] = ()  # one for each of the contents

    def documents(self) -> list[Document]:
        return [each for each in self.read if isinstance(each, Document)]


class Dispatcher:
    """Hands requests to the threads that score and learn.

    Any thread may call it. A user of None is the config's own model.
    """

    def __init__(self, config: Config, users: Users | None) -> None:
        self.config = config
        self.users = users
        self._pool = Pool(Model(config.db, config.scoring))
        self.metrics = Metrics(self._pool.__len__)
        self._failure_log = FailureLog()
        self._site_failure_log = FailureLog()
        self._unread: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._unscored: queue.Queue[list[_Job]] = queue.Queue(1)
        self._threads = [
            threading.Thread(target=work, daemon=True)
            for work in (self._read_forever, self._score_forever)
        ]
        self.learner = Learner(config, self.metrics)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()
        if self.users:
            self._probe()  # so that a mistyped site model is logged at once

    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def user_named(self, name: str | None) -> str | None:
        """Return the user that a client's name stands for, or None if there is only one model."""
        return name_of(name) if name is not None and self.users else None

    def judge(
        self, user: str | None, contents: Sequence[Content], *, is_recorded: bool = True
    ) -> Future[Judged]:
        """Queue messages or texts to be scored, and return at once."""
        job = _Job(user, contents, is_recorded, time.monotonic(), Future())
        self._unread.put(job)
        return job.answer

    def teach(
        self, user: str | None, contents: Sequence[Content], label: str | None, reason: str
    ) -> Teaching:
        """Queue lessons for a user's model, and return at once. A label of None forgets."""
        db = self._db_of(user) or self.config.db
        return self.learner.teach(user, db, contents, label, reason)

    def problem(self) -> str:
        """Score a message, and say what is wrong if a new user's mail would get no verdict."""
        try:
            self._probe().result(DEFAULT_DEADLINE)
            if site := self.config.scoring.site_db:
                with Model(site) as model:
                    model.require()
        except TimeoutError:
            return f"no verdict within {DEFAULT_DEADLINE:g} s"
        except Exception as error:
            return cause_of(error)
        return ""

    def _probe(self) -> Future[Judged]:
        return self.judge(self.user_named("nobody"), [_PROBE], is_recorded=False)

    def _read_forever(self) -> None:
        """Take the jobs that are waiting, read them as one batch, and pass them on."""
        while True:
            jobs = [self._unread.get()]
            while len(jobs) < _BATCH and not self._unread.empty():
                jobs.append(self._unread.get())
            jobs = [job for job in jobs if job.answer.set_running_or_notify_cancel()]
            with self._failing(jobs):
                self._unscored.put(_read(jobs))
            del jobs

    def _score_forever(self) -> None:
        """Score each batch, in groups that have one user and are all mail or all texts."""
        while True:
            jobs = self._next_batch()
            groups = defaultdict(list)
            for job in jobs:
                is_text = any(isinstance(each, str) for each in job.contents)
                groups[job.user, is_text].append(job)
            everything = [document for job in jobs for document in job.documents()]
            with self._failing(jobs), self._pool.main.holding_site(everything) as has_site:
                self._log_site_state(has_site)
                for group in groups.values():
                    with self._failing(group):
                        self._score(group)
            del jobs, groups

    def _next_batch(self) -> list[_Job]:
        """Wait for jobs that have been read. If none come soon, close the models meanwhile."""
        try:
            return self._unscored.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            while self._unscored.empty() and self._pool.release_one():
                pass
            return self._unscored.get()

    def _log_site_state(self, has_site: bool) -> None:
        """Log that the site model is missing, or that it is back."""
        if has_site:
            self._site_failure_log.clear()
        elif site := self._pool.main.site:
            self._site_failure_log.report(NoModel.at(site.location), "new users' mail is unsure")

    def _score(self, jobs: list[_Job]) -> None:
        """Answer one user's jobs. A user who has no model yet gets unsure verdicts."""
        user = jobs[0].user
        documents = [each for job in jobs for each in job.documents()]
        try:
            judged = iter(self._pool.model_at(self._db_of(user)).judge(documents))
        except NoModel:
            if user is None:
                raise
            judged = iter([_UNTAUGHT] * len(documents))
        self._failure_log.clear(user)
        for job in jobs:
            results: Judged = []
            for content, document in zip(job.contents, job.read, strict=True):
                if isinstance(document, InputError):
                    log.warning("%s passes unscored: %s", _name_for_log(content), document)
                    self.metrics.unscored.inc()
                    results.append(document)
                    continue
                judgement = next(judged)
                results.append(judgement)
                if job.is_recorded:
                    self.metrics.verdict(user, document.identity, judgement)
            self.metrics.seconds.observe(time.monotonic() - job.since)
            job.answer.set_result(results)

    @contextmanager
    def _failing(self, jobs: list[_Job]) -> Iterator[None]:
        """Let an error fail only these jobs. One user's damaged model is no trouble of others."""
        try:
            yield
        except Exception as error:
            self._failure_log.report(error, "mail passes unscored", jobs[0].user if jobs else None)
            for job in jobs:
                if job.answer.done():
                    continue
                if job.is_recorded:
                    self.metrics.unscored.inc(len(job.contents))
                job.answer.set_exception(error)

    def _db_of(self, user: str | None) -> str | None:
        return self.users.db_of(user) if self.users and user else None


def _read(jobs: list[_Job]) -> list[_Job]:
    """Read the contents of all the jobs together, and give each job its own results."""
    items = [Item("", content) for job in jobs for content in job.contents]
    results = iter(bulk.documents(items))
    return [job._replace(read=list(islice(results, len(job.contents)))) for job in jobs]


def _name_for_log(content: Content) -> str:
    """Name a message that cannot be read, by its Message-ID if it has one."""
    head = canonical(content[:_NAMED_BYTES]) if isinstance(content, bytes) else b""
    named = fields_of(head, ("message-id",)).get("message-id", [b"a message"])
    return named[0][:200].decode(errors="replace")
