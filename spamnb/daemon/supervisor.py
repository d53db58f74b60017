"""The daemon's life: start each account, answer signals and systemd, reload, and stop."""

import logging
import queue
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from spamnb import service
from spamnb.config import Config
from spamnb.daemon.account import Account
from spamnb.daemon.logbook import Voice
from spamnb.daemon.worker import Stopped, Worker
from spamnb.errors import SpamnbError, cause_of
from spamnb.journal import journal
from spamnb.mailbox import planning
from spamnb.mailbox.accounts import open_mailbox
from spamnb.mailbox.recording import RecordingMailbox
from spamnb.model.admin.exchange import scratch_copy
from spamnb.model.admin.expiry import expire
from spamnb.model.model import Model
from spamnb.reading import contained

_STUCK_SECONDS = 60  # without a heartbeat
_STOP_SECONDS = 20

log = logging.getLogger("spamnb")


class Supervisor:
    def __init__(self, load: Callable[[], list[Config]], *, sort_unread: bool) -> None:
        self._load = load
        self._sort_unread = sort_unread
        self._workers: list[Worker] = []
        self._upkeeps: dict[str, service.Upkeep] = {}  # one for each model
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.put(number))
        try:
            contained.start_worker()
            self._start(self._load())
            self._await_opening()
            service.notify("READY=1")
            while self._next_signal() == signal.SIGHUP:
                self._reload()
            service.notify("STOPPING=1")
        finally:
            self._stop()
        log.info("stopped")

    def _start(self, accounts: list[Config]) -> None:
        self._upkeeps = {account.db: service.Upkeep(account) for account in reversed(accounts)}
        self._workers = [
            Worker(
                account,
                self._upkeeps[account.db],
                prefix=account.name if len(accounts) > 1 else "",
                sort_unread=self._sort_unread,
            )
            for account in accounts
        ]
        for worker in self._workers:
            worker.start()

    def _await_opening(self) -> None:
        """If no account can even be opened, the owner should hear it at once."""
        while (
            not any(w.has_opened or w.is_patient for w in self._workers) and self._signals.empty()
        ):
            if all(refusals := [worker.refusal for worker in self._workers]):
                raise SpamnbError("; ".join(map(cause_of, filter(None, refusals))))
            time.sleep(0.005)

    def _next_signal(self) -> int:
        while True:
            # One stuck account must not have systemd kill the others.
            if any(time.monotonic() < w.last_heartbeat + _STUCK_SECONDS for w in self._workers):
                service.notify("WATCHDOG=1")
            with suppress(queue.Empty):
                return self._signals.get(timeout=service.heartbeat_seconds())

    def _reload(self) -> None:
        service.notify("RELOADING=1")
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
        service.notify("READY=1")

    def _stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.join(max(deadline - time.monotonic(), 0))
        for upkeep in self._upkeeps.values():
            upkeep.stop()


def _check_roles(account: Config) -> None:
    try:
        with closing(open_mailbox(account)) as mailbox:
            listed = mailbox.folders()
    except SpamnbError:
        return  # its worker will say so, and the other accounts need not wait for it
    if listed:
        planning.plan(listed, account)


def run_once(
    accounts: Sequence[Config],
    *,
    is_dry_run: bool,
    sort_unread: bool,
    on_stop: Callable[[], None] = lambda: log.info("stopped"),
) -> bool:
    """Catch up with each account in turn, and return whether all the work was done."""
    is_done = True
    scratch = _ScratchModels() if is_dry_run else None
    contained.start_worker()
    with _stopping_between_steps() as heartbeat:
        for account in accounts:
            service.log_as(account.name if len(accounts) > 1 else "")
            try:
                is_done &= _catch_up(account, scratch, heartbeat, sort_unread=sort_unread)
                heartbeat()
            except Stopped:
                on_stop()
                break
            except Exception as error:
                if len(accounts) == 1:
                    raise
                log.error("%s (mail stays where it is)", cause_of(error))
                is_done = False
    return is_done


@contextmanager
def _stopping_between_steps() -> Iterator[Callable[[], None]]:
    signals: list[int] = []

    def heartbeat() -> None:
        if signals:
            raise Stopped

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            before = signal.signal(number, lambda number, _: signals.append(number))
            stack.callback(signal.signal, number, before)
        yield heartbeat


class _ScratchModels(dict[str, Model]):
    """A dry run's copies, shared between accounts as the real models are."""

    def copy_of(self, model: Model) -> Model:
        if model.location not in self:
            self[model.location] = scratch_copy(model)
        self[model.location].scoring = model.scoring
        return self[model.location]


def _catch_up(
    config: Config,
    scratch: _ScratchModels | None,
    heartbeat: Callable[[], None],
    *,
    sort_unread: bool,
) -> bool:
    is_dry_run = scratch is not None
    with ExitStack() as stack:
        mailbox = stack.enter_context(closing(open_mailbox(config, heartbeat)))
        model = stack.enter_context(Model(config.db, config.scoring, timeout=60))
        path = journal.path_for(model.location, mailbox.name)
        if scratch is not None:
            mailbox = RecordingMailbox(mailbox)
            model = scratch.copy_of(model)
        stack.enter_context(mailbox.exclusive())

        def tend(wait: bool) -> None:
            if wait and (keep := service.to_keep(model.summary(), config.max_messages)):
                if sum(model.summary().messages) > keep:
                    expire(model, keep=keep)
                model.refit_if_due(is_upkeep=True)

        memory = stack.enter_context(closing(journal.Journal(path, scratch=is_dry_run)))
        voice = Voice(is_dry_run=is_dry_run)
        account = Account(
            mailbox, memory, model, config, tend=tend, heartbeat=heartbeat, voice=voice
        )
        account.start(sort_unread=sort_unread)
        account.finish()
        account.say_what_is_missing()
        return not account.has_failed
