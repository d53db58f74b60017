"""What to move and what to learn, for each thing that can happen to a message. No I/O.

changes.py names what happened, and the `match` in `_respond` answers it. Only a person's move gives
a firm lesson. Every other lesson is weak, so the model may doubt it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, assert_never

from spamnb import tuning
from spamnb.daemon import changes
from spamnb.daemon.changes import Change, keyword_label, movable
from spamnb.daemon.context import Context
from spamnb.journal.records import UNREADY, Condition, Copy, QueuedLesson, Record, State, undeleted
from spamnb.labels import FOLDER, HAM, INFERRED, PERSON, SPAM
from spamnb.mailbox import Flag
from spamnb.mailbox.places import JUNK, Place
from spamnb.mailbox.roles import Role
from spamnb.model.learn.lessons import Lesson
from spamnb.model.score.verdict import BY_SENDER, FORCED, Judgement
from spamnb.senders.reputation import Reputation
from spamnb.store import Entry

BULK_DRAG = 100  # so many dragged into a target at once are labels in bulk
BULK_RESCUE = 20  # so many leaving Junk at once are a restore or a sync
RESCUE_SECONDS = 0.5  # how long a rescue waits for others to follow it
STRAGGLER_SECONDS = 10  # how long after a bulk rescue more count as part of it


@dataclass
class Decision:
    """A message's new record, and what the daemon is to do for it."""

    record: Record
    copies: list[Copy]
    context: Context
    to_move: list[Copy] = field(default_factory=list)  # to `record.moving_to`
    lessons: list[QueuedLesson] = field(default_factory=list)
    unrecorded_move: Copy | None = None  # one of ours that the history lacks

    @property
    def wants_verdict(self) -> bool:
        return self.record.state == State.UNSCORED and bool(self.copies)

    def set(self, **fields: Any) -> None:
        """Change fields of the record."""
        self.record = self.record._replace(**fields)

    def enter(self, state: State) -> None:
        self.record = self.record.entering(state, self.context.now)

    def note_places(self) -> None:
        """Accept where the message now lies, which ends any move that was under way."""
        self.record = self.record.lying_at(self.copies)
        if self.record.state in (State.MOVING, State.HALF_MOVED):
            self.enter(State.SETTLED)

    def move(self, target: Place) -> None:
        """Move the copies that nobody has touched."""
        self.to_move = movable(self.record, self.copies, target)
        self.enter(State.MOVING)
        self.set(moving_to=target, home=self.to_move[0].folder)

    def teach(
        self,
        label: str | None,
        source: str,
        reason: str,
        copy: Copy,
        condition: Condition = Condition.NONE,
        *,
        firm: bool = False,
    ) -> None:
        """Queue a lesson. The name of `copy`'s folder ends the reason."""
        context = self.context
        when = context.now
        if context.is_initial_scan:  # dated by its arrival, so that the oldest expires first
            received = max(trace.received for trace in (copy.trace, *self.record.trail))
            when = max(min(received, when), 1)
        reason = f"{reason} {context.plan.name_of(copy.folder)}"
        lesson = Lesson(self.record.identity, label, None, source, reason, firm, when)
        self.lessons.append(QueuedLesson(lesson, condition, context.is_initial_scan))
        if not condition:  # one that may yet be dropped must not stand in a later one's way
            self.set(taught=label)
        if self.record.state in (State.GRACE_PERIOD, State.UNSCORED):
            self.set(state=State.SETTLED)


def decide(
    record: Record, copies: list[Copy], context: Context, happened: Change | None = None
) -> Decision:
    """Say what to do about a message. Unless the caller knows what `happened`, work that out."""
    record = record.noting_unread(copies)
    copies = record.without_our_reading(copies)
    decision = Decision(record, undeleted(copies), context)
    if happened is None:
        all_changes = changes.what_happened(record, copies, context)
    elif isinstance(happened, changes.Scored):
        all_changes = [happened, changes.stay(decision.copies)]
    else:
        all_changes = [happened]
    for change in all_changes:
        _respond(change, decision)
    return decision


