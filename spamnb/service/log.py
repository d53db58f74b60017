"""The log of `watch`, `serve` and `web`: one line for each thing, safe for a terminal."""

import logging
import os
import threading
import time

from spamnb.errors import cause_of, printable

log = logging.getLogger("spamnb")
_thread = threading.local()
_MOST_USERS = 10_000


class _OneLine(logging.Formatter):
    """Formats a record as one printable line, under its thread's account."""

    def format(self, record: logging.LogRecord) -> str:
        record.account = getattr(_thread, "prefix", "")
        return printable(super().format(record))


def log_as(account: str) -> None:
    """Begin this thread's lines with an account's name."""
    _thread.prefix = f"{account}: " if account else ""


def start_logging(*, only_warnings: bool = False) -> None:
    """Log to standard error. Lines carry the time, unless systemd's journal adds its own."""
    handler = logging.StreamHandler()
    layout = "%(account)s%(message)s"
    if "JOURNAL_STREAM" not in os.environ:
        layout = "%(asctime)s " + layout
    handler.setFormatter(_OneLine(layout, "%F %T"))
    logging.raiseExceptions = False  # a full disk under the log must not stop the mail
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.WARNING if only_warnings else logging.INFO)


class FailureLog:
    """Logs a lasting failure once a minute, not once a message."""

    def __init__(self) -> None:
        self._last: dict[str | None, tuple[str, float]] = {}  # for each user: the cause, and when

    def report(self, error: Exception, consequence: str, user: str | None = None) -> None:
        """Log a failure, unless it is the same as the user's last and that was just logged."""
        cause = cause_of(error)
        last_cause, logged_at = self._last.get(user, ("", 0.0))
        if cause != last_cause or time.monotonic() > logged_at + 60:
            if len(self._last) >= _MOST_USERS:
                self._last.clear()
            self._last[user] = cause, time.monotonic()
            log.error("%s (%s)", cause, consequence)

    def clear(self, user: str | None = None) -> None:
        """Note a success, and log it if it ends a failure."""
        if self._last.pop(user, None):
            log.info("working again%s", f" for user={user}" if user else "")
