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
    """Makes an IMAP mailbox's moves, and finishes those that broke off."""

    def __init__(self, connection: Connection, reader: Reader) -> None:
        self._connection = connection
        self._reader = reader

    def move(self, folder: str, keys: Sequence[Key], to: str) -> dict[Key, Key | None]:
        """Move the copies that are there and not flagged as deleted. Answers as `Mailbox.move`."""
        moved: dict[Key, Key | None] = {}
        try:
            selection = self._connection.selected(folder, is_writable=True)
            if not (self._connection.can("MOVE") or selection.can_delete):
                raise Refused(f"the server lets us remove no mail from {folder}")
            uids = current(keys, selection.status.validity)
            for batch in sliced(list(uids), UIDS_A_COMMAND):
                flags = self._flags(batch)
                live = [uid for uid in flags if Flag.DELETED not in flags[uid]]
                if live:
                    moved |= {uids[uid]: key for uid, key in self._move(live, to).items()}
        except Refused as error:
            if "[TRYCREATE]" in str(error) or "[NONEXISTENT]" in str(error):
                raise NoSuchFolder(str(error)) from error
            raise MoveRefused(f"cannot move mail to {to}: {error}") from error
        return moved

    def finish(self, folder: str, keys: Sequence[Key], to: str) -> dict[Key, Key | None]:
        """Remove the originals whose copies were made. Answers as `Mailbox.finish_moves`.

        If the owner has flagged an original since, our copy is removed instead.
        """
        try:
            originals = self._listed(folder, keys)
            twins = self._twins(folder, list(originals), to)
            copies = self._listed(to, list(twins.values()))
            done: dict[Key, Key | None] = {}
            outdated = []
            for key, twin in twins.items():
                if twin not in copies or Flag.DELETED in copies[twin]:
                    continue
                gained = originals[key] & ~Flag.RECENT & ~copies[twin]
                if gained and Flag.DELETED not in originals[key]:
                    outdated.append(twin)
                else:
                    done[key] = twin
            self._remove_from(to, outdated)
            self._remove_from(folder, list(done))
        except Refused as error:
            raise MoveRefused(f"cannot finish moving mail to {to}: {error}") from error
        return done

    def _move(self, uids: list[int], to: str) -> dict[int, Key | None]:
        """Move mail out of the selected folder, and map each UID to its new key, if known."""
        can_move = self._connection.can("MOVE")
        with self._connection.talking(is_writing=True) as client:
            if can_move:
                client.move(uid_set(uids), to)
            else:
                client.copy(uid_set(uids), to)
            reports = client.wire.untagged("COPYUID")
        new = {old: key for report in reports for old, key in _copied(report, uids)}
        moved: dict[int, Key | None] = {**new} if new else dict.fromkeys(uids)
        if not can_move:
            self._remove(list(moved))
        return moved

    def _remove(self, uids: Sequence[int]) -> None:
        """Flag mail in the selected folder as deleted, and expunge just that if the server can.

        A plain EXPUNGE would also destroy what the owner's clients flagged, so without UIDPLUS the
        originals stay behind, flagged as deleted.
        """
        with self._connection.talking(is_writing=True) as client:
            client.delete_messages(uid_set(uids), silent=True)
        if self._connection.can("UIDPLUS"):
            with self._connection.talking(is_writing=True) as client:
                client.uid_expunge(uid_set(uids))

    def _flags(self, uids: Sequence[int]) -> dict[int, Flag]:
        """Fetch the flags of mail in the selected folder. What has vanished is omitted."""
        said: dict[int, dict[bytes, tuple[bytes, ...]]] = {}
        for batch in sliced(uids, UIDS_A_COMMAND):
            said |= self._connection.fetch(uid_set(batch), "(FLAGS)", 0)
        return {uid: flags_of(said[uid][b"FLAGS"]) for uid in uids if b"FLAGS" in said.get(uid, ())}

    def _listed(self, folder: str, keys: Sequence[Key]) -> dict[Key, Flag]:
        """Select a folder afresh, and return the flags of those copies that are still there."""
        if not keys:
            return {}
        uids = current(keys, self._connection.select(folder).status.validity)
        return {uids[uid]: flags for uid, flags in self._flags(list(uids)).items()}

    def _remove_from(self, folder: str, keys: Sequence[Key]) -> None:
        for batch in sliced(keys, UIDS_A_COMMAND):
            validity = self._connection.selected(folder, is_writable=True).status.validity
            if uids := list(current(batch, validity)):
                self._remove(uids)

    def _twins(self, folder: str, keys: Sequence[Key], to: str) -> dict[Key, Key]:
        """Pair originals with live copies in the target that have their date and very bytes."""
        originals = self._reader.envelopes(folder, keys)
        if not originals:
            return {}
        validity = self._connection.select(to).status.validity
        earliest = max(min(each.received for each in originals.values()) - _DAY, 0)
        with self._connection.talking() as client:
            uids = client.search(
                ["UNDELETED", "SINCE", datetime.fromtimestamp(earliest, UTC).date()]
            )
        theirs = self._reader.envelopes(to, [key_of(validity, uid) for uid in sorted(uids)])
        shared = set(map(_date_and_size, originals.values())) & set(
            map(_date_and_size, theirs.values())
        )
        copies: dict[bytes, list[Key]] = {}
        for key, hashed in self._hashes(to, theirs, shared):
            copies.setdefault(hashed, []).append(key)
        twins = {}
        for key, hashed in self._hashes(folder, originals, shared):
            if copies.get(hashed):
                twins[key] = copies[hashed].pop()
        return twins

    def _hashes(
        self, folder: str, envelopes: dict[Key, Envelope], wanted: set[tuple[float, int]]
    ) -> list[tuple[Key, bytes]]:
        """Download the copies that have a wanted date and size, and hash each with its date."""
        keys = [key for key, each in envelopes.items() if _date_and_size(each) in wanted]
        return [
            (key, hashlib.sha256(b"%d %b" % (mail.received, mail.raw)).digest())
            for key, mail in self._reader.fetch(folder, keys)
            if isinstance(mail, Fetched)
        ]


def _date_and_size(envelope: Envelope) -> tuple[float, int]:
    """Return what any two copies of a message share, and is known without a download."""
    return envelope.received, envelope.size


def _copied(report: bytes | None, asked: list[int]) -> list[tuple[int, Key]]:
    """Read a COPYUID. One that makes no sense counts as withheld.

    >>> _copied(b"9 4,6:7 1:3", [4, 6, 7]), _copied(b"9 1:4000000000 5", [1])
    ([(4, b'9:1'), (6, b'9:2'), (7, b'9:3')], [])
    """
    parts = re.fullmatch(rb"(\d{1,20}) ([\d:,]+) ([\d:,]+)", report or b"")
    if not parts:
        return []
    validity, old_set, new_set = parts.groups()
    most = len(asked) + 1  # enough to see that a range is too long
    old = list(islice(_expanded(old_set), most))
    new = list(islice(_expanded(new_set), most))
    if len(old) != len(new) or not set(old) <= set(asked):
        return []
    return [(uid, key_of(int(validity), copy)) for uid, copy in zip(old, new, strict=True)]


def _expanded(uids: bytes) -> Iterable[int]:
    """Yield each UID of a set such as 4,6:7."""
    for first, last in re.findall(rb"(\d{1,10})(?::(\d{1,10}))?", uids):
        low, high = sorted((int(first), int(last or first)))
        yield from range(low, high + 1)
