"""The way between the journal's records and the values of SQLite's rows. No I/O."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from spamnb.journal import search
from spamnb.journal.events import Event
from spamnb.journal.records import Condition, Copy, KnownFolder, QueuedLesson, Record, State, Trace
from spamnb.mailbox import Arrival, Flag
from spamnb.mailbox.places import Place
from spamnb.model.learn.lessons import Lesson
from spamnb.reading.document import Document
from spamnb.senders.facts import Facts
from spamnb.text.bag import Bag
from spamnb.text.tokenizer import TOKENIZER_VERSION

Row = Sequence[Any]


def folder_from(row: Row) -> KnownFolder:
    key, name, place, *rest = row
    return KnownFolder(os.fsdecode(key), name, _place(place), *rest)


def folder_row(folder: KnownFolder) -> Row:
    key, name, place, *rest = folder
    return os.fsencode(key), name, str(place), *rest


def copy_from(row: Row) -> Copy:
    folder, key, identity, flags, received, arrival, *rest = row
    return Copy(os.fsdecode(folder), key, identity, Flag(flags), received, Arrival(arrival), *rest)


def copy_row(copy: Copy) -> Row:
    return (
        os.fsencode(copy.folder),
        copy.key,
        copy.identity,
        copy.flags.value,
        copy.received,
        str(copy.arrival),
        copy.stamp,
        copy.generation,
    )


def record_from(row: Row) -> Record:
    raw: Any = Record._make(row)
    record: Record = raw._replace(
        places=_places(raw.places),
        trail=tuple(map(_trace, raw.trail.split())),
        state=State(raw.state),
        moving_to=raw.moving_to and _place(raw.moving_to),
        home=None if raw.home is None else os.fsdecode(raw.home),
        rescued_from=raw.rescued_from and _place(raw.rescued_from),
    )
    return record


def record_row(record: Any) -> Any:
    return record._replace(
        places=_place_names(record.places),
        trail=" ".join("{!r}/{}/{}".format(*trace) for trace in record.trail),
        state=str(record.state),
        moving_to=record.moving_to and str(record.moving_to),
        home=None if record.home is None else os.fsencode(record.home),
        rescued_from=record.rescued_from and str(record.rescued_from),
    )


def queued_from(row: Row) -> QueuedLesson:
    identity, label, source, reason, firm, time, condition, is_initial, *read = row
    bag, tokenizer, facts = read
    lesson = Lesson(
        identity,
        label,
        Bag.unpack(bag) if bag else None,
        source,
        reason,
        bool(firm),
        time,
        tokenizer,
        facts=Facts.unpack(facts) if facts else None,
    )
    return QueuedLesson(lesson, Condition(condition), bool(is_initial))


def queued_row(queued: QueuedLesson) -> Row:
    """Return a lesson's row. It has no bag or facts until the message has been read."""
    lesson = queued.lesson
    given = lesson.identity, lesson.label, lesson.source, lesson.reason, lesson.firm, lesson.time
    bag = lesson.bag.pack() if lesson.bag else None
    facts = lesson.facts.pack() if lesson.facts else None
    return *given, queued.condition, queued.is_initial, bag, lesson.tokenizer, facts


def document_from(row: Row) -> Document:
    identity, _, subject, sender, bag, facts = row
    return Document(
        identity,
        Bag.unpack(bag),
        subject=subject,
        sender=sender,
        facts=Facts.unpack(facts),
    )


def document_row(document: Document) -> Row:
    return (
        document.identity,
        TOKENIZER_VERSION,
        document.subject,
        document.sender,
        document.bag.pack(),
        (document.facts or Facts()).pack(),
    )


def event_from(row: Row) -> Event:
    return Event._make(row[:-1])


def event_row(event: Event) -> Row:
    return *event, searched_text(event.sender, event.subject)


def searched_text(sender: str, subject: str | None) -> str:
    """Return what a search of the history looks through. SQLite itself folds only ASCII."""
    return search.folded(f"{sender}\n{subject or ''}")


def _trace(stored: str) -> Trace:
    received, *hashes = stored.split("/")  # the hashes may be missing
    return Trace(float(received), *map(int, hashes))


@cache
def _place(name: str) -> Place:
    return Place.named(name)


@cache
def _place_names(places: frozenset[Place]) -> str:
    return "\n".join(sorted(map(str, places)))


@cache
def _places(names: str) -> frozenset[Place]:
    return frozenset(map(_place, names.splitlines()))