def _respond(change: Change, do: Decision) -> None:
    """The policy. The first case that fits is the one that applies."""
    record = do.record
    copies = do.copies
    context = do.context
    is_busy = record.state not in (State.SETTLED, State.GRACE_PERIOD)
    match change:
        # Mail comes and goes

        case changes.Delivered():
            do.note_places()
            if movable(record, copies) and not record.verdict:
                do.enter(State.UNSCORED)

        case changes.DeliveredBeside(copy):
            do.note_places()
            if movable(record, [copy]) and not (record.taught or record.verdict):
                do.enter(State.UNSCORED)

        case changes.DeliveredAgain(target) if record.taught in (None, target.label):
            _start_afresh(do)
            do.set(pinned=False)
            if record.taught and movable(do.record, copies, target):
                do.move(target)  # it follows its label, with no new verdict
            elif movable(do.record, copies):
                do.enter(State.UNSCORED)

        case changes.FiledByFilter(copy):
            do.note_places()
            if copy.place == JUNK:  # scored only so that `review` can offer that filter's mistakes
                do.enter(State.UNSCORED)

        case changes.Gone():
            do.set(gone=record.gone or context.now)
            do.set(is_displaced=record.is_displaced or context.folders_were_replaced)

        case changes.ReadAndDeleted(copy):
            if context.infers and not record.taught:
                do.teach(HAM, INFERRED, "read and deleted in", copy, Condition.IF_SENDER_RETURNS)

        case changes.NotMoved():
            do.note_places()

        # We find mail that was there before us

        case changes.FoundKept(copy):
            do.note_places()
            is_stamped_spam = copy.place.is_source and copy.stamp == SPAM and not record.pinned
            is_tagged_spam = keyword_label(copies) == SPAM
            if not (is_stamped_spam or is_tagged_spam or copy.place.role == Role.UNSURE):
                do.teach(HAM, FOLDER, "found in", copy)

        case changes.FoundInTarget(copy):
            do.note_places()
            if not _is_denied_by_keyword(copy, copies):
                do.teach(copy.place.label, FOLDER, "found in", copy)

        # Our own verdict is no evidence, until it has stood for a while.
        case changes.FoundSorted(copy):
            do.note_places()
            do.set(state=State.GRACE_PERIOD, since=min(copy.received, context.now))

        case changes.FolderRenamed():
            do.note_places()
            do.enter(State.SETTLED)
            do.set(infers_nothing=True)

        # We move it

        case changes.SortingRequested():
            if record.state == State.SETTLED and movable(record, copies):
                do.enter(State.UNSCORED)

        case changes.Scored(verdict, persons_label):
            do.enter(State.SETTLED)
            do.set(verdict=verdict)
            target_place = context.plan.targets.get(verdict)
            if target_place and persons_label not in (None, SPAM, verdict):
                do.set(pinned=True)  # never move mail against a person's word that it is good
            elif target_place and movable(record, copies, target_place):
                do.move(target_place)

        case changes.OurMovePending():
            assert record.moving_to
            do.record = record.lying_at(copies)
            do.to_move = movable(record, copies, record.moving_to)

        case changes.OurMoveDone(unrecorded):
            assert record.moving_to
            do.note_places()
            do.set(places=do.record.places | {record.moving_to}, infers_nothing=False)
            do.set(was_junked=record.moving_to == JUNK)
            do.unrecorded_move = unrecorded
            if movable(record, copies, record.moving_to):  # a copy is left over, or came meanwhile
                do.enter(State.MOVING)
            elif record.moving_to.label:
                do.enter(State.GRACE_PERIOD)

        case changes.TargetDropped():
            if record.state == State.MOVING:
                do.enter(State.SETTLED)

        case changes.MovedByCommand(is_over):  # the command gives any lesson itself
            do.note_places()
            if is_over:
                do.enter(State.SETTLED)

        # Someone else moves it

        case changes.DraggedIn(copy):
            _start_afresh(do)
            do.set(pinned=True)
            do.teach(copy.place.label, PERSON, "moved to", copy, firm=not context.is_bulk_drag)

        case changes.JunkedAtOnce(copy):  # not pinned, so that `review` can offer it
            _start_afresh(do)
            do.teach(SPAM, FOLDER, "seconds after delivery, moved to", copy)

        case changes.DraggedOut(target):  # its lesson waits for RescueCounted
            do.note_places()
            do.enter(State.RESCUED)
            do.set(pinned=True, infers_nothing=True, rescued_from=target)

        case changes.RescueCounted() if context.is_bulk_rescue and record.rescued_from == JUNK:
            do.note_places()
            do.enter(State.SETTLED)  # it teaches only once it is read

        case changes.RescueCounted(copy):
            _start_afresh(do)
            # Archiving a receipt does not say that it is no receipt.
            left_a_label = record.rescued_from and record.rescued_from.role == Role.LABEL
            if not (copy.place.is_target or (left_a_label and copy.place.role != Role.INBOX)):
                reason = "moved from Junk to" if record.rescued_from == JUNK else "moved to"
                do.teach(HAM, PERSON, reason, copy, firm=True)

        case changes.Archived(copy):
            do.note_places()
            is_open = not (record.taught or record.infers_nothing)
            if context.infers and is_open and keyword_label(copies) != SPAM:
                do.teach(HAM, INFERRED, "archived in", copy)

        case changes.Refiled(copy):
            do.note_places()
            if copy.place.is_source:
                do.set(pinned=True)

        case changes.HalfMoved():  # its places stay as they were, until we know which it is
            if record.state != State.HALF_MOVED:
                do.enter(State.HALF_MOVED)
            do.set(gone=None, is_displaced=record.is_displaced or context.folders_were_replaced)

        case changes.TurnedUpInTarget():
            _start_afresh(do)
            do.set(infers_nothing=record.pinned)

        # A second delivery comes here if the first was taught another label.
        case changes.TurnedUpOutside() | changes.DeliveredAgain():
            _start_afresh(do)
            do.set(pinned=True, infers_nothing=True)

        case changes.MayBeRescued():  # short of proof, that is enough never to move it again
            do.set(pinned=True)

        # Its flags change, or time passes

        case changes.Tagged(label, copy, is_news):
            do.set(keyword_label=label)
            has_other_business = do.lessons or do.to_move or do.unrecorded_move
            if label and is_news and label != record.taught and not has_other_business:
                do.teach(label, FOLDER, "tagged in", copy)

        case changes.ReadAndKept() | changes.LeftInTarget() | changes.Idle() if is_busy:
            pass  # where it lies implies nothing while it waits for something else

        case changes.ReadAndKept(copy):
            if record.rescued_from:  # it left Junk in a crowd, and has been read since
                do.set(rescued_from=None)
                do.teach(HAM, FOLDER, "left Junk for", copy)
            elif record.taught or record.keyword_label == SPAM:
                _end_grace_period(do)
            elif context.infers and Flag.ANSWERED in copy.flags:
                do.set(infers_nothing=True)
                do.teach(HAM, INFERRED, "answered in", copy)
            elif context.infers and copy.place.role == Role.ARCHIVE and not record.infers_nothing:
                do.set(infers_nothing=True)
                do.teach(HAM, INFERRED, "archived in", copy, Condition.UNLESS_SPAM)
            elif _grace_period_is_over(do):
                do.teach(HAM, INFERRED, "read and kept in", copy, Condition.UNLESS_SPAM)

        case changes.LeftInTarget(copy):
            is_known = copy.place.label == record.taught
            if is_known or record.pinned or _is_denied_by_keyword(copy, copies):
                _end_grace_period(do)
            elif _grace_period_is_over(do):
                do.teach(copy.place.label, INFERRED, "stayed in", copy)

        case changes.Idle():
            _end_grace_period(do)

        case _:
            assert_never(change)


