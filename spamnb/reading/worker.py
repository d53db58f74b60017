"""A child process that works on mail, and may crash or hang without harm to its parent."""

import gc
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, NoReturn

_MOST_MEMORY = 1 << 30  # more than it starts with

Work = Callable[[Any], Any]
_is_worker = False


class Worker:
    """Answers each request with the result of one function."""

    def __init__(self, work: Work | str) -> None:
        """Fork a child for a function, or start a new Python for a module that calls `serve`.

        A fork is far quicker and smaller, and shares what `work` holds. But it would copy the locks
        of any other thread.
        """
        child_in, requests = os.pipe()
        answers, child_out = os.pipe()
        self._process = None
        if isinstance(work, str):
            command = [sys.executable, "-P", "-m", work]
            self._process = subprocess.Popen(command, stdin=child_in, stdout=child_out)
            self._pid = self._process.pid
        else:
            self._pid = os.fork()
            if not self._pid:
                os.dup2(child_in, 0)
                os.dup2(child_out, 1)
                serve(work)
        os.close(child_in)
        os.close(child_out)
        self._requests = os.fdopen(requests, "wb")
        self._answers = os.fdopen(answers, "rb")

    def ask(self, request: object, timeout: float | None = None) -> Any:
        """Return the answer, or None if the worker has died or taken too long."""
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            _send(request, self._requests)
            poller = select.poll()
            poller.register(self._answers, select.POLLIN)
            if poller.poll(timeout and 1000 * timeout):
                return pickle.load(self._answers)
        return None

    def end(self) -> None:
        with suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
            if self._process:
                self._process.wait()
            else:
                os.waitpid(self._pid, 0)
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()


def is_worker() -> bool:
    """Say whether this process is a worker, whose parent will notice its death."""
    return _is_worker


def serve(work: Work) -> NoReturn:
    """Answer requests until the parent closes the pipe. Any failure ends the process."""
    global _is_worker
    _is_worker = True
    try:
        _detach_from_parent()
        _limit_memory()
        with open(0, "rb") as requests, open(1, "wb") as answers:
            while True:
                _send(work(pickle.load(requests)), answers)
    finally:
        os._exit(0)


def _send(value: object, pipe: BinaryIO) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _detach_from_parent() -> None:
    """Ignore the signals meant for the parent, and let go of its files, sockets and locks."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # or collections would touch, and so copy, every page shared with the parent
    # Replaced and not closed, since an inherited object may yet close its number.
    nothing = os.open(os.devnull, os.O_RDWR)
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            if descriptor > 1:
                os.dup2(nothing, descriptor)


def _limit_memory() -> None:
    with suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * resource.getpagesize() + _MOST_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would hold mail
