"""A sparse bag of words: 64-bit token keys, and how often each occurs.

Tokens travel as runs, and are cut and hashed by numpy. Making a Python object of each token was
the largest cost of reading a message.
"""

import zlib
from collections import Counter
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_DISTINCT_TOKENS = 5000
MAX_WORD_BYTES = 32
_MAX_REPEATS = 0xFFFF
_PACKED_BYTES = 10  # for each token: 8 of key, and 2 of repeats
_FORM_PREFIXES = (b"part:", b"length:", b"shape:")

Keys = NDArray[np.int64]
Run = tuple[bytes, bytes]  # a prefix, and words between spaces that each take it

# Stored models depend on the hash, which docs/formats.md states. It can never change.
_MIX = np.uint64(0x9E3779B97F4A7C15)
_LANES = np.array(
    [0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93, 0xFF51AFD7ED558CCD], np.uint64
)
_LANE_BYTES = 8
_MASKS = np.array([256**size - 1 for size in range(_LANE_BYTES + 1)], np.uint64)
_PADDING = b" " * MAX_WORD_BYTES


class Bag(NamedTuple):
    """The distinct tokens of one message, and how often each occurs."""

    keys: Keys  # ascending
    repeats: NDArray[np.uint16]

    def pack(self) -> bytes:
        """Return all the keys and then all the repeats, little-endian."""
        return self.keys.astype("<i8").tobytes() + self.repeats.astype("<u2").tobytes()

    @classmethod
    def is_whole(cls, packed: bytes) -> bool:
        """Say whether bytes could have come from `pack`, going by their length and order."""
        keys = cls.unpack(packed).keys
        return len(packed) % _PACKED_BYTES == 0 and bool((keys[1:] > keys[:-1]).all())

    @classmethod
    def unpack(cls, packed: bytes) -> "Bag":
        size = len(packed) // _PACKED_BYTES
        return cls(np.frombuffer(packed, "<i8", size), np.frombuffer(packed, "<u2", size, 8 * size))

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return Bag.unpack, (self.pack(),)  # far quicker between processes than two arrays


def is_form(keys: Keys) -> NDArray[np.bool_]:
    """Tell the tokens that only say how a text looks, and so are known even in gibberish."""
    return (keys & 1).astype(bool)


@cache
def _salt(prefix: bytes) -> int:
    """Return what a prefix adds to its words' keys. It alone sets the bit that `is_form` reads."""
    form_bit = 1 if prefix in _FORM_PREFIXES else 0
    return 2 * zlib.crc32(prefix) + form_bit


def _hashed(runs: list[Run]) -> tuple[Keys, NDArray[np.intp]]:
    """Return every token's key, in order, and where each run's keys begin."""
    joined = b" ".join([b"", *[words for _, words in runs], _PADDING])
    in_word = np.frombuffer(joined, np.uint8) > 32
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0]
    before = edges[::2]  # the position of the space before each word
    sizes = edges[1::2] - before
    # windows[n] is the eight bytes that follow position n.
    windows = np.ndarray(len(joined) - _LANE_BYTES, "<u8", joined, 1, 1)
    keys = _mixed(windows[before], sizes, _LANES[0])
    # An empty lane adds nothing to a key, and most words fit in the first.
    longer = (sizes > _LANE_BYTES).nonzero()[0]
    for start, factor in zip(
        range(_LANE_BYTES, MAX_WORD_BYTES, _LANE_BYTES), _LANES[1:], strict=True
    ):
        longer = longer[sizes[longer] > start]
        keys[longer] += _mixed(windows[before[longer] + start], sizes[longer] - start, factor)
    firsts = before.searchsorted([0, *accumulate([len(words) + 1 for _, words in runs])])
    salts = np.array([_salt(prefix) for prefix, _ in runs], np.uint64)
    keys += salts.repeat(firsts[1:] - firsts[:-1])
    return keys.view(np.int64), firsts


def _mixed(
    lanes: NDArray[np.uint64], sizes: NDArray[np.intp], factor: np.uint64
) -> NDArray[np.uint64]:
    """Turn one lane of each word, cut to the word's `sizes` bytes, into its share of the key."""
    lanes &= _MASKS.take(sizes, mode="clip")
    lanes *= _MIX
    lanes ^= lanes >> np.uint64(32)
    lanes *= factor << np.uint64(1)
    return lanes


def bag_of(runs: list[Run]) -> Bag:
    """Hash and count the tokens of one message."""
    return _counted(_hashed(runs)[0])


def bags_of(sure: list[list[Run]], maybe_hidden: list[list[Run]]) -> list[tuple[Bag, Bag | None]]:
    """Return each message's whole bag, and the bag of its surely visible runs if that is smaller.

    All the messages are hashed at once.
    """
    pieces = [runs for pair in zip(sure, maybe_hidden, strict=True) for runs in pair]
    keys, firsts = _hashed([run for runs in pieces for run in runs])
    bounds = firsts[[0, *accumulate(map(len, pieces))]].tolist()
    bags = []
    # A message's sure keys lie from start to middle, and those maybe hidden from there to end.
    for start, middle, end in zip(bounds[::2], bounds[1::2], bounds[2::2], strict=False):
        visible = _counted(keys[start:middle]) if middle < end else None
        whole = _counted(keys[start:end])  # it keeps the earliest tokens, so all of `visible`
        if visible and len(visible.keys) >= len(whole.keys):
            visible = None
        bags.append((whole, visible))
    return bags


def _counted(keys: Keys) -> Bag:
    """Count each distinct key. Of a very long text, keep only the earliest distinct ones."""
    ordered = keys.copy()
    ordered.sort()
    is_edge = np.empty(len(keys) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    starts = edges[:-1]
    repeats = edges[1:] - edges[:-1]
    if len(starts) > MAX_DISTINCT_TOKENS:
        firsts = np.minimum.reduceat(keys.argsort(), starts)
        kept = np.sort(firsts.argsort()[:MAX_DISTINCT_TOKENS])
        starts = starts[kept]
        repeats = repeats[kept]
    if len(keys) > _MAX_REPEATS:
        repeats = np.minimum(repeats, _MAX_REPEATS)
    return Bag(ordered[starts], repeats.astype(np.uint16))


def spelt(runs: list[Run]) -> dict[int, str]:
    """Map keys back to their tokens, which the model itself never holds."""
    spaces = bytes.maketrans(bytes(range(32)), b" " * 32)
    tokens = [
        (prefix + word[:MAX_WORD_BYTES]).decode(errors="backslashreplace")
        for prefix, words in runs
        for word in words.translate(spaces).split()
    ]
    return dict(zip(_hashed(runs)[0].tolist(), tokens, strict=True))


def counted(runs: list[Run]) -> Counter[str]:
    """Return the bag of `runs` with its tokens spelt out."""
    names = spelt(runs)
    keys, repeats = bag_of(runs)
    return Counter({names[k]: n for k, n in zip(keys.tolist(), repeats.tolist(), strict=True)})
