"""What to learn and what to move, from where a message is now and where it was. No I/O.

Nothing here depends on events or their order, so a change made while the daemon was stopped has
the same outcome as one that it saw.
"""

from collections.abc import Mapping
from typing import NamedTuple

from spamnb.daemon.layout import label_of
from spamnb.daemon.roles import ARCHIVE, INBOX, JUNK, UNSURE
from spamnb.delivery import maildir
from spamnb.labels import FOLDER, HAM, INFERRED, PERSON

IDLE = ""
WAITING = "waiting"  # to be scored
MOVING = "moving"  # recorded before the rename, so that a restart knows the move was ours
HELD = "held"  # sorted, and now elsewhere too: half of a user's move, or a second delivery
RIPENING = "ripening"  # implies a lesson if it stays where it is
UNREADY = "(unready)"  # the verdict while too little is learned
HOLD_SECONDS, _SLOWEST_MOVE_SECONDS = 3, 120


class Copy(NamedTuple):
    """One file that holds a message."""

    folder: str
    path: str
    place: str
    inode: int
    mtime: float
    mark: str | None  # the verdict in its X-Spamnb header
    is_refiled: bool = False  # put in new/ well after it was written

    @property
    def flags(self) -> str:
        return maildir.flags_of(self.path)

    @property
    def is_untouched(self) -> bool:
        """Neither seen, replied to, passed on, flagged, a draft nor deleted."""
        return not set("SRPFDT") & set(self.flags)


class Record(NamedTuple):
    identity: str
    places: frozenset[str] = frozenset()  # where it was last seen
    state: str = IDLE
    since: float = 0  # when that state began
    verdict: str | None = None
    target: str | None = None  # the place it is moving to
    pinned: bool = False  # its owner placed it, so we never move it
    taught: str | None = None
    mtimes: tuple[float, ...] = ()  # of its latest copies
    gone: float | None = None  # when its last copy vanished


class Teaching(NamedTuple):
    label: str
    source: str
    reason: str


class Moment(NamedTuple):
    now: float
    started: float = 0  # when this Maildir was first watched
    survey: bool = False  # a first look at a folder
    learns: bool = True  # false for the older part of a very large folder
    catching_up: bool = False
    hold: float = HOLD_SECONDS
    ripening: float = float("inf")  # seconds


Decision = tuple[Record, Teaching | None]


def movable(record: Record, copies: list[Copy]) -> list[Copy]:
    return [c for c in copies if c.place == INBOX and c.is_untouched and not record.pinned]


def observe(record: Record, copies: list[Copy], moment: Moment) -> Decision:
    """Bring a record up to date with the message's copies."""
    copies = [copy for copy in copies if "T" not in copy.flags]
    if not copies:
        return record._replace(gone=record.gone or moment.now), None
    places, before = frozenset(copy.place for copy in copies), record
    arrived = [copy for copy in copies if copy.place not in record.places]
    mtimes = tuple(dict.fromkeys([*record.mtimes, *(copy.mtime for copy in copies)]))[-10:]
    record = record._replace(places=places, gone=None, mtimes=mtimes)
    if record.state == MOVING and movable(record, copies):
        return record, None
    if record.state == MOVING and record.target in places:
        decision = _filed(record, record.target or "", moment.now)
    elif moment.survey:
        decision = _found(record, arrived or copies, moment.now, moment.started)
    elif not before.places:
        decision = _arrived(record, _foremost(copies), moment)
    elif arrived:
        decision = _moved(record, before, copies, _foremost(arrived), moment)
    else:
        decision = record._replace(state=IDLE) if record.state in (MOVING, HELD) else record, None
    record, teaching = decision if decision[1] else _infer(decision[0], copies, moment)
    if teaching:
        record = record._replace(taught=teaching.label, state=IDLE)
    return record, teaching


def judged(
    record: Record, copies: list[Copy], verdict: str, targets: Mapping[str, str], now: float
) -> Record:
    """Record a verdict. `targets` maps the verdicts that move mail to their places."""
    record = record._replace(verdict=verdict, state=IDLE, since=now)
    if verdict in targets and movable(record, copies):
        return record._replace(state=MOVING, target=targets[verdict])
    return record


def _foremost(copies: list[Copy]) -> Copy:
    """The copy whose place says most."""
    return min(
        copies, key=lambda c: (c.place != JUNK, not label_of(c.place), c.place != ARCHIVE, c.place)
    )


def _filed(record: Record, place: str, since: float) -> Decision:
    """We or a rule put it there, which proves nothing until the owner lets it stay."""
    return record._replace(state=RIPENING if label_of(place) else IDLE, since=since), None


