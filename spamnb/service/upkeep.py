"""Upkeep of a model, which is expiry and a refit, in a process of its own."""

import logging
import os
import subprocess
import sys
import threading
import time
from typing import Any

from spamnb.config import Config
from spamnb.model.model import Model
from spamnb.model.summary import Summary

log = logging.getLogger("spamnb")


def to_keep(summary: Summary, most: int) -> int | None:
    """Return how many messages upkeep should leave, or None if no upkeep is due."""
    if sum(summary.messages) > most:
        return most - most // 20  # so that it is not due again at once
    return most if summary.upkeep_is_due() else None


def start_upkeep(db: str, keep: int, **options: Any) -> subprocess.Popen[bytes]:
    """Start `spamnb expire` on a model, which also refits it. `options` are for Popen."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "spamnb", "expire", "--keep", str(keep)],
        # In the environment, because a command line would show a URL's password.
        env=os.environ | {"SPAMNB_DB": db, "SPAMNB_CONFIG": os.devnull},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        **options,
    )


class Upkeep:
    """Expires and refits in another process, so that no delivery waits and no memory lingers.

    Threads may share one.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._db = ""  # the last process's
        self._not_before: dict[str, float] = {}  # for models whose upkeep failed

    def start_if_due(self, summary: Summary, db: str | None = None) -> None:
        """Start upkeep if it is due, unless one is running or this model's has just failed.

        `db` is the summary's model, if it is not the config's.
        """
        db = db or self._config.db
        keep = to_keep(summary, self._config.max_messages)
        with self._lock:
            if keep and not self.is_running() and not self.is_put_off(db):
                self._not_before.pop(db, None)
                self._db = db
                try:
                    self._process = start_upkeep(db, keep)
                except OSError as error:  # out of processes, memory or descriptors, which may pass
                    self._put_off(f"could not start ({error})")

    def is_put_off(self, db: str) -> bool:
        """Say whether this model's upkeep has failed within the last minute."""
        return time.monotonic() < self._not_before.get(db, 0)

    def is_running(self) -> bool:
        """Say whether upkeep is under way. One that has failed is logged, and put off a minute."""
        with self._lock:
            if not self._process:
                return False
            status = self._process.poll()
            if status is None:
                return True
            self._process = None
            if status != 0:
                self._put_off(f"failed with status {status}")
            return False

    def _put_off(self, failure: str) -> None:
        self._not_before[self._db] = time.monotonic() + 60
        location = Model(self._db).location  # which holds no password
        log.error("upkeep of %s %s; it is put off for a minute or more", location, failure)

    def stop(self) -> None:
        with self._lock:
            if self._process:
                self._process.terminate()
                self._process.wait()
                self._process = None
