"""Parse the next batch of a burst on another core, while this one sorts the present batch."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import TypeVar

from spamnb.daemon.shelf import Shelf
from spamnb.sources.parallel import start_worker
from spamnb.text.document import Document, documents

T = TypeVar("T")


class ReadAhead:
    """Parsing is half the work of sorting. Whatever fails here, the shelf parses by itself."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def shelves(
        self, batches: Iterable[T], shelve: Callable[[T], Shelf]
    ) -> Iterator[tuple[T, Shelf]]:
        """Pair each batch with its shelf. A single batch starts no process."""
        held = None
        for batch in batches:
            shelf = shelve(batch)
            if held:
                shelf.parse_elsewhere(self._submit)
                yield held
            held = batch, shelf
        if held:
            yield held

    def stop(self) -> None:
        """Give the memory back, until the next burst."""
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None

    def _submit(self, raws: list[bytes]) -> Future[list[Document]] | None:
        with suppress(OSError, RuntimeError):  # no semaphores in a sandbox, or the process died
            if (os.cpu_count() or 1) > 1:
                # Spawned, because a fork would copy other threads' locks and open databases.
                self._pool = self._pool or ProcessPoolExecutor(
                    1, get_context("spawn"), start_worker
                )
                return self._pool.submit(documents, raws)
        return None
