"""Name what has happened to a message, from where it was and where it is. No I/O.

policy.py says what to do about each. A mailbox does not tell who moved a message, so most of this
file is about what proves that a person did.
"""

from typing import NamedTuple

from spamnb.daemon.context import DAY, Context
from spamnb.journal.records import READ, Copy, Record, State, undeleted
from spamnb.labels import HAM, SPAM, SPAM_FLAG_ONLY
from spamnb.mailbox import Arrival, Flag
from spamnb.mailbox.places import INBOX, JUNK, Place
from spamnb.mailbox.roles import Role

QUICK_MOVE_SECONDS = 3  # from a client's copy to its deletion, if the copy looks like a delivery
UPLOAD_SECONDS = 10  # the same, where any upload looks like one
SLOW_MOVE_SECONDS = 120  # the same, for any other copy
LATE_FILTER_SECONDS = 15  # from our first sight of new mail to its move, if polls see both
SYNC_SECONDS = 600  # from a sync tool's deletion in one folder to its copy in another

_TOUCHED = READ | Flag.DRAFT | Flag.DELETED
# Of a message's copies, the one in the earliest of these says most.
_TELLING = (Role.JUNK, Role.LABEL, Role.INBOX, Role.SORT, Role.ARCHIVE, Role.KEEP, Role.UNSURE)


# Mail comes and goes


class Delivered(NamedTuple):
    """It is new mail."""


class DeliveredBeside(NamedTuple):
    """It was delivered again, and its first copy lies among good mail."""

    copy: Copy


class DeliveredAgain(NamedTuple):
    """It was delivered again, after it had been sorted into a target."""

    target: Place


class FiledByFilter(NamedTuple):
    """It is new mail, which a rule or another filter put in a target."""

    copy: Copy


class Gone(NamedTuple):
    """It was deleted, or moved to a folder that is not watched."""


class ReadAndDeleted(NamedTuple):
    """It has just gone. Its owner had read it, and nothing says that they took it for spam."""

    copy: Copy


class NotMoved(NamedTuple):
    """It has come to no new place that says anything."""


# We find mail that was there before us


class FoundKept(NamedTuple):
    """It lies among good mail, and has been read."""

    copy: Copy


class FoundInTarget(NamedTuple):
    """It lies in Junk or a label's folder, and was probably put there by hand."""

    copy: Copy


class FoundSorted(NamedTuple):
    """It lies in Junk or a label's folder, where our own pipe filter's verdict sent it."""

    copy: Copy


class FolderRenamed(NamedTuple):
    """It lay in a target, and now lies in a folder that is new to us: Junk renamed, perhaps."""


# We move it


class OurMovePending(NamedTuple):
    """We meant to move it, but the move failed, or the daemon died first."""


class OurMoveDone(NamedTuple):
    """Our move is done. Its new copy may not have been seen yet."""

    unrecorded: Copy | None = None  # that copy, if the daemon died before it noted the move


class MovedByCommand(NamedTuple):
    """`undo` or `mark` is moving it."""

    is_over: bool


# Someone else moves it


class DraggedIn(NamedTuple):
    """A person moved it into Junk or a label's folder."""

    copy: Copy


class JunkedAtOnce(NamedTuple):
    """It went to Junk unread, moments after it came. A server's filter does that too."""

    copy: Copy


class DraggedOut(NamedTuple):
    """A person moved it out of a target."""

    target: Place


class RescueCounted(NamedTuple):
    """It was dragged out a moment ago, and we now know whether a crowd left with it."""

    copy: Copy


class Archived(NamedTuple):
    """It went from the inbox to Archive."""

    copy: Copy


class Refiled(NamedTuple):
    """It went from one folder of good mail to another."""

    copy: Copy


class HalfMoved(NamedTuple):
    """It is in a new place and still in its old one: half of a move, or else a second copy."""


class TurnedUpInTarget(NamedTuple):
    """It came to Junk or a label's folder, with no proof that a person moved it."""


class TurnedUpOutside(NamedTuple):
    """It came out of a target, with no proof that a person moved it: a restore, perhaps."""


class MayBeRescued(NamedTuple):
    """We had sorted it, and it has a new copy in a source folder that is no delivery."""


# Its flags change, or time passes


class Tagged(NamedTuple):
    """Its keywords, such as $Junk, now give it another label, or none."""

    label: str | None
    copy: Copy
    is_news: bool  # false if it may have had them before we first saw it


class ReadAndKept(NamedTuple):
    """It lies among good mail, and its owner has opened, starred or answered it."""

    copy: Copy  # of several, an answered one, or else one in Archive


