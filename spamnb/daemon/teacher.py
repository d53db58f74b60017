"""Bring lessons from the journal to the model. They wait there while the model cannot take them."""

from collections import Counter
from collections.abc import Mapping

from spamnb import tuning
from spamnb.daemon.logbook import Voice
from spamnb.errors import NoModel
from spamnb.journal.cache import MessageCache
from spamnb.journal.journal import Journal
from spamnb.journal.records import Place
from spamnb.journal.rows import Queued, lesson_event
from spamnb.labels import PERSON, SPAM
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.reading.document import Document
from spamnb.senders.facts import Facts
from spamnb.text.bag import Bag

_BATCH = 1000


class Teacher:
    def __init__(self, journal: Journal, model: Model, voice: Voice) -> None:
        self._journal = journal
        self._model = model
        self._voice = voice
        self._found: Counter[tuple[str, str]] = Counter()  # by first looks: by reason and label
        self._withdrawn = 0

    def read_lessons(self, cache: MessageCache, places: Mapping[str, Place]) -> None:
        """Keep the words of each new lesson, as its message may be deleted before it is taught."""
        while True:
            with self._journal.reading():
                unread = self._journal.queued(_BATCH, only_unread=True)
                copies = self._journal.copies([each.identity for each in unread.values()], places)
            if not unread:
                return
            documents = cache.documents(copies)
            settled = {(seen.folder, seen.key) for seen in cache.corrections}
            missing = {k: own[::-1] for k, own in copies.items() if own and k not in documents}
            if renamed := {k: own for k, own in missing.items() if own[0][:2] not in settled}:
                documents |= cache.documents(renamed)  # try another copy, or the same once more
            with self._journal.transaction():
                self._journal.attach(
                    {n: documents.get(each.identity) for n, each in unread.items()}
                )
                self._journal.add_copies(cache.corrections)
                self._journal.name(documents)

    def teach(self) -> int:
        """Give the model the next batch of lessons, and return how many there were."""
        with self._journal.reading():
            queued = self._journal.queued(_BATCH)
        if not queued:
            return 0
        wanted = self._not_spam(self._not_forced(list(queued.values())))
        outcomes = self._model.teach(list(map(_lesson, wanted)))
        news = []
        for each, outcome in zip(wanted, outcomes, strict=True):
            is_news = outcome in (lessons.NEW, lessons.RELABELLED)
            self._withdrawn += outcome == lessons.FORGOTTEN
            if each.is_found and each.label:
                self._found[each.reason, each.label] += is_news
            elif is_news or (each.firm and outcome in (lessons.KNOWN, lessons.CORRECTED)):
                news.append(each)
        with self._journal.transaction():
            self._journal.dequeue(queued)
            records = self._journal.records([each.identity for each in news])
            folders = self._journal.folders()
            copies = self._journal.copies(list(records), self._journal.places()) if news else {}
            events = [
                lesson_event(
                    each.time or 0,
                    each.label or "",
                    each.reason,
                    records[each.identity],
                    is_firm=each.firm,
                )._replace(folder=next((folders[c.folder].name for c in copies[each.identity]), ""))
                for each in news
            ]
            self._journal.add_events(events)
        self._voice.announce(events)
        return len(queued)

    def take_tally(self) -> tuple[Counter[tuple[str, str]], int]:
        """Return what first looks have taught, and how much was withdrawn, since the last call."""
        tally = +self._found, self._withdrawn
        self._found = Counter()
        self._withdrawn = 0
        return tally

    def _not_forced(self, queued: list[Queued]) -> list[Queued]:
        """A blocked sender's mail lies in Junk whatever its words, so that says nothing of them."""
        facts = [_facts(q) if q.label == SPAM and q.source != PERSON else None for q in queued]
        standings = self._model.book.reputations(facts, self._model.scoring.authserv_id)
        return [q for q, sender in zip(queued, standings, strict=True) if not sender.is_blocked]

    def _not_spam(self, queued: list[Queued]) -> list[Queued]:
        """Owners open spam and leave it. Where there is much, it would swamp their good mail."""
        gated = [each for each in queued if each.unless_spam and each.bag]
        documents = [Document(each.identity, Bag.unpack(each.bag or b"")) for each in gated]
        try:
            judgements = self._model.judge(documents) if gated else []
        except NoModel:
            return queued
        spam = {
            each.identity
            for each, judged in zip(gated, judgements, strict=True)
            if judged.verdict == SPAM
            or (judged.ready and judged.chances.get(SPAM, 0) >= tuning.INFER_HAM_BELOW)
        }
        return [each for each in queued if not (each.unless_spam and each.identity in spam)]


def _facts(queued: Queued) -> Facts | None:
    return Facts.unpack(queued.facts) if queued.facts else None


def _lesson(queued: Queued) -> lessons.Lesson:
    return lessons.Lesson(
        queued.identity,
        queued.label,
        Bag.unpack(queued.bag) if queued.bag else None,
        queued.source,
        queued.reason,
        bool(queued.firm),
        queued.time,
        queued.tokenizer,
        facts=_facts(queued),
    )
