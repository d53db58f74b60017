"""One account's thread: open it, run its rounds for ever, and back off when it fails."""

import ctypes
import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from spamnb.config import Config
from spamnb.daemon import reconcile
from spamnb.daemon.account import Account, Stopped, open_account
from spamnb.daemon.failures import MAIL_STAYS, RETRY_SECONDS, Failures
from spamnb.daemon.sync import FIRST, TIMED, Syncer
from spamnb.errors import cause_of
from spamnb.journal import health
from spamnb.mailbox import LoginRefused, Mailbox, Throttled, Unreachable
from spamnb.mailbox.accounts import mailbox_name
from spamnb.model.model import Model
from spamnb.service import systemd
from spamnb.service.log import FailureLog, log_as
from spamnb.service.upkeep import Upkeep

_TIMEOUT_SECONDS = 0.25  # new mail waits while the daemon waits for another writer
_LONGEST_REST_SECONDS = 30
_LONGEST_SERVER_REST_SECONDS = 120
_FIRST_THROTTLED_REST_SECONDS = 4
_LONGEST_THROTTLED_REST_SECONDS = 900
_AFTER_REFUSAL_SECONDS = 300
_LONGEST_AFTER_REFUSAL_SECONDS = 6 * 3600
_LIBC = ctypes.CDLL(None)
log = logging.getLogger("spamnb")


class AccountThread(threading.Thread):
    def __init__(self, config: Config, upkeep: Upkeep, *, prefix: str, sort_unread: bool) -> None:
        super().__init__(daemon=True)
        self._config = config
        self._upkeep = upkeep
        self._prefix = prefix
        self._sort_unread = sort_unread
        self._stopping = threading.Event()
        self._failure_log = FailureLog()
        self._mailbox: Mailbox | None = None
        self._failures = Failures()  # the open account's
        self._failures_in_a_row = 0
        self._refusals_in_a_row = 0
        self._has_worked_before = False
        self._is_upkeep_owed = False  # it was asked for while an earlier run was under way
        self._health = health.HealthFile(Model(config.db).location, mailbox_name(config))
        # For the supervisor
        self.last_heartbeat = time.monotonic()
        self.has_opened = False
        self.refusal: Exception | None = None  # why it has never opened
        self.keeps_trying = False  # that is no reason to exit

    def stop(self) -> None:
        self._stopping.set()
        if self._mailbox:
            self._mailbox.wake()

    def take_reload_request(self) -> bool:
        return self._health.take_reload_request()

    def run(self) -> None:
        log_as(self._prefix)
        with suppress(Stopped), closing(self._health):
            while True:
                with (
                    self._surviving(),
                    open_account(
                        self._config, self._maintain, self._heartbeat, timeout=_TIMEOUT_SECONDS
                    ) as account,
                ):
                    self._watch(account)

    def _watch(self, account: Account) -> None:
        mailbox = account.mailbox
        self._mailbox = mailbox
        self._failures = account.failures
        with account.journal.reading():
            self._has_worked_before = bool(account.journal.get("started"))
        mailbox.wait(0)  # so that it listens before it looks
        reconcile.planned(account)  # raises if the folders and the config do not fit
        self.has_opened = True
        self._health.show(health.STARTING)

        syncer = Syncer(account, sort_unread=self._sort_unread)
        has_started = False
        while not has_started:
            with self._surviving():
                syncer.sync(FIRST)
                has_started = True
        log.info("watching %s", mailbox.name)

        while True:
            with self._surviving(syncer):
                hinted = mailbox.wait(max(syncer.seconds_to_wait(), 0))
                self._heartbeat()
                syncer.react(hinted)
                # This comes last, so that new mail is sorted even if it fails every time.
                if syncer.seconds_to_wait() <= 0:
                    syncer.sync(TIMED)
                    if self._is_upkeep_owed:
                        account.maintain_model(wait=False)
                    account.model.release()  # so that its file may be replaced
                    if hinted == set():
                        _return_free_memory()

    def _maintain(self, model: Model, wait: bool) -> None:
        """Have another process expire and refit the model, if that is due."""
        self._is_upkeep_owed = self._upkeep.is_running() and not wait
        for _ in range(2 if wait else 1):  # a run that began before our lessons does not count them
            self._upkeep.start_if_due(model.summary())
            if wait and self._upkeep.is_running():  # leave it room
                model.release()
                _return_free_memory()
            while wait and self._upkeep.is_running():
                self._rest(0.02)

    @contextmanager
    def _surviving(self, syncer: Syncer | None = None) -> Iterator[None]:
        """Log any failure of the block, and rest before the next try."""
        try:
            yield
        except Exception as error:
            if syncer:
                syncer.has_missed_changes = True
            if not self.has_opened:
                self.keeps_trying = self._is_worth_waiting(error)
                self.refusal = error
                self._rest(0.2)  # the supervisor exits, and says why, if no account has opened
            # A mistyped path should leave nothing behind, but must show beside other accounts.
            if self.has_opened or self._config.url or self._health.has_folder():
                self._health.show(health.FAILING, cause_of(error))
            seconds = self._back_off(error) * random.uniform(0.8, 1.2)
            consequence = MAIL_STAYS
            if isinstance(error, Throttled) and error.seconds:
                seconds = max(error.seconds, 1) * random.uniform(1, 1.1)
                consequence += f"; the next try is in {seconds:.0f} s"
            if isinstance(error, LoginRefused):
                consequence += f"; the next try is in {seconds / 60:.0f} minutes, or at a reload"
            self._failure_log.report(error, consequence)
            self._rest(seconds)
        else:
            problem = self._failures.problem
            self._health.show(health.HINDERED if problem else health.CONNECTED, problem)
            self._failures_in_a_row = 0
            self._refusals_in_a_row = 0
            self._failure_log.clear()

    def _back_off(self, error: Exception) -> float:
        """Count a failure, and return the seconds to rest."""
        if isinstance(error, LoginRefused):
            self._refusals_in_a_row += 1
            seconds = _AFTER_REFUSAL_SECONDS * 2.0 ** min(self._refusals_in_a_row - 1, 20)
            return min(seconds, _LONGEST_AFTER_REFUSAL_SECONDS)
        self._failures_in_a_row += 1
        if isinstance(error, Throttled):
            seconds = _FIRST_THROTTLED_REST_SECONDS * 2.0 ** min(self._failures_in_a_row - 1, 20)
            return min(seconds, _LONGEST_THROTTLED_REST_SECONDS)
        longest = _LONGEST_SERVER_REST_SECONDS if self._config.url else _LONGEST_REST_SECONDS
        return min(RETRY_SECONDS * 1.5 ** (min(self._failures_in_a_row, 20) - 3), longest)

    def _is_worth_waiting(self, error: Exception) -> bool:
        """Say whether to keep trying a server. systemd would restart us every few seconds."""
        is_offline = isinstance(error, Unreachable) and self._has_worked_before
        will_pass = is_offline or isinstance(error, Throttled)
        return bool(self._config.url) and (will_pass or systemd.is_supervised())

    def _heartbeat(self) -> None:
        if self._stopping.is_set():
            raise Stopped
        self._health.touch()
        self.last_heartbeat = time.monotonic()

    def _rest(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._stopping.wait(min(left, 1))
            self._heartbeat()


def _return_free_memory() -> None:
    """Have glibc give back what it would keep for ever: each thread's largest batch."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
