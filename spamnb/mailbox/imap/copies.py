"""Find the copies of a message on the server, and remove one that is surplus.

No reply is taken for proof. A copy is removed only by its UID, and only while another exists.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime

from imapclient.datetime_util import format_criteria_date

from spamnb.mailbox import Fetched, Flag, Key
from spamnb.mailbox.imap.connection import Answer, Connection, Query, Span
from spamnb.mailbox.imap.failures import Refused
from spamnb.mailbox.imap.keys import current, key_of, uid_of
from spamnb.mailbox.imap.listing import flags_of
from spamnb.mailbox.imap.reading import (
    DESCRIPTION_BYTES,
    DESCRIPTION_ITEMS,
    Description,
    Reader,
    description_of,
)
from spamnb.mailbox.imap.replies import uid_set
from spamnb.slicing import sliced

DELETED = "\\Deleted"
_DAY = 86400
_MOST_ARRIVALS = 2000  # that an answer has room for, at the very least


class Copies:
    """The steps of which a move is made."""

    def __init__(self, connection: Connection, reader: Reader) -> None:
        self._connection = connection
        self._reader = reader

    def flags(
        self, folder: str, keys: Collection[Key], *, is_writable: bool = False
    ) -> dict[Key, Flag]:
        """Select a folder afresh, and return the flags of those copies that are still there."""
        found: dict[Key, Flag] = {}
        for batch in sliced(keys, self._connection.batch_size):
            [answer] = self._connection.select_and_fetch(_flags_query(folder, batch, is_writable))
            found |= _flags_in(answer, batch)
        return found

    def live(
        self, folder: str, keys: Collection[Key], *, is_writable: bool = False
    ) -> dict[Key, Flag]:
        """As `flags`, less the copies that are flagged as deleted."""
        return _undeleted(self.flags(folder, keys, is_writable=is_writable))

    def descriptions(self, folder: str, keys: Sequence[Key]) -> dict[Key, Description]:
        found = self._reader.remembered(folder, keys)
        return {key: each for key, each in found.items() if isinstance(each, Description)}

    def arrivals(self, folder: str, first_uid: int) -> dict[Key, Description]:
        """Describe a folder's live copies from a UID on, the oldest first."""
        connection = self._connection
        try:
            [answer] = connection.select_and_fetch(_arrivals_query(folder, first_uid))
            found = _descriptions_in(answer, folder)
        except Refused:  # for one damaged message, perhaps, which the reader can pass over
            validity = connection.select(folder).status.validity
            uids = connection.search(f"UID {Span(first_uid)}")
            found = self.descriptions(folder, [key_of(validity, uid) for uid in uids])
        return _live_from(first_uid, found)

    def live_and_arrivals(
        self, folder: str, keys: Collection[Key], to: str, first_uid: int
    ) -> tuple[dict[Key, Flag], dict[Key, Description]]:
        """Return `live` for one batch and `arrivals` for `to`, in one round trip if all is well."""
        queries = _flags_query(folder, keys), _arrivals_query(to, first_uid)
        try:
            source, target = self._connection.select_and_fetch(*queries)
        except Refused:
            return self.live(folder, keys), self.arrivals(to, first_uid)
        arrivals = _live_from(first_uid, _descriptions_in(target, to))
        return _undeleted(_flags_in(source, keys)), arrivals

    def earlier_copies(
        self, folder: str, originals: Mapping[Key, Description], to: str
    ) -> dict[Key, Key]:
        """Pair originals with their twins anywhere in the folder `to`.

        Raises Refused if a likely twin cannot be read, since "none" would lead to a second copy.
        """
        earliest = max(min(each.envelope.received for each in originals.values()) - _DAY, 0)
        date = format_criteria_date(datetime.fromtimestamp(earliest, UTC)).decode()
        validity = self._connection.select(to).status.validity
        keys = [key_of(validity, uid) for uid in self._connection.search(f"UNDELETED SINCE {date}")]
        theirs = self.descriptions(to, keys)
        if undescribed := {uid_of(key) for key in keys if key not in theirs}:
            self._connection.selected(to)
            for size in {each.envelope.size for each in originals.values()}:
                criteria = f"UNDELETED LARGER {max(size - 1, 0)} SMALLER {size + 1}"
                if undescribed.intersection(self._connection.search(criteria)):
                    raise Refused(f"the server does not describe what may be a copy in {to}")
        return self.twins(folder, originals, to, theirs, must_read=True)

    def twins(
        self,
        folder: str,
        ours: Mapping[Key, Description],
        other: str,
        theirs: Mapping[Key, Description],
        *,
        must_read: bool = False,
    ) -> dict[Key, Key]:
        """Pair copies in one folder with those in another that have their date and very bytes.

        One that cannot be read has no twin, or with `must_read` raises Refused.
        """
        shared = set(map(_likeness, ours.values())) & set(map(_likeness, theirs.values()))
        if not shared:
            return {}
        unpaired: dict[bytes, list[Key]] = {}
        for key, hashed in self._hashes(other, theirs, shared, must_read).items():
            unpaired.setdefault(hashed, []).append(key)
        twins = {}
        for key, hashed in self._hashes(folder, ours, shared, must_read).items():
            if unpaired.get(hashed):
                twins[key] = unpaired[hashed].pop()
        return twins

    def remove(self, folder: str, keys: Collection[Key]) -> set[Key]:
        """Remove originals whose copies were just found, and return those that are still there."""
        self.set_flag(folder, keys, DELETED)
        self.expunge(folder, keys)
        return set(self.live(folder, keys))

    def remove_twins(self, folder: str, twins: Mapping[Key, Key], other: str) -> list[Key]:
        """Remove copies whose twins in the `other` folder are to stay, and return those removed.

        Each is flagged before its twin is looked at. So if another program does the same from the
        twin's side, one of the two sees the other's flag, and they cannot both go ahead.
        """
        if not twins:
            return []
        self.set_flag(folder, twins, DELETED)
        staying = self.live(other, twins.values())
        surplus = [key for key, twin in twins.items() if twin in staying]
        self.set_flag(folder, twins.keys() - surplus, DELETED, is_set=False)
        self.expunge(folder, surplus)
        return surplus

    def set_flag(
        self, folder: str, keys: Collection[Key], flag: str, *, is_set: bool = True
    ) -> None:
        sign = "+" if is_set else "-"
        for batch in sliced(keys, self._connection.batch_size):
            if uids := self._writable(folder, batch, flag):
                self._connection.run(
                    f"UID STORE {uids} {sign}FLAGS.SILENT ({flag})", is_writing=True
                )

    def expunge(self, folder: str, keys: Collection[Key]) -> None:
        """Expunge copies that are flagged as deleted, if the server can do so by UID.

        A plain EXPUNGE would also destroy what the owner's clients have flagged.
        """
        for batch in sliced(keys, self._connection.batch_size):
            if self._connection.can("UIDPLUS") and (uids := self._writable(folder, batch, DELETED)):
                self._connection.run(f"UID EXPUNGE {uids}", is_writing=True)

    def _writable(self, folder: str, keys: Sequence[Key], flag: str) -> str:
        """Select a folder to change a flag, and return the set of those UIDs that are valid."""
        selection = self._connection.selected(folder, is_writable=True)
        if not selection.keeps(flag):
            raise Refused(f"[NOPERM] the server does not keep the flag {flag} in {folder}")
        return uid_set(current(keys, selection.status.validity))

    def _hashes(
        self,
        folder: str,
        copies: Mapping[Key, Description],
        wanted: set[tuple[bytes, float]],
        must_read: bool,
    ) -> dict[Key, bytes]:
        """Download the copies that have a wanted likeness, and hash each with its date."""
        keys = [key for key, each in copies.items() if _likeness(each) in wanted]
        hashes = {
            key: hashlib.sha256(b"%d %b" % (mail.received, mail.raw)).digest()
            for key, mail in self._reader.fetch(folder, keys)
            if isinstance(mail, Fetched)
        }
        if must_read and self.live(folder, [key for key in keys if key not in hashes]):
            raise Refused(f"the server does not send what may be a copy in {folder}")
        return hashes


