"""Start the upkeep of each model that lessons have made due for it, once those lessons pause."""

import time
from typing import NamedTuple

from spamnb.config import Config
from spamnb.model.summary import Summary
from spamnb.service.upkeep import Upkeep, to_keep

# A drag comes as a run of lessons, and the mail client waits for each. A refit between them would
# cost more than they do.
_PAUSE_SECONDS = 1
_LONGEST_RUN_SECONDS = 30  # after which upkeep waits for no pause


class _Run(NamedTuple):
    """When a model had its first and last lessons since it fell due, and how they left it."""

    first: float
    last: float
    summary: Summary

    def is_over(self) -> bool:
        has_paused = time.monotonic() > self.last + _PAUSE_SECONDS
        return has_paused or self.last > self.first + _LONGEST_RUN_SECONDS


class Refits:
    """The models that are due. They take turns, the oldest first.

    One whose upkeep fails is due again at its next lesson, as a model may be gone for good.
    """

    def __init__(self, config: Config) -> None:
        self._most = config.max_messages
        self._upkeep = Upkeep(config)
        self._runs: dict[str, _Run] = {}

    def note(self, db: str, summary: Summary) -> None:
        """Note how a lesson has left a model."""
        now = time.monotonic()
        if to_keep(summary, self._most):
            first = self._runs[db].first if db in self._runs else now
            self._runs[db] = _Run(first, now, summary)
        else:
            self._runs.pop(db, None)

    def start_next(self) -> None:
        """Start the next model's upkeep, unless one is running. Call it often."""
        if self._upkeep.is_running():
            return
        due = (db for db, run in self._runs.items() if run.is_over())
        if db := next((db for db in due if not self._upkeep.is_put_off(db)), None):
            self._upkeep.start_if_due(self._runs.pop(db).summary, db)

    def stop(self) -> None:
        self._upkeep.stop()
