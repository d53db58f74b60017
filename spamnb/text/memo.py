"""A cache for functions of what a sender wrote, which `lru_cache` would hold at any length."""

from collections.abc import Callable, Sized
from typing import TypeVar

_CHARS_AN_ENTRY = 32  # charged beyond the key's length, which bounds the number of entries too

Key = TypeVar("Key", bound=Sized)
Value = TypeVar("Value")


class _Memo(dict[Key, Value]):
    """A dict that computes its missing values, and empties itself when it is full."""

    def __init__(self, function: Callable[[Key], Value], most_chars: int) -> None:
        self._function = function
        self._most_chars = most_chars
        self._chars = 0

    def __missing__(self, key: Key) -> Value:
        if self._chars > self._most_chars:
            self.clear()
            self._chars = 0
        self._chars += len(key) + _CHARS_AN_ENTRY
        self[key] = value = self._function(key)
        return value


def memo(most_chars: int) -> Callable[[Callable[[Key], Value]], Callable[[Key], Value]]:
    """Keep a pure function's results, and start afresh once its arguments pass `most_chars`."""
    return lambda function: _Memo(function, most_chars).__getitem__
