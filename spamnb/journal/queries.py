"""The questions that `review` asks of a journal. Each is quick on 100,000 events."""

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

from spamnb.journal import rows, search
from spamnb.journal.events import LEARNED, MOVED, RETURNED, Event
from spamnb.journal.journal import Journal
from spamnb.journal.schema import IN_JUNK, LEFT_UNSURE

_LISTED = "IN (SELECT value FROM json_each(?))"
# What became of a message, by what we did and where it ended. Deleting it changes no `places`.
_OUTCOME = f"""CASE
    WHEN was_junked THEN iif(instr(places, 'junk'), 'caught', 'rescued')
    WHEN verdict = 'spam' THEN NULL
    WHEN instr(places, 'junk') THEN 'missed'
    WHEN {LEFT_UNSURE} AND identity NOT {_LISTED} THEN 'unsure'
    ELSE 'good' END"""

Position = tuple[float, str, str]


def position(event: Event) -> Position:
    """Return where an event lies in the history.

    Events of one moment are many, so time alone cannot say where a page ends.
    """
    return event.time, event.identity, event.action


def events(
    journal: Journal, typed: str, verdict: str, before: Position | None, most: int
) -> list[Event]:
    """Return the events before a position, newest first.

    Each word that was `typed` must be in the sender or the subject, or begin the id.
    """
    conditions = ["(time, identity, action) < (?, ?, ?)"]
    values = list[object](before or (1e18, "", ""))
    for spellings in search.terms(typed):
        tests = ["instr(searched, ?)"] * len(spellings)
        values += spellings
        if len(word := min(spellings)) > 5 and word.isalnum():
            tests.append("identity GLOB ?")
            values.append(f"{word}*")
        conditions.append(f"({' OR '.join(tests)})")
    if verdict:
        conditions.append("verdict = ?")
        values.append(verdict)
    order = "ORDER BY time DESC, identity DESC, action DESC"
    query = f"SELECT * FROM events WHERE {' AND '.join(conditions)} {order} LIMIT ?"
    return list(map(rows.event_from, journal.query(query, [*values, most])))


def events_of(journal: Journal, identities: Sequence[str]) -> list[Event]:
    """Return the events of some messages, in the order that they were recorded."""
    if not identities:
        return []
    query = f"SELECT * FROM events WHERE identity {_LISTED} ORDER BY rowid"
    return list(map(rows.event_from, journal.query(query, [json.dumps(identities)])))


def outcomes(journal: Journal, start: float, end: float, settled: Sequence[str]) -> dict[str, int]:
    """Count the mail that was sorted in a span of time, by what became of it.

    `settled` is the unsure mail on which the model has had a person's word by another way.
    """
    query = f"SELECT {_OUTCOME}, count(*) FROM messages WHERE sorted_at >= ? AND sorted_at < ?"
    counts = journal.query(f"{query} GROUP BY 1", [json.dumps(settled), start, end])
    return {outcome: count for outcome, count in counts if outcome}


def filed(journal: Journal, start: float) -> dict[str, int]:
    """Count, for each of the owner's own folders, the mail that we left and they moved there."""
    query = (
        "SELECT folder, count(DISTINCT identity) FROM messages CROSS JOIN copies USING (identity)"
        " WHERE sorted_at >= ? AND places = 'keep' AND gone IS NULL AND moving_to IS NULL"
        " GROUP BY folder"
    )
    return {os.fsdecode(folder): count for folder, count in journal.query(query, [start])}


def descriptions(journal: Journal) -> list[tuple[str, str, str]]:
    """Return the identity, subject and sender of each message that has either of those two."""
    return journal.query(
        "SELECT identity, subject, sender FROM messages WHERE subject || sender != ''"
    )


class Open(NamedTuple):
    """A message on which its owner has not had the last word, with its verdict on arrival."""

    identity: str
    verdict: str
    probability: float | None
    reason: str
    since: float
    is_our_move: bool


def in_junk(journal: Journal, most: int) -> list[Open]:
    """List the latest mail that came to Junk by our move or another filter's, and is there."""
    return _open(journal, IN_JUNK, most)


def left_unsure(journal: Journal, most: int) -> list[Open]:
    return _open(journal, LEFT_UNSURE, most)


def _open(journal: Journal, condition: str, most: int) -> list[Open]:
    columns = "identity, verdict, probability, reason, coalesce(sorted_at, since), was_junked"
    query = f"SELECT {columns} FROM messages WHERE {condition} ORDER BY since DESC LIMIT ?"
    return list(map(Open._make, journal.query(query, [most])))


def last_event(journal: Journal) -> int:
    """Return the number of the latest event, or 0."""
    [[number]] = journal.query("SELECT max(rowid) FROM events")
    return number or 0


def rescued_since(journal: Journal, event: int) -> dict[str, int]:
    """Find the mail that we junked, and that a lesson after an event's number called good.

    Each comes with the number of that lesson's event.
    """
    query = (
        "SELECT identity, events.rowid FROM events CROSS JOIN messages USING (identity)"
        " WHERE events.rowid > ? AND action = ? AND object != 'spam' AND was_junked"
        " ORDER BY events.rowid"
    )
    return dict(journal.query(query, [event, LEARNED]))


def junked_by_us(journal: Journal, most: int) -> dict[str, int]:
    """Find the latest mail that lies in Junk by our move, each with the number of that event."""
    identities = [each.identity for each in in_junk(journal, most) if each.is_our_move]
    query = f"SELECT identity, max(rowid) FROM events WHERE identity {_LISTED} AND action = ?"
    return dict(journal.query(f"{query} GROUP BY 1 ORDER BY 2", [json.dumps(identities), MOVED]))


def returned_since(journal: Journal, time: float) -> list[str]:
    """List the mail that a rescue has brought back from Junk, at a time or after it."""
    query = "SELECT DISTINCT identity FROM events WHERE time >= ? AND action = ?"
    return [identity for [identity] in journal.query(query, [time, RETURNED])]
