"""Move mail at the owner's command, whether or not a daemon is running."""

import time
from collections.abc import Callable, Sequence

from spamnb.daemon import policy
from spamnb.daemon.sorter import relocate
from spamnb.journal.differences import differences
from spamnb.journal.downloads import cache_for
from spamnb.journal.journal import Journal
from spamnb.journal.records import INBOX, JUNK, Copy, State
from spamnb.journal.rows import UNDONE, Event, Outcome
from spamnb.mailbox import Mailbox
from spamnb.mailbox.roles import UNWATCHED

_MOST_SOUGHT = 2000  # of a folder's new copies, for a message that has left its own


def move_back(mailbox: Mailbox, journal: Journal, moves: dict[str, Event]) -> dict[str, str]:
    """Return mail to where we took it from, and name the folder that each is now in."""
    names = {folder.id: folder.name for folder in mailbox.folders()}
    with journal.reading():
        places = {key: place for key, place in journal.places().items() if key in names}
        records = journal.records(list(moves))
    inbox = next((key for key, place in places.items() if place == INBOX), None)
    copies = present_copies(
        mailbox, journal, list(moves), lambda key, copy: copy.place == records[key].moving_to
    )
    returned = {}
    for key, event in moves.items():
        home = records[key].home if records[key].home in places else inbox
        undone = event._replace(
            time=time.time(), action=UNDONE, reason="nothing to do: it had left", outcome=None
        )
        if home is not None and carry(mailbox, journal, key, copies[key], home):
            returned[key] = name = names[home]
            undone = undone._replace(
                reason=f"moved back to {'the inbox' if name.upper() == 'INBOX' else name}",
                folder=name,
                outcome=Outcome.RESCUED if records[key].moving_to == JUNK else None,
            )
        with journal.transaction():
            journal.add_events([undone])
    return returned


def carry(
    mailbox: Mailbox, journal: Journal, identity: str, copies: Sequence[Copy], to: str
) -> bool:
    """Move a message so that a daemon takes it for no drag. Return whether any copy moved."""
    has_worked = False
    for copy in copies:
        with journal.transaction(is_durable=True):
            record = journal.records([identity])[identity]
            journal.save([policy.returning(record, policy.Context(time.time()))])
        route = copy.folder, [copy.key], to
        # An earlier command may have broken off in one move. Any other twin is the owner's.
        may_be_half_done = record.state == State.RETURNING and not has_worked
        if result := (may_be_half_done and mailbox.finish_moves(*route)) or mailbox.move(*route):
            has_worked = True
            with journal.transaction():
                relocate(journal, copy.folder, result, to)
    with journal.transaction():
        record = journal.records([identity])[identity]
        now = journal.copies([identity], journal.places())
        journal.save([policy.returned(record, now[identity], to, has_worked=has_worked)])
    return has_worked


def present_copies(
    mailbox: Mailbox,
    journal: Journal,
    identities: Sequence[str],
    is_wanted: Callable[[str, Copy], bool] = lambda identity, copy: True,
    *,
    is_noted: bool = True,
) -> dict[str, list[Copy]]:
    """Return the copies as they are now: while no daemon runs, mail moves and changes its keys.

    If `is_noted`, the journal follows the wanted copies, so that they can be moved. Where the
    others went is left for the daemon to discover, and to learn from.
    """
    existing = {folder.id for folder in mailbox.folders()} if identities else set()
    with journal.reading():
        known = {key: each for key, each in journal.folders().items() if key in existing}
        places = {
            key: each.place for key, each in known.items() if each.place.role not in UNWATCHED
        }
        copies = journal.copies(identities, places)
    own_folders = {copy.folder for own in copies.values() for copy in own}
    found = {}
    for folder in sorted(places, key=lambda folder: folder not in own_folders):
        if folder not in own_folders and all(copies.values()):
            break
        changes = mailbox.changes(folder, None)
        with journal.reading():
            found[folder] = differences(journal, folder, changes)
        gone = {(seen.folder, seen.key) for seen in found[folder].gone}
        copies = {key: [c for c in own if c[:2] not in gone] for key, own in copies.items()}
    lost = {identity for identity, own in copies.items() if not own}
    for folder, each in found.items() if lost else ():
        newest = dict(list(each.new.items())[-_MOST_SOUGHT:])
        for seen in cache_for(mailbox, journal).sight(folder, newest).sighted if newest else ():
            if seen.identity in lost and is_wanted(seen.identity, seen.at(places[folder])):
                copies[seen.identity].append(seen.at(places[folder]))
                if is_noted:
                    with journal.transaction():
                        journal.add_copies([seen])
    copies = {key: [copy for copy in own if is_wanted(key, copy)] for key, own in copies.items()}
    if is_noted:
        with journal.transaction():
            old = (s for each in found.values() for s in each.gone if copies.get(s.identity or ""))
            journal.remove_copies((seen.folder, seen.key) for seen in old)
    return copies
