"""Fetch envelopes and whole messages. Every item is a PEEK, since any other would set \\Seen."""

import hashlib
import logging
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.limits import MAX_MESSAGE_BYTES
from spamnb.mailbox import Arrival, Envelope, Fetched, Flag, Key, NoSuchFolder
from spamnb.mailbox.imap.connection import Connection
from spamnb.mailbox.imap.failures import Failed, Refused, Retries, narrowed
from spamnb.mailbox.imap.keys import UIDS_A_COMMAND, current, uid_of
from spamnb.mailbox.imap.listing import flags_of
from spamnb.mailbox.imap.replies import Attributes
from spamnb.mailbox.imap.tree import INBOX
from spamnb.slicing import sliced

DESCRIPTION_ITEMS = (
    "(FLAGS INTERNALDATE RFC822.SIZE BODY.PEEK[HEADER.FIELDS (MESSAGE-ID FROM TO DATE SUBJECT)])"
)
DESCRIPTION_BYTES = 1 << 16  # for each message, at the very most
_REMEMBERED = 3 * UIDS_A_COMMAND  # descriptions: those of the batches that are being sorted
_BYTES_A_COMMAND = 4 << 20
_DELIVERY_SECONDS = 300  # allows for polling, and for a server whose clock is a little off

log = logging.getLogger("spamnb")


class Description(NamedTuple):
    """What a server tells of a copy, in answer to DESCRIPTION_ITEMS."""

    names: bytes  # a hash of the header fields that name it, which any copy of it shares
    flags: Flag
    envelope: Envelope


class Reader:
    """Reads mail for the Mailbox, in batches, so that one damaged message stops no other."""

    def __init__(self, connection: Connection, retries: Retries) -> None:
        self._connection = connection
        self._retries = retries
        self._latest: dict[tuple[str, Key], Description] = {}  # saves round trips

    def descriptions(self, folder: str, keys: Sequence[Key]) -> dict[Key, Description | InputError]:
        """Describe each copy that still exists, or say why the server does not."""
        found: dict[Key, Description | InputError] = {}
        for key, said in self._ask(folder, keys, DESCRIPTION_ITEMS, lambda key: DESCRIPTION_BYTES):
            if isinstance(said, Failed):
                found[key] = self._passed_over(folder, key, str(said))
            elif description := description_of(said, folder, key):
                found[key] = self._latest[folder, key] = description
            else:  # it has vanished, or the retry will show that it has not
                self._retries.add(folder, key)
        for oldest in list(self._latest)[:-_REMEMBERED]:
            del self._latest[oldest]
        return found

    def remembered(
        self, folder: str, keys: Sequence[Key]
    ) -> Mapping[Key, Description | InputError]:
        """As `descriptions`, but they may be old, and of copies that have since vanished."""
        if all((folder, key) in self._latest for key in keys):
            return {key: self._latest[folder, key] for key in keys}
        return self.descriptions(folder, keys)

    def heads(
        self, folder: str, keys: Sequence[Key], fields: Sequence[str]
    ) -> Iterator[tuple[Key, bytes]]:
        """Yield the named header fields of each copy that can be read."""
        items = f"(BODY.PEEK[HEADER.FIELDS ({' '.join(fields).upper()})])"
        for key, said in self._ask(folder, keys, items, lambda key: DESCRIPTION_BYTES):
            if isinstance(said, Failed):
                log.warning("%s", _unreadable(folder, key, str(said)))
            elif said:
                yield key, _head(said)

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        """Yield each copy that still exists, whole, or the reason why it cannot be read."""
        envelopes = {}
        for key, description in self.remembered(folder, keys).items():
            if isinstance(description, InputError):
                yield key, description
            elif description.envelope.size > MAX_MESSAGE_BYTES:
                yield key, _unreadable(folder, key, "it is over the size limit")
            else:
                envelopes[key] = description.envelope

        def size_of(key: Key) -> int:
            return 2 * envelopes[key].size  # Exchange only estimates sizes

        for batch in _by_size(envelopes):
            for key, said in self._ask(folder, batch, "(BODY.PEEK[])", size_of):
                if isinstance(said, Failed):
                    yield key, self._passed_over(folder, key, str(said))
                elif b"BODY[]" not in said:
                    self._retries.add(folder, key)
                elif said[b"BODY[]"] and isinstance(said[b"BODY[]"], bytes):
                    self._retries.discard(folder, key)
                    _, _, received, arrival = envelopes[key]
                    yield key, Fetched(said[b"BODY[]"], received, arrival)
                else:
                    yield key, self._passed_over(folder, key, "the server sends it empty")

    def _ask(
        self, folder: str, keys: Sequence[Key], items: str, size_of: Callable[[Key], int]
    ) -> Iterator[tuple[Key, Attributes | Failed]]:
        """Fetch items of many messages. Nothing is said of one that has vanished."""

        def attempt(batch: Sequence[Key]) -> dict[int, Attributes]:
            uids = list(self._uids(folder, batch))
            return self._connection.fetch(uids, items, sum(map(size_of, batch))) if uids else {}

        valid = list(self._uids(folder, keys).values()) if keys else []
        for some in sliced(valid, self._connection.batch_size):
            for batch, said in narrowed(some, attempt, lambda: self._sends_other_mail(folder)):
                for key in batch:
                    yield key, said if isinstance(said, Failed) else said.get(uid_of(key), {})

    def _sends_other_mail(self, folder: str) -> bool:
        """Ask for one byte of a few other messages, to learn whether the server sends any."""
        for name in dict.fromkeys([folder, INBOX]):
            count = self._connection.selected(name).status.count
            for number in (count, random.randint(1, count)) if count else ():
                with suppress(Failed):
                    self._connection.selected(name)
                    self._connection.run(f"FETCH {number} (BODY.PEEK[]<0.1>)")
                    return True
        return False

    def _passed_over(self, folder: str, key: Key, cause: str) -> InputError:
        self._retries.add(folder, key)
        return _unreadable(folder, key, f"{cause}; it will be tried again")

    def _uids(self, folder: str, keys: Sequence[Key]) -> dict[int, Key]:
        """Select the folder, and return the keys that are still valid there, by UID."""
        try:
            return current(keys, self._connection.selected(folder).status.validity)
        except Refused as error:
            raise NoSuchFolder(str(error)) from error


