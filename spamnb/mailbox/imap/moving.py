"""Move mail on the server: by MOVE, or else by a copy and then the original's removal.

A message has moved once it has left its folder and is found in the other. The server's OK does not
prove that, its NO does not disprove it, and its COPYUID is never read: Yahoo pairs UIDs wrongly.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
Described = Mapping[Key, Description]

log = logging.getLogger("spamnb")


class _FirstUids(NamedTuple):
    """The UIDs in a target from which a move's new copies may lie."""

    rivals: int  # of another program's: a little way back, but not before we first saw the folder
    ours: int


class _MoveResult(NamedTuple):
    """What came of one MOVE or COPY."""

    refusal: Refused | None = None  # the server's NO to it
    stayed: Collection[Description] = ()  # the originals that are still in their folder
    arrived: Collection[Description] = ()  # all that came to the target meanwhile


class ImapMover:
    """Makes an IMAP mailbox's moves, and finishes those that broke off."""

    def __init__(self, connection: Connection, copies: Copies, all_mail: Collection[str]) -> None:
        """`all_mail` is Gmail's folder that still shows mail after it was moved out."""
        self._all_mail = all_mail
        self._connection = connection
        self._copies = copies
        # The latest copies that we made in each folder, lest a later move take them for its own.
        self._placed: dict[str, set[Key]] = {}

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
        with _in_doubt(to):
            flags = copies.flags(folder, keys)
            originals = copies.descriptions(folder, list(flags))
            if flags.keys() - originals.keys():
                raise Refused(_UNDESCRIBED)
            if not originals:
                return {}
            twins = copies.earlier_copies(folder, originals, to)
            twin_flags = copies.live(to, twins.values())
            done = {}
            outdated = {}
            for key, twin in twins.items():
                if twin not in twin_flags:
                    continue
                if flags[key] & ~twin_flags[twin] and Flag.DELETED not in flags[key]:
                    outdated[twin] = key
                else:
                    done[key] = twin
            copies.remove_twins(to, outdated, folder)
            removed = copies.remove_twins(folder, done, to)
            if copies.live(folder, removed):
                raise Refused("the server says that it removed the original, but has not")
        self._placed.setdefault(to, set()).update(done.values())
        return {key: done[key] for key in removed}

    def _attempt(
        self, folder: str, to: str, others: Sequence[str], moved: Moved, keys: Sequence[Key]
    ) -> Refused | None:
        """Move one batch, and add to `moved`. If any message has stayed, say why.

        A reason that is raised makes `narrowed` try again with fewer. So if that could double a
        message, the reason is returned instead.
        """
        if self._connection.can("MOVE"):
            refusal, stayed, arrived = self._by_move(folder, keys, to, moved)
        else:
            refusal, stayed, arrived = self._by_copy(folder, keys, to, others, moved)
        if not stayed:  # whatever the server said
            return None
        may_be_copied = {each.names for each in stayed} & {each.names for each in arrived}
        if refusal and not may_be_copied:
            raise refusal
        return refusal or Refused("the server says that it moved mail, but has not")

    def _by_move(self, folder: str, keys: Sequence[Key], to: str, moved: Moved) -> _MoveResult:
        """Move with one command, and then see what has left and what has arrived."""
        first = self._first_uids(to)
        originals = self._originals(folder, keys)
        if not originals:
            return _MoveResult()
        refusal = self._transfer("MOVE", originals, to)

        with _in_doubt(to):
            stayed, found = self._copies.live_and_arrivals(folder, originals, to, first.rivals)
            arrivals = self._unplaced(to, first.rivals, found)
            if folder in self._all_mail and not refusal:
                stayed = {}
            left = {key: each for key, each in originals.items() if key not in stayed}
            moved |= self._located(left, to, arrivals)
        arrived = [each for key, each in arrivals.items() if uid_of(key) >= first.ours]
        return _MoveResult(refusal, [originals[key] for key in stayed], arrived)

    def _by_copy(
        self, folder: str, keys: Sequence[Key], to: str, others: Sequence[str], moved: Moved
    ) -> _MoveResult:
        """Copy, and then remove the originals. Between the steps, anyone may move them too."""
        # 1. Note how the target and the other folders stand, to tell what comes to them from now.
        others = [each for each in others if each not in (folder, to)]
        before = self._connection.available_statuses([*others, to])
        before.pop(to, None)
        first = self._first_uids(to)

        # 2. Copy the messages that are still there.
        originals = self._originals(folder, keys)
        if not originals:
            return _MoveResult()
        if not self._connection.selected(folder, is_writable=True).keeps(DELETED):
            raise Refused(f"[NOPERM] the server lets us remove no mail from {folder}")
        refusal = self._transfer("COPY", originals, to)

        with _in_doubt(to):
            # 3. Find the copies, and then see what has become of the originals meanwhile.
            arrivals = self._arrivals(to, first.ours)
            copied = _copied(originals, arrivals)
            present = self._copies.live(folder, originals, is_writable=True)
            uncopied = present.keys() - copied
            in_both = present.keys() & copied

            # 4. Remove the originals. After a NO, or a change of flags, `finish` compares the two
            # copies whole, and chooses which is to go.
            doubtful = {key for key in in_both if refusal or present[key] != originals[key].flags}
            unremoved = self._copies.remove(folder, in_both - doubtful)
            moved |= self.finish(folder, list(doubtful), to)

            # 5. Take back our copy of any message that the owner has filed elsewhere.
            self._give_way(to, first.ours, before)

            # 6. The rest have left their folder. Those that still lie in the target have moved.
            gone = copied - doubtful - unremoved
            left = {key: each for key, each in originals.items() if key in gone}
            moved |= self._located(left, to, self._arrivals(to, first.rivals))
        unproven = doubtful - moved.keys() if refusal else set()
        stayed = [originals[key] for key in uncopied | unremoved | unproven]
        return _MoveResult(refusal, stayed, arrivals.values())

    def _originals(self, folder: str, keys: Sequence[Key]) -> Described:
        """Describe the copies that are there to be moved, and leave their folder selected."""
        known = self._copies.descriptions(folder, keys)
        live = self._copies.live(folder, keys, is_writable=True)
        if live.keys() - known.keys():
            raise Refused(_UNDESCRIBED)
        return {key: known[key]._replace(flags=flags) for key, flags in live.items()}

    def _transfer(self, verb: str, originals: Described, to: str) -> Refused | None:
        """Send a MOVE or COPY. Return a refusal of some messages, as others may have gone."""
        uids = uid_set(map(uid_of, originals))
        try:
            self._connection.run(f"UID {verb} {uids} {quoted(to)}", is_writing=True)
        except Refused as refusal:
            if refusal.wrote_nothing:
                raise
            return refusal
        return None

    def _first_uids(self, to: str) -> _FirstUids:
        connection = self._connection
        status = connection.last_status.get(to) or connection.select(to).status
        next_uid = status.next_uid or connection.highest_uid(to) + 1
        first_seen = connection.first_status[to].next_uid or next_uid
        return _FirstUids(rivals=max(first_seen, next_uid - _LOOK_BACK), ours=next_uid)

    def _arrivals(self, to: str, first_uid: int) -> Described:
        return self._unplaced(to, first_uid, self._copies.arrivals(to, first_uid))

    def _unplaced(self, to: str, first_uid: int, arrivals: Described) -> Described:
        """Leave out of the target's arrivals those that our earlier moves made."""
        placed = {key for key in self._placed.get(to, ()) if uid_of(key) >= first_uid - _LOOK_BACK}
        self._placed[to] = placed
        return {key: each for key, each in arrivals.items() if key not in placed}

    def _located(self, originals: Described, to: str, arrivals: Described) -> Moved:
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
            may_have_grown = (status.next_uid, status.count) != (was.next_uid, was.count)
            if status.validity == was.validity and may_have_grown:
                try:
                    first_new = was.next_uid or self._connection.highest_uid(folder) or 1
                    theirs = self._copies.arrivals(folder, first_new)
                except Failed:  # a folder that has no part in the move must not spoil it
                    continue
                ours = self._arrivals(to, first_uid) if theirs else {}
                self._copies.remove_twins(to, self._copies.twins(to, ours, folder, theirs), folder)


@contextmanager
def _in_doubt(to: str) -> Iterator[None]:
    """Mark the steps after a MOVE or COPY. If one fails, a second attempt could double mail."""
    try:
        yield
    except Failed as error:
        raise MoveInDoubt(f"cannot finish moving mail to {to}: {error}") from error


def _may_blame_one_message(failure: Failed) -> bool:
    """Say whether to try fewer. After a broken connection that could copy some of them twice."""
    return isinstance(failure, Refused) and not failure.blames_folder


def _copied(originals: Described, arrivals: Described) -> set[Key]:
    """Return the originals that have arrived. Look-alikes count only if all of them have."""
    made = _by_names(arrivals)
    return {
        key
        for names, own in _by_names(originals).items()
        if len(made.get(names, ())) >= len(own)
        for key in own
    }


def _by_names(copies: Described) -> dict[bytes, list[Key]]:
    """Group the copies whose naming header fields are the same."""
    groups: dict[bytes, list[Key]] = {}
    for key, each in copies.items():
        groups.setdefault(each.names, []).append(key)
    return groups
