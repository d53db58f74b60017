"""Look back at what was learned and moved, from the ledger and the journals, and take it back."""

import glob
import os
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from typing import NamedTuple

from spamnb.config import Config
from spamnb.daemon import journal as journals
from spamnb.daemon.accounts import account_named, open_mailbox
from spamnb.daemon.journal import Journal
from spamnb.daemon.records import JUNK, Record
from spamnb.daemon.returns import move_back
from spamnb.daemon.rows import LEARNED, MOVED, UNDONE, Event
from spamnb.daemon.shelf import Shelf
from spamnb.errors import SpamnbError
from spamnb.labels import INFERRED, SPAM
from spamnb.mailbox.imap import secret
from spamnb.model import lessons
from spamnb.model.handle import Model
from spamnb.slicing import sliced
from spamnb.text.document import Document

FORGOT = "forgot"
RUN_GAP_SECONDS = 60
_CHUNK = 500


class Doubt(NamedTuple):
    """A label that looks wrong. Mail that no daemon has seen has no sender, subject or folder."""

    id: str
    label: str
    verdict: str
    probability: float
    reason: str
    sender: str = ""
    subject: str = ""
    folder: str = ""
    account: str = ""


class Undone(NamedTuple):
    event: Event
    has_worked: bool
    now: str | None = None  # the folder that it is back in, or the label that it has again


def _journal_paths(model: Model) -> list[str]:
    folder = glob.escape(journals.folder_for(model.location))
    return sorted(glob.glob(os.path.join(folder, "*.db")))


def doubts(model: Model, config: Config) -> list[Doubt]:
    """List the doubted labels, and good mail that another filter junked. Junk comes first."""
    labels = {entry.identity: entry.label or "" for entry in model.all_entries() if entry.doubted}
    found = {
        key: Doubt(key, labels[key], each.verdict, each.probability, f"doubted as {labels[key]}")
        for chunk in sliced(list(labels), _CHUNK)
        for key, each in model.judge_learned(chunk).items()
    }
    for path in _journal_paths(model):
        with closing(Journal.for_reading(path)) as journal:
            found = _misfiled(journal, model) | found
            found |= _located(journal, config, found)
    return sorted(found.values(), key=lambda doubt: (doubt.label != SPAM, -doubt.probability))


def _misfiled(journal: Journal, model: Model) -> dict[str, Doubt]:
    with journal.reading():
        junk = [folder for folder, place in journal.places().items() if place == JUNK]
        records = journal.records([k for folder in junk for k in journal.good_looking_in(folder)])
    confirmed = {key for key, entry in model.entries(list(records)).items() if entry.firm}
    return {
        key: Doubt(key, SPAM, each.verdict or "", each.probability or 0, "junked by another filter")
        for key, each in records.items()
        if key not in confirmed
    }


def _located(journal: Journal, config: Config, doubts: dict[str, Doubt]) -> dict[str, Doubt]:
    """Add what one journal knows of the messages."""
    with journal.reading():
        account, folders = account_named(journal.get("mailbox") or "", config), journal.folders()
        copies = journal.copies(list(doubts), journal.places())
        known: dict[str, Record | Document] = {**journal.records([k for k in doubts if copies[k]])}
    # The first release's journals kept no senders.
    if account.maildir and (unnamed := {k: copies[k] for k in known if not known[k].sender}):
        with suppress(SpamnbError), closing(open_mailbox(account)) as mailbox:
            known |= Shelf(mailbox).documents(unnamed)
    return {
        key: doubts[key]._replace(
            sender=each.sender,
            subject=each.subject,
            folder=folders[copies[key][0].folder].name,
            account=account.name,
        )
        for key, each in known.items()
    }


def events(model: Model) -> list[Event]:
    """Oldest first. The ledger supplies the lessons that no daemon logged one by one."""
    now, ranked = time.time(), []
    subjects: dict[str, str] = {}
    for path in _journal_paths(model):
        with closing(Journal.for_reading(path)) as journal, journal.reading():
            subjects |= journal.subjects()
            latest = 0.0
            for event in journal.events():  # their order is true, even where their times are not
                latest = min(max(latest, event.time), now)
                ranked.append((latest, event))
    logged = {(event.identity, event.time) for _, event in ranked if event.action == LEARNED}
    for entry in model.all_entries():
        if (entry.identity, entry.time) not in logged:
            action = LEARNED if entry.label else FORGOT
            event = Event(entry.time, action, entry.label or "", entry.identity, entry.reason)
            event = event._replace(subject=subjects.get(entry.identity, ""))
            ranked.append((entry.time if entry.time <= now else 0, event))
    return [event for _, event in sorted(ranked, key=lambda pair: pair[0])]


def standing(history: list[Event], model: Model) -> list[Event]:
    """Keep each message's latest move and present lesson, unless they were taken back."""
    taught = {e.identity for e in model.all_entries() if e.label and e.reason != lessons.BY_UNDO}
    latest: dict[tuple[str, bool], Event] = {}
    for event in history:
        key = event.identity, event.action in (MOVED, UNDONE)
        latest.pop(key, None)
        latest[key] = event
    return [
        event
        for event in latest.values()
        if event.action == MOVED or (event.action == LEARNED and event.identity in taught)
    ]


def latest_step(history: list[Event]) -> list[Event]:
    """Return the last lesson, or the last run of moves with no long pause in it."""
    run = history[-1:]
    for event in reversed(history[:-1]) if run and run[0].action == MOVED else ():
        if event.action != MOVED or abs(run[-1].time - event.time) > RUN_GAP_SECONDS:
            break
        run.append(event)
    return run


def undo(model: Model, config: Config, chosen: list[Event]) -> Iterator[Undone]:
    """Return moved mail for good, and give taught mail the label that it had before."""
    moves = {event.identity: event for event in chosen if event.action == MOVED}
    returned: dict[str, str] = {}
    failures = []
    for path in _journal_paths(model):
        try:
            returned |= _undo_moves(path, config, moves)
        except SpamnbError as error:  # the other accounts are still worth trying
            failures.append(error)
    for key, event in moves.items():
        if key in returned or not failures:
            yield Undone(event, key in returned, returned.get(key))
    taught = [event for event in chosen if event.action == LEARNED]
    for event, entry in zip(taught, model.undo([e.identity for e in taught]), strict=True):
        yield Undone(event, entry is not None, entry.label if entry else None)
    # A lesson that only followed from the move goes with it.
    model.undo([key for key, e in model.entries(list(returned)).items() if e.source == INFERRED])
    if failures:
        raise failures[0]


def _undo_moves(path: str, config: Config, moves: dict[str, Event]) -> dict[str, str]:
    with closing(Journal.for_reading(path)) as journal, journal.reading():
        name, is_old = journal.get("mailbox"), journal.is_scratch
        ours = {key: moves[key] for key, r in journal.records(list(moves)).items() if r.moving_to}
    if not (name and ours):
        return {}
    account = account_named(name, config)
    secret.ask_if_needed(account)
    with closing(open_mailbox(account)) as mailbox:
        # Converting an old journal would pull it from under an old daemon.
        with mailbox.exclusive() if is_old else nullcontext():
            journal = Journal(path)
        with closing(journal):
            return move_back(mailbox, journal, ours)
