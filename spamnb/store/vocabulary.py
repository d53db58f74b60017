"""Pack bags by the places of their tokens in a list, which is far shorter than by their keys.

A lesson stores its bag *loose*, as `Bag.pack` gives it. A refit makes a new list and packs every
bag. So a list never changes, and no places need allotting or reclaiming.
"""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Batch
from spamnb.store import varints
from spamnb.text.bag import ZONES, Bag, Keys

_ID_BYTES = 8
_HAS_ZONES = b"\x01"  # format 2 begins with an even number, and its codes are bare steps


class Vocabulary(NamedTuple):
    """A list of token keys, by which bags are packed."""

    id: bytes  # random. It begins each bag that is packed by this list.
    keys: bytes  # ascending

    @classmethod
    def of(cls, keys: Keys) -> "Vocabulary":
        return cls(os.urandom(_ID_BYTES), keys.astype("<i8").tobytes())

    def packed(self, bags: Sequence[Bag], places: Batch) -> list[bytes]:
        """Pack each bag as the list's id and then varints. `places` locates its keys in the list.

        The first number is 1. An even one is twice a token's code: three times the step to its
        place, and its zone. An odd one is twice that token's repeats and 1, unless it occurs once.
        """
        bounds = np.cumsum([0, *places.sizes])
        steps = np.diff(places.columns, prepend=0)
        firsts = bounds[:-1][np.diff(bounds) > 0]
        steps[firsts] = places.columns[firsts]
        repeats = np.concatenate([bag.repeats for bag in bags], dtype=np.int64)
        repeated = (repeats != 1).nonzero()[0]
        codes = len(ZONES) * steps + np.concatenate([bag.zones for bag in bags])
        numbers = np.insert(2 * codes, repeated + 1, 2 * repeats[repeated] + 1)
        packed, ends = varints.encoded(numbers)
        numbers_before = bounds + repeated.searchsorted(bounds)  # each bag
        cuts = np.append(0, ends)[numbers_before]
        return [self.id + _HAS_ZONES + packed[start:end] for start, end in pairwise(cuts.tolist())]

    def loose(self, stored: bytes) -> bytes:
        """Return a stored bag as `Bag.pack` would give it.

        What is loose already, or is damaged, comes back as it is.
        """
        if stored[:_ID_BYTES] != self.id:
            return stored
        packed = stored[_ID_BYTES:]
        try:
            numbers = varints.decoded(packed.removeprefix(_HAS_ZONES))
            is_repeat = (numbers & 1).astype(bool)
            codes = numbers[~is_repeat] >> 1
            steps, zones = np.divmod(codes, len(ZONES) if packed.startswith(_HAS_ZONES) else 1)
            keys = np.frombuffer(self.keys, "<i8")[steps.cumsum()]
            repeats = np.ones(len(keys), np.uint16)
            repeated = is_repeat.nonzero()[0]
            repeats[repeated - np.arange(1, len(repeated) + 1)] = numbers[repeated] >> 1
        except (ValueError, IndexError):
            return stored
        return Bag(keys, repeats, zones.astype(np.uint8)).pack()


NO_VOCABULARY = Vocabulary(b"-", b"")
