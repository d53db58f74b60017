"""Keep a slow result up to date without making a page wait for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

T = TypeVar("T")


class Background(Generic[T]):
    """Gives the last result while it works out the next. Work that fails leaves the last."""

    def __init__(self, first: T) -> None:
        self._result = first
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)
        self._version: object = None
        self._pending: Future[None] = Future()

    def latest(self, version: object, work: Callable[[], T], timeout: float = 0) -> T:
        """Start `work` if `version` is a new one, and give it so many seconds to finish."""
        with self._lock:
            if version == self._version:
                return self._result
            self._version = version
            self._pending.cancel()
            pending = self._pending = self._worker.submit(self._keep, work)
        wait([pending], timeout)
        return self._result

    def _keep(self, work: Callable[[], T]) -> None:
        self._result = work()
