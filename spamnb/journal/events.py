"""The history: an event for each verdict, move, lesson and undo. No I/O."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from spamnb.journal.records import Record
from spamnb.labels import SPAM
from spamnb.model.score.verdict import BY_SENDER

# An event's action.
KEPT = "kept"
MOVED = "moved"
RETURNED = "returned"  # out of Junk, because its owner rescued other mail of its sender's
UNDONE = "undone"
LEARNED = "learned"
FORGOT = "forgot"

WITHDRAWN = "withdrawn"
MARKED = "mark"  # the reason of a lesson that `mark` or the web page gave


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
    outcome: str | None = None  # WITHDRAWN, of a lesson that was undone
    before: str | None = None  # of a mark or a return: a packed Before


class FolderLessons(NamedTuple):
    """What an initial scan learned from one folder. Its lessons have no events of their own."""

    time: float
    reason: str  # such as "found in INBOX"
    label: str
    messages: int


class Before(NamedTuple):
    """How things stood before a mark, or a return from Junk."""

    label: str | None = None
    is_firm: bool = False
    copies: Sequence[tuple[str, int]] = ()  # the folder and the flags of each that was moved
    is_doubted: bool = False
    rescue: str = ""  # of a return: the message whose rescue brought it about
    is_marked_read: bool = False  # by us, in Junk

    def pack(self) -> str:
        return json.dumps(self)

    @classmethod
    def unpack(cls, packed: str) -> "Before":
        return cls(*json.loads(packed))


def verdict_event(time: float, action: str, folder: str, record: Record) -> Event:
    """Describe a message that was scored, and then MOVED to a folder or KEPT in it."""
    if action == MOVED and record.moving_to:
        # A second delivery follows the label that was taught, and not the first one's verdict.
        record = record._replace(verdict=record.moving_to.label or record.verdict)
    event = event_about(record, time, action, folder)
    reasons = [record.remarks] if record.remarks else []
    if not (event.verdict == SPAM and record.reason in BY_SENDER):
        reasons.insert(0, f"scored {event.verdict}")
    return event._replace(reason="; ".join(reasons), folder=folder)


def lesson_event(time: float, label: str, reason: str, record: Record) -> Event:
    return event_about(record, time, LEARNED, label)._replace(reason=reason)


def event_about(record: Record, time: float, action: str, object_: str) -> Event:
    verdict = record.shown_verdict or (record.moving_to and record.moving_to.label)
    described = record.subject, record.sender, record.probability, verdict or ""
    return Event(time, action, object_, record.identity, "", *described)
