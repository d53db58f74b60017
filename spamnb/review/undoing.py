"""`undo`: take back moves, lessons and marks, whether or not a daemon is running."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError, printable
from spamnb.journal import queries
from spamnb.journal.events import FORGOT, LEARNED, MOVED, RETURNED, UNDONE, Before, Event
from spamnb.journal.journal import Journal
from spamnb.journal.records import READ, Copy
from spamnb.labels import INFERRED
from spamnb.mailbox import Flag
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import history, journals, moving
from spamnb.review.history import HistoryRow
from spamnb.review.journals import AccountJournal
from spamnb.store import Entry


class Undone(NamedTuple):
    """What came of taking back one event."""

    event: Event
    account: str
    has_worked: bool
    now: str | None = None  # the folder that it is back in, or the label that it has again
    is_left: bool = False  # mail that a mark or a rescue moved stays, as its owner has had it since


def undo(model: Model, config: Config, chosen: list[HistoryRow]) -> Iterator[Undone]:
    """Return moved mail for good, and give taught mail the label that it had before.

    A move belongs to one account. A lesson belongs to the model, so all that it moved goes back
    with it in every account, and that includes what it brought back from Junk.
    """
    taught = list({r.event.identity: r for r in chosen if r.event.action == LEARNED}.values())
    followers = history.brought_back(model, config, chosen)
    results: list[Undone] = []
    left: set[str] = set()
    failures = []
    for account in journals.each(model, config):
        try:
            left |= _put_back(account, _recorded(account.journal, taught))
            results += _undo_moves(model, account, _events(chosen, account, MOVED))
            results += _undo_returns(account, _events(chosen, account, RETURNED), is_named=True)
            results += _undo_returns(account, _events(followers, account, RETURNED), is_named=False)
        except SpamnbError as error:  # the other accounts are still worth trying
            failures.append(error)
    if failures:  # a mark whose move was not taken back stays whole, so that it can be tried again
        taught = [row for row in taught if not row.event.before]
    yield from results + _undo_lessons(model, config, taught, left)
    if failures:
        raise failures[0]


def _events(rows: list[HistoryRow], account: AccountJournal, action: str) -> list[Event]:
    return [event for event, name in rows if name == account.name and event.action == action]


def _undo_moves(model: Model, account: AccountJournal, moves: list[Event]) -> list[Undone]:
    """Return the mail that the daemon sorted, and forget what only followed from its staying."""
    if not (account.account and moves):
        return []
    with journals.opened(account) as (mailbox, journal):
        folders = moving.move_back(mailbox, journal, {event.identity: event for event in moves})
    entries = model.entries(list(folders))
    model.undo([key for key, entry in entries.items() if entry.source == INFERRED])
    return [
        Undone(event, account.name, event.identity in folders, folders.get(event.identity))
        for event in moves
    ]


def _undo_returns(account: AccountJournal, returns: list[Event], *, is_named: bool) -> list[Undone]:
    """Put back in Junk what a rescue brought out of it.

    What the owner named goes for good. What only follows its rescue stays if they have read it,
    and otherwise may come back with another rescue.
    """
    if not returns:
        return []
    left = _put_back(account, returns, unless=Flag.NONE if is_named else READ)
    journal = account.journal
    results = []
    with journal.transaction():
        folders = journal.folders()
        for event in returns:
            undone = event._replace(time=time.time(), action=UNDONE, before=None)
            if event.identity in left:
                cause = "it had left" if is_named else "you had read or moved it"
                undone = undone._replace(reason=f"nothing to do: {cause}")
                results.append(Undone(event, account.name, False, is_left=not is_named))
            else:
                [record] = journal.records([event.identity]).values()
                journal.save([record._replace(pinned=is_named)])
                junk, _ = Before.unpack(event.before or "").copies[0]
                name = folders[junk].name
                undone = undone._replace(reason=f"moved back to {name}", folder=name)
                results.append(Undone(event, account.name, True, name))
            journal.add_events([undone])
    return results


def _put_back(account: AccountJournal, events: list[Event], unless: Flag = Flag.NONE) -> set[str]:
    """Take each copy back from where a mark or a return put it, `unless` it has one of some flags.

    Return the messages that stay.
    """
    put_in = {event.identity: event.folder for event in events}
    before = {event.identity: Before.unpack(event.before) for event in events if event.before}
    left = {key for key, was in before.items() if was.copies}
    if not (account.account and left):
        return left
    with journals.opened(account) as (mailbox, journal):
        names = {folder.id: printable(folder.name) for folder in mailbox.folders()}

        def is_as_put(key: str, copy: Copy) -> bool:
            return names.get(copy.folder) == put_in[key] and not copy.flags & (
                unless | Flag.DELETED
            )

        for key, away in moving.present_copies(mailbox, journal, list(left), is_as_put).items():
            for folder, flags in before[key].copies[: len(away)]:
                # Its flags tell a copy from its twins.
                alike = [copy for copy in away if copy.flags.value == flags]
                copy = alike[0] if alike else away[0]
                away.remove(copy)
                if moving.move(mailbox, journal, key, [copy], folder):
                    left.discard(key)
            if before[key].is_marked_read and key not in left:
                moving.redo_our_reading(mailbox, journal, key)
    return left


def _undo_lessons(
    model: Model, config: Config, taught: list[HistoryRow], left: set[str]
) -> list[Undone]:
    """Give each message its earlier label. A mark remembers its own, so marks undo in turn."""
    if not taught:
        return []
    identities = [event.identity for event, _ in taught]
    marks = {event.identity: Before.unpack(event.before) for event, _ in taught if event.before}
    model.undo(
        identities, {key: (was.label, was.is_firm, was.is_doubted) for key, was in marks.items()}
    )
    now = model.entries(identities)
    for journal, _ in journals.each(model, config):
        own = [event for event in _recorded(journal, taught) if event.identity in now]
        with journal.transaction():
            journal.withdraw(own)
            journal.add_events(_event_after_undo(event, now[event.identity]) for event in own)
    results = []
    for event, account in taught:
        entry = now.get(event.identity)
        label = entry.label if entry else None
        results.append(Undone(event, account, bool(entry), label, event.identity in left))
    return results


def _event_after_undo(event: Event, entry: Entry) -> Event:
    """Return the event that records what an undone lesson has left in the ledger."""
    action = LEARNED if entry.label else FORGOT
    label = entry.label or ""
    return event._replace(
        time=entry.time,
        action=action,
        object=label,
        reason=lessons.BY_UNDO,
        outcome=None,
        before=None,
    )


def _recorded(journal: Journal, taught: list[HistoryRow]) -> list[Event]:
    """Return one journal's own events of these lessons. A mark has one in each account."""
    with journal.reading():
        own = queries.events_of(journal, [event.identity for event, _ in taught])
    wanted = {(event.identity, event.action, event.time) for event, _ in taught}
    return [event for event in own if (event.identity, event.action, event.time) in wanted]
