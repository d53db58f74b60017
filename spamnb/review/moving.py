"""Move mail at the owner's command, whether or not a daemon is running."""

import json
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from spamnb.journal.differences import Differences, differences
from spamnb.journal.downloads import cache_for
from spamnb.journal.events import UNDONE, Event
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy, State, undeleted
from spamnb.mailbox import Flag, Key, Mailbox, MailboxError, MoveInDoubt, WriteRefused
from spamnb.mailbox.places import INBOX, JUNK, Place
from spamnb.mailbox.roles import UNWATCHED, Role

_MOST_SOUGHT = 2000  # of a folder's new copies, for a message that has left its own
_MOST_UNFINISHED = 100
_ABANDONED_SECONDS = 600  # after which a command that has not ended its move is taken for killed


class Unfinished(NamedTuple):
    """A command's move that is under way or has failed, and so may have made a second copy.

    The message's state cannot tell, as a daemon that sees the new copy takes the move for done.
    """

    identity: str
    folder: str
    key: str
    to: str


def move_back(mailbox: Mailbox, journal: Journal, moves: dict[str, Event]) -> dict[str, str]:
    """Return mail to where we took it from, and name the folder that each is now in."""
    names = {folder.id: folder.name for folder in mailbox.folders()}
    with journal.reading():
        places = {key: place for key, place in journal.places().items() if key in names}
        records = journal.records(list(moves))
    inbox = next((key for key, place in places.items() if place == INBOX), None)
    copies = present_copies(
        mailbox,
        journal,
        list(moves),
        lambda key, copy: copy.place == records[key].moving_to,
        finishes=False,  # `move` does, and so reports a second `undo` as done
    )
    returned = {}
    for key, event in moves.items():
        home = records[key].home if records[key].home in places else inbox
        undone = event._replace(
            time=time.time(), action=UNDONE, reason="nothing to do: it had left"
        )
        if home is not None and move(mailbox, journal, key, copies[key], home):
            name = names[home]
            returned[key] = name
            in_words = "the inbox" if name.upper() == "INBOX" else name
            undone = undone._replace(reason=f"moved back to {in_words}", folder=name)
        with journal.transaction():
            journal.add_events([undone])
    return returned


def move(
    mailbox: Mailbox, journal: Journal, identity: str, copies: Sequence[Copy], to: str
) -> bool:
    """Move a message, and pin it there. Return whether any copy moved.

    The journal is told first, so that a daemon does not take the move for a drag.
    """
    has_moved = False
    for copy in copies:
        _undo_our_reading(mailbox, journal, identity, copy)
        with journal.transaction(is_durable=True):
            record = journal.records([identity])[identity]
            intent = record.entering(State.MOVING_BY_COMMAND, time.time())
            journal.save([intent._replace(pinned=True)])
            this = Unfinished(identity, copy.folder, os.fsdecode(copy.key), to)
            # An earlier command may have broken off in this move. Any other twin is the owner's.
            may_be_half_done = this in _unfinished(journal)
            _note_unfinished(journal, this, time.time() + _ABANDONED_SECONDS)
        try:
            moved = _move_copy(mailbox, copy, to, may_be_half_done)
        except MailboxError:
            with journal.transaction():
                _note_unfinished(journal, this, 0)
            raise
        has_moved = has_moved or bool(moved)
        with journal.transaction():
            _note_unfinished(journal, this, None)
            journal.follow_move(copy.folder, moved, to)
    with journal.transaction():
        _end_move(journal, identity, to if has_moved else None)
    return has_moved


def _move_copy(
    mailbox: Mailbox, copy: Copy, to: str, may_be_half_done: bool
) -> Mapping[Key, Key | None]:
    """Move one copy. If that breaks off half way, try once to finish it."""
    arguments = copy.folder, [copy.key], to
    try:
        return (may_be_half_done and mailbox.finish_moves(*arguments)) or mailbox.move(*arguments)
    except MoveInDoubt as error:
        with suppress(MailboxError):
            if moved := mailbox.finish_moves(*arguments):
                return moved
        raise MoveInDoubt(
            f"{error}; the message may be in both folders, so run the command again"
        ) from error


def abandoned_moves(journal: Journal) -> list[Unfinished]:
    """Return the unfinished moves that no command is still working on."""
    with journal.reading():
        return [each for each, when in _unfinished(journal).items() if when <= time.time()]


def finish(
    mailbox: Mailbox, journal: Journal, unfinished: Unfinished, folders: Collection[str]
) -> None:
    """Complete a move if its copy was made, or else forget it. `folders` are those that exist."""
    identity, folder, key, to = unfinished
    is_possible = folder in folders and to in folders
    moved = mailbox.finish_moves(folder, [os.fsencode(key)], to) if is_possible else {}
    with journal.transaction():
        _note_unfinished(journal, unfinished, None)
        if moved:
            record = journal.records([identity])[identity]
            intent = record.entering(State.MOVING_BY_COMMAND, time.time())
            journal.save([intent._replace(pinned=True)])
            journal.follow_move(folder, moved, to)
            _end_move(journal, identity, to)


