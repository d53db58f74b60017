"""Mark messages, and take back what was done, whether or not a daemon is running."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

from spamnb.config import Config
from spamnb.daemon import folders, reports, returns
from spamnb.daemon.accounts import open_mailbox
from spamnb.daemon.downloads import shelf_for
from spamnb.daemon.journal import Journal
from spamnb.daemon.records import INBOX, Copy, Record
from spamnb.daemon.rows import LEARNED, MARKED, MOVED, Event, lesson_event
from spamnb.errors import SpamnbError
from spamnb.labels import HAM, INFERRED
from spamnb.mailbox import Mailbox
from spamnb.mailbox.roles import Role
from spamnb.model import lessons
from spamnb.model.handle import Model
from spamnb.review import journals
from spamnb.review.message import VANISHED


class Marked(NamedTuple):
    identity: str
    is_taught: bool = False
    moved_to: str = ""
    problem: str = ""


class Undone(NamedTuple):
    event: Event
    has_worked: bool
    now: str | None = None  # the folder that it is back in, or the label that it has again


def mark(model: Model, config: Config, label: str, identities: Sequence[str]) -> list[Marked]:
    """Teach a label firmly, and move each message where that label belongs."""
    done, now = dict[str, Marked](), time.time()
    for kept in journals.each(model, config):
        with kept.journal.reading():
            own = [k for k, record in kept.journal.records(identities).items() if record.places]
        if not (own and kept.account):
            continue
        try:
            with _opened(kept) as (mailbox, journal):
                results = _mark_in(model, kept.account, mailbox, journal, label, own, now)
        except SpamnbError as error:  # the other accounts are still worth trying
            results = [Marked(key, problem=f"{kept.name} is out of reach: {error}") for key in own]
        for result in results:  # of a message in two accounts, report the better outcome
            done[result.identity] = max(result, done.get(result.identity, result))
    rest = [key for key in identities if key not in done]
    outcomes = model.teach(
        [lessons.Lesson(key, label, reason=MARKED, firm=True, time=now) for key in rest]
    )
    for key, outcome in zip(rest, outcomes, strict=True):
        is_taught = outcome != lessons.UNKNOWN
        done[key] = Marked(key, is_taught, problem="" if is_taught else VANISHED)
    return [done[key] for key in identities]


def _mark_in(
    model: Model,
    account: Config,
    mailbox: Mailbox,
    journal: Journal,
    label: str,
    identities: list[str],
    now: float,
) -> list[Marked]:
    copies = returns.present_copies(mailbox, journal, identities)
    documents = shelf_for(mailbox, journal).documents(copies)
    batch = [
        lessons.lesson_of(documents[key], label) if key in documents else lessons.Lesson(key, label)
        for key in identities
    ]
    outcomes = model.teach([each._replace(reason=MARKED, firm=True, time=now) for each in batch])
    taught = [key for key, o in zip(identities, outcomes, strict=True) if o != lessons.UNKNOWN]
    with journal.transaction():
        records, known = journal.records(taught), journal.folders()
        journal.save(r._replace(taught=label, pinned=True, waited=True) for r in records.values())
    results, events, problem = {}, [], ""
    plan = folders.plan(mailbox.folders(), account)
    if (target := plan.targets.get(label)) in plan.missing and target:
        mailbox.create(plan.missing[target])
        plan = folders.plan(mailbox.folders(), account)
    for key, record in records.items():
        to, leaving, origin = *_route(plan, record, copies[key], label), None
        try:
            if leaving and not problem and returns.carry(mailbox, journal, key, leaving, to):
                origin = leaving[0].folder
        except SpamnbError as error:
            problem = f"it could not be moved: {error}"
        folder = (
            plan.name_of(to)
            if origin is not None
            else known[copies[key][0].folder].name
            if copies[key]
            else ""
        )
        events.append(
            lesson_event(now, label, MARKED, record, is_firm=True)._replace(
                folder=folder, origin=origin
            )
        )
        missed = problem if leaving and origin is None else "" if copies[key] else VANISHED
        results[key] = Marked(key, True, folder if origin is not None else "", missed)
    with journal.transaction():
        journal.add_events(events)
    return [results.get(key) or Marked(key, problem=VANISHED) for key in identities]


def _route(
    plan: folders.Plan, record: Record, copies: list[Copy], label: str
) -> tuple[str, list[Copy]]:
    """Return the folder for a label, and the copies that must go there."""
    if target := plan.targets.get(label):
        return plan.destinations[target], [copy for copy in copies if copy.place != target]
    inbox = next(key for key, place in plan.places.items() if place == INBOX)
    home = record.home if record.home in plan.watched and record.home is not None else inbox
    # A label with no folder of its own only takes mail out of Junk and the unsure folder.
    misplaced = (Role.JUNK, Role.UNSURE, *[Role.LABEL] * (label == HAM))
    return home, [copy for copy in copies if copy.place.role in misplaced]


def undo(model: Model, config: Config, chosen: list[Event]) -> Iterator[Undone]:
    """Return moved mail for good, and give taught mail the label that it had before."""
    moves = {event.identity: event for event in chosen if event.action == MOVED}
    taught = {event.identity: event for event in chosen if event.action == LEARNED}
    returned: dict[str, str] = {}
    failures = []
    for kept in journals.each(model, config):
        try:
            returned |= _undo_in(kept, moves, taught)
        except SpamnbError as error:  # the other accounts are still worth trying
            failures.append(error)
    for key, event in moves.items():
        if key in returned or not failures:
            yield Undone(event, key in returned, returned.get(key))
    # A mark whose move could not be taken back stays whole, so that it can be tried again.
    taught = {k: e for k, e in taught.items() if not (failures and e.origin is not None)}
    for event, entry in zip(taught.values(), model.undo(list(taught)), strict=True):
        yield Undone(event, entry is not None, entry.label if entry else None)
    # A lesson that only followed from the move goes with it.
    model.undo([key for key, e in model.entries(list(returned)).items() if e.source == INFERRED])
    if failures:
        raise failures[0]


def _undo_in(
    kept: journals.Kept, moves: Mapping[str, Event], taught: Mapping[str, Event]
) -> dict[str, str]:
    with kept.journal.reading():
        ours = {k: moves[k] for k, r in kept.journal.records(list(moves)).items() if r.moving_to}
        own = reports.events_of(kept.journal, list(taught))
    lessons_here = [e for e in own if (e.action, e.time) == (LEARNED, taught[e.identity].time)]
    origins = {event.identity: event.origin for event in lessons_here if event.origin is not None}
    returned = {}
    if kept.account and (ours or origins):
        with _opened(kept) as (mailbox, journal):
            returned = returns.move_back(mailbox, journal, ours)
            for key, copies in returns.present_copies(mailbox, journal, list(origins)).items():
                if not any(copy.folder == origins[key] for copy in copies):
                    returns.carry(mailbox, journal, key, copies[:1], origins[key])
    if lessons_here and not kept.journal.is_scratch:
        with kept.journal.transaction():
            kept.journal.withdraw(lessons_here)
    return returned


@contextmanager
def _opened(kept: journals.Kept) -> Iterator[tuple[Mailbox, Journal]]:
    assert kept.account
    with closing(open_mailbox(kept.account)) as mailbox:
        # Converting an old journal would pull it from under an old daemon.
        with mailbox.exclusive() if kept.journal.is_scratch else nullcontext():
            journal = Journal(kept.journal.path)
        with closing(journal):
            yield mailbox, journal
