"""Read a remote mailbox sparingly: no message twice, and only so much of its old mail.

The journal keeps the words of each download. A glance at a copy tells if it is one of those.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from spamnb.journal.cache import MessageCache
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy
from spamnb.journal.rows import PASSED_OVER, Download, Sighting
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
        """So the folders that come first get most, and every folder gets some."""
        with journal.reading():
            messages, size = journal.downloaded_before(started)
        return cls(started, (most_messages - messages) / 2, (OLD_BYTES - size) / 2)

    def admits(self, envelope: Envelope) -> bool:
        if envelope.received >= self._started:
            return True
        if self._messages < 1 or envelope.size > min(self._size, LARGEST_OLD_BYTES):
            return False
        self._messages = self._messages - 1
        self._size = self._size - envelope.size
        return True


def cache_for(
    mailbox: Mailbox, journal: Journal, allowance: Allowance | None = None
) -> MessageCache:
    if mailbox.is_remote:
        return DownloadCache(mailbox, journal, allowance or Allowance(-math.inf))
    return MessageCache(mailbox)


class DownloadCache(MessageCache):
    def __init__(self, mailbox: Mailbox, journal: Journal, allowance: Allowance) -> None:
        super().__init__(mailbox)
        self._journal = journal
        self._allowance = allowance

    def sight(self, folder: str, flags: Mapping[Key, Flag]) -> Self:
        envelopes = self._mailbox.envelopes(folder, list(flags))
        with self._journal.reading():
            known = self._journal.downloads([each.fingerprint for each in envelopes.values()])
        firsts = {envelope.fingerprint: key for key, envelope in reversed(list(envelopes.items()))}
        wanted = [
            key
            for key, envelope in envelopes.items()
            if envelope.fingerprint not in known
            and firsts[envelope.fingerprint] == key
            and self._allowance.admits(envelope)
        ]
        fetched = self._download(folder, wanted, envelopes, known)
        vanished = {envelopes[key].fingerprint for key in wanted} - fetched
        for key, envelope in envelopes.items():
            if envelope.fingerprint not in vanished:
                unread = None if envelope.fingerprint in fetched else PASSED_OVER
                found = known.get(envelope.fingerprint)
                identity, stamp = (found.identity, found.stamp) if found else (unread, None)
                self.sighted.append(
                    Sighting(
                        folder,
                        key,
                        identity,
                        flags[key],
                        envelope.received,
                        envelope.arrival,
                        stamp,
                    )
                )
        return self

    def documents(self, copies: Mapping[str, Sequence[Copy]]) -> dict[str, Document]:
        with self._journal.reading():
            self._parsed |= self._journal.documents([k for k in copies if k not in self._parsed])
        kept = set(self._parsed)
        documents = super().documents(copies)
        if fresh := [document for key, document in documents.items() if key not in kept]:
            with self._journal.transaction():
                self._journal.save_documents(fresh)
        return documents

    def _download(
        self,
        folder: str,
        keys: list[Key],
        envelopes: Mapping[Key, Envelope],
        known: dict[bytes, Download],
    ) -> set[bytes]:
        """Add to `known`, and return the fingerprints of all that came, readable or not."""
        fetched = set()
        new = []
        try:
            for key, mail in self._mailbox.fetch(folder, keys) if keys else ():
                envelope = envelopes[key]
                seen = self._shelve(folder, key, Flag.NONE, mail)
                fetched.add(envelope.fingerprint)
                if seen.identity:
                    new.append(
                        Download(
                            envelope.fingerprint,
                            seen.identity,
                            seen.stamp,
                            envelope.size,
                            envelope.received,
                        )
                    )
        finally:  # what came before a lost connection is not asked for again
            if new:
                parsed = super().documents({each.identity: () for each in new})
                with self._journal.transaction():
                    self._journal.save_documents(parsed.values())
                    self._journal.add_downloads(new)
        known |= {each.fingerprint: each for each in new}
        return fetched
