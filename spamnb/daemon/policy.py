"""What to learn and what to move, from where a message is and where it was. No I/O.

| state     | the message                               | ends when             | and then         |
|-----------|-------------------------------------------|-----------------------|------------------|
| SETTLED   | needs nothing                             | a copy changes        | any state        |
| UNSCORED  | is new and unread, in a source or Junk    | the model answers     | Move, or SETTLED |
| MOVING    | is being moved by us | it is in the target   | GRACE_PERIOD |
| RETURNING | is being moved by `undo` or `mark`        | it has arrived        | SETTLED          |
| HELD      | is in a new place, and still in its old:  | the old copy goes     | a person's move  |
|           | half of a move, or a second delivery      | or time runs out      | a duplicate      |
| RESCUED   | was taken out of a target by a person     | a moment has passed   | Teach ham        |
|           |                                           | or a crowd follows it | weakly, if read  |
| GRACE_PERIOD | lies in a target, or is read and kept | its wait is over      | Teach, weakly    |

Only a person's move gives a firm lesson, and `_is_a_persons_move` says what proves one. Every
other lesson is weak, so the model may doubt it.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from spamnb.journal.records import (
    INBOX,
    JUNK,
    Copy,
    Decision,
    Move,
    NoteMove,
    Place,
    Record,
    Score,
    State,
    Teach,
)
from spamnb.labels import FLAGGED, FOLDER, HAM, INFERRED, PERSON, SPAM
from spamnb.mailbox import Arrival, Flag
from spamnb.mailbox.roles import Role
from spamnb.model.score.verdict import FORCED

DAY = 86400
QUICK_MOVE_SECONDS = 3  # from a client's copy to its deletion, if the copy looks like a delivery
SLOW_MOVE_SECONDS = 120  # the same, for any other copy
SYNC_SECONDS = 600  # from a sync tool's deletion in one folder to its copy in another
CROWD_SECONDS = 0.5  # how long a rescue waits for others to follow it
CROWD = 20  # so many leaving Junk at once are a restore or a sync
AFTER_CROWD_SECONDS = 10  # stragglers count as part of it
BULK = 100  # so many entering it at once are labels in bulk
_TRAIL_LENGTH = 10

_READ = Flag.SEEN | Flag.ANSWERED | Flag.FORWARDED | Flag.FLAGGED
_TOUCHED = _READ | Flag.DRAFT | Flag.DELETED


class Context(NamedTuple):
    """The circumstances in which a message is looked at."""

    now: float
    started: float = 0  # when this mailbox was first watched
    infers: bool = True
    wait: float = 7 * DAY  # how long mail must stay before that implies its label
    is_first_look: bool = False  # at the folder, in its present role
    knows_old_tags: bool = True  # false while a journal that had no keywords is brought up to date
    is_live: bool = True  # the change was seen as it happened
    is_caught_up: bool = False  # every change has been seen, so no crowd can be on its way
    is_last_chance: bool = False  # we are about to exit, so a likely delivery cannot be held
    is_disturbed: bool = False  # folders were renamed or replaced, so no move proves anything
    is_crowded: bool | None = None  # see CROWD. None if the rescues were not counted.
    is_bulk: bool = False  # see BULK
    is_remote: bool = False  # a client's upload cannot be told from a delivery


def due(moment: Context) -> dict[State, float]:
    """Map each state that time can end to the latest `since` at which it needs another look."""
    crowd_is_known = moment.is_crowded or moment.is_caught_up
    return {
        State.MOVING: math.inf,
        State.RETURNING: moment.now - SLOW_MOVE_SECONDS,
        State.HELD: math.inf if moment.is_last_chance else moment.now - QUICK_MOVE_SECONDS,
        State.RESCUED: math.inf if crowd_is_known else moment.now - CROWD_SECONDS,
        State.GRACE_PERIOD: moment.now - moment.wait if moment.infers else -math.inf,
        State.UNSCORED: math.inf,
    }


def is_a_crowd(rescued: Iterable[Record]) -> bool:
    return sum(record.left == JUNK for record in rescued) >= CROWD


def observe(record: Record, copies: list[Copy], moment: Context) -> Decision:
    """Bring a record up to date with the message's copies."""
    copies = _live(copies)
    if moment.is_disturbed:
        record = record._replace(is_displaced=True)
    if not copies:
        return Decision(record._replace(gone=record.gone or moment.now))
    was_known = bool(record.places) and not moment.is_first_look
    record, actions = _follow(record, copies, moment)
    if (tag := _tag(copies)) != record.tag:
        record = record._replace(tag=tag)
        if tag and was_known and moment.knows_old_tags and not actions and tag != record.taught:
            record, actions = _teach(record, Teach(tag, FOLDER, "tagged in", copies[0]))
    if record.state in (State.SETTLED, State.GRACE_PERIOD) and not moment.is_first_look:
        record, more = _infer(record, copies, moment)
        return Decision(record, actions + more)
    return Decision(record, actions or ((Score(),) if record.state == State.UNSCORED else ()))


