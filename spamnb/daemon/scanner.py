"""Catch up with whatever happened unseen: on start, after lost events, and now and then."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from spamnb.daemon import mailfiles, policy
from spamnb.daemon.layout import Layout
from spamnb.daemon.policy import Moment
from spamnb.daemon.roles import LABEL
from spamnb.daemon.sorter import Sorter
from spamnb.errors import SpamnbError

BATCH = 250

log = logging.getLogger("spamnb")

T = TypeVar("T")


class Scanner:
    def __init__(self, sorter: Sorter, pulse: Callable[[], None]) -> None:
        """`pulse` is called between batches, and may raise to stop the work."""
        self._sorter, self._journal, self._pulse = sorter, sorter.journal, pulse
        self._started = 0.0
        self._stamps: dict[str, list[int]] = {}

    def moment(self) -> Moment:
        config = self._sorter.config
        return Moment(time.time(), self._started, ripening=config.infer_after_days * 86400)

    def survey(self) -> None:
        """Learn from the folders not seen before in their present role."""
        sorter, layout = self._sorter, self._sorter.layout
        with self._journal.transaction():
            self._started = float(self._journal.get("started") or time.time())
            is_first = self._journal.get("surveyed") != "yes"
            self._journal.put("started", str(self._started))
            seen = self._journal.surveyed()
        pending = [f for f in layout.watched() if seen.get(f.path) != f.place]
        for folder in pending:
            # A plain folder made since is the user's doing, and what moves into it is no find.
            if is_first or folder.path in seen or LABEL in folder.place:
                with self._journal.transaction():
                    self._journal.clear_folder(folder.path)
                    paths = mailfiles.differences(self._journal, layout, folder.path)[0][::-1]
                for number, batch in enumerate(self._batches(paths)):
                    learns = number * BATCH < sorter.config.max_messages // 4
                    moment = self.moment()._replace(survey=True, learns=learns)
                    sorter.settle([(folder.path, path) for path in batch], moment)
                    if number % 4 == 3:
                        self.teach()
            with self._journal.transaction():
                self._journal.mark_surveyed(folder.path, folder.place)
        with self._journal.transaction():
            self._journal.put("surveyed", "yes")
        self.teach()

    def notice_new_model(self) -> None:
        """If the model was deleted or replaced, what it was taught must be taught again."""
        try:
            name = self._sorter.model.name()
        except SpamnbError:
            return
        with self._journal.transaction():
            if self._journal.get("model") not in (None, "", name):
                log.info("the model is a new one, so the folders will be learned again")
                self._journal.forget_lessons()
                self._journal.put("surveyed", "no")
            self._journal.put("model", name)

    def scan(self, *, catching_up: bool, everything: bool) -> int:
        """Return how many files arrived. They go first, so a renamed file need not be read."""
        layout, departures, count = self._sorter.layout, [], 0
        with self._journal.transaction("DEFERRED"):
            dropped = [folder for folder in self._journal.surveyed() if folder not in layout.places]
        for folder in [*layout.places, *dropped]:
            stamp = _stamp(layout, folder)
            if stamp and stamp == self._stamps.get(folder) and not everything:
                continue
            with self._journal.transaction("DEFERRED"):
                arrived, vanished = mailfiles.differences(self._journal, layout, folder)
            for batch in self._batches(arrived):
                moment = self.moment()._replace(catching_up=catching_up)
                self._sorter.settle([(folder, path) for path in batch], moment)
            count += len(arrived)
            departures.append((folder, vanished, stamp))
        for folder, vanished, stamp in departures:
            for batch in self._batches(vanished):
                self._sorter.settle([(folder, path) for path in batch], self.moment())
            self._stamps[folder] = stamp
        for folder in dropped:
            del self._stamps[folder]
            with self._journal.transaction():
                self._journal.drop_folder(folder)
        return count

    def sort_unread(self) -> None:
        layout = self._sorter.layout
        with self._journal.transaction():
            for identity in self._journal.unscored(layout.inbox.path, policy.UNREADY):
                record = self._journal.record(identity)
                if policy.movable(record, self._journal.copies(identity, layout.places)):
                    self._journal.save(record._replace(state=policy.WAITING))

    def resume(self, *, hold: float = policy.HOLD_SECONDS) -> None:
        """Take up what was waiting for the model, for a retry or for time to pass."""
        moment, places = self.moment(), self._sorter.layout.places
        with self._journal.transaction("DEFERRED"):
            due = self._journal.in_state(policy.MOVING) + self._journal.in_state(policy.WAITING)
            due += self._journal.in_state(policy.HELD, moment.now - hold)
            if self._sorter.config.infer:
                due += self._journal.in_state(policy.RIPENING, moment.now - moment.ripening)
        for batch in self._batches(due):
            with self._journal.transaction("DEFERRED"):
                hints = [copy[:2] for key in batch for copy in self._journal.copies(key, places)]
            self._sorter.settle(hints, self.moment()._replace(hold=hold), batch)
        self.teach()

    def teach(self) -> None:
        while self._sorter.teach_queued():
            self._pulse()

    def _batches(self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        for start in range(0, len(items), BATCH):
            self._pulse()
            yield items[start : start + BATCH]


def _stamp(layout: Layout, folder: str) -> list[int]:
    """Return what changes when a folder does, or nothing if it is too recent to trust."""
    try:
        times = [os.stat(layout.directory(folder, part)).st_ctime_ns for part in ("new", "cur")]
    except OSError:
        return []
    return times if max(times) < time.time_ns() - 2 * 10**9 else []
