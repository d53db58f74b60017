"""The journal's rows as named tuples, and the way between those and SQLite's values."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from spamnb.daemon.records import Place, Record, State, Trace
from spamnb.mailbox import Arrival, Flag, Key
from spamnb.text.bag import Bag
from spamnb.text.document import Document
from spamnb.text.sender import Facts
from spamnb.text.tokenizer import TOKENIZER_VERSION

MOVED, LEARNED, UNDONE = "moved", "learned", "undone"  # an event's action
PASSED_OVER = ""  # in place of the identity of a copy that is never to be read


class KnownFolder(NamedTuple):
    id: str
    name: str
    place: Place
    birthmark: str = ""
    cursor: bytes | None = None
    is_surveyed: bool = False  # it has had its first look, in that place
    is_suspect: bool = False  # its mail was found to be mostly spam


class Sighting(NamedTuple):
    """A copy as it is stored: without its place, which the config can change."""

    folder: str
    key: Key
    identity: str | None  # None if it is unreadable
    flags: Flag
    received: float = 0
    arrival: Arrival = Arrival.UNKNOWN
    mark: str | None = None
    birthmark: str = ""


class Download(NamedTuple):
    fingerprint: bytes
    identity: str
    mark: str | None
    size: int
    received: float


class Queued(NamedTuple):
    """A lesson that the model has yet to take. A label of None withdraws a weak one."""

    identity: str
    label: str | None
    source: str
    reason: str
    firm: bool = False
    time: float | None = None
    unless_spam: bool = False
    is_found: bool = False  # by a first look, so it gets no event of its own
    bag: bytes | None = None  # until the message has been read
    tokenizer: int = 0
    facts: str | None = None  # packed, and like the bag only once it has been read


class Event(NamedTuple):
    time: float
    action: str
    object: str  # the folder moved to, or the label learned
    identity: str
    reason: str
    subject: str = ""
    sender: str = ""
    probability: float | None = None


def folder_fields(folder: KnownFolder) -> dict[str, Any]:
    return {"id": os.fsencode(folder.id), "place": str(folder.place)}


def document_from(row: Sequence[Any]) -> Document:
    identity, _, subject, sender, bag, facts, seen = row
    return Document(
        identity,
        Bag.unpack(bag),
        False,
        subject,
        sender,
        Facts.unpack(facts),
        seen and Bag.unpack(seen),
    )


def document_row(document: Document) -> tuple[Any, ...]:
    identity, bag, _, subject, sender, facts, seen = document
    packed = bag.pack(), (facts or Facts()).pack(), seen and seen.pack()
    return identity, TOKENIZER_VERSION, subject, sender, *packed


def sighting_from(row: Sequence[Any]) -> Sighting:
    folder, key, identity, flags, received, arrival, mark, birthmark = row
    folder, flags, arrival = os.fsdecode(folder), Flag(flags), Arrival(arrival)
    return Sighting(folder, key, identity, flags, received, arrival, mark, birthmark)


def sighting_row(seen: Any) -> Any:
    folder, flags, arrival = os.fsencode(seen.folder), seen.flags.value, str(seen.arrival)
    return seen._replace(folder=folder, flags=flags, arrival=arrival)


def record_from(row: Sequence[Any]) -> Record:
    raw: Any = Record._make(row)
    return raw._replace(  # type: ignore[no-any-return]
        places=_places(raw.places),
        trail=tuple(map(_trace, raw.trail.split())),
        state=State(raw.state),
        moving_to=raw.moving_to and place_from(raw.moving_to),
        home=None if raw.home is None else os.fsdecode(raw.home),
        left=raw.left and place_from(raw.left),
    )


def _trace(stored: str) -> Trace:
    received, *digests = stored.split("/")  # version 1 has no digests
    return Trace(float(received), *map(int, digests))


def record_row(record: Any) -> Any:
    return record._replace(
        places=_place_names(record.places),
        trail=" ".join("{!r}/{}/{}".format(*trace) for trace in record.trail),
        state=str(record.state),
        moving_to=record.moving_to and str(record.moving_to),
        home=None if record.home is None else os.fsencode(record.home),
        left=record.left and str(record.left),
    )


@cache
def place_from(name: Any) -> Place:
    return Place.named(name)


@cache
def _place_names(places: frozenset[Place]) -> str:
    return "\n".join(sorted(map(str, places)))


@cache
def _places(names: str) -> frozenset[Place]:
    return frozenset(map(place_from, names.splitlines()))
