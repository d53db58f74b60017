"""Tokens' counts, as they are stored. Most are zero, so a row lists only the others."""

from typing import NamedTuple

import numpy as np

from spamnb.bayes import Ints
from spamnb.errors import DamagedTables
from spamnb.store import varints
from spamnb.text.bag import Keys

LAYERS = 6  # the numbers that a token has for each label
END = b"\0"
_FORMAT_1_LAYERS = ("messages", "won", "lost", "corrections", "occurrences")
_FORMAT_1 = np.dtype(
    {
        "names": ["token", "label", *_FORMAT_1_LAYERS],
        "formats": ["<i8", "<u2", "<u4", "<i8", "<i8", "<u4", "<i8"],
    }
)


class Cells(NamedTuple):
    """A row is pairs of varints: 1 + LAYERS * label + layer, and the count there."""

    keys: Keys
    packed: bytes  # each key's row, then END, which no row holds

    @classmethod
    def of(cls, keys: Keys, counts: Ints) -> "Cells":
        """`counts` is indexed by layer, label and token."""
        by_token = counts.T.reshape(len(keys), LAYERS * counts.shape[1])
        tokens, slots = by_token.nonzero()
        return cls._listing(keys, tokens, slots, by_token[tokens, slots])

    @classmethod
    def of_format_1(cls, packed: bytes, where: str) -> "Cells":
        """That format has 42 bytes for each label of each token."""
        if len(packed) % _FORMAT_1.itemsize:
            raise DamagedTables(where)
        cells = np.frombuffer(packed, _FORMAT_1)
        keys, tokens = np.unique(cells["token"], return_inverse=True)
        order = tokens.argsort(kind="stable")
        counts = np.column_stack([cells[name][order].astype(np.int64) for name in _FORMAT_1_LAYERS])
        rows, layers = counts.nonzero()
        slots = LAYERS * cells["label"][order][rows].astype(np.int64) + layers
        return cls._listing(keys, tokens[order][rows], slots, counts[rows, layers])

    @classmethod
    def _listing(cls, keys: Keys, tokens: Ints, slots: Ints, counts: Ints) -> "Cells":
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
