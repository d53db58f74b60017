"""`mark`: teach a label firmly and move the mail, whether or not a daemon is running."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.journal.downloads import cache_for
from spamnb.journal.events import MARKED, Before, lesson_event
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy, Record
from spamnb.labels import HAM
from spamnb.mailbox import Mailbox, planning
from spamnb.mailbox.places import INBOX
from spamnb.mailbox.planning import Plan
from spamnb.mailbox.roles import Role
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.reading.document import Document
from spamnb.review import journals, moving
from spamnb.review.message import VANISHED


class Marked(NamedTuple):
    identity: str
    is_taught: bool = False
    moved_to: str = ""
    problem: str = ""


def mark(model: Model, config: Config, label: str, identities: Sequence[str]) -> list[Marked]:
    marker = _Marker(model, label, identities)
    done = dict[str, Marked]()
    for kept in journals.each(model, config):
        with kept.journal.reading():
            own = [key for key, record in kept.journal.records(identities).items() if record.places]
        if not (own and kept.account):
            continue
        try:
            with journals.opened(kept) as (mailbox, journal):
                results = marker.in_mailbox(kept.account, mailbox, journal, own)
        except SpamnbError as error:  # the other accounts are still worth trying
            results = [Marked(key, problem=f"{kept.name} is out of reach: {error}") for key in own]
        for result in results:  # of a message in two accounts, report the better outcome
            done[result.identity] = max(result, done.get(result.identity, result))
    if rest := [key for key in identities if key not in done]:
        with journals.by_hand(model) as journal:
            done |= {
                key: marker.note(journal, record)
                for key, record in marker.teach(model, journal, rest, {}).items()
            }
    return [done.get(key) or Marked(key, problem=VANISHED) for key in identities]


class _Marker:
    def __init__(self, model: Model, label: str, identities: Sequence[str]) -> None:
        self._model = model
        self._label = label
        self._now = time.time()
        entries = model.entries(identities)
        self._before = {key: Before(each.label, bool(each.firm)) for key, each in entries.items()}

    def in_mailbox(
        self, account: Config, mailbox: Mailbox, journal: Journal, identities: list[str]
    ) -> list[Marked]:
        copies = moving.present_copies(mailbox, journal, identities)
        plan = planning.plan(mailbox.folders(), account)
        if levels := plan.missing.get(plan.targets.get(self._label, INBOX)):
            mailbox.create(levels)
            plan = planning.plan(mailbox.folders(), account)
        documents = cache_for(mailbox, journal).documents(copies)
        records = self.teach(
            self._model.with_settings(account.scoring), journal, identities, documents
        )
        results = []
        failure = ""
        for key, record in records.items():
            to, leaving = _route(plan, record, copies[key], self._label)
            try:
                has_moved = not failure and moving.move(mailbox, journal, key, leaving, to)
            except SpamnbError as error:  # the next would fail too, and as slowly
                has_moved = False
                failure = str(error)
            if has_moved:
                results.append(self.note(journal, record, plan.name_of(to), leaving))
            elif copies[key]:
                stayed = self.note(journal, record, plan.name_of(copies[key][0].folder))
                problem = f"it could not be moved: {failure or 'it has just left its folder'}"
                results.append(stayed._replace(problem=problem * bool(leaving)))
            else:
                results.append(self.note(journal, record)._replace(problem=VANISHED))
        return results

    def teach(
        self, model: Model, journal: Journal, identities: list[str], documents: dict[str, Document]
    ) -> dict[str, Record]:
        """Return the records of those that were taught: a message needs its words, or a bag."""
        batch = [
            lessons.lesson_of(documents[key], self._label)
            if key in documents
            else lessons.Lesson(key, self._label)
            for key in identities
        ]
        outcomes = model.teach(
            [each._replace(reason=MARKED, firm=True, time=self._now) for each in batch]
        )
        taught = [key for key, o in zip(identities, outcomes, strict=True) if o != lessons.UNKNOWN]
        with journal.transaction():
            journal.describe(documents)
            records = journal.records(taught)
            journal.save(
                r._replace(taught=self._label, pinned=True, infers_nothing=True)
                for r in records.values()
            )
        return records

    def note(
        self, journal: Journal, record: Record, folder: str = "", moved: Sequence[Copy] = ()
    ) -> Marked:
        """Record it with all that `undo` needs, unless it has changed nothing."""
        before = self._before.get(record.identity, Before())
        before = before._replace(copies=[(copy.folder, copy.flags.value) for copy in moved])
        if before != Before(self._label, True, []):
            event = lesson_event(self._now, self._label, MARKED, record, is_firm=True)
            with journal.transaction():
                journal.clear_mistakes(record.identity)  # the owner has thought again
                journal.add_events([event._replace(folder=folder, origin=before.pack())])
                if moved and not moved[0].place.is_target:
                    [latest] = journal.records([record.identity]).values()
                    journal.save([latest._replace(home=moved[0].folder)])
        return Marked(record.identity, True, folder if moved else "")


def _route(plan: Plan, record: Record, copies: list[Copy], label: str) -> tuple[str, list[Copy]]:
    """Return the folder for a label, and the copies that must go there."""
    if target := plan.targets.get(label):
        return plan.destinations[target], [copy for copy in copies if copy.place != target]
    inbox = next(key for key, place in plan.places.items() if place == INBOX)
    home = record.home if record.home in plan.watched and record.home is not None else inbox
    # A label with no folder of its own only takes mail out of Junk and the unsure folder.
    misplaced = (Role.JUNK, Role.UNSURE, *[Role.LABEL] * (label == HAM))
    return home, [copy for copy in copies if copy.place.role in misplaced]
