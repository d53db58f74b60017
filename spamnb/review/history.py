"""What was scored, moved and learned."""

import time
from typing import NamedTuple

from spamnb.config import Config
from spamnb.journal import queries
from spamnb.journal.events import FORGOT, KEPT, LEARNED, MARKED, MOVED, UNDONE, WITHDRAWN, Event
from spamnb.journal.queries import Position
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import journals

RUN_GAP_SECONDS = 60


class HistoryRow(NamedTuple):
    event: Event
    account: str = ""


def everything(model: Model, config: Config) -> list[HistoryRow]:
    """Oldest first. The ledger supplies the lessons that no daemon logged one by one."""
    now = time.time()
    ranked = []
    described: dict[str, tuple[str, str, str]] = {}
    for kept in journals.each(model, config):
        with kept.journal.reading():
            known = queries.descriptions(kept.journal)
            described |= {key: (subject, sender, kept.name) for key, subject, sender in known}
            latest = 0.0
            for event in kept.journal.events():  # their order is true, even if their times are not
                latest = min(max(latest, event.time), now)
                if not event.sender and event.identity in described:  # from the first release
                    event = event._replace(sender=described[event.identity][1])
                ranked.append((latest, HistoryRow(event, kept.name)))
    logged = {
        (row.event.identity, row.event.time)
        for _, row in ranked
        if row.event.action in (LEARNED, FORGOT)
    }
    for entry in model.all_entries():
        if (entry.identity, entry.time) not in logged:
            subject, sender, account = described.get(entry.identity, ("", "", ""))
            action = LEARNED if entry.label else FORGOT
            label = entry.label or ""
            event = Event(entry.time, action, label, entry.identity, entry.reason, subject, sender)
            ranked.append((entry.time if entry.time <= now else 0, HistoryRow(event, account)))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]


def page(
    model: Model, config: Config, *, search: str, verdict: str, before: Position | None, size: int
) -> list[HistoryRow]:
    """Newest first, and quick, as it leaves out what was taught in bulk."""
    rows = []
    for kept in journals.each(model, config):
        with kept.journal.reading():
            rows += [
                HistoryRow(e, kept.name)
                for e in queries.events(kept.journal, search, verdict, before, size)
            ]
    return sorted(rows, key=lambda row: queries.position(row.event), reverse=True)[:size]


def about(model: Model, config: Config, identities: list[str]) -> list[Event]:
    """Return the events of some messages, oldest first."""
    events = []
    for kept in journals.each(model, config):
        with kept.journal.reading():
            events += queries.events_of(kept.journal, identities)
    return sorted(events, key=lambda event: event.time)


def standing(history: list[Event], model: Model) -> list[Event]:
    """Keep each message's latest move and present lesson, unless they were taken back.

    Once a lesson is undone, a mark that came before it stands again. A mark overrules a move.
    """
    latest: dict[tuple[str, bool], Event] = {}
    for event in history:
        if event.action != KEPT and event.outcome != WITHDRAWN and event.reason != lessons.BY_UNDO:
            key = event.identity, event.action in (MOVED, UNDONE)
            latest.pop(key, None)
            latest[key] = event
    entries = model.entries([e.identity for e in latest.values() if e.action == LEARNED])

    def stands(event: Event) -> bool:
        if not (event.action == LEARNED and (entry := entries.get(event.identity))):
            return event.action == MOVED
        return entry.label == event.object and (
            entry.reason != lessons.BY_UNDO or bool(event.origin)
        )

    events = list(filter(stands, latest.values()))
    marked = {event.identity: event.time for event in events if event.reason == MARKED}
    return [e for e in events if e.action != MOVED or e.time > marked.get(e.identity, 0)]


def latest_step(history: list[Event]) -> list[Event]:
    """Return the last lesson, all of the last `mark`, or the last unbroken run of moves."""
    run = history[-1:]
    if run and run[0].reason == MARKED:
        return [event for event in history if (event.reason, event.time) == (MARKED, run[0].time)]
    for event in reversed(history[:-1]) if run and run[0].action == MOVED else ():
        if event.action != MOVED or abs(run[-1].time - event.time) > RUN_GAP_SECONDS:
            break
        run.append(event)
    return run
