"""Carry out the policy: score, move and teach, recording each intention before acting on it."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterable

from spamnb import service
from spamnb.config import Config
from spamnb.daemon import policy
from spamnb.daemon.journal import LEARNED, MOVED, Event, Journal
from spamnb.daemon.layout import Layout, label_of
from spamnb.daemon.mailfiles import Hint, Reader
from spamnb.daemon.policy import Copy, Moment, Record, Teaching
from spamnb.delivery import maildir
from spamnb.errors import Busy, NoModel, SpamnbError
from spamnb.labels import INFERRED, PERSON, SPAM
from spamnb.model import lessons
from spamnb.model.handle import Model

RETRY_SECONDS = 2
_LESSON_BATCH = 1000

log = logging.getLogger("spamnb")


class Sorter:
    def __init__(
        self, layout: Layout, journal: Journal, model: Model, config: Config, *, dry_run: bool
    ) -> None:
        self.layout, self.journal, self.model, self.config = layout, journal, model, config
        self.dry_run = dry_run
        self.found: Counter[str] = Counter()  # lessons from first looks, by label
        self.lessons_given = 0
        self.has_failed = False  # some work must be tried again
        self._complaints = service.Complaints()
        self._not_before = 0.0

    def settle(self, hints: Iterable[Hint], moment: Moment, identities: Iterable[str] = ()) -> None:
        """Look at some paths, and do what is due for their messages and for `identities`."""
        reader = Reader(self.journal, self.layout)
        with self.journal.transaction():
            changed = dict.fromkeys([*reader.refresh(hints), *identities])
            copies = {key: self.journal.copies(key, self.layout.places) for key in changed}
            if moment.catching_up:
                copies = {key: list(map(reader.with_refiling, own)) for key, own in copies.items()}
            stored = [self.journal.record(key) for key in changed]
            records = [self._observe(old, copies[old.identity], reader, moment) for old in stored]
            waiting = [r for r in records if r.state == policy.WAITING and not r.gone]
            if waiting and not moment.survey:  # else the model has yet to learn the folders
                scored = self._score(waiting, copies, reader, moment)
                records = [scored.get(record.identity, record) for record in records]
            self.journal.save(
                *(new for new, old in zip(records, stored, strict=True) if new != old)
            )
        if moving := [r.identity for r in records if r.state == policy.MOVING and not r.gone]:
            with self.journal.transaction():
                self._move(moving, reader, moment)

    def teach_queued(self) -> int:
        """Give the model the next batch of lessons, and return how many there were."""
        with self.journal.transaction("DEFERRED"):
            queued = self.journal.queued(_LESSON_BATCH)
        if not queued or not self._may_use_model():
            return 0
        try:
            outcomes = self.model.teach([lesson for lesson, _ in queued])
        except SpamnbError as error:
            self._fail(error, "lessons are kept for later")
            return 0
        self._complaints.clear()
        self.lessons_given += len(queued)
        events = []
        for (lesson, subject), outcome in zip(queued, outcomes, strict=True):
            assert lesson.label and lesson.time
            is_news = outcome in (lessons.NEW, lessons.RELABELLED)
            if subject is None:
                self.found[lesson.label] += is_news
            elif is_news or (outcome != lessons.OUTRANKED and lesson.firm):
                events.append(
                    Event(
                        lesson.time, LEARNED, lesson.label, lesson.identity, lesson.reason, subject
                    )
                )
        with self.journal.transaction():
            self.journal.dequeue(len(queued))
            self._record(events)
        return len(queued)

    def _observe(self, old: Record, copies: list[Copy], reader: Reader, moment: Moment) -> Record:
        record, teaching = policy.observe(old, copies, moment)
        if teaching and teaching.source == INFERRED and not self.config.infer:
            record = record._replace(taught=old.taught)
        elif teaching and not self._queue(record, teaching, copies, reader, moment):
            return old  # its file has just been renamed, and that event is on its way
        if old.state == policy.MOVING != record.state and old.target in record.places:
            words = reader.words(record.identity, copies)
            folder = next(copy.folder for copy in copies if copy.place == old.target)
            name, subject = self.layout.name_of(folder), words.subject if words else ""
            self._record(
                [
                    Event(
                        moment.now,
                        MOVED,
                        name,
                        record.identity,
                        f"scored {old.verdict or SPAM}",
                        subject,
                    )
                ]
            )
        return record

    def _queue(
        self, record: Record, teaching: Teaching, copies: list[Copy], reader: Reader, moment: Moment
    ) -> bool:
        if not moment.learns:
            return True
        if not (words := reader.words(record.identity, copies)):
            return False
        home = min(
            copies, key=lambda c: ((label_of(c.place) or "ham") != teaching.label, "T" in c.flags)
        )
        reason = f"{teaching.reason} {self.layout.name_of(home.folder)}"
        # Mail found in a folder is as old as its file, so that the oldest expires first.
        when = max(min(*record.mtimes, moment.now), 1) if moment.survey else moment.now
        corrects = teaching.source == PERSON
        lesson = lessons.Lesson(
            record.identity, teaching.label, words.bag, teaching.source, reason, corrects, when
        )
        self.journal.queue(lesson, None if moment.survey else words.subject)
        return True

    def _score(
        self, waiting: list[Record], copies: dict[str, list[Copy]], reader: Reader, moment: Moment
    ) -> dict[str, Record]:
        if not self._may_use_model():
            return {}
        reader.prepare([record.identity for record in waiting])
        words = {
            r: found for r in waiting if (found := reader.words(r.identity, copies[r.identity]))
        }
        try:
            judgements = self.model.judge(list(words.values()))
            verdicts = [
                j.verdict if j.ready or j.verdict == SPAM else policy.UNREADY for j in judgements
            ]
            moves = [
                r.identity for r, v in zip(words, verdicts, strict=True) if v in self.layout.targets
            ]
            taught = self.model.entries(moves) if moves else {}
        except NoModel:
            verdicts, taught = [policy.UNREADY] * len(words), {}
        except SpamnbError as error:
            self._fail(error, "mail stays where it is")
            return {}
        self._complaints.clear()
        targets = {verdict: folder.place for verdict, folder in self.layout.targets.items()}
        scored = {}
        for record, verdict in zip(words, verdicts, strict=True):
            entry, own = taught.get(record.identity), copies[record.identity]
            if entry and entry.label and entry.label != SPAM and entry.source == PERSON:
                verdict = entry.label  # a person's word outranks the score
            record = policy.judged(record, own, verdict, targets, moment.now)
            is_read = any("S" in copy.flags for copy in own)  # so it may start to ripen
            scored[record.identity] = (
                self._observe(record, own, reader, moment) if is_read else record
            )
        return scored

    def _move(self, identities: list[str], reader: Reader, moment: Moment) -> None:
        folders = {folder.place: folder.path for folder in self.layout.targets.values()}
        touched = set()
        for identity in identities:
            record = self.journal.record(identity)  # `undo` may have run since it was saved
            target = folders.get(record.target or "")
            if target is None:
                self.journal.save(record._replace(state=policy.IDLE))
                continue
            for copy in policy.movable(record, self.journal.copies(identity, self.layout.places)):
                try:
                    moved = relocate(
                        self.journal, self.layout.root, copy, target, dry_run=self.dry_run
                    )
                    touched |= {(copy.folder, copy.path[:3]), (target, moved[:3])}
                except OSError as error:
                    self.has_failed = True
                    if os.path.exists(self.layout.directory(copy.folder, copy.path)):
                        cause = f"cannot move to {self.layout.name_of(target)}: {error.strerror}"
                        self._complaints.report(OSError(cause), "mail stays where it is")
            copies = self.journal.copies(identity, self.layout.places)
            self.journal.save(self._observe(record, copies, reader, moment))
        for folder, part in () if self.dry_run else touched:
            maildir.sync(self.layout.directory(folder, part))

    def _record(self, events: list[Event]) -> None:
        self.journal.add_events(events)
        for _, action, where, identity, reason, subject in events:
            verb = {MOVED: "would move", LEARNED: "would learn"}[action] if self.dry_run else action
            link = "to" if action == MOVED else "as"
            log.info('%s %s %s %s (%s): "%s"', verb, identity[:12], link, where, reason, subject)

    def _may_use_model(self) -> bool:
        """A model that is out of reach would cost every batch a timeout."""
        is_resting = time.monotonic() < self._not_before
        self.has_failed |= is_resting
        return not is_resting

    def _fail(self, error: SpamnbError, consequence: str) -> None:
        self._complaints.report(error, consequence)
        self.has_failed = True
        if not isinstance(error, Busy):
            self._not_before = time.monotonic() + RETRY_SECONDS / 2


def relocate(journal: Journal, root: str, copy: Copy, target: str, *, dry_run: bool = False) -> str:
    """Move a file and its row in the journal, and return its new path."""
    moved = maildir.moved_path(copy.path, {})
    if not dry_run:
        source, taken = os.path.join(root, copy.folder), bool(journal.namesakes(target, moved))
        moved = maildir.move(source, copy.path, os.path.join(root, target), name_is_taken=taken)
    journal.move_file(copy.folder, copy.path, target, moved)
    return moved
