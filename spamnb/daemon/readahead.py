"""Have the reader parse the next batch of a burst, while this thread sorts the present one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from spamnb.journal.cache import Shelf

T = TypeVar("T")


def shelves(batches: Iterable[T], shelve: Callable[[T], Shelf]) -> Iterator[tuple[T, Shelf]]:
    """Pair each batch with its shelf. Parsing is half the work of sorting."""
    held = None
    with ThreadPoolExecutor(1) as waiter:  # a single batch starts no thread
        for batch in batches:
            shelf = shelve(batch)
            if held:
                shelf.parse_meanwhile(waiter)
                yield held
            held = batch, shelf
        if held:
            yield held
