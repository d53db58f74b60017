"""Take back our own moves, whether or not a daemon is running."""

import time

from spamnb.daemon import policy
from spamnb.daemon.differences import differences
from spamnb.daemon.downloads import shelf_for
from spamnb.daemon.journal import Journal
from spamnb.daemon.records import INBOX, Copy, Place, Record, State
from spamnb.daemon.rows import UNDONE, Event
from spamnb.daemon.sorter import relocate
from spamnb.mailbox import Flag, Mailbox


def move_back(mailbox: Mailbox, journal: Journal, moves: dict[str, Event]) -> dict[str, str]:
    """Return mail to where we took it from, and name the folder that each is now in."""
    existing = {folder.id: folder for folder in mailbox.folders()}
    with journal.reading():
        places = {key: place for key, place in journal.places().items() if key in existing}
        records, copies = journal.records(list(moves)), journal.copies(list(moves), places)
    inbox = next((key for key, place in places.items() if place == INBOX), None)
    moved = {
        key: [c for c in own if c.place == records[key].moving_to] for key, own in copies.items()
    }
    moved = _as_they_are_now(mailbox, journal, moved)
    returned = {}
    for key, event in moves.items():
        home = records[key].home if records[key].home in places else inbox
        for copy in moved[key] if home is not None else ():
            assert home is not None
            with journal.transaction(is_durable=True):
                record = journal.records([key])[key]
                journal.save([policy.returning(record, policy.Moment(time.time()))])
            route = copy.folder, [copy.key], home
            # An earlier undo may have broken off. Any other deleted original is a client's.
            may_be_ours = record.state == State.RETURNING or Flag.DELETED not in copy.flags
            if result := (may_be_ours and mailbox.finish_moves(*route)) or mailbox.move(*route):
                returned[key] = existing[home].name
                with journal.transaction():
                    relocate(journal, copy.folder, result, home)
        with journal.transaction():
            _conclude(journal, event, journal.records([key])[key], places, returned.get(key))
    return returned


def _as_they_are_now(
    mailbox: Mailbox, journal: Journal, copies: dict[str, list[Copy]]
) -> dict[str, list[Copy]]:
    """While no daemon runs, a sync tool or a server may give a copy another key."""
    for folder in {copy.folder for own in copies.values() for copy in own}:
        changes = mailbox.changes(folder, None)
        with journal.reading():
            found = differences(journal, folder, changes)
        lost = {seen.identity: seen for seen in found.gone if seen.identity in copies}
        shelf = shelf_for(mailbox, journal)
        for seen in shelf.sight(folder, found.new).sighted if lost else ():
            if seen.identity and (old := lost.pop(seen.identity, None)):
                with journal.transaction():
                    relocate(journal, folder, {old.key: seen.key}, folder)
                copies[seen.identity] = [
                    c._replace(key=seen.key) if (c.folder, c.key) == (folder, old.key) else c
                    for c in copies[seen.identity]
                ]
    return copies


def _conclude(
    journal: Journal, event: Event, record: Record, places: dict[str, Place], home: str | None
) -> None:
    copies = journal.copies([record.identity], places)[record.identity]
    journal.save([policy.returned(record, copies, has_worked=home is not None)])
    if home is None:
        reason = "nothing to do: it had left"
    else:
        reason = f"moved back to {'the inbox' if home.upper() == 'INBOX' else home}"
    journal.add_events([event._replace(time=time.time(), action=UNDONE, reason=reason)])