class LeftInTarget(NamedTuple):
    """All its copies lie in Junk, or in one label's folder."""

    copy: Copy


class Idle(NamedTuple):
    """Where it lies says nothing: it is unread, unsure, or in places that disagree."""


# The daemon's other steps report these


class Scored(NamedTuple):
    """The model has given its verdict."""

    verdict: str
    persons_label: str | None = None  # if a person has taught it, and that is not doubted


class SortingRequested(NamedTuple):
    """It is older unread mail, and the owner has passed --sort-unread."""


class TargetDropped(NamedTuple):
    """The config no longer has the place that we were to move it to."""


Stay = ReadAndKept | LeftInTarget | Idle
Change = (
    Delivered
    | DeliveredBeside
    | DeliveredAgain
    | FiledByFilter
    | Gone
    | ReadAndDeleted
    | NotMoved
    | FoundKept
    | FoundInTarget
    | FoundSorted
    | FolderRenamed
    | OurMovePending
    | OurMoveDone
    | MovedByCommand
    | DraggedIn
    | JunkedAtOnce
    | DraggedOut
    | RescueCounted
    | Archived
    | Refiled
    | HalfMoved
    | TurnedUpInTarget
    | TurnedUpOutside
    | MayBeRescued
    | Tagged
    | Stay
    | Scored
    | SortingRequested
    | TargetDropped
)


def what_happened(record: Record, copies: list[Copy], context: Context) -> list[Change]:
    """Compare a message's record with its copies: how it moved, its keywords, and where it lies."""
    if all(copy.is_deleted for copy in copies):
        return [Gone(), *_deleted(record, copies, context)]
    copies = undeleted(copies)
    changes: list[Change] = []
    if _may_be_rescued(record, copies):
        changes.append(MayBeRescued())
        record = record._replace(pinned=True)  # as the policy will leave it
    changes.append(_movement(record, copies, context))
    label = keyword_label(copies)
    if label != record.keyword_label:
        was_known = bool(record.places) and not context.is_initial_scan
        changes.append(Tagged(label, copies[0], was_known and context.knows_old_keywords))
    if not context.is_initial_scan:
        changes.append(stay(copies))
    return changes


def stay(copies: list[Copy]) -> Stay:
    """Name the way in which a message lies where it is."""
    labels = {copy.place.label for copy in copies}
    if len(labels) != 1:
        return Idle()
    if labels != {None}:
        return LeftInTarget(copies[0])
    read = [copy for copy in copies if copy.flags & READ and copy.place.role != Role.UNSURE]
    answered = [copy for copy in read if Flag.ANSWERED in copy.flags]
    archived = [copy for copy in read if copy.place.role == Role.ARCHIVE]
    return ReadAndKept((answered or archived or read)[0]) if read else Idle()


def movable(record: Record, copies: list[Copy], to: Place = JUNK) -> list[Copy]:
    """Return the copies that we may sort: those in a source folder that nobody has touched.

    Only spam is taken out of a source other than the inbox.
    """
    if record.pinned:
        return []
    sources = (Role.INBOX, Role.SORT) if to == JUNK else (Role.INBOX,)
    return [copy for copy in copies if copy.place.role in sources and not copy.flags & _TOUCHED]


def keyword_label(copies: list[Copy]) -> str | None:
    """Return the label that a message's keywords give it. Both at once mean neither."""
    is_junk = any(Flag.JUNK in copy.flags for copy in copies)
    is_good = any(Flag.NOT_JUNK in copy.flags for copy in copies)
    if is_junk == is_good:
        return None
    return SPAM if is_junk else HAM


def _deleted(record: Record, copies: list[Copy], context: Context) -> list[ReadAndDeleted]:
    """Say whether a message whose copies are all deleted has just been deleted as good mail."""
    was_in_junk = JUNK in record.places or any(copy.place == JUNK for copy in copies)
    # If we never saw it before, a filter's verdict may have taken it through Junk.
    is_stamped = not record.places and any(c.stamp in (SPAM, SPAM_FLAG_ONLY) for c in copies)
    if was_in_junk or is_stamped or keyword_label(copies) == SPAM:
        return []
    # Unless it is in Trash, it may only have moved to a folder that we do not watch.
    has_suspect_folder = any(p.role == Role.SUSPECT for p in context.plan.places.values())
    if has_suspect_folder or context.folders_were_replaced:
        copies = [copy for copy in copies if copy.place.role == Role.TRASH]
    read = [c for c in copies if c.flags & READ and (c.is_new or record.gone is None)]
    return [ReadAndDeleted(copy) for copy in read[:1]]


