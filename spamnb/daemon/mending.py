"""One rescue mends its kind: return the mail that we junked from a sender who was then rescued."""

from spamnb.daemon.account import Account
from spamnb.daemon.changes import movable
from spamnb.daemon.context import Context
from spamnb.journal import queries
from spamnb.journal.events import RETURNED, Before, event_about
from spamnb.journal.records import Copy, QueuedLesson, Record, State
from spamnb.labels import INFERRED, SPAM
from spamnb.mailbox import CannotMove, NoSuchFolder
from spamnb.mailbox.places import INBOX, JUNK
from spamnb.model.learn.lessons import Lesson
from spamnb.model.score.verdict import Judgement
from spamnb.review import moving, queue
from spamnb.senders.facts import short_hash
from spamnb.senders.signs import Sign

_REASON = "you rescued other mail from this sender"


class Mender:
    """It stores nothing. Returned mail is pinned, so a second look at a rescue moves no more."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._seen = 0  # the number of the last event that was looked at

    def return_their_kind(self, context: Context) -> None:
        """Answer the rescues since the last call. After a failure, the next call tries again."""
        account = self._account
        with account.failures.of_storage():
            with account.journal.reading():
                last = queries.last_event(account.journal)
                rescued = queries.rescued_since(account.journal, self._seen)
            if rescued and not account.failures.may_use_model():
                return
            try:
                for identity, rescue, judgement in self._now_wanted(rescued):
                    self._return(identity, rescue, judgement, context)
                    account.heartbeat()
                self._seen = last
            except NoSuchFolder:
                account.failures.must_list_folders = True
            except CannotMove as error:  # it stays in Junk, where `review` lists it first
                account.failures.report(error)
                self._seen = last

    def _now_wanted(self, rescued: list[str]) -> list[tuple[str, str, Judgement]]:
        """List what we junked of these messages' senders that is no longer spam.

        Each comes with the rescued message of its sender's, and its verdict now.
        """
        model = self._account.model
        journal = self._account.journal
        entries = model.entries(rescued).values()
        rescues = {
            each.origin: each.identity for each in entries if each.firm and each.label != SPAM
        }
        if not rescues:
            return []
        with journal.reading():
            junked = queries.in_junk(journal, queue.MOST)
            documents = journal.documents([each.identity for each in junked if each.is_our_move])
        spoken_for = {key for key, entry in model.entries(list(documents)).items() if entry.firm}
        facts = [document.facts for document in documents.values()]
        senders = model.book.reputations(facts, model.scoring.authserv_id)  # a forgery has none
        origins = {
            key: short_hash(each.origin) for key, each in zip(documents, senders, strict=True)
        }
        alike = {
            key: rescues[origin]
            for key, origin in origins.items()
            if origin in rescues and key not in spoken_for
        }
        judgements = model.judge([documents[key] for key in alike]) if alike else []
        judged = zip(alike, alike.values(), judgements, strict=True)
        return [(key, rescue, now) for key, rescue, now in judged if _is_wanted(now)]

    def _return(self, identity: str, rescue: str, judgement: Judgement, context: Context) -> None:
        """Move one message back to where it came from, unless its owner has touched it."""
        account = self._account
        journal = account.journal
        plan = context.plan
        with journal.reading():
            record = journal.records([identity])[identity]
            copies = _untouched(record, journal.copies([identity], plan.watched)[identity])
        inbox = next(key for key, place in plan.places.items() if place == INBOX)
        home = record.home if record.home is not None and record.home in plan.watched else inbox
        if not (copies and moving.move(account.mailbox, journal, identity, copies, home)):
            return
        name = plan.name_of(home)
        before = Before(copies=[(copy.folder, copy.flags.value) for copy in copies], rescue=rescue)
        event = event_about(record, context.now, RETURNED, name)._replace(
            reason=_REASON, probability=judgement.probability, folder=name, origin=before.pack()
        )
        # A lesson that only followed from our move goes with it. Any stronger one stands.
        withdrawal = QueuedLesson(Lesson(identity, None, None, INFERRED, "withdrawn"))
        with journal.transaction():
            journal.add_events([event])
            journal.queue([withdrawal] if record.taught else [])
            journal.save([journal.records([identity])[identity]._replace(taught=None)])
        account.announcer.announce([event])


def _is_wanted(judgement: Judgement) -> bool:
    """Say whether it is no longer spam, and nothing suggests that it only poses as its sender."""
    may_be_posing = judgement.imitated or set(judgement.flags) - {Sign.REPLY}
    return judgement.verdict != SPAM and not may_be_posing


def _untouched(record: Record, copies: list[Copy]) -> list[Copy]:
    """Return the copies in Junk that we could sort if they lay in the inbox."""
    if record.state == State.MOVING_BY_COMMAND:  # a return that broke off has pinned it
        record = record._replace(pinned=False)
    in_junk = [copy for copy in record.without_our_reading(copies) if copy.place == JUNK]
    return [copy for copy in in_junk if movable(record, [copy._replace(place=INBOX)])]
