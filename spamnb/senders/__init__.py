"""Who the owner's people are. No I/O: model/book.py keeps the address book.

The book is rows of JSON, each under a key that begins with its kind:

    list:PATTERN   [time, "allow" or "block"]
    to:ADDRESS     [time, name]       the owner wrote to it
    own:ADDRESS    [time, name]       the owner wrote from it
    name:NAME      [time, address]    a correspondent's folded name
    id:DIGEST      [time, ""]         a Message-ID of the owner's
    from:DIGEST    [kept, junked]     a sum over the ledger: see `Tally`
"""

from typing import NamedTuple

LIST = "list:"
TO = "to:"
OWN = "own:"
NAME = "name:"
ID = "id:"
FROM = "from:"
ALLOW = "allow"
BLOCK = "block"


class Note(NamedTuple):
    time: float
    text: str = ""


class Tally(NamedTuple):
    """What the ledger holds of one sender's mail."""

    kept: int = 0  # lessons other than spam
    junked: tuple[float, ...] = ()  # the times of the firm lessons of spam, ascending


Row = Note | Tally