# How it moved


def _movement(record: Record, copies: list[Copy], context: Context) -> Change:
    arrived = [copy for copy in copies if copy.place not in record.places]
    if record.state == State.MOVING and record.moving_to:
        if movable(record, copies, record.moving_to):
            return OurMovePending()
        if landed := [copy for copy in copies if copy.place == record.moving_to]:
            return OurMoveDone(landed[0] if any(copy.is_new for copy in landed) else None)
        # Otherwise its owner came first.
    if record.state == State.MOVING_BY_COMMAND:
        return MovedByCommand(bool(arrived) or context.now - record.since >= SLOW_MOVE_SECONDS)
    if context.is_initial_scan:
        return _in_initial_scan(record, copies, context)
    if not record.places:
        return _first_seen(copies, context)
    if arrived:
        return _in_new_place(record, copies, arrived, context)
    if record.state == State.RESCUED and record.since <= context.rescues_counted_until:
        return RescueCounted(_most_telling(copies))
    return NotMoved()


def _in_initial_scan(record: Record, copies: list[Copy], context: Context) -> Change:
    """Take a folder's mail as it lies. Mail both in Junk and elsewhere counts as good."""
    copy = _most_telling([copy for copy in copies if copy.place != JUNK] or copies)
    if copy.place.label:
        if record.state == State.GRACE_PERIOD and record.moving_to == copy.place:
            return NotMoved()
        is_by_stamp = copy.stamp == copy.place.label and not record.pinned
        return FoundSorted(copy) if is_by_stamp else FoundInTarget(copy)
    was_in_target = any(place.is_target for place in record.places)
    if was_in_target and not any(each.place in record.places for each in copies):
        return FolderRenamed()
    if copy.flags & READ or record.pinned:
        return FoundKept(copy)
    is_new = Flag.RECENT in copy.flags or copy.received >= context.started
    return Delivered() if is_new and copy.place.is_source else NotMoved()


def _first_seen(copies: list[Copy], context: Context) -> Change:
    """Tell new mail from old mail that comes back: from Trash, say, or from a rule's Junk."""
    copy = _most_telling(copies)
    # Where old mail is left unread, any message from before the start may be unknown.
    leeway = SYNC_SECONDS if context.traits.is_costly_to_read else DAY
    is_old = copy.received < context.started - leeway
    is_tagged_good = keyword_label(copies) == HAM

    if copy.place.label:
        # A filter files mail that is new and unread.
        looks_filed = copy.stamp in (copy.place.label, SPAM_FLAG_ONLY) or not copy.flags & READ
        if (looks_filed and not is_old) or (copy.place == JUNK and is_tagged_good):
            return FiledByFilter(copy)
        return FoundInTarget(copy)

    # A rule may have filed stamped spam, and the owner rescued it, while we were not looking.
    hides_moves = context.traits.uploads_look_delivered
    may_be_rescued = not context.is_live and (
        copy.stamp == SPAM or (hides_moves and is_tagged_good)
    )
    is_unnoticed = Flag.RECENT in copy.flags and not hides_moves  # a server says so of moves too
    if is_unnoticed and copy.arrival != Arrival.PLACED:
        return Delivered()
    if may_be_rescued or (is_old and not is_unnoticed):
        return NotMoved()
    return Delivered()


def _in_new_place(
    record: Record, copies: list[Copy], arrived: list[Copy], context: Context
) -> Change:
    """Name the arrival of a known message in a place where it was not."""
    copy = _most_telling(arrived)
    departed = record.places - {each.place for each in copies}

    if copy.place.label:  # into Junk, or a label's folder
        if _is_copied_by_person(record, copy, context):
            return DraggedIn(copy)
        if departed and _is_moved_by_person(record, copy, arrived, context):
            return (
                JunkedAtOnce(copy) if _may_be_filtered(record, copy, context) else DraggedIn(copy)
            )
        if not departed and _may_be_half_moved(record, copy, context):
            return HalfMoved()
        return TurnedUpInTarget()

    if target := min((place for place in record.places if place.is_target), default=None):
        has_left = target in departed
        if has_left and _is_moved_by_person(record, copy, arrived, context):
            return DraggedOut(target)
        if not has_left and _may_be_half_moved(record, copy, context):
            return HalfMoved()
        may_be_upload = (
            context.traits.uploads_look_delivered and has_left and _left_lately(record, context)
        )
        is_delivery = all(_looks_delivered(record, c) for c in copies if c.place.is_source)
        if is_delivery and copy.place.is_source and not may_be_upload:
            return DeliveredAgain(target)
        return TurnedUpOutside()

    if not copy.is_new:  # the config gave its folder another role
        return NotMoved()
    if _looks_delivered(record, copy) and not departed:
        return DeliveredBeside(copy)
    if copy.place.role == Role.ARCHIVE and INBOX in departed:
        return Archived(copy)
    return Refiled(copy)


