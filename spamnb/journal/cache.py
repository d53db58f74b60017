"""Read mail for one batch of work, fetching and parsing each message as seldom as possible."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Self

from spamnb.delivery import stamp
from spamnb.errors import InputError
from spamnb.journal.records import SKIPPED, Copy
from spamnb.mailbox import Fetched, Flag, Key, Mailbox
from spamnb.reading.contained import read_contained
from spamnb.reading.document import Document
from spamnb.reading.message import Message, unwrap

_MOST_BYTES = 8 << 20  # of unparsed mail. A document is far smaller than its message.
log = logging.getLogger("spamnb")


class MessageCache:
    """Holds what was fetched to identify new copies, in case it is to be scored or learned."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._unparsed: dict[str, Message] = {}
        self._unparsed_bytes = 0
        self._documents: dict[str, Document] = {}
        self._unreadable: dict[str, InputError] = {}
        self._parsing: Future[None] | None = None
        self.new_copies: list[Copy] = []
        self.changed_copies: list[Copy] = []  # those found not to be what the journal says

    def identify(self, folder: str, flags: Mapping[Key, Flag]) -> Self:
        """Find out which messages some keys hold, and add them to `new_copies`.

        One that has vanished is left out.
        """
        for key, mail in self._mailbox.fetch(folder, list(flags)):
            self.new_copies.append(self._keep(folder, key, flags[key], mail))
        return self

    def parse_meanwhile(self, executor: Executor) -> None:
        """Begin to parse in the background, since that is half the work of sorting."""
        if self._unparsed:
            self._parsing = executor.submit(self._parse, list(self._unparsed))

    def documents(self, copies: Mapping[str, Sequence[Copy]]) -> dict[str, Document]:
        """Return the documents of those messages that have a readable copy, by identity."""
        if parsing := self._parsing:
            self._parsing = None
            parsing.result()
        self._fetch([own[0] for key, own in copies.items() if own and not self._has(key)])
        self._parse([identity for identity in copies if identity in self._unparsed])
        for identity, own in copies.items():
            if own and identity in self._unreadable:
                self._skip(identity, own)
        return {key: self._documents[key] for key in copies if key in self._documents}

    def _has(self, identity: str) -> bool:
        return any(identity in each for each in (self._unparsed, self._documents, self._unreadable))

    def _fetch(self, copies: list[Copy]) -> None:
        by_folder: dict[str, dict[Key, Copy]] = {}
        for copy in copies:
            by_folder.setdefault(copy.folder, {})[copy.key] = copy
        for folder, known in by_folder.items():
            for key, mail in self._mailbox.fetch(folder, list(known)):
                found = self._keep(folder, key, known[key].flags, mail)
                if found.identity != known[key].identity:
                    self.changed_copies.append(found)

    def _keep(self, folder: str, key: Key, flags: Flag, mail: Fetched | InputError) -> Copy:
        """Hold a fetched message for parsing, and describe its copy."""
        try:
            if isinstance(mail, InputError):
                raise mail
            message = unwrap(mail.raw)
        except InputError as error:
            log.warning("%s", error)
            return Copy(folder, key, None, flags)
        if message.identity not in self._documents:
            self._unparsed[message.identity] = message
            self._unparsed_bytes += len(message.content)
        if self._unparsed_bytes > _MOST_BYTES:
            self._parse(list(self._unparsed))
            self._unparsed_bytes = 0
        return Copy(
            folder,
            key,
            message.identity,
            flags,
            received=mail.received,
            arrival=mail.arrival,
            stamp=stamp.verdict_in(mail.raw),
            generation=mail.generation,
        )

    def _parse(self, identities: list[str]) -> None:
        messages = [self._unparsed.pop(identity) for identity in identities]
        for identity, document in zip(identities, read_contained(messages), strict=True):
            if isinstance(document, InputError):
                self._unreadable[identity] = document
            else:
                self._documents[identity] = document

    def _skip(self, identity: str, copies: Sequence[Copy]) -> None:
        """Report a message that defeats the reader, and see that it is never tried again."""
        where = f"{copies[0].key.decode(errors='replace')} in {copies[0].folder or 'the inbox'}"
        error = self._unreadable.pop(identity)
        log.warning("%s (%s) stays where it is: %s", where, identity[:12], error)
        self.changed_copies += [Copy(c.folder, c.key, SKIPPED, c.flags) for c in copies]
