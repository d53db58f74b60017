"""A sparse bag of words: 64-bit token keys, how often each occurs, and in which zone.

Tokens travel as runs, and are cut and hashed by numpy. Making a Python object of each token was
the largest cost of reading a message.
"""

import zlib
from collections import Counter
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_DISTINCT_TOKENS = 5000
MAX_WORD_BYTES = 32
_MAX_REPEATS = 0xFFFF
_FORM_PREFIXES = (b"part:", b"length:", b"shape:")

# A token's zone, by its prefix. Any prefix that is not listed is a header field's name.
ZONES = TEXT, HEADER, STRUCTURE = range(3)
_TEXT_PREFIXES = (b"", b"pair:", b"stem:", b"num:", b"shape:", b"length:")
_STRUCTURE_PREFIXES = (b"html:", b"url:", b"part:", b"file:", b"trick:")
# It opens a packed bag that has zones. As a key it is the largest, so no other could follow it.
_ZONED = (2**63 - 1).to_bytes(8, "little")
_KEY = np.dtype("<i8")
_REPEAT = np.dtype("<u2")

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
    zones: NDArray[np.uint8]  # all TEXT in a plain text, and in mail that an old release read

    def as_one_zone(self) -> "Bag":
        return self._replace(zones=np.zeros_like(self.zones))

    def pack(self) -> bytes:
        """Return all the keys, then all the repeats, and then any zones, little-endian."""
        keys = self.keys.astype(_KEY, copy=False).tobytes()
        repeats = self.repeats.astype(_REPEAT, copy=False).tobytes()
        zones = self.zones.tobytes()
        return _ZONED + keys + repeats + zones if zones.strip(b"\0") else keys + repeats

    @classmethod
    def is_whole(cls, packed: bytes) -> bool:
        """Say whether bytes could have come from `pack`, going by their length and order."""
        start, token_bytes = _layout_of(packed)
        keys, _, zones = cls.unpack(packed)
        is_sound = (keys[1:] > keys[:-1]).all() and zones.max(initial=0) < len(ZONES)
        return (len(packed) - start) % token_bytes == 0 and bool(is_sound)

    @classmethod
    def unpack(cls, packed: bytes) -> "Bag":
        start, token_bytes = _layout_of(packed)
        size = (len(packed) - start) // token_bytes
        keys = np.frombuffer(packed, _KEY, size, start)
        repeats = np.frombuffer(packed, _REPEAT, size, start + 8 * size)
        if not start:
            return cls(keys, repeats, np.zeros(size, np.uint8))
        return cls(keys, repeats, np.frombuffer(packed, np.uint8, size, start + 10 * size))

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return Bag.unpack, (self.pack(),)  # far quicker between processes than two arrays


def _layout_of(packed: bytes) -> tuple[int, int]:
    """Return where a packed bag's keys start, and how many bytes it has for each token."""
    return (len(_ZONED), 11) if packed.startswith(_ZONED) and len(packed) > 10 else (0, 10)


def is_form(keys: Keys) -> NDArray[np.bool_]:
    """Tell the tokens that only say how a text looks, and so are known even in gibberish."""
    return (keys & 1).astype(bool)


@cache
def _salt(prefix: bytes) -> int:
    """Return what a prefix adds to its words' keys. It alone sets the bit that `is_form` reads."""
    form_bit = 1 if prefix in _FORM_PREFIXES else 0
    return 2 * zlib.crc32(prefix) + form_bit


@cache
def _zone(prefix: bytes) -> int:
    if prefix in _TEXT_PREFIXES:
        return TEXT
    return STRUCTURE if prefix in _STRUCTURE_PREFIXES else HEADER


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


def bags_of(messages: list[list[Run]]) -> list[Bag]:
    """Hash and count each message's tokens. All the messages are hashed at once."""
    runs = [run for own in messages for run in own]
    keys, firsts = _hashed(runs)
    zones = np.array([_zone(prefix) for prefix, _ in runs], np.uint8).repeat(np.diff(firsts))
    bounds = firsts[[0, *accumulate(map(len, messages))]].tolist()
    return [_counted(keys[start:end], zones[start:end]) for start, end in pairwise(bounds)]


def _counted(keys: Keys, zones: NDArray[np.uint8]) -> Bag:
    """Count each distinct key. Of a very long text, keep only the earliest distinct ones."""
    order = keys.argsort()
    ordered = keys[order]
    is_edge = np.empty(len(keys) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    starts = edges[:-1]
    repeats = edges[1:] - edges[:-1]
    if len(starts) > MAX_DISTINCT_TOKENS:
        firsts = np.minimum.reduceat(order, starts)
        kept = np.sort(firsts.argsort()[:MAX_DISTINCT_TOKENS])
        starts = starts[kept]
        repeats = repeats[kept]
    if len(keys) > _MAX_REPEATS:
        repeats = np.minimum(repeats, _MAX_REPEATS)
    return Bag(ordered[starts], repeats.astype(np.uint16), zones[order[starts]])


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
    [(keys, repeats, _)] = bags_of([runs])
    return Counter({names[k]: n for k, n in zip(keys.tolist(), repeats.tolist(), strict=True)})
