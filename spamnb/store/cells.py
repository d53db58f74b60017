"""Tokens' counts, as they are stored. Most are zero, so a row lists only the others."""

from typing import NamedTuple

import numpy as np

from spamnb.bayes import Ints
from spamnb.store import varints
from spamnb.text.bag import Keys

LAYERS = 6  # the numbers that a token has for each label
END = b"\0"


class Cells(NamedTuple):
    """Some tokens' rows. A row is pairs of varints: 1 + LAYERS * label + layer, and the count."""

    keys: Keys
    packed: bytes  # each key's row, then END, which no row holds

    @classmethod
    def of(cls, keys: Keys, counts: Ints) -> "Cells":
        """Pack `counts`, which is indexed by layer, label and token."""
        by_token = counts.T.reshape(len(keys), LAYERS * counts.shape[1])
        tokens, slots = by_token.nonzero()
        return cls.listing(keys, tokens, slots, by_token[tokens, slots])

    @classmethod
    def listing(cls, keys: Keys, tokens: Ints, slots: Ints, counts: Ints) -> "Cells":
        """Pack counts that are listed by their token's position in `keys`, and their slot."""
        numbers = np.zeros(2 * len(tokens) + len(keys), np.int64)
        places = 2 * np.arange(len(tokens)) + tokens  # after an END for each earlier token
        numbers[places] = slots + 1
        numbers[places + 1] = counts
        return cls(keys, varints.encoded(numbers)[0])

    def rows(self) -> list[bytes]:
        return self.packed.split(END)[:-1]

    def listed(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Return the layer, label, position in `keys` and value of each count.

        Raise ValueError if a row is damaged.
        """
        numbers = varints.decoded(self.packed)
        places = numbers.nonzero()[0]
        firsts, seconds = places.reshape(-1, 2).T
        if len(numbers) - len(places) != len(self.keys) or (seconds - firsts != 1).any():
            raise ValueError("a row is damaged")
        labels, layers = np.divmod(numbers[firsts] - 1, LAYERS)
        return layers, labels, firsts - np.arange(0, len(places), 2), numbers[seconds]


NO_CELLS = Cells(np.zeros(0, np.int64), b"")
