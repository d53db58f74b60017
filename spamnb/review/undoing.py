"""`undo`: take back moves, lessons and marks, whether or not a daemon is running."""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError, printable
from spamnb.journal import queries
from spamnb.journal.events import FORGOT, LEARNED, MOVED, RETURNED, UNDONE, Before, Event
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy
from spamnb.labels import INFERRED
from spamnb.mailbox import Flag
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import history, journals, moving
from spamnb.store import Entry


class Undone(NamedTuple):
    """What came of taking back one event."""

    event: Event
    has_worked: bool
    now: str | None = None  # the folder that it is back in, or the label that it has again
    is_left: bool = False  # of a mark: mail that it moved could not be put back


def undo(model: Model, config: Config, chosen: list[Event]) -> Iterator[Undone]:
    """Return moved mail for good, and give taught mail the label that it had before.

    What a rescue brought back from Junk goes with it.
    """
    moves = {event.identity: event for event in chosen if event.action == MOVED}
    taught = {event.identity: event for event in chosen if event.action == LEARNED}
    mended = {event.identity: event for event in chosen if event.action == RETURNED}
    followers = {event.identity: event for event in history.brought_back(model, config, taught)}
    returned: dict[str, str] = {}
    left: set[str] = set()
    failures = []
    for account_journal in journals.each(model, config):
        try:
            left |= _put_back(account_journal, taught)
            returned |= _move_back(account_journal, moves)
            returned |= _junk_again(account_journal, mended, pins=True)
            returned |= _junk_again(account_journal, followers, pins=False)
        except SpamnbError as error:  # the other accounts are still worth trying
            failures.append(error)
    for key, event in (moves | mended | followers).items():
        if key in returned or not failures:
            yield Undone(event, key in returned, returned.get(key))
    # A mark whose move could not be taken back stays whole, so that it can be tried again.
    if failures:
        taught = {key: event for key, event in taught.items() if not event.origin}
    for undone in _unlearn(model, config, taught):
        yield undone._replace(is_left=undone.event.identity in left)
    # A lesson that only followed from the move goes with it.
    entries = model.entries([key for key in returned if key in moves])
    model.undo([key for key, entry in entries.items() if entry.source == INFERRED])
    if failures:
        raise failures[0]


def _move_back(
    account_journal: journals.AccountJournal, moves: Mapping[str, Event]
) -> dict[str, str]:
    """Return the mail that one account's daemon moved, and name the folder that each is in."""
    with account_journal.journal.reading():
        records = account_journal.journal.records(list(moves))
    ours = {key: moves[key] for key, record in records.items() if record.moving_to}
    if not (account_journal.account and ours):
        return {}
    with journals.opened(account_journal) as (mailbox, journal):
        return moving.move_back(mailbox, journal, ours)


def _junk_again(
    account_journal: journals.AccountJournal, mended: Mapping[str, Event], *, pins: bool
) -> dict[str, str]:
    """Put back what one account's daemon returned from Junk, and name each one's folder.

    Unless it `pins` them, another rescue may return them again.
    """
    journal = account_journal.journal
    if not (events := _recorded(journal, mended)):
        return {}
    left = _put_back(account_journal, mended)
    junked = {}
    with journal.transaction():
        folders = journal.folders()
        for event in events:
            undone = event._replace(time=time.time(), action=UNDONE, origin=None)
            if event.identity in left:
                undone = undone._replace(reason="nothing to do: it had left")
            else:
                [record] = journal.records([event.identity]).values()
                journal.save([record._replace(pinned=pins)])
                junk, _ = Before.unpack(event.origin or "").copies[0]
                junked[event.identity] = name = folders[junk].name
                undone = undone._replace(reason=f"moved back to {name}", folder=name)
            journal.add_events([undone])
    return junked


def _put_back(account_journal: journals.AccountJournal, taught: Mapping[str, Event]) -> set[str]:
    """Take each copy back from where a mark or a return put it. Return those that had left."""
    events = _recorded(account_journal.journal, taught)
    marks = {event.identity: event for event in events if event.origin}
    homes = {key: Before.unpack(event.origin or "").copies for key, event in marks.items()}
    left = {key for key in marks if homes[key]}
    if not (account_journal.account and left):
        return left
    with journals.opened(account_journal) as (mailbox, journal):
        names = {folder.id: printable(folder.name) for folder in mailbox.folders()}

        def is_as_marked(key: str, copy: Copy) -> bool:
            return names.get(copy.folder) == marks[key].folder and Flag.DELETED not in copy.flags

        for key, away in moving.present_copies(mailbox, journal, list(left), is_as_marked).items():
            for folder, flags in homes[key][: len(away)]:
                # Its flags tell a copy from its twins.
                alike = [copy for copy in away if copy.flags.value == flags]
                copy = alike[0] if alike else away[0]
                away.remove(copy)
                if moving.move(mailbox, journal, key, [copy], folder):
                    left.discard(key)
    return left


def _unlearn(model: Model, config: Config, taught: Mapping[str, Event]) -> list[Undone]:
    """Give each message its earlier label. A mark remembers its own, so marks undo in turn."""
    marks = {key: Before.unpack(event.origin) for key, event in taught.items() if event.origin}
    model.undo(
        list(taught), {key: (was.label, was.is_firm, was.is_doubted) for key, was in marks.items()}
    )
    now = model.entries(list(taught))
    if not taught:
        return []
    for journal, _ in journals.each(model, config):
        own = [event for event in _recorded(journal, taught) if event.identity in now]
        with journal.transaction():
            journal.withdraw(own)
            journal.add_events(_event_after_undo(event, now[event.identity]) for event in own)
    results = []
    for key, event in taught.items():
        if key in now:
            results.append(Undone(event, has_worked=True, now=now[key].label))
        else:
            results.append(Undone(event, has_worked=False))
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
        origin=None,
    )


def _recorded(journal: Journal, taught: Mapping[str, Event]) -> list[Event]:
    """Return one journal's own events among these."""
    with journal.reading():
        own = queries.events_of(journal, list(taught))
    wanted = {(event.identity, event.action, event.time) for event in taught.values()}
    return [event for event in own if (event.identity, event.action, event.time) in wanted]
