"""The daemon's life: start, loop, reload and stop."""

import fcntl
import logging
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from spamnb import service
from spamnb.config import Config
from spamnb.daemon import journal, policy
from spamnb.daemon.events import Hints
from spamnb.daemon.layout import Layout, label_of, root_of
from spamnb.daemon.scanner import BATCH, Scanner
from spamnb.daemon.sorter import RETRY_SECONDS, Sorter
from spamnb.errors import SpamnbError
from spamnb.model.handle import Model

_RESCAN_SECONDS, _FULL_RESCAN_SECONDS = 60, 6 * 3600
_PATIENCE = 0.25  # new mail waits while the daemon waits for another writer

log = logging.getLogger("spamnb")


class _Stopped(BaseException):
    """A signal asked for the end, and no step is half done."""


def watch(
    path: str, load: Callable[[], Config], *, once: bool, dry_run: bool, sort_unread: bool
) -> bool:
    """Run until stopped, and return whether all the work was done."""
    config = load()
    layout = Layout(root_of(path), config)
    with ExitStack() as stack:
        model = stack.enter_context(
            Model(config.db, config.scoring, patience=60 if once else _PATIENCE)
        )
        where = journal.path_for(model.location, layout.root)
        if dry_run:
            model = stack.enter_context(model.scratch_copy())
        else:
            stack.enter_context(_exclusive(layout.directory(layout.inbox.path)))
        memory = stack.enter_context(closing(journal.Journal(where, scratch=dry_run)))
        watcher = _Watcher(Sorter(layout, memory, model, config, dry_run=dry_run), load)
        stack.callback(watcher.stop)
        try:
            return watcher.once(sort_unread) if once or dry_run else watcher.forever(sort_unread)
        except _Stopped:
            service.notify("STOPPING=1")
            log.info("stopped")
            return True


