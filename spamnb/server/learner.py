"""The thread that stores the server's lessons, and has each model refitted once they pause."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import Busy, InputError, SpamnbError, StoreError, cause_of
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.reading.message import Content
from spamnb.server.backlog import Backlog, Task
from spamnb.server.metrics import Metrics
from spamnb.service.upkeep import Upkeep
from spamnb.sources import Item, bulk

# A drag comes as a run of lessons, and the mail client waits for each. Reopening the model, or
# refitting it, between them would cost more than they do.
_PAUSE_SECONDS = 1
_LONGEST_RUN_SECONDS = 30  # after which upkeep waits for no pause
_TIMEOUT_SECONDS = 0.25  # for another writer, while every user's lessons wait
_TURN_SECONDS = 0.2  # for the backlog, after which new lessons have theirs
_TIMEOUT_AT_STOP_SECONDS = 5

log = logging.getLogger("spamnb")


class Teaching(NamedTuple):
    """The two stages of a request to learn. Wait for `accepted` first.

    If that fails or is cancelled, nothing is learned, and `stored` never ends.
    """

    accepted: Future[None]  # ends once the lessons are stored, or else are in the backlog
    stored: Future[list[str]]  # ends with their outcomes


class _Run(NamedTuple):
    """When a model had its first and last lessons since its upkeep."""

    first: float
    last: float

    def has_paused(self) -> bool:
        return time.monotonic() > self.last + _PAUSE_SECONDS

    def is_over(self) -> bool:
        return self.has_paused() or self.last > self.first + _LONGEST_RUN_SECONDS


class _OpenModel(NamedTuple):
    """A model that is kept open between lessons, and the name that it was asked for by."""

    db: str
    model: Model


class Learner:
    """Stores lessons on one thread. Those for a busy model wait in a backlog."""

    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._scoring = config.scoring
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1)
        self._upkeep = Upkeep(config)
        self._runs: dict[str, _Run] = {}  # by model, the oldest first
        self._open: _OpenModel | None = None  # the last one taught
        self._backlog = Backlog()
        self._maintenance: Future[None] | None = None

    def teach(
        self, user: str | None, db: str, contents: Sequence[Content], label: str | None, reason: str
    ) -> Teaching:
        """Queue lessons for a model, and return at once. Raise Busy if the server is stopping.

        One message is a person's word, and so firm. If any cannot be read, none is learned.
        """

        def report(done: Future[None]) -> None:
            if done.cancelled():
                self._report(user, len(contents), "the server was too busy")
            elif error := done.exception():
                self._report(user, len(contents), cause_of(error))

        stored: Future[list[str]] = Future()
        try:
            accepted = self._thread.submit(self._accept, user, db, contents, label, reason, stored)
        except RuntimeError:
            raise Busy("the server is stopping; try again once it is back") from None
        accepted.add_done_callback(report)
        return Teaching(accepted, stored)

    def maintain(self) -> None:
        """Retry the backlog, close an idle model, and start due upkeep. Call it often."""
        has_work = self._runs or self._open or self._backlog
        if has_work and (not self._maintenance or self._maintenance.done()):
            self._maintenance = self._thread.submit(self._maintain)

    def stop(self) -> None:
        """End the thread, and give the backlog a last try. Log what could not be stored."""
        self._thread.shutdown(cancel_futures=True)
        self._close()
        self._upkeep.stop()
        deadline = time.monotonic() + _TIMEOUT_AT_STOP_SECONDS
        for db in self._backlog.models():
            self._catch_up(db, timeout=max(deadline - time.monotonic(), 0), until=math.inf)
            while task := self._backlog.first(db):
                self._report(task.user, len(task.lessons), "its model was busy at the stop")
                self._backlog.drop_first(db)

    def _accept(
        self,
        user: str | None,
        db: str,
        contents: Sequence[Content],
        label: str | None,
        reason: str,
        stored: Future[list[str]],
    ) -> None:
        """Read the lessons and store them, or else queue them behind their model's others."""
        task = Task(user, _lessons(contents, label, reason), stored, time.time())
        if not self._backlog.first(db):
            with suppress(Busy):
                self._apply(task, db, self._model_at(db))
                return
        self._backlog.add(db, task)

    def _catch_up(self, db: str, *, timeout: float, until: float) -> None:
        """Store a model's backlog in order, until the time is up or its store fails.

        Its clients have had their answers, so a lesson outlasts a passing fault of the store.
        """
        with Model(db, self._scoring, timeout=timeout) as model:
            while time.monotonic() < until:
                task = self._backlog.first(db)
                if not task:
                    return
                try:
                    self._apply(task, db, model)
                except Exception as error:
                    if isinstance(error, StoreError) and not task.is_overdue():
                        return
                    self._report(task.user, len(task.lessons), cause_of(error))
                    task.stored.set_exception(error)
                self._backlog.drop_first(db)

    def _apply(self, task: Task, db: str, model: Model) -> None:
        """Store a task's lessons, log them, and hand back their outcomes."""
        # Forgetting what was never taught must not make a model.
        if any(lesson.label for lesson in task.lessons) or model.name():
            outcomes = model.teach(task.lessons)
        else:
            outcomes = [lessons.UNKNOWN] * len(task.lessons)
        for lesson, outcome in zip(task.lessons, outcomes, strict=True):
            self._metrics.lesson(task.user, lesson.identity, lesson.label, outcome)
        now = time.monotonic()
        self._runs[db] = self._runs.get(db, _Run(now, now))._replace(last=now)
        task.stored.set_result(outcomes)

    def _report(self, user: str | None, messages: int, cause: str) -> None:
        log.error("cannot learn for user=%s: %s", user or "-", cause)
        self._metrics.unlearned.inc(messages)

    def _model_at(self, db: str) -> Model:
        if not self._open or self._open.db != db:
            self._close()
            self._open = _OpenModel(db, Model(db, self._scoring, timeout=_TIMEOUT_SECONDS))
        return self._open.model

    def _close(self) -> None:
        if self._open:
            self._open.model.release()
            self._open = None

    def _maintain(self) -> None:
        """Do the work of `maintain`, on the learning thread."""
        until = time.monotonic() + _TURN_SECONDS
        for db in self._backlog.models():
            if time.monotonic() < until:
                self._backlog.send_to_back(db)
                self._catch_up(db, timeout=0, until=until)
        if self._open:
            run = self._runs.get(self._open.db)
            if not run or run.has_paused():
                self._close()
        due = [db for db, run in self._runs.items() if run.is_over()]
        for db in due:
            if self._upkeep.is_running():
                break
            del self._runs[db]
            with suppress(SpamnbError), Model(db) as model:
                self._upkeep.start_if_due(model.summary(), db)


def _lessons(contents: Sequence[Content], label: str | None, reason: str) -> list[lessons.Lesson]:
    """Read each message or text into a lesson. Raise InputError if any cannot be read."""
    taught = []
    read = bulk.teachable if label else bulk.documents
    for document in read([Item("", each) for each in contents]):
        if isinstance(document, InputError):
            raise InputError(f"a message cannot be learned: {document}")
        taught.append(lessons.lesson_of(document, label, reason)._replace(firm=len(contents) == 1))
    return taught
