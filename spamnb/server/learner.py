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


class _Run(NamedTuple):
    """When a model had its first and last lessons since its upkeep."""

    first: float
    last: float

    def has_paused(self) -> bool:
        return time.monotonic() > self.last + _PAUSE_SECONDS

    def is_over(self) -> bool:
        return self.has_paused() or self.last > self.first + _LONGEST_RUN_SECONDS


class Learner:
    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._scoring = config.scoring
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1)
        self._upkeep = Upkeep(config)
        self._runs: dict[str, _Run] = {}  # by model, the oldest first
        self._open: tuple[str, Model] | None = None  # the last one taught
        self._backlog = Backlog()
        self._tending: Future[None] | None = None

    def teach(
        self, user: str | None, db: str, contents: Sequence[Content], label: str | None, reason: str
    ) -> Future[Future[list[str]]]:
        """The outer future ends once the lessons are accepted, and the inner once they are stored.

        One message is a person's word, and so firm. If any cannot be read, none is learned.
        """

        def report(done: Future[Future[list[str]]]) -> None:
            if done.cancelled():
                self._report(user, len(contents), "the server was too busy")
            elif error := done.exception():
                self._report(user, len(contents), cause_of(error))

        try:
            accepted = self._thread.submit(self._accept, user, db, contents, label, reason)
        except RuntimeError:
            raise Busy("the server is stopping; try again once it is back") from None
        accepted.add_done_callback(report)
        return accepted

    def tend(self) -> None:
        """Call it often. It retries the backlog, closes an idle model, and starts due upkeep."""
        has_work = self._runs or self._open or self._backlog
        if has_work and (not self._tending or self._tending.done()):
            self._tending = self._thread.submit(self._tend)

    def stop(self) -> None:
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
        self, user: str | None, db: str, contents: Sequence[Content], label: str | None, reason: str
    ) -> Future[list[str]]:
        task = Task(user, _lessons(contents, label, reason), Future(), time.time())
        if not self._backlog.first(db):
            with suppress(Busy):
                self._apply(task, db, self._model_at(db))
                return task.stored
        self._backlog.add(db, task)
        return task.stored

    def _catch_up(self, db: str, *, timeout: float, until: float) -> None:
        """Its clients have had their answers, so a lesson outlasts a passing fault of the store."""
        with Model(db, self._scoring, timeout=timeout) as model:
            while time.monotonic() < until and (task := self._backlog.first(db)):
                try:
                    self._apply(task, db, model)
                except Exception as error:
                    if isinstance(error, StoreError) and not task.is_overdue():
                        return
                    self._report(task.user, len(task.lessons), cause_of(error))
                    task.stored.set_exception(error)
                self._backlog.drop_first(db)

    def _apply(self, task: Task, db: str, model: Model) -> None:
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
        if not self._open or self._open[0] != db:
            self._close()
            self._open = db, Model(db, self._scoring, timeout=_TIMEOUT_SECONDS)
        return self._open[1]

    def _close(self) -> None:
        if self._open:
            self._open[1].release()
            self._open = None

    def _tend(self) -> None:
        until = time.monotonic() + _TURN_SECONDS
        for db in self._backlog.models():
            if time.monotonic() < until:
                self._backlog.send_to_back(db)
                self._catch_up(db, timeout=0, until=until)
        if self._open and (not (run := self._runs.get(self._open[0])) or run.has_paused()):
            self._close()
        for db in [db for db, run in self._runs.items() if run.is_over()]:
            if self._upkeep.is_running():
                break
            del self._runs[db]
            with suppress(SpamnbError), Model(db) as model:
                self._upkeep.start_if_due(model.summary(), db)


def _lessons(contents: Sequence[Content], label: str | None, reason: str) -> list[lessons.Lesson]:
    taught = []
    read = bulk.teachable if label else bulk.documents
    for document in read([Item("", each) for each in contents]):
        if isinstance(document, InputError):
            raise InputError(f"a message cannot be learned: {document}")
        taught.append(lessons.lesson_of(document, label, reason)._replace(firm=len(contents) == 1))
    return taught
