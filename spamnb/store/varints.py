"""Whole arrays of numbers as LEB128: seven bits to a byte, the lowest first.

Only the number 0 has a zero byte.

>>> encoded(np.array([1, 0, 300]))[0].hex(" ")
'01 00 ac 02'
"""

import numpy as np

from spamnb.bayes import Ints

_MORE = 0x80
_BITS = 0x7F


def encoded(numbers: Ints) -> tuple[bytes, Ints]:
    """Return the numbers as bytes, and the offset at which each ends."""
    rest = numbers.view(np.uint64)
    sizes = np.ones(len(rest), np.uint8)
    for bits in range(7, int(rest.max(initial=0)).bit_length(), 7):
        needs_another_byte = rest >= (1 << bits)
        sizes += needs_another_byte  # as 0 or 1, which is quicker than indexing by it
    ends = sizes.cumsum(dtype=np.int64)
    packed = np.empty(ends[-1] if len(ends) else 0, np.uint8)
    places = ends - sizes
    while len(rest):
        packed[places] = rest.astype(np.uint8) | _MORE
        longer = (rest > _BITS).nonzero()[0]
        rest = rest[longer] >> np.uint64(7)
        places = places[longer] + 1
    packed[ends - 1] &= _BITS
    return packed.tobytes(), ends


def decoded(packed: bytes) -> Ints:
    """Return the numbers, or raise ValueError if the last is cut short or any is too long."""
    if packed and packed[-1] >= _MORE:
        raise ValueError("a number is cut short")
    data = np.frombuffer(b"\0" + packed, np.uint8)
    places = (data < _MORE).nonzero()[0][1:]  # of each number's last byte
    numbers = data[places].astype(np.int64)
    longer = (data[places - 1] >= _MORE).nonzero()[0]
    places = places[longer]
    for _ in range(9):  # from each one's highest bits, backwards
        if not len(longer):
            return numbers
        places -= 1
        numbers[longer] = (numbers[longer] << 7) | (data[places] & _BITS)
        goes_on = data[places - 1] >= _MORE
        longer = longer[goes_on]
        places = places[goes_on]
    if len(longer):
        raise ValueError("a number is too long")
    return numbers
