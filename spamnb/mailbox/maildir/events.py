"""File system events, boiled down to paths worth a look."""

import os
import queue
from contextlib import suppress
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer

_FLOOD = 600
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.FileClosedEvent,  # from a writer that skips tmp/
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class Hint(NamedTuple):
    """A message file that an event has named."""

    folder: str
    path: str  # new/NAME or cur/NAME
    has_left: bool = False
    was_written: bool = False


class Hints(events.FileSystemEventHandler):
    """Turns watchdog's events into a queue of hints.

    One watch covers the whole tree: a rename between two watches would be held back 500 ms.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._queue: queue.SimpleQueue[list[Hint]] = queue.SimpleQueue()
        self._observer = Observer()
        self.are_incomplete = False  # events were lost, or a directory has changed
        self.is_flooded = False  # the observer was stopped, as events came too fast

    def start(self) -> None:
        self.stop()
        self._observer = Observer()
        self._observer.schedule(self, self._root, recursive=True, event_filter=_WANTED)
        self._observer.start()

    def stop(self) -> None:
        self._observer.stop()
        if self._observer.is_alive():
            self._observer.join(2)
        self._queue = queue.SimpleQueue()
        self.is_flooded = False

    def is_alive(self) -> bool:
        """Say whether the observer has an emitter, and all their threads still run."""
        threads = [self._observer, *self._observer.emitters]
        return len(threads) > 1 and all(thread.is_alive() for thread in threads)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Queue the hints of one event. The observer calls it, from its own thread."""
        if self._queue.qsize() > _FLOOD:
            # An event costs half as much as scoring its message, so a scan is quicker now.
            self.is_flooded = True
            self._observer.stop()
            return
        if event.is_directory or isinstance(event, events.EventsLostEvent):
            self.are_incomplete = True
            self.wake()
            return
        hints = []
        is_leaving = isinstance(event, events.FileDeletedEvent | events.FileMovedEvent)
        was_written = isinstance(event, events.FileClosedEvent)
        for path, has_left in ((event.src_path, is_leaving), (event.dest_path, False)):
            directory, _, name = os.fsdecode(path)[len(self._root) + 1 :].rpartition("/")
            folder, _, part = directory.rpartition("/")
            if part in ("new", "cur") and not name.startswith("."):
                hints.append(Hint(folder, f"{part}/{name}", has_left, was_written))
        if hints:
            self._queue.put(hints)  # together, so that a rename is never seen by halves

    def wake(self) -> None:
        self._queue.put([])

    def take(self, timeout: float) -> list[Hint]:
        """Wait up to `timeout` seconds for hints or for `wake`, and return the hints queued."""
        taken: list[Hint] = []
        with suppress(queue.Empty):
            taken += self._queue.get(timeout=max(timeout, 0))
            while len(taken) < 2 * _FLOOD:
                taken += self._queue.get_nowait()
        return taken
