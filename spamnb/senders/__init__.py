"""Who the owner's people are. No I/O: model/address_book.py keeps the address book.

The book is rows of JSON, each under a key that begins with its kind:

    list:PATTERN   [time, "allow" or "block"]
    to:ADDRESS     [time, name]       the owner wrote to it
    own:ADDRESS    [time, name]       the owner wrote from it
    name:NAME      [time, address]    a correspondent's folded name
    id:HASH        [time, ""]         a Message-ID of the owner's
    like:KEY       [time, senders]    the known senders that likeness.py files under that key
    erased:HASH    [time, ""]         an address that old sent mail must not bring back
    from:HASH      [kept, junked]     a sum over the ledger for an address: see `Tally`
    past:HASH      [kept, spam]       and one for an origin: see `Past`
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

LIST = "list:"
TO = "to:"
OWN = "own:"
NAME = "name:"
ID = "id:"
LIKE = "like:"
ERASED = "erased:"
FROM = "from:"
PAST = "past:"
SUMS = (FROM, PAST)
NOTES = (LIST, TO, OWN, NAME, ID, LIKE, ERASED)  # the kinds whose rows are notes
ALLOW = "allow"
BLOCK = "block"
SUFFIX = "*."  # begins a pattern that blocks a whole suffix
RECIPIENT = "to:"  # begins one that blocks the mail sent to an address
_END_OF_TIME = 1e11


class Note(NamedTuple):
    time: float
    text: str = ""


class Tally(NamedTuple):
    """What the ledger holds of one address's mail."""

    kept: int = 0  # lessons other than spam
    junked: tuple[float, ...] = ()  # the times of the firm lessons of spam, ascending


class Past(NamedTuple):
    """What the ledger holds of one sender's mail, as origins.py defines a sender."""

    kept: int = 0  # lessons other than spam
    spam: int = 0


Sum = Tally | Past
Row = Note | Sum


def unpack_row(key: str, stored: str) -> Row | None:
    """Read a stored row, or return None if it is damaged."""
    try:
        first, second = json.loads(stored)
        if key.startswith(FROM):
            return Tally(int(first), tuple(map(float, second)))
        if key.startswith(PAST):
            return Past(int(first), int(second))
        is_sound = key.startswith(NOTES) and isinstance(second, str) and 0 <= first < _END_OF_TIME
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    if not is_sound or (key.startswith(LIST) and second not in (ALLOW, BLOCK)):
        return None
    return Note(first, second)


def pack_rows(rows: Mapping[str, object]) -> list[tuple[str, str | None]]:
    """Turn rows into what a store takes. None stays, and deletes its row."""
    return [(key, None if row is None else json.dumps(row)) for key, row in rows.items()]
