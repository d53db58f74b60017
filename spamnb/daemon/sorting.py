"""Carry out the policy for a batch of messages: record what changed, score, move, queue lessons.

Each step is a short transaction of the journal. The mailbox and the model are used between them.
"""

from collections.abc import Mapping, Sequence

from spamnb.daemon import changes, flagging, policy, teaching
from spamnb.daemon.account import Account
from spamnb.daemon.context import Context
from spamnb.daemon.moves import Mover
from spamnb.daemon.policy import Decision
from spamnb.daemon.scan import MailBatch
from spamnb.daemon.sent import read_sent
from spamnb.errors import NoModel
from spamnb.journal.events import KEPT, MOVED, Event, verdict_event
from spamnb.journal.records import Copy, Record, State
from spamnb.mailbox import Flag
from spamnb.mailbox.roles import Role
from spamnb.model.score.verdict import Judgement
from spamnb.reading.document import Document
from spamnb.review import explaining


class Sorter:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._journal = account.journal
        self.mover = Mover(account)

    def sort(self, batch: MailBatch, *, scores: bool = True, learns: bool = True) -> None:
        """Deal with one batch. Without `scores`, mail that needs a verdict waits for it."""
        account = self._account
        decisions = self._record_changes(batch, learns)
        if any(decision.to_move for decision in decisions):
            self._journal.flush()  # a restart must know our moves from the owner's

        unscored = [each.record.identity for each in decisions if each.wants_verdict]
        if scores and unscored and self._may_score(batch.context):
            with account.failures.of_storage():
                decisions += self._score(batch, unscored)

        self.mover.move(batch, [decision for decision in decisions if decision.to_move])
        if any(decision.lessons for decision in decisions):
            teaching.attach_bags(account, batch.context.plan, batch.cache)
        account.heartbeat()

    def request_unread(self, context: Context) -> None:
        """Have the older unread mail in the source folders scored too."""
        journal = self._journal
        watched = context.plan.watched
        with journal.transaction():
            for folder in (key for key, place in watched.items() if place.is_source):
                identities = journal.unscored_in(folder)
                copies = journal.copies(identities, watched)
                journal.save(
                    policy.decide(record, copies[key], context, changes.SortingRequested()).record
                    for key, record in journal.records(identities).items()
                )

    def _record_changes(self, batch: MailBatch, learns: bool) -> list[Decision]:
        """Bring the journal's copies up to date, and ask the policy about each message."""
        journal = self._journal
        changed = (copy.identity for copy in (*batch.new, *batch.reflagged, *batch.gone))
        identities = list(dict.fromkeys([*filter(None, changed), *batch.identities]))
        new = {copy.location for copy in batch.new}
        vanished = _vanished(batch)
        with journal.transaction():
            journal.remove_copies(copy.location for copy in batch.gone)
            journal.add_copies([*batch.new, *batch.reflagged])
            records = journal.records(identities)
            decisions = []
            for identity, own in batch.copies(journal, identities).items():
                own = [copy._replace(is_new=True) if copy.location in new else copy for copy in own]
                own += vanished.get(identity, [])
                decisions.append(policy.decide(records[identity], own, batch.context))
            events = self._save(records, decisions, learns)
        self._account.announcer.announce(events)
        return decisions

    def _may_score(self, context: Context) -> bool:
        return self._account.failures.may_use_model() and read_sent(self._account, context.plan)

    def _score(self, batch: MailBatch, identities: Sequence[str]) -> list[Decision]:
        """Get the model's verdicts, and ask the policy what to do about them."""
        account = self._account
        journal = self._journal
        context = batch.context
        with journal.reading():
            copies = batch.copies(journal, identities)
        documents = batch.cache.documents(copies)
        judgements = self._judge(documents)
        if judgements is None:
            account.failures.must_list_folders = True
            return []
        to_sort = [key for key, each in judgements.items() if each.verdict in context.plan.targets]
        entries = account.model.entries(to_sort)

        with journal.transaction(is_durable=bool(to_sort)):  # as in `sort`, before any move
            journal.add_copies(batch.cache.changed_copies)
            wanted = identities if batch.cache.changed_copies else list(documents)
            records = journal.records(wanted)
            decisions = []
            for identity, own in batch.copies(journal, wanted).items():
                record = records[identity]
                answer = None
                if identity in documents and record.state == State.UNSCORED:
                    record = _described(record, documents[identity], judgements.get(identity))
                    if any(copy.place.is_source for copy in own):
                        record = record._replace(sorted_at=context.now)
                    answer = policy.scored(judgements.get(identity), entries.get(identity))
                decisions.append(policy.decide(record, own, context, answer))
            self._save(records, decisions, learns=True)
            kept = self._note_kept([d for d in decisions if d.record.identity in documents])
            # Its words are wanted if it is read and then erased, and to judge it again in Junk.
            if not context.traits.is_costly_to_read:  # a download's are saved already
                unwanted = set() if context.infers else {record.identity for record in kept}
                journal.save_documents(d for key, d in documents.items() if key not in unwanted)
        for record in kept:
            if record.remarks:
                account.announcer.remark(record)
        return decisions

    def _judge(self, documents: Mapping[str, Document]) -> dict[str, Judgement] | None:
        """Return None if the model has been replaced, and must first learn the folders again."""
        model = self._account.model
        try:
            judgements = dict(zip(documents, model.judge(list(documents.values())), strict=True))
        except NoModel:
            judgements = {}
        if not documents or (judgements and all(each.ready for each in judgements.values())):
            return judgements
        with self._journal.reading():
            known_model = self._journal.get("model")
        return None if known_model and known_model != model.name() else judgements

    def _save(
        self, before: Mapping[str, Record], decisions: list[Decision], learns: bool
    ) -> list[Event]:
        """Store the new records and the lessons. Return the moves that the history had lacked."""
        journal = self._journal
        journal.save(d.record for d in decisions if d.record != before[d.record.identity])
        flagging.note_owed(journal, self._account.config, before, decisions)
        if learns:
            journal.queue(lesson for decision in decisions for lesson in decision.lessons)
        events = [
            _event(MOVED, d, d.unrecorded_move.folder) for d in decisions if d.unrecorded_move
        ]
        journal.add_events(events)
        return events

    def _note_kept(self, scored: list[Decision]) -> list[Record]:
        """Put the mail that stays in its source folder into the history, and return it."""
        kept = []
        events = []
        for decision in scored:
            sources = [copy for copy in decision.copies if copy.place.is_source]
            if sources and not decision.to_move:
                kept.append(decision.record)
                events.append(_event(KEPT, decision, sources[0].folder))
        self._journal.add_events(events)
        return kept


def _vanished(batch: MailBatch) -> dict[str | None, list[Copy]]:
    """Return each message's copies that have just vanished, as if they were flagged as deleted."""
    vanished: dict[str | None, list[Copy]] = {}
    for copy in batch.gone:
        place = batch.context.plan.watched[copy.folder]
        if place.role != Role.TRASH:  # they were deleted before
            flagged = copy._replace(place=place, flags=copy.flags | Flag.DELETED)
            vanished.setdefault(copy.identity, []).append(flagged)
    return vanished


def _event(action: str, decision: Decision, folder: str) -> Event:
    context = decision.context
    return verdict_event(context.now, action, context.plan.name_of(folder), decision.record)


def _described(record: Record, document: Document, judgement: Judgement | None) -> Record:
    """Add what the history and `review` show of a message."""
    record = record._replace(subject=document.subject, sender=document.sender, probability=None)
    if not judgement:
        return record
    return record._replace(
        probability=judgement.probability if judgement.chances else None,
        reason=str(judgement.reason),
        remarks="; ".join(judgement.of_the_sender()),
        explanation=explaining.reasons(judgement).pack(),
    )
