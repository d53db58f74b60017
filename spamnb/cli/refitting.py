"""The refit that follows a command's lessons, for which a mail client may be waiting."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress

from spamnb.journal.journal import folder_for
from spamnb.model.model import Model
from spamnb.service.upkeep import start_upkeep


def refit_without_delay(model: Model, db: str) -> None:
    """Refit if lessons call for it: a small model now, and a large one in the background."""
    summary = model.summary()
    if summary.is_small():
        model.refit_if_due()
    elif summary.refit_is_due() or summary.is_tilted():
        _start_detached_refit(db, folder_for(model.location))


def _start_detached_refit(db: str, journals: str) -> None:
    """Refit in a process that outlives this one.

    It inherits a lock on the folder of the model's journals, so each model has one at most.
    """
    import fcntl

    with suppress(BlockingIOError), ExitStack() as stack:
        inherited = []
        with suppress(FileNotFoundError, PermissionError):
            os.makedirs(journals, 0o700, exist_ok=True)
            lock = os.open(journals, os.O_RDONLY)
            inherited.append(lock)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        start_upkeep(
            db, sys.maxsize, stderr=subprocess.DEVNULL, pass_fds=inherited, start_new_session=True
        )


def wait_for_detached_refit(journals: str) -> None:
    """Return once the model whose journals are in this folder has no refit in the background."""
    import fcntl

    with suppress(FileNotFoundError), ExitStack() as stack:
        lock = os.open(journals, os.O_RDONLY)
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
