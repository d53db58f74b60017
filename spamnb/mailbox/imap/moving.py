"""Move mail on the server: by MOVE, or else by a copy and then the original's removal.

A message has moved once it has left its folder and is found in the other. The server's OK does not
prove that, and its COPYUID is never read: Yahoo pairs the UIDs wrongly.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from spamnb.mailbox import Flag, Key, MoveInDoubt, MoveRefused, NoSuchFolder
from spamnb.mailbox.imap.connection import Connection
from spamnb.mailbox.imap.copies import DELETED, Copies
from spamnb.mailbox.imap.failures import Broken, Failed, Refused, narrowed
from spamnb.mailbox.imap.keys import uid_of
from spamnb.mailbox.imap.reading import Description
from spamnb.mailbox.imap.replies import Status, quoted, uid_set
from spamnb.slicing import sliced

_LOOK_BACK = 20  # of the target's latest arrivals, among which a rival's copy may be
_UNDESCRIBED = "the server does not describe a message, so its move cannot be checked"

Moved = dict[Key, Key | None]

log = logging.getLogger("spamnb")


class _Horizons(NamedTuple):
    """The UIDs in a target from which new copies may lie."""

    rivals: int  # a little way back, but not before we first saw the folder
    ours: int


class ImapMover:
    """Makes an IMAP mailbox's moves, and finishes those that broke off."""

    def __init__(self, connection: Connection, copies: Copies, all_mail: Collection[str]) -> None:
        """`all_mail` is Gmail's folder that still shows mail after it was moved out."""
        self._all_mail = all_mail
        self._connection = connection
        self._copies = copies
        self._placed: dict[str, set[Key]] = {}  # the latest copies that we made in each folder

    def move(self, folder: str, keys: Sequence[Key], to: str, others: Sequence[str]) -> Moved:
        """Answers as `Mailbox.move`. The owner may meanwhile file the mail in one of `others`."""
        moved: Moved = {}
        refusal = None
        attempt = partial(self._attempt, folder, to, others, moved)
        try:
            for some in sliced(keys, self._connection.batch_size):
                for _, failure in narrowed(some, attempt, may_split=_may_blame_one_message):
                    refusal = failure or refusal
        except Failed as error:
            refusal = error
        if isinstance(refusal, Broken):
            raise MoveInDoubt(str(refusal)) from refusal
        if isinstance(refusal, Refused) and refusal.lacks_folder:
            raise NoSuchFolder(str(refusal))
        if refusal:
            raise MoveRefused(f"cannot move mail to {to}: {refusal}", moved)
        return moved

    def finish(self, folder: str, keys: Sequence[Key], to: str) -> Moved:
        """Remove the originals whose copies were made. Answers as `Mailbox.finish_moves`.

        If the owner has flagged an original since, our copy is removed instead.
        """
        if folder in self._all_mail:
            return {}
        copies = self._copies
        try:
            flags = copies.flags(folder, keys)
            originals = copies.descriptions(folder, list(flags))
            if flags.keys() - originals.keys():
                raise Refused(_UNDESCRIBED)
            if not originals:
                return {}
            twins = copies.earlier_copies(folder, originals, to)
            theirs = copies.live(to, twins.values())
            done = {}
            outdated = {}
            for key, twin in twins.items():
                if twin not in theirs:
                    continue
                if flags[key] & ~theirs[twin] and Flag.DELETED not in flags[key]:
                    outdated[twin] = key
                else:
                    done[key] = twin
            copies.remove_twins(to, outdated, folder)
            removed = copies.remove_twins(folder, done, to)
            if copies.live(folder, removed):
                raise Refused("the server says that it removed the original, but has not")
        except Failed as error:
            raise MoveInDoubt(f"cannot finish moving mail to {to}: {error}") from error
        self._placed.setdefault(to, set()).update(done.values())
        return {key: done[key] for key in removed}

    def _attempt(
        self, folder: str, to: str, others: Sequence[str], moved: Moved, keys: Sequence[Key]
    ) -> Refused | None:
        """Move one batch, and add to `moved`. Return a failure if any message has stayed."""
        try:
            if self._connection.can("MOVE"):
                stayed = self._by_move(folder, keys, to, moved)
            else:
                stayed = self._by_copy(folder, keys, to, others, moved)
        except Refused as error:
            if error.is_about_vanished and len(keys) == 1:  # someone else has just moved it
                return None
            raise
        return Refused("the server says that it moved mail, but has not") if stayed else None

    def _by_move(self, folder: str, keys: Sequence[Key], to: str, moved: Moved) -> bool:
        """Return whether any message has stayed."""
        horizons = self._horizons(to)
        originals = self._originals(folder, keys)
        if not originals:
            return False
        self._transfer("MOVE", originals, to)
        stayed = {} if folder in self._all_mail else self._copies.live(folder, originals)
        left = {key: each for key, each in originals.items() if key not in stayed}
        moved |= self._located(left, to, self._arrivals(to, horizons.rivals))
        return bool(stayed)

    def _by_copy(
        self, folder: str, keys: Sequence[Key], to: str, others: Sequence[str], moved: Moved
    ) -> bool:
        """Return whether any message has stayed. Between the steps, anyone may move it too."""
        copies = self._copies
        others = [each for each in others if each not in (folder, to)]
        before = self._connection.available_statuses([*others, to])
        horizons = self._horizons(to)
        originals = self._originals(folder, keys)
        if not originals:
            return False
        if not self._connection.selected(folder, is_writable=True).keeps(DELETED):
            raise Refused(f"[NOPERM] the server lets us remove no mail from {folder}")
        self._transfer("COPY", originals, to)

        try:  # from here on, a second attempt would make a second copy
            copied = _copied(originals, self._arrivals(to, horizons.ours))
            now = copies.live(folder, originals, is_writable=True)
            reflagged = [key for key in copied if key in now and now[key] != originals[key].flags]
            unchanged = [key for key in copied if key in now and key not in reflagged]
            copies.set_flag(folder, unchanged, DELETED)
            copies.expunge(folder, unchanged)
            stayed = copies.live(folder, unchanged)
            moved |= self.finish(folder, reflagged, to)

            left = {key: originals[key] for key in copied if key not in (*stayed, *reflagged)}
            self._give_way(to, horizons.ours, {key: before[key] for key in others if key in before})
            moved |= self._located(left, to, self._arrivals(to, horizons.rivals))
        except Failed as error:
            raise MoveInDoubt(f"cannot finish moving mail to {to}: {error}") from error
        return bool(stayed or now.keys() - copied)

    def _originals(self, folder: str, keys: Sequence[Key]) -> dict[Key, Description]:
        """Describe the copies that are there to be moved, and leave their folder selected."""
        known = self._copies.descriptions(folder, keys)
        live = self._copies.live(folder, keys, is_writable=True)
        if live.keys() - known.keys():
            raise Refused(_UNDESCRIBED)
        return {key: known[key]._replace(flags=flags) for key, flags in live.items()}

    def _transfer(self, verb: str, originals: Mapping[Key, Description], to: str) -> None:
        uids = uid_set(map(uid_of, originals))
        self._connection.run(f"UID {verb} {uids} {quoted(to)}", is_writing=True)

    def _horizons(self, to: str) -> _Horizons:
        connection = self._connection
        status = connection.last_status.get(to) or connection.select(to).status
        next_uid = status.next_uid or connection.highest_uid(to) + 1
        first_seen = connection.first_status[to].next_uid or next_uid
        return _Horizons(rivals=max(first_seen, next_uid - _LOOK_BACK), ours=next_uid)

    def _arrivals(self, to: str, first_uid: int) -> dict[Key, Description]:
        """Describe the target's latest copies, less those that our earlier moves made."""
        placed = {key for key in self._placed.get(to, ()) if uid_of(key) >= first_uid - _LOOK_BACK}
        self._placed[to] = placed
        found = self._copies.arrivals(to, first_uid)
        return {key: each for key, each in found.items() if key not in placed}

    def _located(
        self, originals: Mapping[Key, Description], to: str, arrivals: Mapping[Key, Description]
    ) -> Moved:
        """Find each message among the target's arrivals. One that is not there went elsewhere."""
        moved: Moved = {}
        arrived = _by_names(arrivals)
        for names, own in _by_names(originals).items():
            found = arrived.get(names, [])
            if len(found) > len(own):
                found = self._without_doubles(to, {key: arrivals[key] for key in found}, len(own))
            self._placed[to].update(found)
            if len(own) == len(found) == 1:
                moved[own[0]] = found[0]
            elif found:  # look-alikes, which only a download can tell apart
                moved |= dict.fromkeys(own)
        return moved

    def _without_doubles(self, to: str, found: dict[Key, Description], wanted: int) -> list[Key]:
        """Remove what is doubled because two programs moved it at once, and return the rest.

        The oldest copies stay, so both come to the same choice.
        """
        oldest = dict(list(found.items())[:wanted])
        later = {key: each for key, each in found.items() if key not in oldest}
        doubles = {
            key: twin
            for key, twin in self._copies.twins(to, later, to, oldest).items()
            if not found[key].flags & ~found[twin].flags & ~Flag.RECENT
        }
        if removed := self._copies.remove_twins(to, doubles, to):
            log.warning(
                "another program moved the same message to %s, so the second copy was removed; "
                "if another spamnb is watching this account, stop one of them",
                to,
            )
        return [key for key in found if key not in removed]

    def _give_way(self, to: str, first_uid: int, before: Mapping[str, Status]) -> None:
        """Remove our copy of any message that the owner has filed elsewhere since `before`."""
        for folder, status in self._connection.available_statuses(list(before)).items():
            was = before[folder]
            if status.validity == was.validity and status[:3] != was[:3]:
                try:
                    first_new = was.next_uid or self._connection.highest_uid(folder) or 1
                    theirs = self._copies.arrivals(folder, first_new)
                except Failed:  # a folder that has no part in the move must not spoil it
                    continue
                ours = self._arrivals(to, first_uid) if theirs else {}
                self._copies.remove_twins(to, self._copies.twins(to, ours, folder, theirs), folder)


def _may_blame_one_message(failure: Failed) -> bool:
    """Say whether to try fewer. After a broken connection that could copy some of them twice."""
    return isinstance(failure, Refused) and not failure.blames_folder


def _copied(originals: Mapping[Key, Description], arrivals: Mapping[Key, Description]) -> list[Key]:
    """Return the originals that have arrived. Look-alikes count only if all of them have."""
    made = _by_names(arrivals)
    return [
        key
        for names, own in _by_names(originals).items()
        if len(made.get(names, ())) >= len(own)
        for key in own
    ]


def _by_names(copies: Mapping[Key, Description]) -> dict[bytes, list[Key]]:
    """Group the copies whose naming header fields are the same."""
    groups: dict[bytes, list[Key]] = {}
    for key, each in copies.items():
        groups.setdefault(each.names, []).append(key)
    return groups
