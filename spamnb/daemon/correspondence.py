"""Read the heads of sent mail into the address book."""

import logging
from collections.abc import Callable, Collection

from spamnb.daemon.logbook import Voice
from spamnb.journal.differences import differences
from spamnb.journal.journal import Journal
from spamnb.journal.rows import PASSED_OVER, Sighting
from spamnb.mailbox import Flag, Mailbox
from spamnb.model.model import Model
from spamnb.senders import sent
from spamnb.slicing import sliced

_BATCH = 1000

log = logging.getLogger("spamnb")


class Correspondence:
    def __init__(
        self, mailbox: Mailbox, journal: Journal, model: Model, voice: Voice, most: int
    ) -> None:
        """Of each folder, it reads the newest `most` messages."""
        self._mailbox = mailbox
        self._journal = journal
        self._model = model
        self._voice = voice
        self._most = most
        self.unread: set[str] = set()  # folders. No mail is scored until they have been read.
        self._trusts_cursors = True  # false after a reading that broke off

    def read(self, folders: Collection[str], heartbeat: Callable[[], None]) -> None:
        """Catch up with those of `unread` that are still among the sent `folders`."""
        self.unread &= set(folders)
        for folder in sorted(self.unread):
            with self._journal.reading():
                known = self._journal.folders()[folder]
            cursor = known.cursor if self._trusts_cursors else None
            self._trusts_cursors = False
            changes = self._mailbox.changes(folder, cursor)
            with self._journal.reading():
                found = differences(self._journal, folder, changes)
            new = list(found.new)
            added = 0
            later = changes.cursor
            wanted = {key for key in new[-self._most :] if not found.new[key] & Flag.DRAFT}
            for keys in sliced(new, _BATCH):
                heads = self._mailbox.heads(folder, [k for k in keys if k in wanted], sent.FIELDS)
                letters = {key: sent.sent_message_of(head) for key, head in heads}
                added += self._model.book.note_sent(list(filter(None, letters.values())))
                done = [key for key in keys if key in letters or key not in wanted]
                later = later if len(done) == len(keys) else b""  # so the rest are asked for again
                with self._journal.transaction():
                    self._journal.add_copies(
                        Sighting(folder, k, PASSED_OVER, found.new[k]) for k in done
                    )
                heartbeat()
            if found.gone or found.reflagged or (later or None) != known.cursor:
                with self._journal.transaction():
                    self._journal.remove_copies((folder, seen.key) for seen in found.gone)
                    self._journal.add_copies(found.reflagged)
                    self._journal.save_folder(known._replace(cursor=later or None))
            self._trusts_cursors = True
            self.unread.remove(folder)
            if added:
                log.info("%s %d correspondents from %s", self._voice.learned, added, known.name)