def _start_afresh(do: Decision) -> None:
    """Accept a message's new place, and drop whatever it was waiting for in its old one."""
    do.note_places()
    do.enter(State.SETTLED)
    do.set(rescued_from=None)


def _grace_period_is_over(do: Decision) -> bool:
    """Begin a message's grace period, or go on with it. Say, only once, that it has run out.

    Mail whose verdict a list forced has none, as its staying says nothing of its words.
    """
    if do.record.infers_nothing or do.record.reason in FORCED:
        _end_grace_period(do)
        return False
    if do.record.state != State.GRACE_PERIOD:
        do.enter(State.GRACE_PERIOD)
    if do.record.since > deadlines(do.context)[State.GRACE_PERIOD]:
        return False
    do.set(infers_nothing=True)
    return True


def _end_grace_period(do: Decision) -> None:
    if do.record.state == State.GRACE_PERIOD:
        do.enter(State.SETTLED)


def _is_denied_by_keyword(copy: Copy, copies: list[Copy]) -> bool:
    """Say whether it lies in Junk, but is tagged as good."""
    return copy.place == JUNK and keyword_label(copies) == HAM


# What the daemon's other steps ask


def deadlines(context: Context) -> dict[State, float]:
    """Map each state that waits to the latest `since` at which it is due another look."""
    now = context.now
    return {
        State.MOVING: math.inf,
        State.MOVING_BY_COMMAND: now - changes.SLOW_MOVE_SECONDS,
        State.HALF_MOVED: math.inf if context.is_last_round else now - changes.QUICK_MOVE_SECONDS,
        State.RESCUED: context.rescues_counted_until,
        State.GRACE_PERIOD: now - context.grace_seconds if context.infers else -math.inf,
        State.UNSCORED: math.inf,
    }


