"""Say when to believe events, and when to scan instead."""

import logging
import os
import time

from spamnb.mailbox.maildir.events import Hint, Hints

_RESCAN_SECONDS = 60
_POLL_SECONDS = 5  # between scans, while events cannot be had
_FULL_RESCAN_SECONDS = 6 * 3600

log = logging.getLogger("spamnb")


class Watch:
    """Collects hints by folder, and says when a scan is due.

    Events are only hints. An *epoch* is a stretch of time in which none was lost.
    """

    def __init__(self, root: str) -> None:
        self._hints = Hints(root)
        self.epoch = b""  # empty while there are no events
        self.trusts_times = True  # that a folder whose times are unchanged is unchanged
        self.pending: dict[str, list[Hint]] = {}  # by folder, until taken
        self._is_started = False
        self._is_polling = False  # the observer could not be started
        self._scanned = self._fully_scanned = time.monotonic()

    def wait(self, seconds: float) -> set[str] | None:
        """Return the folders with hints, or None if a new epoch has begun."""
        idle = time.monotonic() - self._scanned
        if self._hints.is_flooded or not self._is_started:
            self._observe()
        elif not self._hints.is_alive() and (not self._is_polling or idle > _POLL_SECONDS):
            if not self._is_polling:
                log.warning("the file system observer has stopped; starting it again")
            self._observe()
        elif idle < _RESCAN_SECONDS:
            hints = self._hints.take(seconds)
            if not self._hints.are_incomplete:
                for hint in hints:
                    self.pending.setdefault(hint.folder, []).append(hint)
                return {hint.folder for hint in hints}
        self._begin_epoch()
        return None

    def wake(self) -> None:
        self._hints.wake()

    def stop(self) -> None:
        """Stop observing. The next wait starts afresh."""
        self._hints.stop()
        self._is_started = False
        self.epoch = b""

    def _observe(self) -> None:
        """Start the observer anew, or fall back to polling."""
        self._is_started = True
        try:
            self._hints.start()
            self._is_polling = False
        except OSError as error:
            if not self._is_polling:
                log.error("cannot watch for events (%s); scanning every few seconds instead", error)
            self._is_polling = True

    def _begin_epoch(self) -> None:
        """Forget the hints that a scan will make up for, and decide how thorough it must be."""
        self._hints.are_incomplete = False
        self._scanned = time.monotonic()
        self.epoch = b"" if self._is_polling else os.urandom(8).hex().encode()
        # A scan cannot see that a file was rewritten, so those hints are kept.
        written = {f: [h for h in hints if h.was_written] for f, hints in self.pending.items()}
        self.pending = {folder: hints[-100:] for folder, hints in written.items() if hints}
        self.trusts_times = self._scanned - self._fully_scanned < _FULL_RESCAN_SECONDS
        if not self.trusts_times:
            self._fully_scanned = self._scanned
