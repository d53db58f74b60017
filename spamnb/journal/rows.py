"""The journal's rows as named tuples, and the way between those and SQLite's values."""

import json
import os
from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from spamnb.journal.records import JUNK, UNREADY, Copy, Place, Record, State, Trace
from spamnb.labels import SPAM, UNSURE
from spamnb.mailbox import Arrival, Flag, Key
from spamnb.model.score.verdict import BY_SENDER
from spamnb.reading.document import Document
from spamnb.senders.facts import Facts
from spamnb.text.bag import Bag
from spamnb.text.tokenizer import TOKENIZER_VERSION

# An event's action.
KEPT = "kept"
MOVED = "moved"
UNDONE = "undone"
LEARNED = "learned"
FORGOT = "forgot"
WITHDRAWN = "withdrawn"  # in place of the outcome of a lesson that was undone
MARKED = "mark"  # the reason of a lesson that `mark` or the web page gave
PASSED_OVER = ""  # in place of the identity of a copy that is never to be read


class Outcome(StrEnum):
    """What an event adds to the figures. The values are public: `status --json` prints them."""

    GOOD = "good"
    CAUGHT = "caught"
    UNSURE = "unsure"
    MISSED = "missed"  # a person junked what we had not
    RESCUED = "rescued"  # a person took back what we had junked


class KnownFolder(NamedTuple):
    id: str
    name: str
    place: Place
    generation: str = ""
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
    stamp: str | None = None
    generation: str = ""

    def at(self, place: Place) -> Copy:
        return Copy(self.folder, self.key, place, *self[3:])


class Download(NamedTuple):
    fingerprint: bytes
    identity: str
    stamp: str | None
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
    verdict: str = ""  # that the message had on arrival
    folder: str = ""  # the name of the one that it was then in
    outcome: str | None = None
    origin: str | None = None  # of a mark: a packed Before


class Before(NamedTuple):
    """How things stood before a mark."""

    label: str | None = None
    is_firm: bool = False
    copies: Sequence[tuple[str, int]] = ()  # the folder and the flags of each that was moved

    def pack(self) -> str:
        return json.dumps(self)

    @classmethod
    def unpack(cls, packed: str) -> "Before":
        return cls(*json.loads(packed))


def verdict_event(time: float, action: str, folder: str, record: Record) -> Event:
    """For a message that was scored, and then moved to a folder or kept in it."""
    verdict = _shown_verdict(record)
    scored = [] if record.reason in BY_SENDER and verdict == SPAM else [f"scored {verdict}"]
    reason = "; ".join(filter(None, [*scored, record.remarks]))
    outcome = {SPAM: Outcome.CAUGHT if action == MOVED else None, UNSURE: Outcome.UNSURE}
    described = record.subject, record.sender, record.probability, verdict, folder
    return Event(
        time,
        action,
        folder,
        record.identity,
        reason,
        *described,
        outcome.get(verdict, Outcome.GOOD),
    )


def lesson_event(time: float, label: str, reason: str, record: Record, *, is_firm: bool) -> Event:
    was_junked = record.moving_to == JUNK
    outcome = None
    if is_firm and label == SPAM and record.verdict not in (None, SPAM):
        outcome = Outcome.MISSED
    elif is_firm and label != SPAM and was_junked:
        outcome = Outcome.RESCUED
    described = record.subject, record.sender, record.probability, _shown_verdict(record)
    return Event(time, LEARNED, label, record.identity, reason, *described, "", outcome)


def _shown_verdict(record: Record) -> str:
    if record.verdict == UNREADY:
        return UNSURE
    return record.verdict or (record.moving_to and record.moving_to.label) or ""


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
    folder, key, identity, flags, received, arrival, stamp, generation = row
    folder = os.fsdecode(folder)
    flags = Flag(flags)
    arrival = Arrival(arrival)
    return Sighting(folder, key, identity, flags, received, arrival, stamp, generation)


def sighting_row(seen: Any) -> Any:
    folder = os.fsencode(seen.folder)
    flags = seen.flags.value
    arrival = str(seen.arrival)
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
