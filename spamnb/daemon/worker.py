"""One account's thread: open it, step it for ever, and back off when it fails."""

import ctypes
import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from spamnb import service
from spamnb.config import Config
from spamnb.daemon.account import RETRY_SECONDS, Account
from spamnb.errors import cause_of
from spamnb.journal import health, journal
from spamnb.mailbox import LoginRefused, Mailbox, Unreachable
from spamnb.mailbox.accounts import mailbox_name, open_mailbox
from spamnb.model.model import Model

_TIMEOUT_SECONDS = 0.25  # new mail waits while the daemon waits for another writer
_LONGEST_REST_SECONDS = 30
_LONGEST_REMOTE_REST_SECONDS = 120
_AFTER_REFUSAL_SECONDS = 300
_LONGEST_AFTER_REFUSAL_SECONDS = 6 * 3600

log = logging.getLogger("spamnb")


class Stopped(BaseException):
    """The end was asked for, and no step is half done."""


class Worker(threading.Thread):
    def __init__(
        self, config: Config, upkeep: service.Upkeep, *, prefix: str, sort_unread: bool
    ) -> None:
        super().__init__(daemon=True)
        self.config = config
        self._upkeep = upkeep
        self._prefix = prefix
        self._sort_unread = sort_unread
        self._stopping = threading.Event()
        self._failure_log = service.FailureLog()
        self._mailbox: Mailbox | None = None
        self._failures = self._refusals = 0  # in a row
        self._has_worked_before = False
        self._health = health.HealthFile(Model(config.db).location, mailbox_name(config))
        self.last_heartbeat = time.monotonic()
        self.has_opened = False
        self.refusal: Exception | None = None  # why it has never opened
        self.is_patient = False  # that is no reason to exit

    def stop(self) -> None:
        self._stopping.set()
        if self._mailbox:
            self._mailbox.wake()

    def run(self) -> None:
        service.log_as(self._prefix)
        with suppress(Stopped), closing(self._health):
            while True:
                with self._surviving(), ExitStack() as stack:
                    self._mailbox = mailbox = stack.enter_context(
                        closing(open_mailbox(self.config, self._heartbeat))
                    )
                    stack.enter_context(mailbox.exclusive())
                    config = self.config
                    model = stack.enter_context(
                        Model(config.db, config.scoring, timeout=_TIMEOUT_SECONDS)
                    )
                    path = journal.path_for(model.location, mailbox.name)
                    memory = stack.enter_context(closing(journal.Journal(path)))
                    with memory.reading():
                        self._has_worked_before = bool(memory.get("started"))
                    self._serve(mailbox, memory, model)

    def _serve(self, mailbox: Mailbox, memory: journal.Journal, model: Model) -> None:
        def tend(wait: bool) -> None:
            # Twice, as a run that began before our lessons does not count them.
            for _ in range(2 if wait else 1):
                self._upkeep.start_if_due(model.summary())
                if wait and self._upkeep.is_running():  # leave it room
                    model.release()
                    _return_free_memory()
                while wait and self._upkeep.is_running():
                    self._rest(0.02)

        account = Account(mailbox, memory, model, self.config, tend=tend, heartbeat=self._heartbeat)
        mailbox.wait(0)  # so that it listens before it looks
        account.check_folders()
        self.has_opened = True
        is_started = False
        self._health.show(health.STARTING)
        while not is_started:
            with self._surviving():
                account.start(sort_unread=self._sort_unread)
                is_started = True
        account.say_what_is_missing()
        log.info("watching %s", mailbox.name)
        next_tick = 0.0
        while True:
            with self._surviving(account):
                if time.monotonic() >= next_tick:
                    was_tending = self._upkeep.is_running()
                    next_tick = time.monotonic() + account.tick()
                    if was_tending:
                        tend(False)
                    model.release()
                hinted = mailbox.wait(next_tick - time.monotonic())
                self._heartbeat()
                account.react(hinted)
                if hinted != set():
                    next_tick = min(next_tick, time.monotonic() + account.seconds_to_tick())
                elif time.monotonic() >= next_tick:
                    _return_free_memory()

    @contextmanager
    def _surviving(self, account: Account | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if account:
                account.miss_changes()
            if not self.has_opened:
                self.is_patient = self._is_worth_waiting(error)
                self.refusal = error
                self._rest(0.2)  # the supervisor exits, and says why, if no account has opened
            if self.has_opened or self.config.url:  # a mistyped path should leave nothing behind
                self._health.show(health.FAILING, cause_of(error))
            seconds = self._back_off(error) * random.uniform(0.8, 1.2)
            pause = f"; the next try is in {seconds / 60:.0f} minutes, or at a reload"
            self._failure_log.report(
                error, "mail stays where it is" + pause * isinstance(error, LoginRefused)
            )
            self._rest(seconds)
        else:
            self._health.show(health.CONNECTED)
            self._failures = self._refusals = 0
            self._failure_log.clear()

    def _back_off(self, error: Exception) -> float:
        if isinstance(error, LoginRefused):
            self._refusals += 1
            seconds = _AFTER_REFUSAL_SECONDS * 2.0 ** min(self._refusals - 1, 20)
            return min(seconds, _LONGEST_AFTER_REFUSAL_SECONDS)
        self._failures += 1
        longest = _LONGEST_REMOTE_REST_SECONDS if self.config.url else _LONGEST_REST_SECONDS
        return min(RETRY_SECONDS * 1.5 ** (min(self._failures, 20) - 3), longest)

    def _is_worth_waiting(self, error: Exception) -> bool:
        """systemd would restart us, and so try the login, every few seconds."""
        is_offline = isinstance(error, Unreachable) and self._has_worked_before
        return bool(self.config.url) and (is_offline or service.is_supervised())

    def _heartbeat(self) -> None:
        if self._stopping.is_set():
            raise Stopped
        self.last_heartbeat = time.monotonic()

    def _rest(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._stopping.wait(min(left, 1))
            self._heartbeat()


def _return_free_memory() -> None:
    """glibc would keep each thread's largest batch for ever."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


_LIBC = ctypes.CDLL(None)
