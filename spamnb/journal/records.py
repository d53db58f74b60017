"""What the policy sees of a message, and what it can ask for."""

import zlib
from enum import StrEnum
from typing import NamedTuple

from spamnb.labels import SPAM
from spamnb.mailbox import Arrival, Flag, Key
from spamnb.mailbox.roles import Role

UNREADY = "(unready)"  # the verdict recorded while too little is learned


class Place(NamedTuple):
    """What a folder is for. Folders with the same purpose are one place."""

    role: Role
    own_label: str = ""  # of a LABEL folder

    @property
    def label(self) -> str | None:
        """The label that mail earns by being put here."""
        return SPAM if self.role == Role.JUNK else self.own_label or None

    @property
    def is_source(self) -> bool:
        """New mail is sorted out of it."""
        return self.role in (Role.INBOX, Role.SORT)

    @property
    def is_target(self) -> bool:
        """New mail is sorted into it."""
        return self.role in (Role.JUNK, Role.UNSURE, Role.LABEL)

    def __str__(self) -> str:
        return f"{self.role}:{self.own_label}" if self.own_label else str(self.role)

    @classmethod
    def named(cls, name: str) -> "Place":
        role, _, label = name.partition(":")
        return cls(Role(role), label)


INBOX = Place(Role.INBOX)
JUNK = Place(Role.JUNK)


class Copy(NamedTuple):
    """One occurrence of a message in a folder."""

    folder: str
    key: Key
    place: Place
    flags: Flag
    received: float
    arrival: Arrival
    stamp: str | None = None  # the verdict that a filter wrote into its headers
    generation: str = ""
    is_new: bool = False  # first seen just now

    @property
    def trace(self) -> "Trace":
        name = zlib.crc32(self.key, zlib.crc32(self.folder.encode(errors="replace")))
        return Trace(self.received, name, zlib.crc32(self.generation.encode()))


class Trace(NamedTuple):
    """What is remembered of a copy after it has gone."""

    received: float
    name: int = 0  # a digest of its folder and key
    generation: int = 0


class State(StrEnum):
    """See the table in policy.py. Journals store these values."""

    SETTLED = ""
    UNSCORED = "waiting"
    MOVING = "moving"
    RETURNING = "returning"
    HELD = "held"
    RESCUED = "rescued"
    GRACE_PERIOD = "ripening"


class Record(NamedTuple):
    """What is remembered of a message, however many copies it has."""

    identity: str
    places: frozenset[Place] = frozenset()  # where it was last accounted for
    trail: tuple[Trace, ...] = ()  # its latest copies
    gone: float | None = None  # when its last copy vanished
    is_displaced: bool = False  # folders were swapped under it, so its next move proves nothing
    state: State = State.SETTLED
    since: float = 0  # when that state began
    verdict: str | None = None
    probability: float | None = None
    moving_to: Place | None = None  # where we are moving it, or last did
    home: str | None = None  # the folder that we moved it out of
    left: Place | None = None  # the place that it was taken from, until that has taught ham
    pinned: bool = False  # its owner placed it, so we never move it
    taught: str | None = None  # the label that we last offered; the model may have declined it
    waited: bool = False  # staying where it is implies nothing, or nothing more
    tag: str | None = None  # the label that its keywords last gave it
    subject: str = ""
    sender: str = ""
    reason: str = ""  # the rule that gave its verdict
    remarks: str = ""  # what its sender had to do with that, in plain words


class Score(NamedTuple):
    """Ask the model, and give the answer to `policy.judged`."""


class Move(NamedTuple):
    """Move these copies, once the record is durable, and then call `policy.moved`."""

    copies: tuple[Copy, ...]
    to: Place


class NoteMove(NamedTuple):
    """Put our own move in the history: it was made just before a crash."""

    to: Copy


class Teach(NamedTuple):
    label: str
    source: str
    reason: str  # the folder's name completes it
    copy: Copy  # whose place or flags say so
    firm: bool = False
    unless_spam: bool = False  # drop it if the model takes the message for spam


Action = Score | Move | NoteMove | Teach


class Decision(NamedTuple):
    record: Record
    actions: tuple[Action, ...] = ()
