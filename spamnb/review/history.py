"""What was scored, moved and learned."""

import time
from typing import NamedTuple

from spamnb.config import Config
from spamnb.journal import queries
from spamnb.journal.events import (
    FORGOT,
    KEPT,
    LEARNED,
    MARKED,
    MOVED,
    RETURNED,
    UNDONE,
    WITHDRAWN,
    Before,
    Event,
    FolderLessons,
)
from spamnb.journal.queries import Position
from spamnb.labels import HAM, PERSON
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import journals
from spamnb.store import Entry

RUN_GAP_SECONDS = 60
_MOVES = (MOVED, RETURNED)


class HistoryRow(NamedTuple):
    """An event, and the name of the account in which it happened."""

    event: Event
    account: str = ""


def everything(model: Model, config: Config) -> list[HistoryRow]:
    """Return the whole history, oldest first.

    The ledger supplies the lessons that no daemon logged one by one.
    """
    now = time.time()
    ranked = []  # each row, after the time to sort it by
    described: dict[str, tuple[str, str, str]] = {}  # each message's subject, sender and account
    for account_journal in journals.each(model, config):
        journal = account_journal.journal
        account = account_journal.name
        with journal.reading():
            for identity, subject, sender in queries.descriptions(journal):
                described[identity] = subject, sender, account
            latest = 0.0
            for event in journal.events():  # their order is true, even if their times are not
                latest = min(max(latest, event.time), now)
                if not event.sender and event.identity in described:  # from the first release
                    _, sender, _ = described[event.identity]
                    event = event._replace(sender=sender)
                ranked.append((latest, HistoryRow(event, account)))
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
            rank = entry.time if entry.time <= now else 0
            ranked.append((rank, HistoryRow(event, account)))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]


def page(
    model: Model,
    config: Config,
    *,
    search: str,
    verdict: str,
    account: str,
    before: Position | None,
    size: int,
) -> list[HistoryRow]:
    """Return a page of the history, newest first. To be quick it leaves out lessons in bulk."""
    rows = []
    for account_journal in journals.each(model, config, account):
        with account_journal.journal.reading():
            events = queries.events(account_journal.journal, search, verdict, before, size)
        rows += [HistoryRow(event, account_journal.name) for event in events]
    return sorted(rows, key=lambda row: queries.position(row.event), reverse=True)[:size]


def about(
    model: Model, config: Config, identities: list[str], account: str = ""
) -> list[HistoryRow]:
    """Return the history of some messages, oldest first."""
    rows = []
    for account_journal in journals.each(model, config, account):
        with account_journal.journal.reading():
            events = queries.events_of(account_journal.journal, identities)
        rows += [HistoryRow(event, account_journal.name) for event in events]
    return sorted(rows, key=lambda row: row.event.time)


def scans(model: Model, config: Config, account: str = "") -> list[tuple[FolderLessons, str]]:
    """Return what initial scans learned, newest first, each with its account's name."""
    found = []
    for account_journal in journals.each(model, config, account):
        with account_journal.journal.reading():
            found += [(scan, account_journal.name) for scan in account_journal.journal.scans()]
    return sorted(found, key=lambda pair: -pair[0].time)


def in_words(event: Event) -> str:
    """Say what was done to a message, and by whom."""
    label = "not spam" if event.object == HAM else event.object
    if event.reason == lessons.BY_UNDO:
        return f"You undid that, so it is {label} again" if label else "You undid that"
    if event.action == UNDONE:
        return f"You undid the move: {event.reason}"
    if event.action == RETURNED:
        return f"spamnb returned it to {event.object}, as {event.reason}"
    if event.action in (MOVED, KEPT):
        done = f"spamnb {'moved it to' if event.action == MOVED else 'left it in'} {event.object}"
        remarks = event.reason.removeprefix(f"scored {event.verdict}").removeprefix("; ")
        return f"{done}: {remarks}" if remarks else done
    if event.reason == MARKED:
        return f"You marked it as {label}"
    if event.reason.startswith("moved "):  # the policy's word for a drag
        return (
            f"You {event.reason.replace('moved', 'moved it', 1)}, which taught that it is {label}"
        )
    return f"spamnb learned it as {label} ({event.reason})"


def in_effect(history: list[HistoryRow], model: Model) -> list[HistoryRow]:
    """Keep each message's latest move and present lesson in each account, unless taken back.

    Once a lesson is undone, a mark that came before it is in effect again. A person's lesson
    overrules our earlier moves.
    """
    latest: dict[tuple[str, str, bool], HistoryRow] = {}
    for row in history:
        event = row.event
        if event.action != KEPT and event.outcome != WITHDRAWN and event.reason != lessons.BY_UNDO:
            is_about_a_move = event.action in (*_MOVES, UNDONE)
            key = row.account, event.identity, is_about_a_move
            latest.pop(key, None)  # so that the rows stay in order
            latest[key] = row
    entries = model.entries([e.identity for e, _ in latest.values() if e.action == LEARNED])
    rows = [r for r in latest.values() if _still_holds(r.event, entries.get(r.event.identity))]
    overruled_at = {
        event.identity: event.time
        for event, _ in rows
        if event.action == LEARNED and entries[event.identity].source == PERSON
    }
    return [
        HistoryRow(event, account)
        for event, account in rows
        if event.action == LEARNED or event.time > overruled_at.get(event.identity, 0)
    ]


def _still_holds(event: Event, entry: Entry | None) -> bool:
    """Say whether an event is a move, or a lesson that the message's entry still bears out."""
    if event.action in _MOVES:
        return True
    if event.action != LEARNED or not entry or entry.label != event.object:
        return False
    is_mark = bool(event.before)
    return is_mark or entry.reason != lessons.BY_UNDO


def brought_back(model: Model, config: Config, rows: list[HistoryRow]) -> list[HistoryRow]:
    """List the other returns from Junk that the lessons among these caused, if still in effect."""
    rescues = {event.identity: event.time for event, _ in rows if event.action == LEARNED}
    if not rescues:
        return []
    earliest = min(rescues.values()) - RUN_GAP_SECONDS  # a round's length
    returned = []
    for journal, _ in journals.each(model, config):
        with journal.reading():
            returned += queries.returned_since(journal, earliest)
    holding = in_effect(about(model, config, returned), model)
    return [row for row in holding if _rescue_behind(row.event) in rescues and row not in rows]


def _rescue_behind(event: Event) -> str:
    """Return the message whose rescue caused a return, or "" for any other event."""
    return Before.unpack(event.before).rescue if event.before else ""


def latest_step(holding: list[HistoryRow]) -> list[HistoryRow]:
    """Return the last lesson, all of the last `mark`, or the last unbroken run of moves.

    A return from Junk is part of the step that caused it.
    """
    if not holding:
        return []
    *earlier, last = holding
    rescue = _rescue_behind(last.event)
    causes = [r for r in earlier if r.event.identity == rescue and r.event.action == LEARNED]
    last = causes[-1] if causes else last
    if last.event.reason == MARKED:
        return [r for r in holding if r.event.reason == MARKED and r.event.time == last.event.time]
    run = [last]
    if last.event.action in _MOVES:
        for row in reversed(earlier):
            gap = abs(run[-1].event.time - row.event.time)
            if row.event.action != last.event.action or gap > RUN_GAP_SECONDS:
                break
            run.append(row)
    return run
