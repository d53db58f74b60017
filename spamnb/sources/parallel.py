"""Work through many items on every core, in order and in bounded memory."""

import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from spamnb.errors import InputError
from spamnb.reading import reader
from spamnb.sources import Item

_CHUNK_ITEMS = 400
_CHUNK_BYTES = 4 << 20
_MOST_WORKERS = 8
_SMALLEST_CHUNK = 64

T = TypeVar("T")
Job = Callable[[list[Item]], list[T | InputError]]
_work: Job[Any]  # in a worker


def mapped(work: Job[T], items: Iterable[Item]) -> Iterator[tuple[Item, T | InputError]]:
    """Pair each item with its result. No SQLite connection may be open if `work` opens one."""
    chunks = _chunks(items)
    opening = list(islice(chunks, 2))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if len(opening) < 2 or not cores or cores < 2:
        for chunk in chain(opening, chunks):
            yield from zip(chunk, work(chunk), strict=True)
        return
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
    from multiprocessing import get_context

    workers = min(cores, _MOST_WORKERS)
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (work,))
    waiting: deque[list[Item]] = deque()
    running: deque[Future[list[T | InputError]]] = deque()
    chunks = _tapered(chain(iter(opening), chunks))
    try:
        while True:
            for chunk in islice(chunks, 3 * workers - len(running)):
                waiting.append(chunk)
                running.append(pool.submit(_do, chunk))
                if _is_oversized(chunk):
                    break
            if not running:
                return
            results = running.popleft().result()
            yield from zip(waiting.popleft(), results, strict=True)
    except BrokenExecutor:
        pass
    finally:
        pool.shutdown(cancel_futures=True)
    # A message killed a worker. This process's reader is slower, but survives such mail.
    for chunk in chain(waiting, chunks):
        yield from zip(chunk, work(chunk), strict=True)


def _size(chunk: list[Item]) -> int:
    return sum(len(item.content) for item in chunk if isinstance(item.content, bytes | str))


def _is_oversized(chunk: list[Item]) -> bool:
    """Too large to keep waiting in memory."""
    return _size(chunk) > 2 * _CHUNK_BYTES


def _chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += _size([item])
        if len(chunk) >= _CHUNK_ITEMS or size >= _CHUNK_BYTES:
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
    rest = list(chain.from_iterable(held))
    while rest:
        count = max(len(rest) // 3, _SMALLEST_CHUNK)
        yield rest[:count]
        del rest[:count]


def _do(chunk: list[Item]) -> list[Any]:
    return _work(chunk)


def _start_worker(work: Job[Any]) -> None:
    """`work` comes by the fork, so whatever it holds is shared and never pickled."""
    import multiprocessing
    import threading

    def die_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    global _work
    _work = work
    gc.freeze()  # or collections would touch, and so copy, every page shared with the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=die_with_parent, daemon=True).start()
    reader.make_expendable()