def is_bulk_rescue(rescued: Iterable[Record]) -> bool:
    return sum(record.rescued_from == JUNK for record in rescued) >= BULK_RESCUE


def scored(judgement: Judgement | None, entry: Entry | None) -> changes.Scored:
    """Name the model's answer, given what its ledger has on the message.

    Short of spam, or of ham by its sender, a verdict moves mail only if the model is ready and
    knows ham. Without ham it would sort all the good mail into its other labels.
    """
    verdict = UNREADY
    if judgement:
        is_senders_ham = judgement.verdict == HAM and judgement.reason in BY_SENDER
        knows_good_mail = judgement.ready and HAM in judgement.chances
        if judgement.verdict == SPAM or is_senders_ham or knows_good_mail:
            verdict = judgement.verdict
    if entry and entry.source == PERSON and not entry.doubted:
        return changes.Scored(verdict, entry.label)
    return changes.Scored(verdict)


def vetted(queued: QueuedLesson, sender: Reputation, words: Judgement | None) -> Lesson | None:
    """Have the last word on a lesson, once its message has been read. None drops it.

    `words` is the verdict on its bag alone, if it is to be taught UNLESS_SPAM.
    """
    lesson = queued.lesson
    if lesson.firm:
        return lesson
    if lesson.label == SPAM and sender.is_blocked:
        return None  # it would lie in Junk whatever its words
    if queued.condition and sender.is_plain_imitation:
        return None  # or opening an imitation would make its sender familiar
    if queued.condition.is_by_sender:
        # Its words have no say: they are wrong about just this kind of mail, until it is learned.
        return lesson._replace(trusted_sender=True)
    if lesson.label == HAM and sender.is_correspondent and not sender.is_blocked:
        return lesson._replace(trusted_sender=True)  # most useful where it looks like spam
    if queued.condition == Condition.UNLESS_SPAM and words:
        # Owners open spam and leave it. Where there is much, it would swamp their good mail.
        is_likely_spam = words.ready and words.chances.get(SPAM, 0) >= tuning.INFER_HAM_BELOW
        if words.verdict == SPAM or is_likely_spam:
            return None
    return lesson
