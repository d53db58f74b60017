"""Read mail for one batch of work, fetching and parsing each message as seldom as possible."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Self

from spamnb.delivery import stamp
from spamnb.errors import InputError
from spamnb.journal.records import Copy
from spamnb.journal.rows import PASSED_OVER, Sighting
from spamnb.mailbox import Fetched, Flag, Key, Mailbox
from spamnb.reading.contained import read_contained
from spamnb.reading.document import Document
from spamnb.reading.message import Message, identity_of

_MOST_BYTES = 8 << 20

log = logging.getLogger("spamnb")


class MessageCache:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._raw: dict[str, bytes] = {}  # not yet parsed
        self._size = 0
        self._parsed: dict[str, Document] = {}
        self._defeats: dict[str, InputError] = {}
        self._meanwhile: Future[None] | None = None
        self.sighted: list[Sighting] = []
        self.corrections: list[Sighting] = []  # of copies that are not what the journal says

    def sight(self, folder: str, flags: Mapping[Key, Flag]) -> Self:
        """Identify new copies, and add them to `sighted`. One that has vanished is omitted."""
        fetched = self._mailbox.fetch(folder, list(flags))
        self.sighted += [self._shelve(folder, key, flags[key], mail) for key, mail in fetched]
        return self

    def parse_meanwhile(self, waiter: Executor) -> None:
        self._meanwhile = waiter.submit(self._parse, list(self._raw)) if self._raw else None

    def documents(self, copies: Mapping[str, Sequence[Copy]]) -> dict[str, Document]:
        """Parse the messages that have a readable copy."""
        if meanwhile := self._meanwhile:
            self._meanwhile = None
            meanwhile.result()
        lacking: dict[str, dict[Key, tuple[str, Copy]]] = {}
        for identity, own in copies.items():
            if own and not any(
                identity in each for each in (self._raw, self._parsed, self._defeats)
            ):
                lacking.setdefault(own[0].folder, {})[own[0].key] = identity, own[0]
        for folder, wanted in lacking.items():
            for key, mail in self._mailbox.fetch(folder, list(wanted)):
                identity, copy = wanted[key]
                if (seen := self._shelve(folder, key, copy.flags, mail)).identity != identity:
                    self.corrections.append(seen)
        self._parse([identity for identity in copies if identity in self._raw])
        for identity, own in copies.items():
            if own and (error := self._defeats.pop(identity, None)):  # so never try it again
                where = f"{own[0].key.decode(errors='replace')} in {own[0].folder or 'the inbox'}"
                log.warning("%s (%s) stays where it is: %s", where, identity[:12], error)
                self.corrections += [Sighting(c.folder, c.key, PASSED_OVER, c.flags) for c in own]
        return {key: self._parsed[key] for key in copies if key in self._parsed}

    def _shelve(self, folder: str, key: Key, flags: Flag, mail: Fetched | InputError) -> Sighting:
        if isinstance(mail, InputError):
            log.warning("%s", mail)
            return Sighting(folder, key, None, flags)
        identity = identity_of(mail.raw)
        if identity not in self._parsed:
            self._raw[identity] = mail.raw
            self._size += len(mail.raw)
        if self._size > _MOST_BYTES:  # a document is far smaller than its message
            self._parse(list(self._raw))
            self._size = 0
        mark = stamp.verdict_in(mail.raw)
        return Sighting(
            folder, key, identity, flags, mail.received, mail.arrival, mark, mail.generation
        )

    def _parse(self, identities: list[str]) -> None:
        messages = [Message(identity, self._raw.pop(identity)) for identity in identities]
        for identity, document in zip(identities, read_contained(messages), strict=True):
            if isinstance(document, InputError):
                self._defeats[identity] = document
            else:
                self._parsed[identity] = document
