"""Cut long work into pieces."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def sliced(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items, of which the last may be shorter.

    >>> list(sliced(range(5), 2))
    [[0, 1], [2, 3], [4]]
    """
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])