def description_of(said: Attributes, folder: str, key: Key) -> Description | None:
    """Read the server's answer to DESCRIPTION_ITEMS, if it is one."""
    date = said.get(b"INTERNALDATE")
    size = said.get(b"RFC822.SIZE")
    head = _head(said)
    if not isinstance(size, int):
        return None
    received = date.timestamp() if date else 0.0
    # Without a Message-ID, two messages could agree in all that an envelope shows.
    identifying = head if b"message-id" in head.lower() else (folder, key)
    fingerprint = hashlib.sha256(repr((received, size, identifying)).encode()).digest()[:16]
    flags = flags_of(said.get(b"FLAGS") or ())
    is_delivery = Flag.SEEN not in flags and time.time() - received < _DELIVERY_SECONDS
    arrival = Arrival.DELIVERED if is_delivery else Arrival.UNKNOWN
    names = hashlib.sha256(head).digest()
    return Description(names, flags, Envelope(fingerprint, size, received, arrival))


def _head(said: Attributes) -> bytes:
    """Return the fetched header fields. Servers spell the list of fields in their own ways."""
    heads = (value for name, value in said.items() if name.startswith(b"BODY["))
    return next((head for head in heads if isinstance(head, bytes)), b"")


def _by_size(envelopes: dict[Key, Envelope]) -> Iterator[list[Key]]:
    """Group keys into batches that each suit one command. A large message goes alone."""
    batch: list[Key] = []
    size = 0
    for key, envelope in envelopes.items():
        if batch and (size + envelope.size > _BYTES_A_COMMAND or len(batch) == UIDS_A_COMMAND):
            yield batch
            batch = []
            size = 0
        batch.append(key)
        size += envelope.size
    if batch:
        yield batch


def _unreadable(folder: str, key: Key, cause: str) -> InputError:
    return InputError(f"UID {uid_of(key)} in {folder} stays where it is: {cause}")