def judged(
    record: Record, copies: list[Copy], verdict: str, targets: Mapping[str, Place], moment: Context
) -> Decision:
    """Take the model's verdict. `targets` maps the verdicts that move mail to their places."""
    record = _enter(record, State.SETTLED, moment)._replace(verdict=verdict)
    if verdict in targets and (own := movable(record, copies, targets[verdict])):
        return _move(record, own, targets[verdict], moment)
    return _infer(record, _live(copies), moment)


def moved(record: Record, copies: list[Copy], moment: Context) -> Record:
    """Our move is done. The new copy may not be among `copies` yet."""
    target = record.moving_to
    assert target
    copies = _live(copies)
    if movable(record, copies, target):  # a copy is left over, or came meanwhile
        state = State.MOVING
    else:
        state = State.GRACE_PERIOD if target.label else State.SETTLED
    record = _enter(_accounted(record, copies), state, moment)
    return record._replace(places=record.places | {target}, waited=False)


def abandoned(record: Record, moment: Context) -> Record:
    """The config no longer has the place that it was to be moved to."""
    return _enter(record, State.SETTLED, moment) if record.state == State.MOVING else record


def queued(record: Record, copies: list[Copy], moment: Context) -> Record:
    """The owner asks for older unread mail to be sorted too."""
    is_idle = record.state == State.SETTLED and movable(record, copies)
    return _enter(record, State.UNSCORED, moment) if is_idle else record


def returning(record: Record, moment: Context) -> Record:
    """`undo` or `mark` is about to move it, which must not pass for a drag."""
    return _enter(record, State.RETURNING, moment)._replace(pinned=True)


def returned(record: Record, copies: list[Copy], to: str, *, has_worked: bool) -> Record:
    """If the new copy is not among `copies` yet, the state stays until it is seen."""
    is_there = any(copy.folder == to for copy in copies)
    if record.state != State.RETURNING or (has_worked and not is_there):
        return record
    return (_accounted(record, copies) if has_worked else record)._replace(state=State.SETTLED)


def movable(record: Record, copies: list[Copy], to: Place = JUNK) -> tuple[Copy, ...]:
    """Only spam is taken out of a source other than the inbox."""
    sources = (Role.INBOX, Role.SORT) if to == JUNK else (Role.INBOX,)
    untouched = (c for c in copies if c.place.role in sources and not c.flags & _TOUCHED)
    return () if record.pinned else tuple(untouched)


# Following a message from place to place


def _follow(record: Record, copies: list[Copy], moment: Context) -> Decision:
    if _may_have_come_back(record, copies):
        record = record._replace(pinned=True)
    if record.state == State.MOVING:
        return _follow_our_move(record, copies, moment)
    arrived = [copy for copy in copies if copy.place not in record.places]
    if record.state == State.RETURNING:
        is_over = arrived or moment.now - record.since >= SLOW_MOVE_SECONDS
        record = _accounted(record, copies)
        return Decision(_enter(record, State.SETTLED, moment) if is_over else record)
    if moment.is_first_look:
        return _found(record, copies, moment)
    if not record.places:
        return _first_seen(_accounted(record, copies), copies, moment)
    if arrived:
        return _turned_up(record, copies, arrived, moment)
    record = _accounted(record, copies)
    is_counted = record.state == State.RESCUED and moment.is_crowded is not None
    if is_counted and record.since <= due(moment)[State.RESCUED]:
        return _confirm_rescue(record, _foremost(copies), moment)
    return Decision(_enter(record, State.SETTLED, moment) if record.state == State.HELD else record)


def _may_have_come_back(record: Record, copies: list[Copy]) -> bool:
    """Short of proof that a person rescued it, the doubt is enough never to move it again."""
    was_sorted = record.state == State.MOVING or any(place.is_target for place in record.places)
    new = (copy for copy in copies if copy.is_new and copy.place.is_source)
    return was_sorted and any(not _looks_delivered(record, copy) for copy in new)


