"""One rescue mends its kind: return the mail that we junked from a sender who was then rescued."""

import json
import math
from typing import Any, NamedTuple

from spamnb.daemon.account import Account
from spamnb.daemon.changes import movable
from spamnb.daemon.context import Context
from spamnb.journal import queries
from spamnb.journal.events import RETURNED, Before, Event, event_about
from spamnb.journal.records import Copy, QueuedLesson, Record, State
from spamnb.labels import INFERRED, SPAM
from spamnb.mailbox import CannotMove, MoveInDoubt, NoSuchFolder
from spamnb.mailbox.places import INBOX, JUNK
from spamnb.model.learn.lessons import Lesson
from spamnb.model.score.verdict import Judgement
from spamnb.review import moving, queue
from spamnb.senders.facts import short_hash
from spamnb.senders.signs import Sign
from spamnb.store import Entry

MOST_IN_A_ROUND = 20  # so that new mail does not wait
_REASON = "you rescued other mail from this sender"
_PROGRESS = "mending"  # its name in the journal


def may_return(record: Record, entry: Entry | None, judgement: Judgement) -> bool:
    """Say whether mail that we junked is no longer spam, and only we ever said that it was."""
    is_called_spam = entry and entry.label == SPAM and entry.source != INFERRED
    if is_called_spam or record.keyword_label == SPAM or record.pinned:
        return False
    may_be_posing = judgement.imitated or set(judgement.flags) - {Sign.REPLY}
    return judgement.verdict != SPAM and not may_be_posing


class _Return(NamedTuple):
    """One message's move out of Junk."""

    to: str
    event: Event  # for the history, once it has arrived


class _Progress(NamedTuple):
    """What the journal keeps, so that each rescue is answered once, whenever we are killed."""

    last_event: int  # the number of the last that was searched for rescues
    owed: dict[str, str]  # each message still to be judged again, and the rescue that asks for it
    under_way: _Return | None

    @classmethod
    def unpack(cls, packed: str | None) -> "_Progress":
        last_event, owed, move = json.loads(packed) if packed else (0, {}, None)
        return cls(last_event, owed, move and _Return(move[0], Event(*move[1])))


