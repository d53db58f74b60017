"""Choose the deleted or unread mail to learn as ham: that of senders who return. No I/O.

People open spam too. But wanted senders come again, while spammers keep changing their domains.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from spamnb import tuning
from spamnb.journal.records import Condition, QueuedLesson
from spamnb.senders.reputation import Reputation
from spamnb.senders.signs import build_weight


class Choice(NamedTuple):
    to_teach: list[QueuedLesson]
    to_hold: dict[str, QueuedLesson | None]  # what now waits for each sender to come again


def origin_of(queued: QueuedLesson) -> str:
    """Return the sender of a lesson's message, or "" if that cannot be told."""
    return queued.lesson.facts.origin if queued.lesson.facts else ""


def commonest_first(queued: dict[int, QueuedLesson]) -> dict[int, QueuedLesson]:
    """Pick the lessons of the commonest senders. Once they are known, their imitators can be."""
    counts = Counter(map(origin_of, queued.values()))
    least = max(counts.values()) / 2
    return {number: each for number, each in queued.items() if counts[origin_of(each)] > least}


def choose(
    deleted: Iterable[tuple[QueuedLesson, Reputation]], held: Mapping[str, QueuedLesson]
) -> Choice:
    """Sort out some deleted mail, given each one's sender and the lessons that were held before."""
    by_origin: dict[str, dict[str, QueuedLesson]] = defaultdict(dict)
    senders = {}
    for queued, sender in deleted:
        origin = origin_of(queued)
        if origin and origin == sender.origin and _may_be_wanted(queued, sender):
            by_origin[origin][queued.lesson.identity] = queued
            senders[origin] = sender

    choice = Choice([], dict.fromkeys(senders))
    for origin, sender in senders.items():
        own = by_origin[origin]
        if sender.past.spam:
            continue
        if earlier := held.get(origin):
            own.setdefault(earlier.lesson.identity, earlier)
        if len(own) > 1 or sender.past.kept or sender.is_correspondent:
            choice.to_teach.extend(own.values())
        else:
            [choice.to_hold[origin]] = own.values()
    return choice


def _may_be_wanted(queued: QueuedLesson, sender: Reputation) -> bool:
    """Rule some mail out. Much spam is left unread, so such mail must be built like a notice."""
    if sender.is_blocked or sender.is_plain_imitation:
        return False
    if queued.condition == Condition.IF_SENDER_RETURNS:
        return True
    is_built_with_care = build_weight(sender.signs) <= tuning.NOTICE_WEIGHT
    return is_built_with_care and not (sender.imitated or sender.is_allowed)