# What proves that a person moved it


def _is_moved_by_person(record: Record, copy: Copy, arrived: list[Copy], context: Context) -> bool:
    """Say whether a copy that came as another left is a person's move.

    A second delivery or a restore can look like that too.
    """
    if _is_displaced(record, context) or _is_restored(record, copy):
        return False
    if _never_left(record, copy, context):
        return False
    if _seconds_half_moved(record, context) > SLOW_MOVE_SECONDS:
        return False
    if any(_has_same_date(record, each) for each in arrived if each.place == copy.place):
        return True
    if any(each.place != copy.place for each in arrived):  # that may be where it went
        return False
    hides_moves = context.traits.uploads_look_delivered
    if hides_moves and _looks_delivered(record, copy):  # polls see any two events as one
        return False
    is_uploaded = copy.arrival == Arrival.SYNCED or (hides_moves and context.is_live)
    is_passed_on = is_uploaded and _left_lately(record, context)
    saw_both_halves = context.is_live and record.gone is None  # a client copies before it deletes
    return is_passed_on or saw_both_halves


def _is_copied_by_person(record: Record, copy: Copy, context: Context) -> bool:
    """Say whether a client copied it to a target. Some report spam so, and never delete it.

    A restore does the same with mail that has since been rescued.
    """
    may_be_restored = record.pinned or _is_displaced(record, context)
    is_copy = _has_same_date(record, copy) and copy.arrival != Arrival.DELIVERED
    return is_copy and not may_be_restored


def _may_be_filtered(record: Record, copy: Copy, context: Context) -> bool:
    """Say whether the server's own filter could have made a move that we saw as it happened."""
    is_new_mail = copy.arrival == Arrival.DELIVERED and not (copy.flags & READ or record.pinned)
    is_prompt = context.is_live and context.now - record.since < LATE_FILTER_SECONDS
    return context.traits.has_own_filter and copy.place == JUNK and is_new_mail and is_prompt


def _may_be_half_moved(record: Record, copy: Copy, context: Context) -> bool:
    """Say whether there is still time for the old copy to go."""
    waited = _seconds_half_moved(record, context)
    if _looks_delivered(record, copy):
        limit = UPLOAD_SECONDS if context.traits.uploads_look_delivered else QUICK_MOVE_SECONDS
        return waited < limit and not context.is_last_round
    return waited < SLOW_MOVE_SECONDS


def _may_be_rescued(record: Record, copies: list[Copy]) -> bool:
    was_sorted = record.state == State.MOVING or any(place.is_target for place in record.places)
    new = (copy for copy in copies if copy.is_new and copy.place.is_source)
    return was_sorted and any(not _looks_delivered(record, copy) for copy in new)


def _seconds_half_moved(record: Record, context: Context) -> float:
    return context.now - record.since if record.state == State.HALF_MOVED else 0


def _is_displaced(record: Record, context: Context) -> bool:
    return record.is_displaced or context.folders_were_replaced


def _left_lately(record: Record, context: Context) -> bool:
    return record.gone is None or context.now - record.gone < SYNC_SECONDS


def _has_same_date(record: Record, copy: Copy) -> bool:
    """Say whether it has an earlier copy's received time. A move keeps that, to the second."""
    return any(copy.received in (old.received, int(old.received)) for old in record.trail)


def _is_restored(record: Record, copy: Copy) -> bool:
    """Say whether a file was made anew under an old name. A move keeps the file, or renames it."""
    namesakes = [old for old in record.trail if old.location == copy.trace.location]
    return bool(namesakes) and copy.trace not in namesakes


def _never_left(record: Record, copy: Copy, context: Context) -> bool:
    """Say whether a copy that seems new has a key of old, which no move would have given it."""
    return copy.is_new and not context.traits.reuses_keys and copy.trace in record.trail


def _looks_delivered(record: Record, copy: Copy) -> bool:
    return copy.arrival == Arrival.DELIVERED and not _has_same_date(record, copy)


def _most_telling(copies: list[Copy]) -> Copy:
    return min(copies, key=lambda copy: _TELLING.index(copy.place.role))