def _follow_our_move(record: Record, copies: list[Copy], moment: Context) -> Decision:
    """The move failed, or the daemon died before it could record the result."""
    target = record.moving_to
    assert target
    if own := movable(record, copies, target):
        return Decision(_accounted(record, copies), (Move(own, target),))
    if landed := [copy for copy in copies if copy.place == target]:
        notes = (NoteMove(landed[0]),) if any(c.is_new for c in landed) else ()
        return Decision(moved(record, copies, moment), notes)
    return _follow(_enter(record, State.SETTLED, moment), copies, moment)  # the owner came first


def _found(record: Record, copies: list[Copy], moment: Context) -> Decision:
    """Take a folder's mail as it lies. Mail both in Junk and elsewhere counts as good."""
    was_in_target = any(place.is_target for place in record.places)
    was_in_this_folder = any(copy.place in record.places for copy in copies)
    record = _accounted(record, copies)
    copy = _foremost([copy for copy in copies if copy.place != JUNK] or copies)
    if label := copy.place.label:
        if record.state == State.GRACE_PERIOD and record.moving_to == copy.place:
            return Decision(record)
        if copy.stamp == label and not record.pinned:  # our own verdict is no evidence yet
            since = min(copy.received, moment.now)
            return Decision(record._replace(state=State.GRACE_PERIOD, since=since))
        is_denied = label == SPAM and _tag(copies) == HAM
        return (
            Decision(record)
            if is_denied
            else _teach(record, Teach(label, FOLDER, "found in", copy))
        )
    if was_in_target and not was_in_this_folder:  # Junk under a new name, perhaps
        return Decision(_enter(record, State.SETTLED, moment)._replace(waited=True))
    if not (copy.flags & _READ or record.pinned):
        is_new = Flag.RECENT in copy.flags or copy.received >= moment.started
        is_to_sort = copy.place.is_source and is_new and not record.verdict
        return Decision(_enter(record, State.UNSCORED, moment) if is_to_sort else record)
    is_marked = copy.place.is_source and copy.stamp == SPAM and not record.pinned
    if is_marked or copy.place.role == Role.UNSURE or _tag(copies) == SPAM:
        return Decision(record)
    return _teach(record, Teach(HAM, FOLDER, "found in", copy))


def _first_seen(record: Record, copies: list[Copy], moment: Context) -> Decision:
    copy = _foremost(copies)
    # A remote mailbox's mail may be unknown only because the first look passed it over.
    is_old = copy.received < moment.started - (SYNC_SECONDS if moment.is_remote else DAY)
    if label := copy.place.label:
        # A filter files mail that is new and unread. Other mail was probably put here by hand.
        is_filed = copy.stamp in (label, FLAGGED) or not copy.flags & _READ
        if (is_filed and not is_old) or (label == SPAM and _tag(copies) == HAM):
            # It is scored only so that `review` can offer the other filter's mistakes.
            return Decision(_enter(record, State.UNSCORED, moment) if label == SPAM else record)
        return _teach(record, Teach(label, FOLDER, "found in", copy))
    if not movable(record, copies):
        return Decision(record)
    # A rule may have filed marked spam, and the owner rescued it, while we were not looking.
    was_junked = copy.stamp == SPAM or (moment.is_remote and _tag(copies) == HAM)
    may_be_rescued = was_junked and not moment.is_live
    if Flag.RECENT in copy.flags and not moment.is_remote:  # a server says so of moved mail too
        is_new = not (may_be_rescued and copy.arrival == Arrival.PLACED)
    else:
        is_new = not (may_be_rescued or is_old)  # old mail comes back from Trash, say
    return Decision(_enter(record, State.UNSCORED, moment) if is_new else record)


def _turned_up(
    record: Record, copies: list[Copy], arrived: list[Copy], moment: Context
) -> Decision:
    """A known message has a copy in a new place.

    | the new copy is   | and the old one has left   | or is still there                    |
    |-------------------|----------------------------|--------------------------------------|
    | in Junk, a label  | with proof, a firm lesson  | a firm lesson if reported, else HELD |
    | out of a target   | with proof, RESCUED        | HELD                                 |
    | anywhere else     | see `_refiled`             | the same                             |

    With no proof, or once the holding is over, a second delivery is sorted again. Any other copy
    is left alone.
    """
    copy = _foremost(arrived)
    departed = record.places - {each.place for each in copies}
    origin = min((place for place in record.places if place.is_target), default=None)
    if not copy.place.label and not origin:
        return _refiled(record, copies, copy, departed, moment)
    has_left = bool(departed) if copy.place.label else origin in departed
    is_move = _is_reported(record, copy) or (
        has_left and _is_a_persons_move(record, copy, arrived, moment)
    )
    if not (has_left or is_move) and _may_be_half_a_move(record, copy, moment):
        held = record if record.state == State.HELD else _enter(record, State.HELD, moment)
        return Decision(held._replace(gone=None))
    is_delivery = all(_looks_delivered(record, each) for each in copies if each.place.is_source)
    is_delivery &= not (moment.is_remote and has_left and _left_lately(record, moment))
    record = _enter(_accounted(record, copies), State.SETTLED, moment)._replace(left=None)
    if label := copy.place.label:
        if not is_move:  # another filter's work, or a restore
            return Decision(record._replace(waited=record.pinned))
        source, firm = (FOLDER, False) if moment.is_bulk else (PERSON, True)
        return _teach(record._replace(pinned=True), Teach(label, source, "moved to", copy, firm))
    assert origin
    if is_move:
        rescued = record._replace(pinned=True, waited=True, left=origin)
        return Decision(_enter(rescued, State.RESCUED, moment))
    if is_delivery and copy.place.is_source and record.taught in (None, origin.label):
        return _delivered_again(record._replace(pinned=False), copies, origin, moment)
    return Decision(record._replace(pinned=True, waited=True))


