"""What is in a folder, and what has changed there, in as few bytes as the server allows."""

import logging
import time
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from spamnb.mailbox import Flag, FolderChanges, flag_for_keyword
from spamnb.mailbox.imap.connection import Connection, Span
from spamnb.mailbox.imap.failures import Failed, Refused, narrowed
from spamnb.mailbox.imap.keys import key_of
from spamnb.mailbox.imap.replies import Attributes, Status, text_of
from spamnb.slicing import sliced

_NEWEST = 500  # messages, among which nearly all changes fall
_STALE_SECONDS = 900  # without CONDSTORE, only a whole listing shows the flags of older mail
_SLICE = 10_000  # messages in one answer
_BYTES_EACH = 1000
_FEWEST_SHOWN = 0.9  # of the messages that it counts. A few may have left meanwhile.
_SYSTEM_FLAGS = {
    "\\seen": Flag.SEEN,
    "\\answered": Flag.ANSWERED,
    "\\flagged": Flag.FLAGGED,
    "\\draft": Flag.DRAFT,
    "\\deleted": Flag.DELETED,
    "\\recent": Flag.RECENT,
}
_PLAIN_LABELS = {"\\important", "\\starred"}

log = logging.getLogger("spamnb")


@lru_cache(maxsize=1000)
def flags_of(names: tuple[bytes | int, ...]) -> Flag:
    """Read IMAP's flags and keywords. Those that mean nothing to us are dropped."""
    flags = Flag.NONE
    for name in map(text_of, names):
        flags |= _SYSTEM_FLAGS.get(name.lower()) or flag_for_keyword(name)
    return flags


def cursor_of(status: Status) -> bytes:
    return b"%d %d %d %d" % status


class Listing:
    """One folder as it was last seen. It must be selected for each call."""

    def __init__(self, connection: Connection, status: Status, *, is_all_mail: bool) -> None:
        """Of Gmail's All Mail it shows only what no other folder does: the archived mail."""
        self._connection = connection
        self.status = status
        self._items = "(FLAGS X-GM-LABELS)" if is_all_mail else "(FLAGS)"
        self._flags: dict[int, Flag | None] = {}  # by UID. None is hidden.
        self._listed = 0.0

    def whole(self, status: Status) -> FolderChanges:
        """List every message afresh."""
        self._listed = time.monotonic()
        try:
            found = self._list(status.count)
        except Refused:
            found = self._list_warily(status.count)
        if status.count and not found:
            raise Refused("the server counts mail in a folder, but lists none")
        if len(found) < _FEWEST_SHOWN * status.count and self._connection.selection:
            _say_some_are_hidden(self._connection.host, self._connection.selection.folder)
        self._flags = found
        self.status = status
        return self._changes(found, [], is_whole=True)

    def since(self, status: Status) -> FolderChanges:
        """Report what has changed since the last call.

        The cheapest question comes first, until the folder's count of messages is explained.
        """
        try:
            return self._since(status)
        except Refused:
            return self.whole(status)

    def _since(self, status: Status) -> FolderChanges:
        before = self.status
        has_modseqs = bool(before.modseq and status.modseq >= before.modseq)
        is_stale = not has_modseqs and time.monotonic() > self._listed + _STALE_SECONDS
        if is_stale or not (status.count and self._flags) or status.count > before.count + _SLICE:
            return self.whole(status)
        flags = dict(self._flags)
        changed = {}
        if has_modseqs:
            changed = self._fetch(Span(), status.count, f" (CHANGEDSINCE {before.modseq})")
            flags |= changed
        if not has_modseqs or not _adds_up(flags, status):
            missing = max(len(flags) - status.count, 0)  # after a burst of spam, say
            first = sorted(self._flags)[-min(_NEWEST + missing, _SLICE) :][0]
            newest = self._fetch(Span(first), status.count)
            changed |= newest
            flags = {uid: each for uid, each in flags.items() if uid < first} | newest
        if not _adds_up(flags, status):
            return self.whole(status)
        gone = self._flags.keys() - flags.keys()
        self._flags = flags
        self.status = status
        return self._changes({uid: flags[uid] for uid in changed if uid in flags}, gone)

    def _list(self, count: int) -> dict[int, Flag | None]:
        if count <= _SLICE:
            return self._fetch(Span(), count) if count else {}
        found: dict[int, Flag | None] = {}
        for batch in sliced(self._connection.search("ALL", 12 * count), _SLICE):
            found |= self._fetch(Span(batch[0], batch[-1]), _SLICE)
        return found

    def _list_warily(self, count: int) -> dict[int, Flag | None]:
        """List past the messages that make the server refuse. Their flags stay as we knew them."""

        def attempt(batch: Sequence[int]) -> dict[int, Flag | None]:
            return self._fetch(Span(batch[0], batch[-1]), len(batch))

        found: dict[int, Flag | None] = {}
        for some in sliced(self._connection.search("ALL", 12 * count), _SLICE):
            for [uid, *_], said in narrowed(some, attempt):
                if not isinstance(said, Failed):
                    found |= said
                elif not isinstance(said, Refused):  # the folder is no longer selected
                    raise said
                else:
                    found[uid] = self._flags.get(uid, Flag.NONE)
        return found

    def _fetch(self, uids: Span, count: int, modifier: str = "") -> dict[int, Flag | None]:
        """Return the flags of a span of UIDs, which holds at most about `count` messages."""
        found = self._connection.fetch(uids, self._items + modifier, _BYTES_EACH * count)
        return {uid: _shown(found[uid]) for uid in sorted(found) if b"FLAGS" in found[uid]}

    def _changes(
        self, found: dict[int, Flag | None], gone: Iterable[int], *, is_whole: bool = False
    ) -> FolderChanges:
        """Report messages by their keys. One that has become hidden counts as gone."""
        validity = self.status.validity
        hidden = [] if is_whole else [uid for uid in found if found[uid] is None]
        present = {key_of(validity, uid): each for uid, each in found.items() if each is not None}
        keys = [key_of(validity, uid) for uid in (*gone, *hidden)]
        return FolderChanges(present, keys, is_whole, cursor_of(self.status))


@cache
def _say_some_are_hidden(host: str, folder: str) -> None:
    log.warning("%s lists only some of the mail in %s, so the rest is not learned", host, folder)


def _shown(said: Attributes) -> Flag | None:
    """Return a message's flags, or None if a Gmail label shows it in another folder."""
    labels = {
        text_of(label).lower().replace("\\\\", "\\") for label in said.get(b"X-GM-LABELS") or ()
    }
    return None if labels - _PLAIN_LABELS else flags_of(said[b"FLAGS"])


def _adds_up(flags: dict[int, Flag | None], status: Status) -> bool:
    """Say whether we know of as many messages as the server counts.

    Mail that came after the status was taken is not in its count.
    """
    later = sum(uid >= status.next_uid for uid in flags) if status.next_uid else 0
    return len(flags) - later == status.count
