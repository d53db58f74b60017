"""What the journal remembers of folders, copies and messages. No I/O.

Rows are stored by position, so the order of the fields can never change.
"""

import zlib
from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import NamedTuple

from spamnb.labels import UNSURE
from spamnb.mailbox import Arrival, Flag, Key
from spamnb.mailbox.places import JUNK, Place
from spamnb.mailbox.roles import Role
from spamnb.model.learn.lessons import Lesson

UNREADY = "(unready)"  # the verdict recorded while too little is learned
SKIPPED = ""  # in place of the identity of a copy that is never to be read
# Any of these shows that the owner has looked at a message.
READ = Flag.SEEN | Flag.ANSWERED | Flag.FORWARDED | Flag.FLAGGED
_TRAIL_LENGTH = 10

Location = tuple[str, Key]  # a copy's folder and key


class KnownFolder(NamedTuple):
    id: str
    name: str
    place: Place
    generation: str = ""
    cursor: bytes | None = None  # from which the mailbox reports its changes
    is_scanned: bool = False  # it has had its initial scan, in that place
    is_suspect: bool = False  # its mail was found to be mostly spam


class Trace(NamedTuple):
    """What is remembered of a copy after it has gone."""

    received: float
    location: int = 0  # a hash, as is the next
    generation: int = 0


class Copy(NamedTuple):
    """One occurrence of a message in a folder."""

    folder: str
    key: Key
    identity: str | None  # None if it is unreadable
    flags: Flag
    received: float = 0
    arrival: Arrival = Arrival.UNKNOWN
    stamp: str | None = None  # the verdict that a filter wrote into its headers
    generation: str = ""
    # These two are not stored.
    place: Place = Place(Role.IGNORE)  # that of its folder, which the config can change
    is_new: bool = False  # first seen just now

    @property
    def location(self) -> Location:
        return self.folder, self.key

    @property
    def is_deleted(self) -> bool:
        return Flag.DELETED in self.flags or self.place.role == Role.TRASH

    @property
    def trace(self) -> Trace:
        location = zlib.crc32(self.key, zlib.crc32(self.folder.encode(errors="replace")))
        return Trace(self.received, location, zlib.crc32(self.generation.encode()))


def undeleted(copies: Iterable[Copy]) -> list[Copy]:
    """Leave out the copies in Trash, and those flagged as deleted, as half of a move may be."""
    return [copy for copy in copies if not copy.is_deleted]


class State(StrEnum):
    """What a message is waiting for. Journals store these values."""

    SETTLED = ""  # nothing
    UNSCORED = "waiting"  # the model's verdict
    MOVING = "moving"  # the end of the daemon's own move
    MOVING_BY_COMMAND = "returning"  # the end of a move by `undo` or `mark`
    HALF_MOVED = "held"  # its old copy to go, as it has a new one in another place
    RESCUED = "rescued"  # a moment, to see whether a crowd follows it out of Junk
    GRACE_PERIOD = "ripening"  # the day on which staying where it is implies a label


class Record(NamedTuple):
    """What is remembered of a message, however many copies it has."""

    identity: str
    # Where it was
    places: frozenset[Place] = frozenset()
    trail: tuple[Trace, ...] = ()  # its latest copies
    gone: float | None = None  # when its last copy vanished
    is_displaced: bool = False  # folders were swapped under it, so its next move proves nothing
    # What it is waiting for
    state: State = State.SETTLED
    since: float = 0  # when that state began
    # What we did with it
    verdict: str | None = None
    probability: float | None = None
    moving_to: Place | None = None  # where we are moving it, or last did
    home: str | None = None  # the folder that we moved it out of
    # What its owner did with it, and what that has taught
    rescued_from: Place | None = None  # until the rescue has taught ham
    pinned: bool = False  # its owner placed it, so we never move it
    taught: str | None = None  # the label that we last offered; the model may have declined it
    infers_nothing: bool = False  # staying where it is implies no label, or no more
    keyword_label: str | None = None  # the label that its keywords last gave it
    # For the history
    subject: str = ""
    sender: str = ""
    reason: str = ""  # the rule that gave its verdict
    remarks: str = ""  # what its sender had to do with that, in plain words
    explanation: str = ""  # all the reasons for it, packed by review/explaining.py
    sorted_at: float | None = None  # when it got that verdict as new mail in a source folder
    is_marked_read: bool = False  # by us, so its being read says nothing of its owner
    was_junked: bool = False  # by us. Unlike `moving_to`, it says that the move was made.

    @property
    def shown_verdict(self) -> str:
        """Its verdict as its owner knows it, or "" if it has none."""
        return UNSURE if self.verdict == UNREADY else self.verdict or ""

    def noting_unread(self, copies: list[Copy]) -> "Record":
        """Once mail that we marked as read is unread outside Junk, its next reading is its owner's.

        In Junk, a command may have recorded its marking and be about to set the flag.
        """
        is_unread = all(Flag.SEEN not in copy.flags and copy.place != JUNK for copy in copies)
        if self.is_marked_read and copies and is_unread:
            return self._replace(is_marked_read=False)
        return self

    def without_our_reading(self, copies: list[Copy]) -> list[Copy]:
        """Return its copies with the flags that they would have if we had not marked it as read."""
        if not self.is_marked_read:
            return copies
        return [copy._replace(flags=copy.flags & ~Flag.SEEN) for copy in copies]

    def with_only_its_history(self) -> "Record":
        """Forget where it was and what it taught, but not what `explain` and the figures need."""
        kept = ("verdict", "probability", "subject", "sender", "reason", "remarks", "explanation")
        history = {name: getattr(self, name) for name in (*kept, "sorted_at", "was_junked")}
        return Record(self.identity, **history)

    def entering(self, state: State, now: float) -> "Record":
        return self._replace(state=state, since=now)

    def lying_at(self, copies: list[Copy]) -> "Record":
        """Note where its copies are now, so that the next look finds only what is new."""
        trail = dict.fromkeys([*self.trail, *(copy.trace for copy in copies)])
        return self._replace(
            places=frozenset(copy.place for copy in copies),
            trail=tuple(trail)[-_TRAIL_LENGTH:],
            gone=None,
            is_displaced=False,
        )


class Condition(IntEnum):
    """What a queued lesson depends on. Journals store these values."""

    NONE = 0
    UNLESS_SPAM = 1  # the model does not take the message for spam
    IF_SENDER_RETURNS = 2  # its sender has come more than once, and has sent no spam
    IF_NEWSLETTER_RETURNS = 3  # the same, and it is built like a notice

    @property
    def is_by_sender(self) -> bool:
        return self in (Condition.IF_SENDER_RETURNS, Condition.IF_NEWSLETTER_RETURNS)


class QueuedLesson(NamedTuple):
    """A lesson that waits in the journal until the model has taken it."""

    lesson: Lesson
    condition: Condition = Condition.NONE
    is_initial: bool = False  # from an initial scan, so it gets no line of its own in the history


class Download(NamedTuple):
    """A message that was fetched from a server, by the fingerprint of its envelope."""

    fingerprint: bytes
    identity: str
    stamp: str | None
    size: int
    received: float
