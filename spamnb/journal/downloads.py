"""Read mail on a server sparingly: no message twice, and only so much of its old mail.

The journal keeps the document of each download. A copy's envelope tells if it is one of those.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from spamnb.errors import InputError
from spamnb.journal.cache import MessageCache
from spamnb.journal.journal import Journal
from spamnb.journal.records import SKIPPED, Copy, Download
from spamnb.mailbox import Envelope, Flag, Key, Mailbox
from spamnb.reading.document import Document

OLD_BYTES = 500 << 20  # a fifth of what Gmail allows in a day
LARGEST_OLD_BYTES = 2 << 20  # past that it is attachments, which teach nothing


class Allowance:
    """What may yet be downloaded of the mail from before the first start."""

    def __init__(self, started: float, messages: float = 0, size: float = 0) -> None:
        self._started = started
        self._messages = messages
        self._size = size

    @classmethod
    def half_of_the_rest(cls, journal: Journal, started: float, most_messages: int) -> Self:
        """Allow half of what is left, so that early folders get most, and each gets some."""
        with journal.reading():
            messages, size = journal.downloaded_before(started)
        return cls(started, (most_messages - messages) / 2, (OLD_BYTES - size) / 2)

    def admits(self, envelope: Envelope) -> bool:
        """Say whether a message may be downloaded, and if so count it."""
        if envelope.received >= self._started:
            return True
        if self._messages < 1 or envelope.size > min(self._size, LARGEST_OLD_BYTES):
            return False
        self._messages -= 1
        self._size -= envelope.size
        return True


def cache_for(
    mailbox: Mailbox, journal: Journal, allowance: Allowance | None = None
) -> MessageCache:
    """Return an empty cache of the kind that suits a mailbox."""
    if mailbox.traits.is_costly_to_read:
        return DownloadCache(mailbox, journal, allowance or Allowance(-math.inf))
    return MessageCache(mailbox)


class DownloadCache(MessageCache):
    """Looks in the journal before it downloads, and saves there what it has read."""

    def __init__(self, mailbox: Mailbox, journal: Journal, allowance: Allowance) -> None:
        super().__init__(mailbox)
        self._journal = journal
        self._allowance = allowance

    def identify(self, folder: str, flags: Mapping[Key, Flag]) -> Self:
        envelopes = {}
        for key, said in self._mailbox.envelopes(folder, list(flags)).items():
            if isinstance(said, InputError):
                self.new_copies.append(self._keep(folder, key, flags[key], said))
            else:
                envelopes[key] = said
        with self._journal.reading():
            known = self._journal.downloads(each.fingerprint for each in envelopes.values())
        firsts: dict[bytes, Key] = {}
        for key, envelope in envelopes.items():
            if envelope.fingerprint not in known:
                firsts.setdefault(envelope.fingerprint, key)
        wanted = {k: envelopes[k] for k in firsts.values() if self._allowance.admits(envelopes[k])}
        fetched = self._download(folder, wanted)
        vanished = {envelope.fingerprint for envelope in wanted.values()} - fetched.keys()

        for key, (fingerprint, _, received, arrival) in envelopes.items():
            copy = Copy(folder, key, SKIPPED, flags[key], received, arrival)
            if found := known.get(fingerprint) or fetched.get(fingerprint):
                copy = copy._replace(identity=found.identity, stamp=found.stamp)
            if fingerprint not in vanished:
                self.new_copies.append(copy)
        return self

    def documents(self, copies: Mapping[str, Sequence[Copy]]) -> dict[str, Document]:
        lacking = [identity for identity in copies if identity not in self._documents]
        with self._journal.reading():
            self._documents |= self._journal.documents(lacking)
        saved = set(self._documents)
        documents = super().documents(copies)
        if unsaved := [document for key, document in documents.items() if key not in saved]:
            with self._journal.transaction():
                self._journal.save_documents(unsaved)
        return documents

    def _download(self, folder: str, wanted: Mapping[Key, Envelope]) -> dict[bytes, Copy]:
        """Return all that came, readable or not, by fingerprint."""
        fetched = {}
        downloads = []
        try:
            for key, mail in self._mailbox.fetch(folder, list(wanted)) if wanted else ():
                fingerprint, size, received, _ = wanted[key]
                copy = self._keep(folder, key, Flag.NONE, mail)
                fetched[fingerprint] = copy
                if copy.identity:
                    downloads.append(
                        Download(fingerprint, copy.identity, copy.stamp, size, received)
                    )
        finally:  # what came before a lost connection is not asked for again
            if downloads:
                documents = super().documents({each.identity: () for each in downloads})
                with self._journal.transaction():
                    self._journal.save_documents(documents.values())
                    self._journal.add_downloads(downloads)
        return fetched
