"""The history: an event for each verdict, move, lesson and undo. No I/O."""

import json
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from spamnb.journal.records import UNREADY, Record
from spamnb.labels import SPAM, UNSURE
from spamnb.mailbox.places import JUNK
from spamnb.model.score.verdict import BY_SENDER

# An event's action.
KEPT = "kept"
MOVED = "moved"
UNDONE = "undone"
LEARNED = "learned"
FORGOT = "forgot"

WITHDRAWN = "withdrawn"  # in place of the outcome of a lesson that was undone
MARKED = "mark"  # the reason of a lesson that `mark` or the web page gave


class Outcome(StrEnum):
    """What an event adds to the figures. The values are public: `status --json` prints them."""

    GOOD = "good"
    CAUGHT = "caught"
    UNSURE = "unsure"
    MISSED = "missed"  # a person junked what we had not
    RESCUED = "rescued"  # a person took back what we had junked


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
    """Describe a message that was scored, and then MOVED to a folder or KEPT in it."""
    if action == MOVED and record.moving_to:
        # A second delivery follows the label that was taught, and not the first one's verdict.
        record = record._replace(verdict=record.moving_to.label or record.verdict)
    event = _about(record, time, action, folder)
    reasons = [record.remarks] if record.remarks else []
    if not (event.verdict == SPAM and record.reason in BY_SENDER):
        reasons.insert(0, f"scored {event.verdict}")
    outcome: Outcome | None = Outcome.GOOD
    if event.verdict == SPAM:
        outcome = Outcome.CAUGHT if action == MOVED else None
    elif event.verdict == UNSURE:
        outcome = Outcome.UNSURE
    return event._replace(reason="; ".join(reasons), folder=folder, outcome=outcome)


def lesson_event(time: float, label: str, reason: str, record: Record, *, is_firm: bool) -> Event:
    """Describe a lesson. A firm one against what we did counts as our mistake."""
    outcome = None
    if is_firm and label == SPAM and record.verdict not in (None, SPAM):
        outcome = Outcome.MISSED
    elif is_firm and label != SPAM and record.moving_to == JUNK:
        outcome = Outcome.RESCUED
    return _about(record, time, LEARNED, label)._replace(reason=reason, outcome=outcome)


def _about(record: Record, time: float, action: str, object_: str) -> Event:
    verdict = UNSURE if record.verdict == UNREADY else record.verdict
    if not verdict and record.moving_to:
        verdict = record.moving_to.label
    described = record.subject, record.sender, record.probability, verdict or ""
    return Event(time, action, object_, record.identity, "", *described)
