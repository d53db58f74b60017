"""Read mail in a child process, so that a message which kills or hangs the reader fails alone.

The limits in text/ keep every known input quick. This is for the unknown one.
"""

import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NoReturn, TypeVar

from spamnb.errors import InputError, SpamnbError
from spamnb.reading import document
from spamnb.reading.document import Content, Document
from spamnb.text import tokenizer

# Seconds of processor time, which a busy machine does not stretch. The heaviest mail known takes
# about half of one.
_GROUP_SECONDS = 1
_ALONE_SECONDS = 2
_TIMEOUT_SECONDS = 20  # seconds by the clock, for a child that is stuck without working
_MOST_MEMORY = 1 << 30  # more than it starts with
_GROUP_ITEMS = 64
_GROUP_BYTES = 1 << 20

_ORDINARY = b"Content-Type: text/html\n\n<a style='color:red' href=http://a.org>caf\xe9 b.org</a>"

T = TypeVar("T")


class _Child:
    def __init__(self) -> None:
        """A fork is far quicker and smaller, but would copy the locks of any other thread."""
        (child_in, requests) = os.pipe()
        (answers, child_out) = os.pipe()
        self._process = None
        if threading.active_count() > 1:
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=child_in, stdout=child_out)
        elif not (pid := os.fork()):
            os.dup2(child_in, 0)
            os.dup2(child_out, 1)
            _serve()
        self._pid = self._process.pid if self._process else pid
        os.close(child_in)
        os.close(child_out)
        self._requests = os.fdopen(requests, "wb")
        self._answers = os.fdopen(answers, "rb")

    def ask(self, contents: list[Content]) -> list[Document] | None:
        """Return None if it fails, after which it must be ended."""
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            _send(contents, self._requests)
            (poller := select.poll()).register(self._answers, select.POLLIN)
            if poller.poll(1000 * _TIMEOUT_SECONDS):
                answer: list[Document] | None = pickle.load(self._answers)
                return answer
        return None

    def end(self) -> None:
        with suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
            self._process.wait() if self._process else os.waitpid(self._pid, 0)
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()


_lock = threading.Lock()  # a process has one child, which its threads share
_child: _Child | None = None
_is_expendable = False


def start() -> None:
    """Call it before any thread starts, so that the child can be a fork."""
    global _child
    _child = _child or _Child()


def make_expendable() -> None:
    """This process is a worker whose parent will notice its death, so it needs no child."""
    global _is_expendable
    _is_expendable = True
    _limit_memory()


def groups(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Together is quicker than one by one, but other threads wait for a whole group."""
    group: list[T] = []
    size = 0
    for item in items:
        group.append(item)
        if (size := size + size_of(item)) > _GROUP_BYTES or len(group) == _GROUP_ITEMS:
            yield group
            group = []
            size = 0
    if group:
        yield group


def unnamed(contents: Sequence[Content]) -> list[Document | InputError]:
    """As `document.unnamed`, for one of the `groups`."""
    trimmed = list(map(tokenizer.trimmed_content, contents))
    if not trimmed:
        return []
    if _is_expendable:
        with _time_limit(trimmed):
            try:
                return list(document.unnamed(trimmed))
            except Exception:
                os._exit(1)  # the parent finds the culprit, just as after a crash
    if len(trimmed) > 1 and (together := _ask(trimmed)) is not None:
        return list(together)
    return list(map(_alone, trimmed))


def _alone(content: Content) -> Document | InputError:
    """Blame a message only if a reader that has just read ordinary mail then fails on it."""
    started = time.monotonic()
    if answer := _ask([content]):
        return answer[0]
    was_slow = time.monotonic() > started + _ALONE_SECONDS
    if not _ask([_ORDINARY]):
        raise SpamnbError(
            "cannot read even ordinary mail; check the memory, or install spamnb again"
        )
    if not was_slow and (answer := _ask([content])):  # the child had died of something else
        return answer[0]
    return InputError("it crashes or hangs the reader; please report this")


def _ask(contents: list[Content]) -> list[Document] | None:
    global _child
    with _lock:
        child = _child or _Child()
        answer = None
        try:
            answer = child.ask(contents)
        finally:
            _child = None if answer is None else child
            if answer is None:
                child.end()
        return answer


def _send(value: object, pipe: BinaryIO) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


@contextmanager
def _time_limit(contents: Sequence[Content]) -> Iterator[None]:
    """The timer's signal kills the process, even inside a native library."""
    signal.setitimer(signal.ITIMER_PROF, _GROUP_SECONDS if len(contents) > 1 else _ALONE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _limit_memory() -> None:
    import resource

    with suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * resource.getpagesize() + _MOST_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would hold mail


def _serve() -> NoReturn:
    """It ends when its parent closes the pipe, and by no signal meant for the parent."""
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        gc.freeze()  # no object of the parent's may close a descriptor whose number is reused
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        _limit_memory()
        with open(0, "rb") as requests, open(1, "wb") as answers:
            while True:
                contents = pickle.load(requests)
                with _time_limit(contents):
                    answer = document.unnamed(contents)
                _send(answer, answers)
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()
