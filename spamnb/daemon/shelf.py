"""Read mail for one batch of work, fetching and parsing each message as seldom as possible."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from spamnb.daemon.records import Copy
from spamnb.daemon.rows import Sighting
from spamnb.delivery import stamp
from spamnb.errors import InputError
from spamnb.mailbox import Fetched, Flag, Key, Mailbox
from spamnb.slicing import sliced
from spamnb.text.document import Document, documents, identity_of

_MOST_BYTES, _GROUP = 8 << 20, 50
_PATIENCE = 10  # seconds, for another process

log = logging.getLogger("spamnb")


class Shelf:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._raw: dict[str, bytes] = {}  # not yet parsed
        self._size = 0
        self._parsed: dict[str, Document] = {}
        self._elsewhere: Future[list[Document]] | None = None
        self.sighted: list[Sighting] = []
        self.corrections: list[Sighting] = []  # of copies that are not what the journal says

    def sight(self, folder: str, flags: Mapping[Key, Flag]) -> Self:
        """Identify new copies, and add them to `sighted`. One that has vanished is omitted."""
        fetched = self._mailbox.fetch(folder, list(flags))
        self.sighted += [self._shelve(folder, key, flags[key], mail) for key, mail in fetched]
        return self

    def parse_elsewhere(
        self, submit: Callable[[list[bytes]], "Future[list[Document]] | None"]
    ) -> None:
        self._elsewhere = submit(list(self._raw.values())) if self._raw else None

    def documents(self, copies: Mapping[str, Sequence[Copy]]) -> dict[str, Document]:
        """Parse the messages that have a readable copy."""
        if self._elsewhere:
            with suppress(Exception):
                for document in self._elsewhere.result(_PATIENCE):
                    self._parsed[document.identity] = document
                    self._raw.pop(document.identity, None)
            self._elsewhere = None
        lacking: dict[str, dict[Key, tuple[str, Copy]]] = {}
        for identity, own in copies.items():
            if own and identity not in self._raw and identity not in self._parsed:
                lacking.setdefault(own[0].folder, {})[own[0].key] = identity, own[0]
        for folder, wanted in lacking.items():
            for key, mail in self._mailbox.fetch(folder, list(wanted)):
                identity, copy = wanted[key]
                if (seen := self._shelve(folder, key, copy.flags, mail)).identity != identity:
                    self.corrections.append(seen)
        self._parse([identity for identity in copies if identity in self._raw])
        for identity, own in copies.items():
            if self._raw.pop(identity, None):  # it defeats the parser
                self.corrections += [Sighting(c.folder, c.key, None, c.flags) for c in own]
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
        mark = stamp.mark_of(mail.raw)
        return Sighting(
            folder, key, identity, flags, mail.received, mail.arrival, mark, mail.birthmark
        )

    def _parse(self, identities: list[str]) -> None:
        """Together is quicker than one by one. A bad message affects only itself."""
        for group in sliced(identities, _GROUP):
            with suppress(Exception):
                self._keep(group)
            for identity in (key for key in group if key in self._raw):
                try:
                    self._keep([identity])
                except Exception as error:
                    log.warning("%s stays where it is: cannot parse it (%r)", identity[:12], error)

    def _keep(self, identities: Sequence[str]) -> None:
        parsed = documents([self._raw[identity] for identity in identities])
        for identity, document in zip(identities, parsed, strict=True):
            self._parsed[identity] = document
            del self._raw[identity]
