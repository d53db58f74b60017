"""The thread that stores the server's lessons, and has each model refitted once they pause."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from spamnb import service
from spamnb.config import Config
from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.errors import InputError, SpamnbError, cause_of
from spamnb.model import lessons
from spamnb.model.handle import Model
from spamnb.server.records import Records
from spamnb.sources import Item, bulk
from spamnb.text.document import Content

# A drag comes as a run of lessons, and the mail client waits for each. Reopening the model, or
# refitting it, between them would cost more than they do.
_PAUSE_SECONDS = 1
_LONGEST_RUN_SECONDS = 30  # after which upkeep waits for no pause

log = logging.getLogger("spamnb")


class _Run(NamedTuple):
    """When a model had its first and last lessons since its upkeep."""

    first: float
    last: float

    def has_paused(self) -> bool:
        return time.monotonic() > self.last + _PAUSE_SECONDS

    def is_over(self) -> bool:
        return self.has_paused() or self.last > self.first + _LONGEST_RUN_SECONDS


class Teacher:
    def __init__(self, config: Config, records: Records) -> None:
        self._scoring, self._records = config.scoring, records
        self._thread, self._upkeep = ThreadPoolExecutor(1), service.Upkeep(config)
        self._runs: dict[str, _Run] = {}  # by model, the oldest first
        self._open: tuple[str, Model] | None = None  # the last one taught
        self._tending: Future[None] | None = None

    def teach(
        self, user: str | None, db: str, contents: Sequence[Content], label: str | None, reason: str
    ) -> Future[list[str]]:
        """One message is a person's word, and so firm. If any cannot be read, none is learned."""
        return self._thread.submit(self._teach, user, db, contents, label, reason)

    def tend(self) -> None:
        """Call it often. It closes an idle model, and starts the next upkeep that is due."""
        if (self._runs or self._open) and (not self._tending or self._tending.done()):
            self._tending = self._thread.submit(self._tend)

    def stop(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._close()
        self._upkeep.stop()

    def _teach(
        self, user: str | None, db: str, contents: Sequence[Content], label: str | None, reason: str
    ) -> list[str]:
        try:
            taught, model = _lessons(contents, label, reason), self._model_at(db)
            # Forgetting what was never taught must not make a model.
            outcomes = model.teach(taught) if label or model.name() else [lessons.UNKNOWN]
        except Exception as error:
            log.error("cannot learn for user=%s: %s", user or "-", cause_of(error))
            self._records.unlearned.inc(len(contents))
            raise
        for lesson, outcome in zip(taught, outcomes, strict=True):
            self._records.lesson(user, lesson.identity, label, outcome)
        now = time.monotonic()
        self._runs[db] = self._runs.get(db, _Run(now, now))._replace(last=now)
        return outcomes

    def _model_at(self, db: str) -> Model:
        if not self._open or self._open[0] != db:
            self._close()
            self._open = db, Model(db, self._scoring, patience=DEFAULT_DEADLINE - 1)
        return self._open[1]

    def _close(self) -> None:
        if self._open:
            self._open[1].release()
            self._open = None

    def _tend(self) -> None:
        if self._open and (not (run := self._runs.get(self._open[0])) or run.has_paused()):
            self._close()
        for db in [db for db, run in self._runs.items() if run.is_over()]:
            if not self._upkeep.is_free():
                break
            del self._runs[db]
            with suppress(SpamnbError), Model(db) as model:
                self._upkeep.start_if_due(model.summary(), db)


def _lessons(contents: Sequence[Content], label: str | None, reason: str) -> list[lessons.Lesson]:
    taught, read = [], bulk.teachable if label else bulk.documents
    for document in read([Item("", each) for each in contents]):
        if isinstance(document, InputError):
            raise InputError(f"a message cannot be learned: {document}")
        taught.append(lessons.lesson_of(document, label, reason)._replace(firm=len(contents) == 1))
    return taught