def _flags_query(folder: str, keys: Collection[Key], is_writable: bool = False) -> Query:
    return Query(folder, list(map(uid_of, keys)), "(FLAGS)", is_writable=is_writable)


def _flags_in(answer: Answer, keys: Collection[Key]) -> dict[Key, Flag]:
    return {
        key: flags_of(answer.said[uid][b"FLAGS"]) & ~Flag.RECENT
        for uid, key in current(keys, answer.validity).items()
        if b"FLAGS" in answer.said.get(uid, ())
    }


def _undeleted(flags: Mapping[Key, Flag]) -> dict[Key, Flag]:
    return {key: each for key, each in flags.items() if Flag.DELETED not in each}


def _arrivals_query(folder: str, first_uid: int) -> Query:
    return Query(folder, Span(first_uid), DESCRIPTION_ITEMS, DESCRIPTION_BYTES * _MOST_ARRIVALS)


def _descriptions_in(answer: Answer, folder: str) -> dict[Key, Description]:
    found = {}
    for uid in sorted(answer.said):
        key = key_of(answer.validity, uid)
        if description := description_of(answer.said[uid], folder, key):
            found[key] = description
    return found


def _live_from(first_uid: int, found: Mapping[Key, Description]) -> dict[Key, Description]:
    """Drop what is flagged as deleted, and the last message if "N:*" gave it though it is older."""
    return {
        key: each
        for key, each in found.items()
        if uid_of(key) >= first_uid and Flag.DELETED not in each.flags
    }


def _likeness(description: Description) -> tuple[bytes, float]:
    """Return what any two copies of a message share, and is known without a download."""
    return description.names, description.envelope.received