def _is_reported(record: Record, copy: Copy) -> bool:
    """A client may copy to Junk and never delete. So does a restore, with mail since rescued."""
    may_be_restored = record.pinned or record.is_displaced
    is_copy = _has_same_date(record, copy) and copy.arrival != Arrival.DELIVERED
    return bool(copy.place.label) and is_copy and not may_be_restored


def _is_a_persons_move(record: Record, copy: Copy, arrived: list[Copy], moment: Context) -> bool:
    """One copy has left and another has come. A second delivery or a restore can do that too."""
    was_held_too_long = record.state == State.HELD and moment.now - record.since > SLOW_MOVE_SECONDS
    if record.is_displaced or was_held_too_long or _is_restored(record, copy):
        return False
    if any(_has_same_date(record, each) for each in arrived if each.place == copy.place):
        return True
    if any(each.place != copy.place for each in arrived):  # that may be where it went
        return False
    if moment.is_remote and _looks_delivered(record, copy):  # polls see any two events as one
        return False
    is_uploaded = copy.arrival == Arrival.SYNCED or (moment.is_remote and moment.is_live)
    is_passed_on = is_uploaded and _left_lately(record, moment)
    saw_both_halves = moment.is_live and record.gone is None  # a client copies before it deletes
    return is_passed_on or saw_both_halves


def _left_lately(record: Record, moment: Context) -> bool:
    return record.gone is None or moment.now - record.gone < SYNC_SECONDS


def _may_be_half_a_move(record: Record, copy: Copy, moment: Context) -> bool:
    held = moment.now - record.since if record.state == State.HELD else 0
    if _looks_delivered(record, copy):
        return held < QUICK_MOVE_SECONDS and not moment.is_last_chance
    return held < SLOW_MOVE_SECONDS


def _confirm_rescue(record: Record, copy: Copy, moment: Context) -> Decision:
    origin = record.left
    record = _enter(record, State.SETTLED, moment)
    assert origin
    if moment.is_crowded and origin == JUNK:
        return Decision(record)  # until it is read
    record = record._replace(left=None)
    # Archiving a receipt does not say that it is no receipt.
    if copy.place.is_target or (origin.role == Role.LABEL and copy.place.role != Role.INBOX):
        return Decision(record)
    reason = "moved from Junk to" if origin == JUNK else "moved to"
    return _teach(record, Teach(HAM, PERSON, reason, copy, firm=True))


def _delivered_again(
    record: Record, copies: list[Copy], origin: Place, moment: Context
) -> Decision:
    if record.taught and (own := movable(record, copies, origin)):
        return _move(record, own, origin, moment)
    return Decision(_enter(record, State.UNSCORED, moment) if movable(record, copies) else record)


def _refiled(
    record: Record, copies: list[Copy], copy: Copy, departed: frozenset[Place], moment: Context
) -> Decision:
    """It has moved between folders of good mail, or has come to a second one."""
    is_delivery = _looks_delivered(record, copy) and not departed
    record = _accounted(record, copies)
    if record.state == State.HELD:
        record = _enter(record, State.SETTLED, moment)
    if not copy.is_new:  # the config gave its folder another role
        return Decision(record)
    if is_delivery:
        is_to_sort = movable(record, [copy]) and not (record.taught or record.verdict)
        return Decision(_enter(record, State.UNSCORED, moment) if is_to_sort else record)
    is_open = not (record.taught or record.waited) and _tag(copies) != SPAM
    if copy.place.role == Role.ARCHIVE and INBOX in departed and is_open and moment.infers:
        return _teach(record, Teach(HAM, INFERRED, "archived in", copy))
    return Decision(record._replace(pinned=record.pinned or copy.place.is_source))


