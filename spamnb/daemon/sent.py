"""Read the headers of sent mail into the address book."""

import logging

from spamnb.daemon.account import Account
from spamnb.journal.differences import differences
from spamnb.journal.records import SKIPPED, Copy
from spamnb.mailbox import Flag, NoSuchFolder
from spamnb.mailbox.planning import Plan
from spamnb.senders import sent
from spamnb.slicing import sliced

_BATCH_SIZE = 1000
log = logging.getLogger("spamnb")


def read_sent(account: Account, plan: Plan) -> bool:
    """Catch up with the sent folders in `account.sent_to_read`, and say whether none is left."""
    account.sent_to_read.intersection_update(plan.sent)
    if account.sent_to_read and account.failures.may_use_model():
        try:
            with account.failures.of_storage():
                for folder in sorted(account.sent_to_read):
                    _read_folder(account, folder)
                    account.sent_to_read.remove(folder)
        except NoSuchFolder:
            account.failures.must_list_folders = True
    return not account.sent_to_read


def _read_folder(account: Account, folder: str) -> None:
    """Read a folder's new messages, or the newest `max_messages` of them."""
    journal = account.journal
    with journal.reading():
        known = journal.folders()[folder]
    listing = account.changes_in(known)
    found = differences(journal, folder, listing)
    newest = list(found.new)[-account.config.max_messages :]
    wanted = {key for key in newest if Flag.DRAFT not in found.new[key]}

    cursor = listing.cursor or None
    added = 0
    for keys in sliced(found.new, _BATCH_SIZE):
        heads = account.mailbox.heads(folder, [key for key in keys if key in wanted], sent.FIELDS)
        messages = {key: sent.sent_message_of(head) for key, head in heads}
        added += account.model.book.note_sent(list(filter(None, messages.values())))
        done = [key for key in keys if key in messages or key not in wanted]
        if len(done) < len(keys):
            cursor = None  # so that the rest are asked for again
        with journal.transaction():
            journal.add_copies(Copy(folder, key, SKIPPED, found.new[key]) for key in done)
        account.heartbeat()

    if found.gone or found.reflagged or cursor != known.cursor:
        with journal.transaction():
            journal.remove_copies(copy.location for copy in found.gone)
            journal.add_copies(found.reflagged)
            journal.save_folder(known._replace(cursor=cursor))
    account.half_read.remove(folder)
    if added:
        log.info("%s %d correspondents from %s", account.announcer.learned, added, known.name)
