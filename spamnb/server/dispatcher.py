"""Hand the requests of either protocol to the workers, and log what comes of them.

A worker is one process: a scorer or a learner, so that no lesson holds up a verdict. None waits for
a lock. A job that finds its model busy comes back here, and is sent again.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from spamnb.config import Config
from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.errors import Busy, InputError, NoModel, cause_of
from spamnb.model.admin.users import Users, name_of
from spamnb.model.model import Explanation, Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading.message import Content
from spamnb.server import jobs, pool
from spamnb.server.backlog import Backlog
from spamnb.server.jobs import Explain, Job, Score, Taught, Teach, Verdicts
from spamnb.server.metrics import Metrics
from spamnb.server.refits import Refits
from spamnb.server.workers import WorkerDied, WorkerQueue
from spamnb.service.log import FailureLog
from spamnb.text.fields import fields_of
from spamnb.text.transport import canonical

LESSON_SECONDS = 30  # for which a lesson waits for its model
_LESSON_SECONDS_AT_STOP = 3  # within the time for which a stopping server still answers
_BATCH = 16  # requests that are read and scored together
_LEAD = 8  # requests, by which a user's own scorer may be behind another before that one helps
_OPEN_FOR_LESSONS = 8  # models
_FIRST_PAUSE_SECONDS = 0.002  # before a busy model is tried again. It doubles.
_LONGEST_PAUSE_SECONDS = 0.1
_MOST_DEATHS = 3  # of workers, for one job
_NAMED_BYTES = 1 << 16  # in which to look for the Message-ID of mail that cannot be read
_PROBE_USER = "nobody"
_PROBE = b"Subject: probe\n\nIs anyone there?\n"

log = logging.getLogger("spamnb")


class Dispatcher:
    """Its coroutines run on the server's event loop. A user of None is the config's own model."""

    def __init__(self, config: Config, users: Users | None, cores: int = 1) -> None:
        """Fork a scorer and a learner for each core. This must come before any thread starts."""
        self.config = config
        self.users = users
        self.cores = cores
        site = Model(config.db, config.scoring).shared_site  # opens nothing, but checks URLs
        self._site = site.location if site else ""
        self._is_site_missing = False
        most_open = max(pool.raise_descriptor_limit() // cores, 1)
        scoring = jobs.Settings(config.db, config.scoring, most_open, keeps_counts=True)
        learning = scoring._replace(most_open=_OPEN_FOR_LESSONS, keeps_counts=False)
        self._scorers = [WorkerQueue(scoring, batch_size=_BATCH) for _ in range(cores)]
        self._learners = [WorkerQueue(learning, batch_size=1) for _ in range(cores)]
        self._backlog = Backlog()
        self._retries_end = math.inf
        self._failure_log = FailureLog()
        self._site_failure_log = FailureLog()
        self.refits = Refits(config)
        self.metrics = Metrics(lambda: sum(each.open_models for each in self._scorers))

    def start(self) -> None:
        for each in self._scorers + self._learners:
            each.start()

    async def warm_up(self) -> None:
        """Have each scorer load what it needs, so that a mistyped site model is logged at once."""
        for each in self._scorers:
            job = Job(Score(), self._db_of(_PROBE_USER), [_PROBE])
            with suppress(Exception):  # which the first message will meet too, and log
                async with _time_limit(DEFAULT_DEADLINE):
                    scored: Any = await asyncio.wrap_future(each.submit(job))
                self._note_site(scored.is_site_missing)

    def is_alive(self) -> bool:
        return all(each.is_alive() for each in self._scorers + self._learners)

    def prepare_to_stop(self) -> None:
        """Soon give up on busy models, while the lessons that wait can still be answered."""
        self._retries_end = time.monotonic() + _LESSON_SECONDS_AT_STOP

    def stop(self) -> None:
        self.refits.stop()
        deadline = time.monotonic() + DEFAULT_DEADLINE
        for each in self._scorers + self._learners:
            each.stop(max(deadline - time.monotonic(), 0))

    def user_named(self, name: str | None) -> str | None:
        """Check a client's name and return it as we spell it, or None if there is one model."""
        return name_of(name) if name is not None and self.users else None

    async def judge(
        self,
        user: str | None,
        contents: Sequence[Content],
        seconds: float,
        *,
        unsure_below: float | None = None,
        is_recorded: bool = True,
    ) -> list[Judgement | InputError]:
        """Score messages or texts within a time. Any failure is logged before it is raised."""
        since = time.monotonic()
        try:
            async with _time_limit(seconds):
                user = await self._stored_name(user)
                job = Job(Score(unsure_below), self._db_of(user), contents)
                scored: Verdicts = await self._send_until_answered(job, self._scorer_for)
        except Exception as error:
            self._failure_log.report(error, "mail passes unscored", user)
            if is_recorded:
                self.metrics.unscored.inc(len(contents))
            raise
        self._failure_log.clear(user)
        self._note_site(scored.is_site_missing)
        self.metrics.seconds.observe(time.monotonic() - since)
        for content, each in zip(contents, scored.results, strict=True):
            if isinstance(each, InputError):
                log.warning("%s passes unscored: %s", _name_for_log(content), each)
                self.metrics.unscored.inc()
            elif is_recorded:
                self.metrics.verdict(user, *each)
        return [each if isinstance(each, InputError) else each[1] for each in scored.results]

    async def explain(
        self, user: str | None, content: Content, label: str | None, seconds: float
    ) -> Explanation:
        """Explain a verdict. A learner does it, so that no mail waits for the wording."""
        async with _time_limit(seconds):
            job = Job(Explain(label), self._db_of(await self._stored_name(user)), [content])
            explained: list[Explanation] = await self._send_until_answered(job, self._learner_for)
        return explained[0]

    async def teach(
        self, user: str | None, contents: Sequence[Content], label: str | None, reason: str
    ) -> Taught:
        """Store lessons after the user's earlier ones, and return once they are on disk.

        A label of None forgets. Any failure is logged before it is raised.
        """
        person = self.users.plain(user) if self.users and user else None
        size = sum(map(len, contents))
        try:
            async with _time_limit(LESSON_SECONDS), self._backlog.turn(person, size):
                user = await self._stored_name(user)
                job = Job(Teach(label, reason), self._db_of(user), contents)
                taught: Taught = await self._send_until_answered(job, self._learner_for)
        except (Exception, asyncio.CancelledError) as error:
            is_failure = isinstance(error, Exception)
            cause = cause_of(error) if is_failure else "the server stopped, or the client left"
            log.error("cannot learn for user=%s: %s", user or "-", cause)
            self.metrics.unlearned.inc(len(contents))
            raise
        for identity, outcome in zip(taught.identities, taught.outcomes, strict=True):
            self.metrics.lesson(user, identity, label, outcome)
        self.refits.note(job.db or self.config.db, taught.summary)
        return taught

    async def problem(self) -> str:
        """Score a message, and say what is wrong if a new user's mail would get no verdict."""
        user = self.user_named(_PROBE_USER)
        try:
            await self.judge(user, [_PROBE], DEFAULT_DEADLINE, is_recorded=False)
        except Exception as error:
            return cause_of(error)
        return cause_of(NoModel.at(self._site)) if self._is_site_missing else ""

    async def _stored_name(self, user: str | None) -> str | None:
        """Find which of a user's addresses has the model. That may ask Redis, so a thread does."""
        if user and self.users and self.users.domains:
            return await asyncio.to_thread(self.users.stored_name, user)
        return user

    async def _send_until_answered(self, job: Job, worker_for: Callable[[Job], WorkerQueue]) -> Any:
        """Return a job's answer. It is sent again while its model is busy, or if its worker dies.

        That is safe for a lesson too, which counts once however often it is taught.
        """
        pause = _FIRST_PAUSE_SECONDS
        deaths = 0
        while True:
            try:
                return await asyncio.wrap_future(worker_for(job).submit(job))
            except Busy:
                if time.monotonic() > self._retries_end:
                    raise Busy("the model is busy, and the server is stopping; try again") from None
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            except WorkerDied:
                deaths += 1
                if deaths == _MOST_DEATHS:
                    raise
                # The mail may be the cause, so read it out of harm's way.
                job = await asyncio.to_thread(jobs.with_documents, job)

    def _scorer_for(self, job: Job) -> WorkerQueue:
        """Choose the scorer that keeps a user's model open, unless another has far less to do."""
        own = self._scorers[self._number_for(job)]
        idlest = min(self._scorers, key=len)
        lead = _LEAD if job.db else 0
        return idlest if len(own) > len(idlest) + lead else own

    def _learner_for(self, job: Job) -> WorkerQueue:
        return self._learners[self._number_for(job)]

    def _number_for(self, job: Job) -> int:
        return hash(job.db) % self.cores

    def _note_site(self, is_missing: bool) -> None:
        """Log that the site model is missing, or that it is back."""
        self._is_site_missing = is_missing
        if is_missing:
            self._site_failure_log.report(NoModel.at(self._site), "new users' mail is unsure")
        else:
            self._site_failure_log.clear()

    def _db_of(self, user: str | None) -> str | None:
        return self.users.db_of(user) if self.users and user else None


@asynccontextmanager
async def _time_limit(seconds: float) -> AsyncIterator[None]:
    """Cancel the block, and raise Busy, if it takes longer."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Busy(
            f"no answer within {seconds:g} s, as the model or the server is busy; try again"
        ) from None


def _name_for_log(content: Content) -> str:
    """Name a message that cannot be read, by its Message-ID if it has one."""
    head = canonical(content[:_NAMED_BYTES]) if isinstance(content, bytes) else b""
    named = fields_of(head, ("message-id",)).get("message-id", [b"a message"])
    return named[0][:200].decode(errors="replace")
