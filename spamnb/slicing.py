"""Cut long work into pieces."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def sliced(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """
    >>> list(sliced("abcde", 2))
    ['ab', 'cd', 'e']
    """
    return (items[start : start + size] for start in range(0, len(items), size))
