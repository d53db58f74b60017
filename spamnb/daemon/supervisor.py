"""The daemon's life: start each account, answer signals and systemd, reload, and stop."""

import logging
import queue
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress

from spamnb.config import Config
from spamnb.daemon.thread import AccountThread
from spamnb.errors import SpamnbError, cause_of
from spamnb.mailbox import planning
from spamnb.mailbox.accounts import open_mailbox
from spamnb.reading import contained
from spamnb.service import systemd
from spamnb.service.upkeep import Upkeep

_STUCK_SECONDS = 60  # without a heartbeat
_STOP_SECONDS = 20

log = logging.getLogger("spamnb")


class Supervisor:
    def __init__(self, load: Callable[[], list[Config]], *, sort_unread: bool) -> None:
        self._load = load
        self._sort_unread = sort_unread
        self._threads: list[AccountThread] = []
        self._upkeeps: dict[str, Upkeep] = {}  # one for each model
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.put(number))
        try:
            contained.start_worker()
            self._start(self._load())
            self._await_opening()
            systemd.notify("READY=1")
            while self._next_signal() == signal.SIGHUP:
                self._reload()
            systemd.notify("STOPPING=1")
        finally:
            self._stop()
        log.info("stopped")

    def _start(self, accounts: list[Config]) -> None:
        self._upkeeps = {account.db: Upkeep(account) for account in reversed(accounts)}
        self._threads = [
            AccountThread(
                account,
                self._upkeeps[account.db],
                prefix=account.name if len(accounts) > 1 else "",
                sort_unread=self._sort_unread,
            )
            for account in accounts
        ]
        for thread in self._threads:
            thread.start()

    def _await_opening(self) -> None:
        """Wait until one account has opened. If none can, the owner should hear it at once."""
        while self._signals.empty():
            if any(thread.has_opened or thread.keeps_trying for thread in self._threads):
                return
            refusals = [thread.refusal for thread in self._threads if thread.refusal]
            if len(refusals) == len(self._threads):
                raise SpamnbError("; ".join(map(cause_of, refusals)))
            time.sleep(0.005)

    def _next_signal(self) -> int:
        while True:
            # One stuck account must not have systemd kill the others.
            if any(time.monotonic() < t.last_heartbeat + _STUCK_SECONDS for t in self._threads):
                systemd.notify("WATCHDOG=1")
            if [t for t in self._threads if t.take_reload_request()]:  # by `setup` or `login`
                return signal.SIGHUP
            with suppress(queue.Empty):
                return self._signals.get(timeout=systemd.heartbeat_seconds())

    def _reload(self) -> None:
        systemd.notify("RELOADING=1")
        try:
            accounts = self._load()
            for account in accounts:
                if account.maildir:  # a server would count one more connection
                    _check_roles(account)
        except SpamnbError as error:
            log.error("%s (the old config stays)", error)
        else:
            self._stop()
            log.info("reloaded the config")
            self._start(accounts)
        systemd.notify("READY=1")

    def _stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.stop()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        for upkeep in self._upkeeps.values():
            upkeep.stop()


def _check_roles(account: Config) -> None:
    """Raise ConfigError if the config does not fit a Maildir's folders."""
    try:
        with closing(open_mailbox(account)) as mailbox:
            listed = mailbox.folders()
    except SpamnbError:
        return  # its thread will say so, and the other accounts need not wait for it
    if listed:
        planning.plan(listed, account)