@contextmanager
def _exclusive(inbox: str) -> Iterator[None]:
    """Lock the directory itself, which holds whatever model or account a rival daemon uses."""
    descriptor = os.open(inbox, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise SpamnbError(
                f"another spamnb is already watching {inbox}; stop that one first"
            ) from error
        except OSError as error:
            log.warning("cannot lock %s (%s); take care to run only one daemon", inbox, error)
        yield
    finally:
        os.close(descriptor)


class _Watcher:
    def __init__(self, sorter: Sorter, load: Callable[[], Config]) -> None:
        self._sorter, self._load = sorter, load
        self._scanner = Scanner(sorter, self._pulse)
        self._hints, self._upkeep = Hints(sorter.layout.root), service.Upkeep(sorter.config)
        self._signals: set[int] = set()
        self._is_started, self._last_pulse, self._complaints = False, 0.0, service.Complaints()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)

    def once(self, sort_unread: bool) -> bool:
        self._start(sort_unread)
        self._sorter.has_failed = False  # whatever failed is tried again now
        self._scanner.resume(hold=0)
        self._say_what_is_missing()
        self._tend_model(wait=True)
        return not self._sorter.has_failed

    def forever(self, sort_unread: bool) -> bool:
        self._observe()
        service.notify("READY=1")
        rescan = full_rescan = resume = 0.0
        while True:
            self._pulse()
            try:
                now = time.monotonic()
                if signal.SIGHUP in self._signals:
                    self._reload()
                if not self._is_started:
                    self._start(sort_unread)
                    self._say_what_is_missing()
                    log.info("watching %s", self._sorter.layout.root)
                    rescan, full_rescan = now + _RESCAN_SECONDS, now + _FULL_RESCAN_SECONDS
                elif now >= rescan or self._hints.wants_rescan:
                    self._rescan(everything=now >= full_rescan)
                    rescan = now + (_RESCAN_SECONDS if self._hints.is_alive() else 5)
                    full_rescan = now + _FULL_RESCAN_SECONDS if now >= full_rescan else full_rescan
                elif not self._hints.is_alive():
                    rescan = min(rescan, now + 1)
                if now >= resume:
                    self._resume()
                    resume = now + min(RETRY_SECONDS, policy.HOLD_SECONDS)
                self._react(
                    min(service.heartbeat_seconds(), min(resume, rescan) - time.monotonic())
                )
                self._complaints.clear()
            except Exception as error:
                self._complaints.report(error, "mail stays where it is")
                rescan = full_rescan = 0
                self._rest(RETRY_SECONDS)

    def stop(self) -> None:
        self._hints.stop()
        self._upkeep.stop()

    def _start(self, sort_unread: bool) -> None:
        sorter = self._sorter
        self._look_at_folders(create=True)
        self._describe()
        with sorter.journal.transaction():
            sorter.journal.put("root", sorter.layout.root)
            sorter.journal.put("inbox", sorter.layout.inbox.path)
            sorter.journal.forget_unreadable()
        self._learn_folders()
        self._tend_model(wait=True)
        self._scanner.scan(catching_up=True, everything=True)
        if sort_unread:
            self._scanner.sort_unread()
        self._scanner.resume()
        self._is_started = True

    def _rescan(self, *, everything: bool) -> None:
        self._hints.wants_rescan = False
        if not self._hints.is_alive():
            log.warning("the file system observer has stopped; starting it again")
            self._observe()
        self._look_at_folders(create=False)  # or it would fight a deletion that is under way
        self._learn_folders()
        self._scanner.scan(catching_up=False, everything=everything)
        self._scanner.teach()
        self._tend_model(wait=False)
        if everything:
            with self._sorter.journal.transaction():
                self._sorter.journal.prune()

    def _resume(self) -> None:
        if self._sorter.has_failed:  # perhaps Junk was deleted
            self._sorter.has_failed = False
            self._look_at_folders(create=True)
        taught = self._sorter.lessons_given
        self._scanner.resume()
        if self._upkeep.is_running() or self._sorter.lessons_given != taught:
            self._tend_model(wait=False)
        # While it is open, a stale write-ahead log would damage a model put in its place.
        self._sorter.model.release()

    def _react(self, timeout: float) -> None:
        if self._hints.is_flooded:
            self._hints.stop()
            while self._scanner.scan(catching_up=False, everything=False) > BATCH:
                self._scanner.teach()
            self._observe()
            self._hints.wants_rescan = True
            return
        hints = self._hints.take(2 * BATCH, timeout)
        if hints := [hint for hint in hints if hint[0] in self._sorter.layout.places]:
            self._sorter.settle(hints, self._scanner.moment())
            if self._sorter.teach_queued():
                self._tend_model(wait=False)

    def _observe(self) -> None:
        try:
            self._hints.start()
        except OSError as error:
            log.error("cannot watch for events (%s); scanning every few seconds instead", error)

    def _look_at_folders(self, *, create: bool) -> None:
        sorter = self._sorter
        with sorter.journal.transaction("DEFERRED"):
            former = (sorter.journal.get("junk") or "").split()
        sorter.layout = Layout(sorter.layout.root, sorter.config, former)
        if create:
            sorter.layout.create_missing(dry_run=sorter.dry_run)
        if (inodes := sorter.layout.junk_inodes()) != former:
            with sorter.journal.transaction():
                sorter.journal.put("junk", " ".join(inodes))

    def _describe(self) -> None:
        layout = self._sorter.layout
        log.info("%s uses %s", layout.root, layout.kind)
        for folder in layout.folders.values():
            label = label_of(folder.place)
            role = f"label {label}" if label and label != "spam" else folder.place
            log.info("folder %s: %s", folder.name, role)

    def _learn_folders(self) -> None:
        sorter = self._sorter
        self._scanner.notice_new_model()
        self._scanner.survey()
        if found := +sorter.found:
            counts = ", ".join(f"{count} {label}" for label, count in sorted(found.items()))
            log.info(
                "%s %s from the folders", "would learn" if sorter.dry_run else "learned", counts
            )
            sorter.found.clear()
            self._tend_model(wait=True)
            self._scanner.notice_new_model()

    def _tend_model(self, *, wait: bool) -> None:
        if self._sorter.dry_run:
            self._sorter.model.refit_if_due()
            return
        try:
            self._upkeep.start_if_due(self._sorter.model.summary())
        except SpamnbError:
            return  # reported as soon as mail or a lesson needs the model
        while wait and self._upkeep.is_running():
            self._rest(0.02)

    def _say_what_is_missing(self) -> None:
        try:
            if needs := self._sorter.model.shortfall():
                log.info("nothing is moved until the model has %s", needs)
        except SpamnbError as error:
            log.error("%s (mail stays where it is)", error)
            self._sorter.has_failed = True

    def _reload(self) -> None:
        self._signals.discard(signal.SIGHUP)
        service.notify("RELOADING=1")
        try:
            config = self._load()
            if config.db != self._sorter.config.db:
                raise SpamnbError("db has changed; restart the daemon to use another model")
            Layout(self._sorter.layout.root, config)
            self._sorter.config, self._sorter.model.scoring = config, config.scoring
            self._upkeep.config, self._is_started = config, False
            log.info("reloaded the config")
        except SpamnbError as error:
            log.error("%s (the old config stays)", error)
        service.notify("READY=1")

    def _on_signal(self, number: int, _: object) -> None:
        self._signals.add(number)
        self._hints.wake()

    def _pulse(self) -> None:
        if self._signals & {signal.SIGTERM, signal.SIGINT}:
            raise _Stopped
        if time.monotonic() - self._last_pulse > service.heartbeat_seconds() / 2:
            self._last_pulse = time.monotonic()
            service.notify("WATCHDOG=1")

    def _rest(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._pulse()
            time.sleep(min(left, 0.1))
