"""Work through many items on every core, in order and in bounded memory."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from spamnb.config import Scoring
from spamnb.errors import InputError, SpamnbError
from spamnb.model.handle import Model
from spamnb.model.scoring import Judgement
from spamnb.sources import Item, files
from spamnb.text.bag import bag_of
from spamnb.text.document import Content, Document, document_of, tokens_of

_CHUNK_ITEMS, _CHUNK_BYTES, _MOST_WORKERS = 250, 4 << 20, 8

T = TypeVar("T")
Work = Callable[[list[Item]], list[T | InputError]]


def documents(chunk: list[Item]) -> list[Document | InputError]:
    return [_attempt(item, lambda content: document_of(content, item.repeat)) for item in chunk]  # noqa: B023


def judgements(db: str, scoring: Scoring, chunk: list[Item]) -> list[Judgement | InputError]:
    with Model(db, scoring) as model:
        return judge(model, chunk)


def judge(model: Model, chunk: list[Item]) -> list[Judgement | InputError]:
    bags = [_attempt(item, lambda content: bag_of(tokens_of(content))) for item in chunk]
    is_text = any(isinstance(item.content, str) for item in chunk)
    judged = iter(model.judge([b for b in bags if not isinstance(b, InputError)], is_text=is_text))
    return [bag if isinstance(bag, InputError) else next(judged) for bag in bags]


def _attempt(item: Item, convert: Callable[[Content], T]) -> T | InputError:
    try:
        return convert(files.load(item))
    except InputError as error:
        return error
    except SpamnbError:
        raise
    except Exception as error:  # one message must not stop the rest
        return InputError(f"cannot be parsed ({error!r}); please report this")


def mapped(work: Work[T], items: Iterable[Item]) -> Iterator[tuple[Item, T | InputError]]:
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
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker)
    running: deque[tuple[list[Item], Future[list[T | InputError]]]] = deque()
    chunks = chain(iter(opening), chunks)
    try:
        while True:
            for chunk in islice(chunks, 3 * workers - len(running)):
                running.append((chunk, pool.submit(work, chunk)))
                if _size(chunk) > 2 * _CHUNK_BYTES:
                    break
            if not running:
                return
            chunk, future = running.popleft()
            yield from zip(chunk, future.result(), strict=True)
    except BrokenExecutor as error:
        raise SpamnbError("a worker was killed, perhaps for want of memory; try again") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _size(chunk: list[Item]) -> int:
    return sum(len(item.content) for item in chunk if isinstance(item.content, bytes | str))


def _chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += _size([item])
        if len(chunk) >= _CHUNK_ITEMS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _start_worker() -> None:
    import multiprocessing
    import threading

    def die_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=die_with_parent, daemon=True).start()
