"""What `watch` and `serve` share: the log, systemd's protocol, and upkeep in the background."""

import logging
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

from spamnb.config import Config
from spamnb.errors import SpamnbError, printable
from spamnb.model.summary import Summary

log = logging.getLogger("spamnb")


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    is_timed = "JOURNAL_STREAM" in os.environ
    handler.setFormatter(
        _OneLine("%(message)s" if is_timed else "%(asctime)s %(message)s", "%F %T")
    )
    logging.raiseExceptions = False  # a full disk under the log must not stop the mail
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.INFO)


class Complaints:
    """Logs a lasting failure once a minute, not once a message."""

    def __init__(self) -> None:
        self._last, self._when = "", 0.0

    def report(self, error: Exception, consequence: str) -> None:
        cause = (
            str(error) if isinstance(error, SpamnbError | OSError) else f"internal error: {error!r}"
        )
        if cause != self._last or time.monotonic() > self._when + 60:
            self._last, self._when = cause, time.monotonic()
            log.error("%s (%s)", cause, consequence)

    def clear(self) -> None:
        if self._last:
            self._last = ""
            log.info("working again")


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(
                state.encode(),
                socket.MSG_DONTWAIT,
                "\0" + address[1:] if address[0] == "@" else address,
            )


def heartbeat_seconds() -> float:
    return min(5, int(os.environ.get("WATCHDOG_USEC") or 10**9) / 3e6)


class Upkeep:
    """Expires and refits in another process, so that no delivery waits and no memory lingers."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._process: subprocess.Popen[bytes] | None = None
        self._not_before = 0.0

    def start_if_due(self, summary: Summary) -> None:
        most = self.config.max_messages
        is_full = sum(summary.messages) > most
        if (
            not self.is_running()
            and time.monotonic() >= self._not_before
            and (is_full or summary.refit_is_due())
        ):
            keep = most - most // 20 if is_full else most
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spamnb", "expire", "--keep", str(keep)],
                # In the environment, because a command line would show a URL's password.
                env=os.environ | {"SPAMNB_DB": self.config.db, "SPAMNB_CONFIG": os.devnull},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )

    def is_running(self) -> bool:
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            if status:
                self._not_before = time.monotonic() + 60
                log.error(
                    "upkeep of the model failed with status %d; it will be tried again", status
                )
        return self._process is not None

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
