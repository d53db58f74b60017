"""`mark`: teach a label firmly and move the mail, whether or not a daemon is running."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.journal.downloads import cache_for
from spamnb.journal.events import MARKED, Before, lesson_event
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy, Record
from spamnb.labels import HAM
from spamnb.mailbox import Mailbox, MoveInDoubt, planning
from spamnb.mailbox.places import INBOX
from spamnb.mailbox.planning import Plan
from spamnb.mailbox.roles import Role
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.reading.document import Document
from spamnb.review import journals, moving
from spamnb.review.message import VANISHED


class Marked(NamedTuple):
    """What became of one message. It may be taught and still have a problem, if it did not move."""

    identity: str
    is_taught: bool = False
    moved_to: str = ""
    problem: str = ""
    missed: tuple[str, ...] = ()  # the accounts where it was deleted or out of reach


def mark(model: Model, config: Config, label: str, identities: Sequence[str]) -> list[Marked]:
    """Teach a label to messages, and move them in each account that has them.

    One that its owner has deleted is left alone. One that was never in an account, such as those
    from `train`, is taught if the model has its bag.
    """
    marker = _Marker(model, label, identities)
    done: dict[str, Marked] = {}
    missed = defaultdict[str, list[str]](list)
    for account_journal in journals.each(model, config):
        with account_journal.journal.reading():
            records = account_journal.journal.records(identities)
        own = [key for key, record in records.items() if record.places or record.gone]
        if not (own and account_journal.account):
            continue
        try:
            with journals.opened(account_journal) as (mailbox, journal):
                results = marker.in_mailbox(account_journal.account, mailbox, journal, own)
        except SpamnbError as error:  # the other accounts are still worth trying
            problem = f"{account_journal.name} is out of reach: {error}"
            results = [Marked(key, problem=problem) for key in own]
        for result in results:
            earlier = done.get(result.identity)
            done[result.identity] = _better(earlier, result) if earlier else result
            if not result.is_taught:
                missed[result.identity].append(account_journal.name)
    for key, accounts in missed.items():
        if done[key].is_taught:
            done[key] = done[key]._replace(missed=tuple(accounts))
    if rest := [key for key in identities if key not in done]:
        with journals.by_hand(model) as journal:
            for key, record in marker.teach(model, journal, rest, {}).items():
                done[key] = marker.note(journal, record)
    return [done.get(key) or Marked(key, problem=VANISHED) for key in identities]


def _better(one: Marked, other: Marked) -> Marked:
    """Choose what to report of a message in two accounts: a lesson, then a move, then a problem."""
    if one.is_taught != other.is_taught:
        return one if one.is_taught else other
    if one.moved_to != other.moved_to:
        return one if one.moved_to > other.moved_to else other
    return one if one.problem > other.problem else other


class _Marker:
    """One run of `mark`: its label and time, and the labels that the messages had before."""

    def __init__(self, model: Model, label: str, identities: Sequence[str]) -> None:
        self._model = model
        self._label = label
        self._now = time.time()
        entries = model.entries(identities)
        self._before = {
            key: Before(each.label, bool(each.firm), is_doubted=bool(each.doubted))
            for key, each in entries.items()
        }

    def in_mailbox(
        self, account: Config, mailbox: Mailbox, journal: Journal, identities: list[str]
    ) -> list[Marked]:
        """Teach and move one account's messages. The label's folder is made if it is missing."""
        found = moving.present_copies(mailbox, journal, identities)
        copies = {key: own for key, own in found.items() if own}
        results = [Marked(key, problem=VANISHED) for key in identities if key not in copies]
        if not copies:
            return results
        plan = planning.plan(mailbox.folders(), account)
        target = plan.targets.get(self._label)
        if target and target in plan.missing:
            mailbox.create(plan.missing[target])
            plan = planning.plan(mailbox.folders(), account)
        documents = cache_for(mailbox, journal).documents(copies)
        records = self.teach(
            self._model.with_settings(account.scoring), journal, list(copies), documents
        )
        failure = ""
        for key, record in records.items():
            to, leaving = _route(plan, record, copies[key], self._label)
            has_moved = is_in_doubt = False
            if not failure:  # after one, the next would fail too, and as slowly
                try:
                    has_moved = moving.move(mailbox, journal, key, leaving, to)
                except SpamnbError as error:
                    failure = str(error)
                    is_in_doubt = isinstance(error, MoveInDoubt)
            if has_moved:
                results.append(self.note(journal, record, plan.name_of(to), leaving))
            elif is_in_doubt:  # it may yet be finished, and then `undo` must take it back
                marked = self.note(journal, record, plan.name_of(to), leaving)
                results.append(marked._replace(moved_to="", problem=f"its move failed: {failure}"))
            else:
                stayed = self.note(journal, record, plan.name_of(copies[key][0].folder))
                if leaving:
                    cause = failure or "it has just left its folder"
                    stayed = stayed._replace(problem=f"it could not be moved: {cause}")
                results.append(stayed)
        return results

    def teach(
        self, model: Model, journal: Journal, identities: list[str], documents: dict[str, Document]
    ) -> dict[str, Record]:
        """Teach the label firmly, and return the records of the messages that took it.

        A message needs its words in `documents`, or a bag in the model.
        """
        batch = []
        for key in identities:
            if key in documents:
                lesson = lessons.lesson_of(documents[key], self._label)
            else:
                lesson = lessons.Lesson(key, self._label)
            batch.append(lesson._replace(reason=MARKED, firm=True, time=self._now))
        outcomes = zip(identities, model.teach(batch), strict=True)
        taught = [key for key, outcome in outcomes if outcome != lessons.UNKNOWN]
        with journal.transaction():
            journal.describe(documents)
            records = journal.records(taught)
            journal.save(
                record._replace(taught=self._label, pinned=True, infers_nothing=True)
                for record in records.values()
            )
        return records

    def note(
        self, journal: Journal, record: Record, folder: str = "", moved: Sequence[Copy] = ()
    ) -> Marked:
        """Record a mark with all that `undo` needs, unless it has changed nothing."""
        before = self._before.get(record.identity, Before())
        before = before._replace(copies=[(copy.folder, copy.flags.value) for copy in moved])
        if before != Before(self._label, is_firm=True, copies=[]):
            before = before._replace(is_marked_read=record.is_marked_read)
            event = lesson_event(self._now, self._label, MARKED, record)
            with journal.transaction():
                journal.add_events([event._replace(folder=folder, before=before.pack())])
                if moved and not moved[0].place.is_target:
                    [latest] = journal.records([record.identity]).values()
                    journal.save([latest._replace(home=moved[0].folder)])
        return Marked(record.identity, is_taught=True, moved_to=folder if moved else "")


def _route(plan: Plan, record: Record, copies: list[Copy], label: str) -> tuple[str, list[Copy]]:
    """Return the folder for a label, and the copies that must go there."""
    if target := plan.targets.get(label):
        return plan.destinations[target], [copy for copy in copies if copy.place != target]
    inbox = next(key for key, place in plan.places.items() if place == INBOX)
    home = record.home if record.home in plan.watched and record.home is not None else inbox
    # A label with no folder of its own only takes mail out of Junk and the unsure folder.
    misplaced = [Role.JUNK, Role.UNSURE]
    if label == HAM:
        misplaced.append(Role.LABEL)
    return home, [copy for copy in copies if copy.place.role in misplaced]