# What staying implies


def _infer(record: Record, copies: list[Copy], moment: Context) -> Decision:
    labels = {copy.place.label for copy in copies}
    good = [copy for copy in copies if copy.place.role != Role.UNSURE and copy.flags & _READ]
    lesson = None
    if labels == {None} and record.left and good:  # it left Junk in a crowd, and has been read
        return _teach(record._replace(left=None), Teach(HAM, FOLDER, "left Junk for", good[0]))
    if labels == {None} and not record.taught and record.tag != SPAM:
        if moment.infers and (at_once := _implied_at_once(record, good)):
            return _teach(record._replace(waited=True), at_once)
        if good:
            lesson = Teach(HAM, INFERRED, "read and kept in", good[0], unless_spam=True)
    elif len(labels) == 1 and (label := labels.pop()) and label != record.taught:
        is_denied = label == SPAM and record.tag == HAM
        if not record.pinned and not is_denied:
            lesson = Teach(label, INFERRED, "stayed in", copies[0])
    if not lesson or record.waited or record.reason in FORCED:
        is_ripening = record.state == State.GRACE_PERIOD
        return Decision(_enter(record, State.SETTLED, moment) if is_ripening else record)
    if record.state != State.GRACE_PERIOD:
        record = _enter(record, State.GRACE_PERIOD, moment)
    if record.since > due(moment)[State.GRACE_PERIOD]:
        return Decision(record)
    return _teach(record._replace(waited=True), lesson)


def _implied_at_once(record: Record, read: list[Copy]) -> Teach | None:
    for copy in read:
        if Flag.ANSWERED in copy.flags:
            return Teach(HAM, INFERRED, "answered in", copy)
        if copy.place.role == Role.ARCHIVE and not record.waited:
            return Teach(HAM, INFERRED, "archived in", copy, unless_spam=True)
    return None


# Small steps


def _live(copies: list[Copy]) -> list[Copy]:
    """A client may move mail by copying it, and flagging the original as deleted."""
    return [copy for copy in copies if Flag.DELETED not in copy.flags]


def _enter(record: Record, state: State, moment: Context) -> Record:
    return record._replace(state=state, since=moment.now)


def _accounted(record: Record, copies: list[Copy]) -> Record:
    trail = dict.fromkeys([*record.trail, *(copy.trace for copy in copies)])
    places = frozenset(copy.place for copy in copies)
    latest = tuple(trail)[-_TRAIL_LENGTH:]
    return record._replace(places=places, trail=latest, gone=None, is_displaced=False)


def _move(record: Record, own: tuple[Copy, ...], to: Place, moment: Context) -> Decision:
    record = _enter(record, State.MOVING, moment)._replace(moving_to=to, home=own[0].folder)
    return Decision(record, (Move(own, to),))


def _teach(record: Record, lesson: Teach) -> Decision:
    """A lesson that may yet be dropped must not stand in the way of a later one."""
    taught = record.taught if lesson.unless_spam else lesson.label
    state = State.SETTLED if record.state in (State.GRACE_PERIOD, State.UNSCORED) else record.state
    return Decision(record._replace(taught=taught, state=state), (lesson,))


def _foremost(copies: list[Copy]) -> Copy:
    """The copy whose place says most."""
    order = (Role.JUNK, Role.LABEL, Role.INBOX, Role.SORT, Role.ARCHIVE, Role.KEEP, Role.UNSURE)
    return min(copies, key=lambda copy: order.index(copy.place.role))


def _has_same_date(record: Record, copy: Copy) -> bool:
    """A move keeps the received time, though perhaps only to the second."""
    return any(copy.received in (old.received, int(old.received)) for old in record.trail)


def _is_restored(record: Record, copy: Copy) -> bool:
    """A move keeps the file or gives it a new name. A restore remakes it under its old name."""
    new = copy.trace
    namesakes = [old for old in record.trail if old.name == new.name]
    return bool(namesakes) and new not in namesakes


def _looks_delivered(record: Record, copy: Copy) -> bool:
    return copy.arrival == Arrival.DELIVERED and not _has_same_date(record, copy)


def _tag(copies: list[Copy]) -> str | None:
    """Both keywords at once mean neither."""
    is_junk = any(Flag.JUNK in copy.flags for copy in copies)
    is_good = any(Flag.NOT_JUNK in copy.flags for copy in copies)
    return None if is_junk == is_good else SPAM if is_junk else HAM
