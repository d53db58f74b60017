"""A sparse bag of words: 64-bit token keys, and how often each occurs."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

MAX_DISTINCT_TOKENS = 5000
_MAX_REPEATS = np.iinfo(np.uint16).max

Keys = NDArray[np.int64]


class Bag(NamedTuple):
    keys: Keys  # ascending
    repeats: NDArray[np.uint16]

    def pack(self) -> bytes:
        return self.keys.astype("<i8").tobytes() + self.repeats.astype("<u2").tobytes()

    @classmethod
    def is_whole(cls, packed: bytes) -> bool:
        keys = cls.unpack(packed).keys
        return len(packed) % 10 == 0 and bool((keys[1:] > keys[:-1]).all())

    @classmethod
    def unpack(cls, packed: bytes) -> "Bag":
        size = len(packed) // 10
        return cls(np.frombuffer(packed, "<i8", size), np.frombuffer(packed, "<u2", size, 8 * size))


def count(tokens: list[bytes]) -> dict[bytes, int]:
    """Count tokens, keeping the earliest distinct ones of a very long text."""
    counted = Counter(tokens)
    if len(counted) > MAX_DISTINCT_TOKENS:
        return dict(list(counted.items())[:MAX_DISTINCT_TOKENS])
    return counted


def keys_of(counted: dict[bytes, int]) -> Keys:
    return np.fromiter(map(xxh3_64_intdigest, counted), np.uint64, len(counted)).view(np.int64)


def bag_of(tokens: list[bytes]) -> Bag:
    counted = count(tokens)
    keys = keys_of(counted)
    order = keys.argsort()
    repeats = np.fromiter(counted.values(), np.int64, len(counted))[order]
    return Bag(keys[order], np.minimum(repeats, _MAX_REPEATS).astype(np.uint16))