class Mender:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._journal = account.journal

    def return_mail_of_rescued_senders(self, context: Context) -> None:
        """Answer the rescues since the last call. After a failure, the next call goes on."""
        failures = self._account.failures
        with failures.of_storage():
            with self._journal.reading():
                progress = self._progress()
                last = queries.last_event(self._journal)
                rescued = queries.rescued_since(self._journal, progress.last_event)
            if (rescued or progress.owed) and not failures.may_use_model():
                return
            if progress.under_way:  # it broke off
                self._conclude(progress.under_way, has_moved=False)
            if last != progress.last_event:
                alike = self._junked_before(rescued)
                with self._journal.transaction():
                    self._save(last_event=last, owed=self._progress().owed | alike)
            if rescued or progress.owed:
                try:
                    self._return_owed(context)
                except NoSuchFolder:
                    failures.must_list_folders = True

    def _junked_before(self, rescued: dict[str, int]) -> dict[str, str]:
        """Map what we junked before each rescue, from the same sender, to the rescued message."""
        if not rescued:
            return {}
        model = self._account.model
        entries = model.entries(list(rescued))
        latest_by_origin = {
            entries[key].origin: key
            for key in sorted(rescued, key=rescued.__getitem__)
            if _is_rescue(entries.get(key))
        }
        with self._journal.reading():
            junked = queries.junked_by_us(self._journal, queue.MOST)
            documents = self._journal.documents(list(junked))
        facts = [document.facts for document in documents.values()]
        senders = model.book.reputations(facts, model.scoring.authserv_id)  # a forgery has none
        alike = {}
        for key, sender in zip(documents, senders, strict=True):
            rescue = latest_by_origin.get(short_hash(sender.origin))
            if rescue and junked[key] < rescued[rescue]:
                alike[key] = rescue
        return {key: alike[key] for key in junked if key in alike}  # the oldest first

    def _return_owed(self, context: Context) -> None:
        """Return a round's share of the owed mail, and drop what is no longer to come back."""
        with self._journal.reading():
            owed = self._progress().owed
        room = math.inf if context.is_last_round else MOST_IN_A_ROUND
        while owed and room:
            key = next(iter(owed))
            try:
                room -= self._try(key, owed.pop(key), context)
            except MoveInDoubt:  # the next round finishes it, but must not begin it again
                with self._journal.transaction():
                    self._save(owed=owed)
                raise
            self._account.heartbeat()
        with self._journal.transaction():
            self._save(owed=owed)

    def _try(self, key: str, rescue: str, context: Context) -> bool:
        """Move a message back to where it came from, if it may go. Say whether that was tried."""
        model = self._account.model
        plan = context.plan
        with self._journal.reading():
            record = self._journal.records([key])[key]
            copies = _untouched(record, self._journal.copies([key], plan.watched)[key])
            document = self._journal.documents([key]).get(key)
        entries = model.entries([key, rescue])
        if not (copies and document and _is_rescue(entries.get(rescue))):
            return False
        [now] = model.judge([document])
        if not may_return(record, entries.get(key), now):
            return False
        inbox = next(folder for folder, place in plan.places.items() if place == INBOX)
        home = record.home if record.home is not None and record.home in plan.watched else inbox
        name = plan.name_of(home)
        before = Before(
            copies=[(copy.folder, copy.flags.value) for copy in copies],
            rescue=rescue,
            is_marked_read=record.is_marked_read,
        )
        event = event_about(record, context.now, RETURNED, name)._replace(
            reason=_REASON, probability=now.probability, folder=name, before=before.pack()
        )
        move = _Return(home, event)
        with self._journal.transaction():
            self._save(under_way=move)
        has_moved = False
        try:
            has_moved = moving.move(self._account.mailbox, self._journal, key, copies, home)
        except CannotMove as error:  # it stays in Junk, where `review` lists it first
            self._account.failures.report(error)
        self._conclude(move, has_moved=has_moved)
        return True

    def _conclude(self, move: _Return, *, has_moved: bool) -> None:
        """Put a return into the history, or if it never came about, lift the pin that it left."""
        journal = self._journal
        key = move.event.identity
        entry = self._account.model.entries([key]).get(key)
        with journal.transaction():
            record = journal.records([key])[key]
            copies = journal.copies([key], journal.places())[key]
            has_moved = has_moved or any(copy.folder == move.to for copy in copies)
            if has_moved:
                journal.add_events([move.event])
            if not (entry and entry.firm):  # or its owner has had a say meanwhile
                if has_moved and record.taught:  # which only followed from our junking it
                    journal.queue([QueuedLesson(Lesson(key, None, None, INFERRED, "withdrawn"))])
                journal.save([record._replace(taught=None) if has_moved else _released(record)])
            self._save(under_way=None)
        if has_moved:
            self._account.announcer.announce([move.event])

    def _progress(self) -> _Progress:
        return _Progress.unpack(self._journal.get(_PROGRESS))

    def _save(self, **fields: Any) -> None:
        self._journal.put(_PROGRESS, json.dumps(self._progress()._replace(**fields)))


def _is_rescue(entry: Entry | None) -> bool:
    return bool(entry and entry.firm and entry.label not in (None, SPAM))


def _released(record: Record) -> Record:
    """Return a record as it was before a move that did not happen."""
    state = State.SETTLED if record.state == State.MOVING_BY_COMMAND else record.state
    return record._replace(pinned=False, state=state)


def _untouched(record: Record, copies: list[Copy]) -> list[Copy]:
    """Return the copies in Junk that we could sort if they lay in the inbox."""
    in_junk = [copy for copy in record.without_our_reading(copies) if copy.place == JUNK]
    return [copy for copy in in_junk if movable(record, [copy._replace(place=INBOX)])]
