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
from spamnb.text.bag import Bag, Keys

_ID_BYTES = 8


class Vocabulary(NamedTuple):
    """A list of token keys, by which bags are packed."""

    id: bytes  # random. It begins each bag that is packed by this list.
    keys: bytes  # ascending

    @classmethod
    def of(cls, keys: Keys) -> "Vocabulary":
        return cls(os.urandom(_ID_BYTES), keys.astype("<i8").tobytes())

    def packed(self, bags: Sequence[Bag], places: Batch) -> list[bytes]:
        """Pack each bag as the list's id and then varints. `places` locates its keys in the list.

        An even number is twice the step to the next token's place. An odd one is twice that
        token's repeats and 1, and is left out if it occurs once.
        """
        bounds = np.cumsum([0, *places.sizes])
        steps = np.diff(places.columns, prepend=0)
        firsts = bounds[:-1][np.diff(bounds) > 0]
        steps[firsts] = places.columns[firsts]
        repeats = np.concatenate([bag.repeats for bag in bags], dtype=np.int64)
        repeated = (repeats != 1).nonzero()[0]
        numbers = np.insert(2 * steps, repeated + 1, 2 * repeats[repeated] + 1)
        packed, ends = varints.encoded(numbers)
        numbers_before = bounds + repeated.searchsorted(bounds)  # each bag
        cuts = np.append(0, ends)[numbers_before]
        return [self.id + packed[start:end] for start, end in pairwise(cuts.tolist())]

    def loose(self, stored: bytes) -> bytes:
        """Return a stored bag as `Bag.pack` would give it.

        What is loose already, or is damaged, comes back as it is.
        """
        if stored[:_ID_BYTES] != self.id:
            return stored
        try:
            numbers = varints.decoded(stored[_ID_BYTES:])
            is_repeat = (numbers & 1).astype(bool)
            places = (numbers[~is_repeat] >> 1).cumsum()
            keys = np.frombuffer(self.keys, "<i8")[places]
            repeats = np.ones(len(keys), np.uint16)
            repeated = is_repeat.nonzero()[0]
            repeats[repeated - np.arange(1, len(repeated) + 1)] = numbers[repeated] >> 1
        except (ValueError, IndexError):
            return stored
        return Bag(keys, repeats).pack()


NO_VOCABULARY = Vocabulary(b"-", b"")
