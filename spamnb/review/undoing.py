"""`undo`: take back moves, lessons and marks, whether or not a daemon is running."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError, printable
from spamnb.journal import queries
from spamnb.journal.events import FORGOT, LEARNED, MOVED, Before, Event
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy
from spamnb.labels import INFERRED
from spamnb.mailbox import Flag
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import journals, moving
from spamnb.store import Entry


class Undone(NamedTuple):
    event: Event
    has_worked: bool
    now: str | None = None  # the folder that it is back in, or the label that it has again
    is_left: bool = False  # of a mark: mail that it moved could not be put back


def undo(model: Model, config: Config, chosen: list[Event]) -> Iterator[Undone]:
    """Return moved mail for good, and give taught mail the label that it had before."""
    moves = {event.identity: event for event in chosen if event.action == MOVED}
    taught = {event.identity: event for event in chosen if event.action == LEARNED}
    returned: dict[str, str] = {}
    left: set[str] = set()
    failures = []
    for kept in journals.each(model, config):
        try:
            left |= _put_back(kept, taught)
            returned |= _move_back(kept, moves)
        except SpamnbError as error:  # the other accounts are still worth trying
            failures.append(error)
    for key, event in moves.items():
        if key in returned or not failures:
            yield Undone(event, key in returned, returned.get(key))
    # A mark whose move could not be taken back stays whole, so that it can be tried again.
    taught = {key: event for key, event in taught.items() if not (failures and event.origin)}
    for undone in _unlearn(model, config, taught):
        yield undone._replace(is_left=undone.event.identity in left)
    # A lesson that only followed from the move goes with it.
    inferred = [key for key, e in model.entries(list(returned)).items() if e.source == INFERRED]
    model.undo(inferred)
    if failures:
        raise failures[0]


def _move_back(kept: journals.AccountJournal, moves: Mapping[str, Event]) -> dict[str, str]:
    with kept.journal.reading():
        ours = {k: moves[k] for k, r in kept.journal.records(list(moves)).items() if r.moving_to}
    if not (kept.account and ours):
        return {}
    with journals.opened(kept) as (mailbox, journal):
        return moving.move_back(mailbox, journal, ours)


def _put_back(kept: journals.AccountJournal, taught: Mapping[str, Event]) -> set[str]:
    """Take each copy from where a mark put it to its own folder. Return those that had left."""
    marks = {e.identity: e for e in _recorded(kept.journal, taught) if e.origin}
    homes = {key: Before.unpack(event.origin or "").copies for key, event in marks.items()}
    left = {key for key in marks if homes[key]}
    if not (kept.account and left):
        return left
    with journals.opened(kept) as (mailbox, journal):
        names = {folder.id: printable(folder.name) for folder in mailbox.folders()}

        def is_as_marked(key: str, copy: Copy) -> bool:
            return names.get(copy.folder) == marks[key].folder and Flag.DELETED not in copy.flags

        for key, away in moving.present_copies(mailbox, journal, list(left), is_as_marked).items():
            for folder, flags in homes[key][: len(away)]:
                # Its flags tell a copy from its twins.
                away.remove(copy := min(away, key=lambda c: c.flags.value != flags))
                if moving.move(mailbox, journal, key, [copy], folder):
                    left.discard(key)
    return left


def _unlearn(model: Model, config: Config, taught: Mapping[str, Event]) -> list[Undone]:
    """Give each message its earlier label. A mark remembers its own, so marks undo in turn."""
    marks = {key: Before.unpack(event.origin) for key, event in taught.items() if event.origin}
    model.undo(list(taught), {key: (was.label, was.is_firm) for key, was in marks.items()})
    now = model.entries(list(taught))
    for kept in journals.each(model, config) if taught else ():
        own = [event for event in _recorded(kept.journal, taught) if event.identity in now]
        with kept.journal.transaction():
            kept.journal.withdraw(own)
            kept.journal.add_events(_sequel(event, now[event.identity]) for event in own)
    return [
        Undone(e, key in now, now[key].label if key in now else None) for key, e in taught.items()
    ]


def _sequel(event: Event, entry: Entry) -> Event:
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
    """Return one journal's own events for these lessons."""
    with journal.reading():
        own = queries.events_of(journal, list(taught))
    return [e for e in own if (e.action, e.time) == (LEARNED, taught[e.identity].time)]
