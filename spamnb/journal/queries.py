"""The questions that `review` asks of a journal. Each is quick on 100,000 events."""

import json
from collections.abc import Sequence

from spamnb.journal.events import Event
from spamnb.journal.journal import Journal
from spamnb.journal.schema import IN_JUNK_BY_MISTAKE, LEFT_UNSURE

Position = tuple[float, str, str]


def position(event: Event) -> Position:
    """Return where an event lies in the history.

    Events of one moment are many, so time alone cannot say where a page ends.
    """
    return event.time, event.identity, event.action


def events(
    journal: Journal, search: str, verdict: str, before: Position | None, most: int
) -> list[Event]:
    """Return the events before a position, newest first.

    Each word of `search` must be in the sender or the subject, or begin the id.
    """
    conditions = ["(time, identity, action) < (?, ?, ?)"]
    values = list[object](before or (1e18, "", ""))
    for word in search.split()[:8]:
        conditions.append(
            r"(sender LIKE ? ESCAPE '\' OR subject LIKE ? ESCAPE '\' OR identity GLOB ?)"
        )
        escaped = word[:100].replace("\\", r"\\").replace("%", r"\%").replace("_", r"\_")
        may_be_id = len(word) > 5 and word.isalnum()
        id_pattern = f"{word[:32]}*" if may_be_id else ""
        values += [f"%{escaped}%", f"%{escaped}%", id_pattern]
    if verdict:
        conditions.append("verdict = ?")
        values.append(verdict)
    order = "ORDER BY time DESC, identity DESC, action DESC"
    query = f"SELECT * FROM events WHERE {' AND '.join(conditions)} {order} LIMIT ?"
    return list(map(Event._make, journal.query(query, [*values, most])))


def events_of(journal: Journal, identities: Sequence[str]) -> list[Event]:
    """Return the events of some messages, in the order that they were recorded."""
    if not identities:
        return []
    query = "SELECT * FROM events WHERE identity IN (SELECT value FROM json_each(?)) ORDER BY rowid"
    return list(map(Event._make, journal.query(query, [json.dumps(identities)])))


def outcomes(journal: Journal, start: float, end: float) -> dict[str, int]:
    """Count the events of a span of time, by their outcome."""
    query = "SELECT outcome, count(*) FROM events WHERE time >= ? AND time < ? GROUP BY outcome"
    return dict(journal.query(query, [start, end]))


def descriptions(journal: Journal) -> list[tuple[str, str, str]]:
    """Return the identity, subject and sender of each message that has either of those two."""
    return journal.query(
        "SELECT identity, subject, sender FROM messages WHERE subject || sender != ''"
    )


def worth_a_look(journal: Journal, most: int) -> list[str]:
    """List the latest of what may be good mail in Junk, and of the unsure mail."""
    identities = []
    for condition in (IN_JUNK_BY_MISTAKE, LEFT_UNSURE):
        query = f"SELECT identity FROM messages WHERE {condition} ORDER BY since DESC LIMIT ?"
        identities += [identity for [identity] in journal.query(query, [most])]
    return identities