def _found(record: Record, copies: list[Copy], now: float, started: float) -> Decision:
    copy = _foremost([c for c in copies if c.place != JUNK] or copies)
    if label := label_of(copy.place):
        if record.state == RIPENING and record.target == copy.place:
            return record, None
        if copy.mark == label and not record.pinned:
            return _filed(record, copy.place, min(copy.mtime, now))
        return record, Teaching(label, FOLDER, "found in")
    if copy.place == INBOX and "S" not in copy.flags and not record.pinned:
        is_new = copy.path.startswith("new/") or copy.mtime >= started
        return record._replace(state=WAITING) if is_new and not record.verdict else record, None
    if copy.place == UNSURE or (copy.place == INBOX and copy.mark == "spam" and not record.pinned):
        return record, None
    return record, Teaching(HAM, FOLDER, "found in")


def _arrived(record: Record, copy: Copy, moment: Moment) -> Decision:
    if label := label_of(copy.place):
        if copy.mark == label:
            return _filed(record, copy.place, moment.now)
        if copy.mark:  # `filter` said otherwise, so no rule of ours filed it
            return record._replace(pinned=True), Teaching(label, PERSON, "moved to")
        return record, Teaching(label, FOLDER, "found in")
    is_fresh = copy.path.startswith("new/") and not copy.is_refiled
    # Marked spam may have been filed and then rescued while we were stopped.
    maybe_rescued = moment.catching_up and copy.mark == "spam"
    is_restored = copy.mtime < moment.started - 86400  # from Trash, say
    if movable(record, [copy]) and (is_fresh or not (maybe_rescued or is_restored)):
        return record._replace(state=WAITING), None
    return record, None


def _taken_out(
    record: Record, before: Record, copies: list[Copy], copy: Copy, origin: str, moment: Moment
) -> Decision:
    """Tell a move, which is a copy and then a deletion, from a second delivery."""
    is_held = before.state == HELD
    # An IMAP copy keeps the file's time, and a sync tool may be passing on a move.
    is_delivery = (
        before.target == origin
        if is_held
        else (
            copy.path.startswith("new/")
            and not maildir.is_synced(copy.path)
            and not any(copy.mtime in (mtime, int(mtime)) for mtime in before.mtimes)
        )
    )
    is_left_behind = origin in record.places
    if is_left_behind:
        since = before.since if is_held else moment.now
        if moment.now - since < (moment.hold if is_delivery else _SLOWEST_MOVE_SECONDS):
            target = origin if is_delivery else None
            return record._replace(
                places=before.places, state=HELD, since=since, target=target
            ), None
    if is_left_behind or (is_delivery and moment.now - (before.gone or moment.now) > HOLD_SECONDS):
        again = record._replace(pinned=False, state=MOVING, target=origin)
        is_sorted_again = (
            is_delivery and record.taught in (None, label_of(origin)) and movable(again, [copy])
        )
        return again if is_sorted_again else record._replace(state=IDLE, target=origin), None
    record = record._replace(pinned=True, state=IDLE)
    # Archiving a receipt does not say that it is no receipt.
    if copy.place == UNSURE or (origin not in (JUNK, UNSURE) and copy.place != INBOX):
        return record, None
    reason = "moved from Junk to" if origin == JUNK else "moved to"
    return record, Teaching(HAM, PERSON, reason)


def _moved(
    record: Record, before: Record, copies: list[Copy], copy: Copy, moment: Moment
) -> Decision:
    if label := label_of(copy.place):
        return record._replace(pinned=True), Teaching(label, PERSON, "moved to")
    if sorted_into := [place for place in before.places if label_of(place) or place == UNSURE]:
        return _taken_out(record, before, copies, copy, min(sorted_into), moment)
    return record._replace(pinned=record.pinned or copy.place == INBOX), None


def _infer(record: Record, copies: list[Copy], moment: Moment) -> Decision:
    if record.state in (MOVING, HELD):
        return record, None
    is_ripe = record.state == RIPENING and moment.now - record.since >= moment.ripening
    if label := label_of(_foremost(copies).place):
        if is_ripe and record.taught != label:
            return record, Teaching(label, INFERRED, "stayed in")
        if record.state == IDLE and not (record.taught or record.pinned):
            return _filed(record, record.target or "", moment.now)
        return record._replace(state=IDLE) if is_ripe else record, None
    if record.taught or moment.survey:
        return record._replace(state=IDLE) if record.state == RIPENING else record, None
    if ARCHIVE in record.places:
        return record, Teaching(HAM, INFERRED, "archived in")
    if any("R" in copy.flags for copy in copies):
        return record, Teaching(HAM, INFERRED, "answered in")
    if not any("S" in copy.flags and copy.place != UNSURE for copy in copies):
        return record._replace(state=IDLE) if record.state == RIPENING else record, None
    if not record.verdict:
        return record._replace(state=WAITING), None
    if is_ripe:
        return record, Teaching(HAM, INFERRED, "read and kept in")
    # Without UNREADY here, a young model could never gather the ham that it lacks.
    if record.verdict in (HAM, UNREADY) and record.state == IDLE:
        record = record._replace(state=RIPENING, since=moment.now)
        return _infer(record, copies, moment) if moment.ripening <= 0 else (record, None)
    return record, None
