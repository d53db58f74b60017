"""Keep a slow result up to date without making a page wait for it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

_HEAD_START_SECONDS = 0.3

T = TypeVar("T")


class Background(Generic[T]):
    """Gives the last result while it works out the next. Work that fails leaves the last."""

    def __init__(self, first: T) -> None:
        self._result = first
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)
        self._seconds = 0.0  # of the processor's, that the last work took
        self._version: object = None
        self._pending: Future[None] = Future()

    def latest(self, version: object, work: Callable[[], T], timeout: float = 0) -> T:
        """Start `work` if `version` is a new one, and give it so many seconds to finish.

        Work that took longer last time is not waited for. It lets the page go first instead.
        """
        with self._lock:
            if version == self._version:
                return self._result
            self._version = version
            self._pending.cancel()
            is_slow = self._seconds > timeout
            delay = _HEAD_START_SECONDS if is_slow else 0
            pending = self._pending = self._worker.submit(self._keep, work, delay)
        wait([pending], 0 if is_slow else timeout)
        return self._result

    def _keep(self, work: Callable[[], T], delay: float) -> None:
        time.sleep(delay)
        began = time.thread_time()
        self._result = work()
        self._seconds = time.thread_time() - began
