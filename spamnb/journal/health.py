"""Whether an account's daemon is running, and sorting its mail.

It holds a lock on a small file for as long as it lives, so a crash cannot leave it looking alive.
It touches the file as it works, so one that hangs does not look well either.
"""

import fcntl
import json
import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from spamnb.journal import journal
from spamnb.store.database import make_private_folder

STARTING = "starting"
CONNECTED = "connected"
FAILING = "failing"
HINDERED = "hindered"  # connected, but the model or a folder fails
STUCK = "stuck"
STOPPED = "stopped"

_TOUCH_SECONDS = 30
_STUCK_SECONDS = 600


class Health(NamedTuple):
    """The state of an account's daemon, when that began, and why if it is failing."""

    state: str = STOPPED
    since: float | None = None
    problem: str = ""

    @property
    def is_connected(self) -> bool:
        return self.state == CONNECTED

    @property
    def is_sorting(self) -> bool:
        return self.state in (STARTING, CONNECTED)

    def in_words(self) -> str:
        """Complete the sentence "The account is ..."."""
        since = f" since {datetime.fromtimestamp(self.since):%Y-%m-%d %H:%M}" if self.since else ""
        if self.state == STARTING:
            return f"catching up{since}"
        if self.state == CONNECTED:
            return f"connected{since}"
        if self.state == FAILING:
            return f"not connected{since}: {self.problem}"
        if self.state == HINDERED:
            return f"held up{since}: {self.problem}"
        if self.state == STUCK:
            return f"stuck{since}: restart spamnb watch"
        return f"not being watched{since}"


def watched(model: str) -> list[str]:
    """Name the mailboxes that a daemon is watching or trying to, with this model."""
    names = []
    for path in sorted(Path(journal.folder_for(model)).glob("*.health")):
        with suppress(OSError, ValueError, IndexError):
            names.append(json.loads(path.read_text().split("\n")[1]))
    return [name for name in names if isinstance(name, str) and read(model, name).state != STOPPED]


def read(model: str, mailbox: str) -> Health:
    """Return an account's health."""
    return read_file(_path(model, mailbox))


def read_file(path: str) -> Health:
    """Return the health that a file shows. Unless a daemon holds its lock, that is stopped."""
    with suppress(OSError, ValueError, TypeError), open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            touched = os.fstat(file.fileno()).st_mtime
            if time.time() > touched + _STUCK_SECONDS:
                return Health(STUCK, touched)
            return Health(*json.loads(file.readline()))
        last = Health(*json.loads(file.readline()))
        return last if last.state == STOPPED else Health()
    return Health()


def request_reload(model: str, mailbox: str) -> bool:
    """Ask the daemon that watches a mailbox to reload, and return whether there is one.

    It is asked by a file, since in a container its process id would be someone else's here.
    """
    if read(model, mailbox).state == STOPPED:
        return False
    os.close(os.open(_path(model, mailbox, ".reload"), os.O_WRONLY | os.O_CREAT, 0o600))
    return True


class HealthFile:
    """The file in which a daemon shows its health. Nothing that fails here may stop the mail."""

    def __init__(self, model: str, mailbox: str) -> None:
        self._path = _path(model, mailbox)
        self._request_path = _path(model, mailbox, ".reload")
        self._last = ("", "")
        self._touched = 0.0
        self._descriptor: int | None = None
        self._mailbox = mailbox

    def show(self, state: str, problem: str = "") -> None:
        """Write the state, if it has changed."""
        if (state, problem) != self._last:
            with suppress(OSError):
                line = json.dumps(Health(state, time.time(), problem[:1000])) + "\n"
                line += json.dumps(self._mailbox) + "\n"
                os.pwrite(self._locked(), line.encode(), 0)
                self._last = state, problem

    def touch(self) -> None:
        """Show that the daemon is alive. It is cheap enough for every heartbeat."""
        if self._descriptor is not None and abs(time.time() - self._touched) > _TOUCH_SECONDS:
            self._touched = time.time()
            with suppress(OSError):
                os.utime(self._descriptor)

    def take_reload_request(self) -> bool:
        """Say whether `request_reload` has been called since this was last asked."""
        try:
            os.unlink(self._request_path)
        except OSError:
            return False
        return True

    def has_folder(self) -> bool:
        """Say whether any account has used the model, so that showing a state makes no folder."""
        return os.path.isdir(os.path.dirname(self._path))

    def close(self) -> None:
        if self._descriptor is not None:
            self.show(STOPPED)
            os.close(self._descriptor)
            self._descriptor = None

    def _locked(self) -> int:
        """Return the file's descriptor, opening and locking it the first time."""
        if self._descriptor is None:
            make_private_folder(os.path.dirname(self._path))
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:  # a rival daemon's, or for a moment a reader's
                os.close(descriptor)
                raise
            self._descriptor = descriptor
        return self._descriptor


def _path(model: str, mailbox: str, suffix: str = ".health") -> str:
    return journal.path_for(model, mailbox).removesuffix(".db") + suffix
