"""Fetch envelopes and whole messages. Every item is a PEEK, since any other would set \\Seen."""

import hashlib
import logging
import time
from collections.abc import Iterator, Sequence

from spamnb.errors import InputError
from spamnb.limits import MAX_MESSAGE_BYTES
from spamnb.mailbox import Arrival, Envelope, Fetched, Flag, Key, MailboxError, NoSuchFolder
from spamnb.mailbox.imap.connection import Attributes, Connection, Refused, Throttled, uid_set
from spamnb.mailbox.imap.keys import UIDS_A_COMMAND, current
from spamnb.mailbox.imap.listing import flags_of
from spamnb.slicing import sliced

_ENVELOPE_ITEMS = (
    "(FLAGS INTERNALDATE RFC822.SIZE BODY.PEEK[HEADER.FIELDS (MESSAGE-ID FROM TO DATE SUBJECT)])"
)
_ENVELOPE_BYTES = 1 << 16  # for each message, at the very most
_BYTES_A_COMMAND = 4 << 20
_DELIVERY_SECONDS = 300  # allows for polling, and for a server whose clock is a little off
_MOST_DROPS = 3  # so many messages in a row cannot each be to blame
_MOST_REFUSALS = 40

log = logging.getLogger("spamnb")


class Reader:
    """Reads mail for the Mailbox, in batches, so that one damaged message stops no other."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._latest: dict[tuple[str, Key], Envelope] = {}  # saves a download a round trip

    def envelopes(self, folder: str, keys: Sequence[Key]) -> dict[Key, Envelope]:
        """Return the envelope of each copy that still exists."""
        uids = self._uids(folder, keys)
        found = {}
        for batch in sliced(list(uids), UIDS_A_COMMAND):
            said = self._ask(folder, batch, _ENVELOPE_ITEMS)
            for uid in batch:
                if b"RFC822.SIZE" in said.get(uid, ()):
                    found[uids[uid]] = _envelope_of(said[uid], folder, uids[uid])
        self._latest = {(folder, key): each for key, each in found.items()}
        return found

    def heads(
        self, folder: str, keys: Sequence[Key], fields: Sequence[str]
    ) -> Iterator[tuple[Key, bytes]]:
        """Yield the named header fields of each copy that can be read."""
        items = f"(BODY.PEEK[HEADER.FIELDS ({' '.join(fields).upper()})])"
        uids = self._uids(folder, keys) if keys else {}
        for batch in sliced(list(uids), UIDS_A_COMMAND):
            said = self._ask(folder, batch, items)
            yield from ((uids[uid], _head(said[uid])) for uid in batch if uid in said)

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        """Yield each copy that still exists, whole, or the reason why it cannot be read."""
        envelopes = {
            key: self._latest[folder, key] for key in keys if (folder, key) in self._latest
        }
        if len(envelopes) < len(keys):
            envelopes = self.envelopes(folder, keys)
        for batch in _by_size(envelopes):
            if envelopes[batch[0]].size > MAX_MESSAGE_BYTES:
                yield batch[0], _unreadable(folder, batch[0], "it is over the size limit")
                continue
            try:
                yield from self._download(folder, {key: envelopes[key] for key in batch})
            except (NoSuchFolder, Throttled):
                raise
            except MailboxError:
                yield from self._one_by_one(folder, {key: envelopes[key] for key in batch})

    def _ask(self, folder: str, uids: Sequence[int], items: str) -> dict[int, Attributes]:
        """Fetch small items of many messages, leaving out any message that the server refuses.

        One damaged message makes a server refuse them all, so it is sought by halving.
        """
        said: dict[int, Attributes] = {}
        batches = [uids]
        refusals = 0
        while batches:
            batch = batches.pop()
            try:
                said |= self._connection.fetch(uid_set(batch), items, _ENVELOPE_BYTES * len(batch))
            except Refused as error:
                refusals += 1
                if refusals == _MOST_REFUSALS:  # so no single message is to blame
                    raise
                if len(batch) > 1:
                    half = len(batch) // 2
                    batches += [batch[:half], batch[half:]]
                else:
                    log.warning("UID %d in %s stays where it is: %s", batch[0], folder, error)
        return said

    def _one_by_one(
        self, folder: str, envelopes: dict[Key, Envelope]
    ) -> Iterator[tuple[Key, Fetched | InputError]]:
        """Download each message by itself, after their batch has failed.

        A server may refuse a damaged message, or hang up on it. That must not stop the rest.
        """
        drops = 0
        for key, envelope in envelopes.items():
            self._uids(folder, [])  # if this fails too, no message is to blame
            try:
                yield from self._download(folder, {key: envelope})
                drops = 0
            except MailboxError as error:
                if not isinstance(error, Refused):
                    drops += 1
                if drops >= _MOST_DROPS or isinstance(error, Throttled):
                    raise
                self._uids(folder, [])
                yield key, _unreadable(folder, key, str(error))

    def _download(
        self, folder: str, envelopes: dict[Key, Envelope]
    ) -> list[tuple[Key, Fetched | InputError]]:
        """Download messages by one command. Those that have vanished are omitted."""
        uids = self._uids(folder, list(envelopes))
        if not uids:
            return []
        size = 2 * sum(each.size for each in envelopes.values())  # Exchange only estimates sizes
        said = self._connection.fetch(uid_set(list(uids)), "(BODY.PEEK[])", size)
        found: list[tuple[Key, Fetched | InputError]] = []
        for uid, key in uids.items():
            if b"BODY[]" not in said.get(uid, ()):
                continue
            raw = said[uid][b"BODY[]"]
            if raw and isinstance(raw, bytes):
                found.append((key, Fetched(raw, envelopes[key].received, envelopes[key].arrival)))
            else:
                found.append((key, _unreadable(folder, key, "the server sends it empty")))
        return found

    def _uids(self, folder: str, keys: Sequence[Key]) -> dict[int, Key]:
        """Select the folder, and return the keys that are still valid there, by UID."""
        try:
            return current(keys, self._connection.selected(folder).status.validity)
        except Refused as error:
            raise NoSuchFolder(str(error)) from error


def _head(said: Attributes) -> bytes:
    """Return the fetched header fields. Servers spell the list of fields in their own ways."""
    heads = (value for name, value in said.items() if name.startswith(b"BODY["))
    return next((head for head in heads if isinstance(head, bytes)), b"")


def _envelope_of(said: Attributes, folder: str, key: Key) -> Envelope:
    """Make an envelope from the server's answer to _ENVELOPE_ITEMS."""
    date = said.get(b"INTERNALDATE")
    size = said[b"RFC822.SIZE"]
    head = _head(said)
    if not isinstance(size, int):
        raise MailboxError("the server gives a message's size in an unknown form")
    received = date.timestamp() if date else 0.0
    # Without a Message-ID, two messages could agree in all that an envelope shows.
    identifying = head if b"message-id" in head.lower() else (folder, key)
    fingerprint = hashlib.sha256(repr((received, size, identifying)).encode()).digest()[:16]
    is_unread = Flag.SEEN not in flags_of(said.get(b"FLAGS") or ())
    is_delivery = is_unread and time.time() - received < _DELIVERY_SECONDS
    arrival = Arrival.DELIVERED if is_delivery else Arrival.UNKNOWN
    return Envelope(fingerprint, size, received, arrival)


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
    return InputError(
        f"UID {key.partition(b':')[2].decode()} in {folder} stays where it is: {cause}"
    )
