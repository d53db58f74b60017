"""Glance at mail and download it. Every item is a PEEK, since any other would mark it read."""

import hashlib
import time
from collections.abc import Iterator, Sequence

from spamnb.errors import InputError
from spamnb.mailbox import Arrival, Fetched, Flag, Glance, Key, MailboxError, NoSuchFolder
from spamnb.mailbox.imap.connection import Attributes, Connection, Refused, uid_set
from spamnb.mailbox.imap.keys import UIDS_A_COMMAND, current
from spamnb.mailbox.imap.listing import flags_of
from spamnb.slicing import sliced
from spamnb.text.transport import MAX_MESSAGE_BYTES

_GLANCE = (
    "(FLAGS INTERNALDATE RFC822.SIZE BODY.PEEK[HEADER.FIELDS (MESSAGE-ID FROM TO DATE SUBJECT)])"
)
_GLANCE_BYTES = 1 << 16  # for each message, at the very most
_BYTES_A_COMMAND = 4 << 20
_DELIVERY_SECONDS = 300  # allows for polling, and for a server whose clock is a little off
_MOST_DROPS = 3  # so many messages in a row cannot each be to blame


class Reader:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._latest: dict[tuple[str, Key], Glance] = {}  # saves a download a round trip

    def glance(self, folder: str, keys: Sequence[Key]) -> dict[Key, Glance]:
        uids, found = self._uids(folder, keys), {}
        for batch in sliced(list(uids), UIDS_A_COMMAND):
            said = self._connection.fetch(uid_set(batch), _GLANCE, _GLANCE_BYTES * len(batch))
            for uid in (uid for uid in batch if b"RFC822.SIZE" in said.get(uid, ())):
                found[uids[uid]] = _glance(said[uid], folder, uids[uid])
        self._latest = {(folder, key): each for key, each in found.items()}
        return found

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        glances = {key: self._latest[folder, key] for key in keys if (folder, key) in self._latest}
        if len(glances) < len(keys):
            glances = self.glance(folder, keys)
        for batch in _by_size(glances):
            if glances[batch[0]].size > MAX_MESSAGE_BYTES:
                yield batch[0], _unreadable(folder, batch[0], "it is over the size limit")
                continue
            try:
                yield from self._download(folder, {key: glances[key] for key in batch})
            except NoSuchFolder:
                raise
            except MailboxError:
                yield from self._one_by_one(folder, {key: glances[key] for key in batch})

    def _one_by_one(
        self, folder: str, glances: dict[Key, Glance]
    ) -> Iterator[tuple[Key, Fetched | InputError]]:
        """A server may refuse a damaged message, or hang up on it. That must not stop the rest."""
        drops = 0
        for key, glance in glances.items():
            self._uids(folder, [])  # if this fails too, no message is to blame
            try:
                yield from self._download(folder, {key: glance})
                drops = 0
            except MailboxError as error:
                drops += not isinstance(error, Refused)
                if drops >= _MOST_DROPS:
                    raise
                self._uids(folder, [])
                yield key, _unreadable(folder, key, str(error))

    def _download(
        self, folder: str, glances: dict[Key, Glance]
    ) -> list[tuple[Key, Fetched | InputError]]:
        if not (uids := self._uids(folder, list(glances))):
            return []
        size = 2 * sum(each.size for each in glances.values())  # Exchange only estimates sizes
        said = self._connection.fetch(uid_set(list(uids)), "(BODY.PEEK[])", size)
        bodies = {
            key: said[uid][b"BODY[]"] for uid, key in uids.items() if b"BODY[]" in said.get(uid, ())
        }
        return [
            (key, Fetched(raw, glances[key].received, glances[key].arrival))
            if raw and isinstance(raw, bytes)
            else (key, _unreadable(folder, key, "the server sends it empty"))
            for key, raw in bodies.items()
        ]

    def _uids(self, folder: str, keys: Sequence[Key]) -> dict[int, Key]:
        try:
            return current(keys, self._connection.selected(folder).status.validity)
        except Refused as error:
            raise NoSuchFolder(str(error)) from error


def _glance(said: Attributes, folder: str, key: Key) -> Glance:
    date, size = said.get(b"INTERNALDATE"), said[b"RFC822.SIZE"]
    head = next((value for name, value in said.items() if name.startswith(b"BODY[")), None)
    if not isinstance(size, int):
        raise MailboxError("the server gives a message's size in an unknown form")
    received = date.timestamp() if date else 0.0
    # Without a Message-ID, two messages could agree in all that a glance shows.
    is_named = isinstance(head, bytes) and b"message-id" in head.lower()
    digest = hashlib.sha256(repr((received, size, head if is_named else (folder, key))).encode())
    is_unread = Flag.SEEN not in flags_of(said.get(b"FLAGS") or ())
    is_delivery = is_unread and time.time() - received < _DELIVERY_SECONDS
    arrival = Arrival.DELIVERED if is_delivery else Arrival.UNKNOWN
    return Glance(digest.digest()[:16], size, received, arrival)


def _by_size(glances: dict[Key, Glance]) -> Iterator[list[Key]]:
    batch: list[Key] = []
    size = 0
    for key, glance in glances.items():
        if batch and (size + glance.size > _BYTES_A_COMMAND or len(batch) == UIDS_A_COMMAND):
            yield batch
            batch, size = [], 0
        batch.append(key)
        size += glance.size
    if batch:
        yield batch


def _unreadable(folder: str, key: Key, cause: str) -> InputError:
    return InputError(
        f"UID {key.partition(b':')[2].decode()} in {folder} stays where it is: {cause}"
    )
