"""Move mail on the server: by MOVE, or else by a copy and then the original's removal.

Nothing is uploaded. An original is removed only by its UID, and only once its copy exists.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice

from spamnb.mailbox import Envelope, Fetched, Flag, Key, MoveRefused, NoSuchFolder
from spamnb.mailbox.imap.connection import Connection, Refused, uid_set
from spamnb.mailbox.imap.keys import UIDS_A_COMMAND, current, key_of
from spamnb.mailbox.imap.listing import flags_of
from spamnb.mailbox.imap.reading import Reader
from spamnb.slicing import sliced

_DAY = 86400


class ImapMover:
    def __init__(self, connection: Connection, reader: Reader) -> None:
        self._connection = connection
        self._reader = reader

    def move(self, folder: str, keys: Sequence[Key], to: str) -> dict[Key, Key | None]:
        moved: dict[Key, Key | None] = {}
        try:
            selection = self._connection.selected(folder, is_writable=True)
            if not (self._connection.can("MOVE") or selection.can_delete):
                raise Refused(f"the server lets us remove no mail from {folder}")
            uids = current(keys, selection.status.validity)
            for batch in sliced(list(uids), UIDS_A_COMMAND):
                if live := [uid for uid, f in self._flags(batch).items() if Flag.DELETED not in f]:
                    moved |= {uids[uid]: key for uid, key in self._move(live, to).items()}
        except Refused as error:
            if "[TRYCREATE]" in str(error) or "[NONEXISTENT]" in str(error):
                raise NoSuchFolder(str(error)) from error
            raise MoveRefused(f"cannot move mail to {to}: {error}") from error
        return moved

    def finish(self, folder: str, keys: Sequence[Key], to: str) -> dict[Key, Key | None]:
        """If the owner has flagged the original since, our copy is removed instead."""
        try:
            originals = self._listed(folder, keys)
            twins = self._twins(folder, list(originals), to)
            copies = self._listed(to, list(twins.values()))
            twins = {
                k: t for k, t in twins.items() if Flag.DELETED not in copies.get(t, Flag.DELETED)
            }
            done: dict[Key, Key | None] = {
                key: twin
                for key, twin in twins.items()
                if Flag.DELETED in originals[key] or originals[key] & ~Flag.RECENT in copies[twin]
            }
            self._remove_from(to, [twin for key, twin in twins.items() if key not in done])
            self._remove_from(folder, list(done))
        except Refused as error:
            raise MoveRefused(f"cannot finish moving mail to {to}: {error}") from error
        return done

    def _move(self, uids: list[int], to: str) -> dict[int, Key | None]:
        can_move = self._connection.can("MOVE")
        with self._connection.talking(is_writing=True) as client:
            (client.move if can_move else client.copy)(uid_set(uids), to)
            reports = client.wire.untagged("COPYUID")
        new = {old: key for report in reports for old, key in _copied(report, uids)}
        moved: dict[int, Key | None] = {**new} if new else dict.fromkeys(uids)
        if not can_move:
            self._remove(list(moved))
        return moved

    def _remove(self, uids: Sequence[int]) -> None:
        """A plain EXPUNGE would also destroy what the owner's clients flagged, so without UIDPLUS
        the originals stay behind, flagged as deleted."""
        with self._connection.talking(is_writing=True) as client:
            client.delete_messages(uid_set(uids), silent=True)
        if self._connection.can("UIDPLUS"):
            with self._connection.talking(is_writing=True) as client:
                client.uid_expunge(uid_set(uids))

    def _flags(self, uids: Sequence[int]) -> dict[int, Flag]:
        said: dict[int, dict[bytes, tuple[bytes, ...]]] = {}
        for batch in sliced(uids, UIDS_A_COMMAND):
            said |= self._connection.fetch(uid_set(batch), "(FLAGS)", 0)
        return {uid: flags_of(said[uid][b"FLAGS"]) for uid in uids if b"FLAGS" in said.get(uid, ())}

    def _listed(self, folder: str, keys: Sequence[Key]) -> dict[Key, Flag]:
        uids = current(keys, self._connection.select(folder).status.validity) if keys else {}
        return {uids[uid]: flags for uid, flags in self._flags(list(uids)).items()}

    def _remove_from(self, folder: str, keys: Sequence[Key]) -> None:
        for batch in sliced(keys, UIDS_A_COMMAND):
            validity = self._connection.selected(folder, is_writable=True).status.validity
            if uids := list(current(batch, validity)):
                self._remove(uids)

    def _twins(self, folder: str, keys: Sequence[Key], to: str) -> dict[Key, Key]:
        """Pair originals with live copies in the target that have their date and very bytes."""
        if not (originals := self._reader.envelopes(folder, keys)):
            return {}
        validity = self._connection.select(to).status.validity
        earliest = max(min(each.received for each in originals.values()) - _DAY, 0)
        with self._connection.talking() as client:
            uids = client.search(
                ["UNDELETED", "SINCE", datetime.fromtimestamp(earliest, UTC).date()]
            )
        theirs = self._reader.envelopes(to, [key_of(validity, uid) for uid in sorted(uids)])
        shared = set(map(_outline, originals.values())) & set(map(_outline, theirs.values()))
        copies: dict[bytes, list[Key]] = {}
        for key, hashed in self._hashes(to, theirs, shared):
            copies.setdefault(hashed, []).append(key)
        own = self._hashes(folder, originals, shared)
        return {key: copies[hashed].pop() for key, hashed in own if copies.get(hashed)}

    def _hashes(
        self, folder: str, envelopes: dict[Key, Envelope], outlines: set[tuple[float, int]]
    ) -> list[tuple[Key, bytes]]:
        keys = [key for key, each in envelopes.items() if _outline(each) in outlines]
        return [
            (key, hashlib.sha256(b"%d %b" % (mail.received, mail.raw)).digest())
            for key, mail in self._reader.fetch(folder, keys)
            if isinstance(mail, Fetched)
        ]


def _outline(envelope: Envelope) -> tuple[float, int]:
    """Return what any two copies of a message share, and is known without a download."""
    return envelope.received, envelope.size


def _copied(report: bytes | None, asked: list[int]) -> list[tuple[int, Key]]:
    """Read a COPYUID. One that makes no sense counts as withheld.

    >>> _copied(b"9 4,6:7 1:3", [4, 6, 7]), _copied(b"9 1:4000000000 5", [1])
    ([(4, b'9:1'), (6, b'9:2'), (7, b'9:3')], [])
    """
    if not (parts := re.fullmatch(rb"(\d{1,20}) ([\d:,]+) ([\d:,]+)", report or b"")):
        return []
    old, new = (list(islice(_expanded(each), len(asked) + 1)) for each in (parts[2], parts[3]))
    if len(old) != len(new) or not set(old) <= set(asked):
        return []
    return [(uid, key_of(int(parts[1]), copy)) for uid, copy in zip(old, new, strict=True)]


def _expanded(uids: bytes) -> Iterable[int]:
    for first, last in re.findall(rb"(\d{1,10})(?::(\d{1,10}))?", uids):
        low, high = sorted((int(first), int(last or first)))
        yield from range(low, high + 1)
