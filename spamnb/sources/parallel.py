"""Work through many items on every core, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, islice
from queue import SimpleQueue
from typing import TypeVar

from spamnb.errors import InputError
from spamnb.reading.worker import Worker
from spamnb.sources import Item

_CHUNK_ITEMS = 400
_CHUNK_BYTES = 2 << 20
_MOST_WAITING_BYTES = 8 << 20  # of one chunk
_MOST_WORKERS = 8
_LAST_SHARE = 4  # the last chunks are this many times smaller

T = TypeVar("T")
Job = Callable[[list[Item]], list[T | InputError]]


def mapped(work: Job[T], items: Iterable[Item]) -> Iterator[tuple[Item, T | InputError]]:
    """Pair each item with its result. No SQLite connection may be open if `work` opens one."""
    chunks = _chunks(items)
    opening = list(islice(chunks, 2))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    answers: Iterator[tuple[list[Item], list[T | InputError] | None]]
    if len(opening) < 2 or not cores or cores < 2:
        answers = ((chunk, None) for chunk in chain(opening, chunks))
    else:
        answers = _from_workers(work, _tapered(chain(opening, chunks)), min(cores, _MOST_WORKERS))
    for chunk, results in answers:
        # This process also redoes a chunk that killed a worker. Its own reading survives such mail.
        yield from zip(chunk, results or work(chunk), strict=True)


def _from_workers(
    work: Job[T], chunks: Iterator[list[Item]], count: int
) -> Iterator[tuple[list[Item], list[T | InputError] | None]]:
    """Yield each chunk with a worker's results, or with None if that worker has died."""
    idle: SimpleQueue[Worker] = SimpleQueue()

    def ask(chunk: list[Item]) -> list[T | InputError] | None:
        worker = idle.get()
        results: list[T | InputError] | None = worker.ask(chunk)
        idle.put(worker)
        return results

    with ExitStack() as stack:
        for _ in range(count):
            worker = Worker(work)
            stack.callback(worker.end)
            idle.put(worker)
        threads = ThreadPoolExecutor(count)  # each only waits for a worker
        stack.callback(threads.shutdown, cancel_futures=True)
        pending: deque[tuple[list[Item], Future[list[T | InputError] | None]]] = deque()
        while True:
            for chunk in islice(chunks, 3 * count - len(pending)):
                pending.append((chunk, threads.submit(ask, chunk)))
                if _is_oversized(chunk):
                    break
            if not pending:
                return
            chunk, answer = pending.popleft()
            yield chunk, answer.result()


def _size(item: Item) -> int:
    """Return an item's length, or that of its file if it has yet to be read."""
    if item.content is None:
        with suppress(OSError):  # which whoever reads it will report
            return os.path.getsize(item.source)
    return len(item.content) if isinstance(item.content, bytes | str) else 0


def _is_oversized(chunk: list[Item]) -> bool:
    """Say whether it is too large to keep waiting in memory."""
    return sum(_size(item) for item in chunk if item.content is not None) > _MOST_WAITING_BYTES


def _chunks(items: Iterable[Item], share: int = 1) -> Iterator[list[Item]]:
    """Cut items into chunks of about equal work, by their number and their size."""
    chunk: list[Item] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += _size(item)
        if share * len(chunk) >= _CHUNK_ITEMS or share * size >= _CHUNK_BYTES:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def _tapered(chunks: Iterator[list[Item]]) -> Iterator[list[Item]]:
    """Cut the last chunks small, so that the workers finish together."""
    held: deque[list[Item]] = deque()
    for chunk in chunks:
        held.append(chunk)
        most_held = 0 if _is_oversized(chunk) else 2
        while len(held) > most_held:
            yield held.popleft()
    yield from _chunks(chain.from_iterable(held), _LAST_SHARE)
