"""Have the reader parse the next batch of a burst, while this thread sorts the present one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from spamnb.journal.cache import MessageCache

T = TypeVar("T")


def shelves(
    batches: Iterable[T], shelve: Callable[[T], MessageCache]
) -> Iterator[tuple[T, MessageCache]]:
    """Pair each batch with its cache. Parsing is half the work of sorting."""
    held = None
    with ThreadPoolExecutor(1) as waiter:  # a single batch starts no thread
        for batch in batches:
            cache = shelve(batch)
            if held:
                cache.parse_meanwhile(waiter)
                yield held
            held = batch, cache
        if held:
            yield held