def _undo_our_reading(mailbox: Mailbox, journal: Journal, identity: str, copy: Copy) -> None:
    """Make mail that we marked as read unread again, or its owner would not notice its return."""
    with journal.reading():
        is_marked_read = journal.records([identity])[identity].is_marked_read
    if is_marked_read and copy.place == JUNK:
        with suppress(WriteRefused):
            mailbox.set_flag(copy.folder, [copy.key], Flag.SEEN, is_set=False)
            with journal.transaction():
                journal.add_copies([copy._replace(flags=copy.flags & ~Flag.SEEN)])


def redo_our_reading(mailbox: Mailbox, journal: Journal, identity: str) -> None:
    """Mark mail that is back in Junk as read again, unless its owner has read it meanwhile."""
    with journal.transaction(is_durable=True):
        copies = journal.copies([identity], journal.places())[identity]
        if not copies or any(Flag.SEEN in copy.flags for copy in copies):
            return
        journal.save([journal.records([identity])[identity]._replace(is_marked_read=True)])
    for copy in copies:
        if copy.place == JUNK:
            with suppress(WriteRefused):
                mailbox.set_flag(copy.folder, [copy.key], Flag.SEEN)


def _unfinished(journal: Journal) -> dict[Unfinished, float]:
    """Return each unfinished move, with the time from which it counts as abandoned."""
    rows = json.loads(journal.get("unfinished commands") or "[]")
    return {Unfinished(*fields): abandoned_at for fields, abandoned_at in rows}


def _note_unfinished(journal: Journal, this: Unfinished, abandoned_at: float | None) -> None:
    """Record a move as unfinished, or with None as over."""
    rows = [row for row in _unfinished(journal).items() if row[0] != this][-_MOST_UNFINISHED:]
    if abandoned_at is not None:
        rows.append((this, abandoned_at))
    journal.put("unfinished commands", json.dumps(rows))


def _end_move(journal: Journal, identity: str, moved_to: str | None) -> None:
    """Settle a message after our move. If its new key is not known, that is left to the daemon."""
    record = journal.records([identity])[identity]
    copies = undeleted(journal.copies([identity], journal.places())[identity])
    if record.state != State.MOVING_BY_COMMAND:
        return
    record = record.noting_unread(copies)
    if moved_to is None:
        journal.save([record._replace(state=State.SETTLED)])
    elif any(copy.folder == moved_to for copy in copies):
        journal.save([record.lying_at(copies)._replace(state=State.SETTLED)])


def present_copies(
    mailbox: Mailbox,
    journal: Journal,
    identities: Sequence[str],
    is_wanted: Callable[[str, Copy], bool] = lambda identity, copy: True,
    *,
    is_noted: bool = True,
    finishes: bool = True,
) -> dict[str, list[Copy]]:
    """Return the copies as they are now: while no daemon runs, mail moves and changes its keys.

    If `is_noted`, the journal follows the wanted copies, so that they can be moved. Where the
    others went is left for the daemon to discover, and to learn from. If it also `finishes`, any
    move of these messages that an earlier command left half done is completed first.
    """
    existing = {folder.id for folder in mailbox.folders()} if identities else set()
    if is_noted and finishes:
        with journal.reading():
            unfinished = [each for each in _unfinished(journal) if each.identity in identities]
        for each in unfinished:
            finish(mailbox, journal, each, existing)
    with journal.reading():
        places = {
            key: place
            for key, place in journal.places().items()
            if key in existing and place.role not in (*UNWATCHED, Role.TRASH)
        }
        copies = {key: undeleted(own) for key, own in journal.copies(identities, places).items()}

    # Look in the messages' own folders, and in the others only while any is missing.
    own_folders = {copy.folder for own in copies.values() for copy in own}
    found = {}
    for folder in sorted(places, key=lambda folder: folder not in own_folders):
        if folder not in own_folders and all(copies.values()):
            break
        found[folder] = differences(journal, folder, mailbox.changes(folder, None))
        gone = {copy.location for copy in found[folder].gone}
        gone |= {copy.location for copy in found[folder].reflagged if copy.is_deleted}
        flags = {copy.location: copy.flags for copy in found[folder].reflagged}
        for identity, own in copies.items():
            copies[identity] = [
                copy._replace(flags=flags.get(copy.location, copy.flags))
                for copy in own
                if copy.location not in gone
            ]

    missing = {identity for identity, own in copies.items() if not own}
    moved = []
    if missing:
        for copy in undeleted(_new_copies(mailbox, journal, found, places)):
            if copy.identity in missing and is_wanted(copy.identity, copy):
                copies[copy.identity].append(copy)
                moved.append(copy)
    for identity, own in copies.items():
        copies[identity] = [copy for copy in own if is_wanted(identity, copy)]

    if is_noted:
        present = {identity for identity, own in copies.items() if own}
        left = [copy for each in found.values() for copy in each.gone if copy.identity in present]
        with journal.transaction():
            journal.add_copies(moved)
            journal.remove_copies(copy.location for copy in left)
    return copies


def _new_copies(
    mailbox: Mailbox,
    journal: Journal,
    found: Mapping[str, Differences],
    places: Mapping[str, Place],
) -> list[Copy]:
    """Identify the newest of the copies that the journal does not know."""
    copies = []
    for folder, each in found.items():
        newest = dict(list(each.new.items())[-_MOST_SOUGHT:])
        if newest:
            identified = cache_for(mailbox, journal).identify(folder, newest).new_copies
            copies += [copy._replace(place=places[folder]) for copy in identified]
    return copies
