"""The time of day, watched for jumps. One of unknown size makes every wait start again."""

import json
import logging
import time
from typing import NamedTuple

from spamnb.journal.journal import Journal

_SLACK_SECONDS = 300
_SAVE_SECONDS = 3600

log = logging.getLogger("spamnb")


class ClockMemory(NamedTuple):
    """What is remembered of the clock from one look to the next, across restarts."""

    latest: float = 0
    fell_from: float = 0  # its time before it last jumped back, until it gets there again


def compare(before: ClockMemory, now: float, elapsed: float | None) -> tuple[ClockMemory, bool]:
    """Say if it has jumped. `elapsed` is the true time since the last look, if we were running.

    A jump ahead between two runs cannot be told from a long stop, unless it ends a jump back.

    >>> behind, has_jumped = compare(ClockMemory(9000), now=1000, elapsed=None)
    >>> has_jumped, compare(behind, now=2000, elapsed=None)[1], compare(behind, 9500, None)[1]
    (True, False, True)
    """
    if now < before.latest - _SLACK_SECONDS:
        return ClockMemory(now, max(before.latest, before.fell_from)), True
    if before.fell_from and now >= before.fell_from - _SLACK_SECONDS:
        return ClockMemory(now), True
    has_leapt = elapsed is not None and now - before.latest > elapsed + _SLACK_SECONDS
    return before._replace(latest=now), has_leapt


class Clock:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._memory: ClockMemory | None = None
        self._steady = self._saved = 0.0

    def now(self) -> float:
        now = time.time()
        steady = _steady_time()
        elapsed = None
        if self._memory:
            before = self._memory
            elapsed = steady - self._steady
        else:
            with self._journal.reading():
                before = ClockMemory(*json.loads(self._journal.get("clock") or "[]"))
        memory, has_jumped = compare(before, now, elapsed)
        if has_jumped or now > self._saved + _SAVE_SECONDS:
            with self._journal.transaction():
                self._journal.put("clock", json.dumps(memory))
                if has_jumped and elapsed is not None:
                    self._journal.shift_waits(now - before.latest - elapsed)
                elif has_jumped:
                    self._journal.restart_waits(now)
            self._saved = now
        if has_jumped:
            log.warning("the clock has jumped; no wait is shortened by that")
        self._memory = memory
        self._steady = steady
        return now


def _steady_time() -> float:
    """Return a time that never jumps, and unlike `time.monotonic` goes on during a sleep."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
