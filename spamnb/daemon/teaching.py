"""Bring lessons from the journal to the model. They wait there while the model cannot take them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from spamnb.daemon import policy, returning_senders
from spamnb.daemon.account import Account
from spamnb.errors import NoModel
from spamnb.journal.cache import MessageCache
from spamnb.journal.events import Event, lesson_event
from spamnb.journal.journal import Journal
from spamnb.journal.records import Condition, QueuedLesson
from spamnb.mailbox.planning import Plan
from spamnb.model.learn.lessons import CORRECTED, FORGOTTEN, KNOWN, NEW, RELABELLED, Lesson
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading.document import Document
from spamnb.senders.reputation import is_own_digest

_BATCH_SIZE = 1000


def attach_bags(account: Account, plan: Plan, cache: MessageCache) -> None:
    """Keep the words of each queued lesson, as its message may be deleted before it is taught."""
    journal = account.journal
    while True:
        with journal.reading():
            queued = journal.queued(_BATCH_SIZE, only_without_bag=True)
            if not queued:
                return
            identities = {number: each.lesson.identity for number, each in queued.items()}
            copies = journal.copies(list(identities.values()), plan.watched)
        documents = cache.documents(copies)
        # A file may have been renamed meanwhile, so try another copy, or the same once more.
        changed = {copy.location for copy in cache.changed_copies}
        missing = {key: own[::-1] for key, own in copies.items() if own and key not in documents}
        if retried := {key: own for key, own in missing.items() if own[0].location not in changed}:
            documents |= cache.documents(retried)
        with journal.transaction():
            documents |= journal.documents([key for key in copies if key not in documents])
            journal.attach({number: documents.get(key) for number, key in identities.items()})
            journal.add_copies(cache.changed_copies)
            journal.describe(documents)


def teach_queued(account: Account, plan: Plan) -> int:
    """Give the model every waiting lesson, and return how many there were."""
    attach_bags(account, plan, account.new_cache())
    total = 0
    with account.failures.of_storage("lessons are kept for later"):
        while True:
            with account.journal.reading():
                queued = account.journal.queued(_BATCH_SIZE)
            if not (queued and account.failures.may_use_model()):
                break
            total += _teach_batch(account, queued)
            account.heartbeat()
    return total


def _teach_batch(account: Account, queued: dict[int, QueuedLesson]) -> int:
    """Teach from a batch, and return how many lessons left the queue.

    Those that depend on a sender's past wait for the rest, which may bear on that.
    """
    if ordinary := {n: each for n, each in queued.items() if not each.condition.is_by_sender}:
        _teach(account, list(ordinary.values()), dequeued=ordinary, to_hold={})
        return len(ordinary)
    queued = returning_senders.commonest_first(queued)
    choice = _choose_by_sender(account, list(queued.values()))
    _teach(account, choice.to_teach, dequeued=queued, to_hold=choice.to_hold)
    return len(queued)


def _teach(
    account: Account,
    offered: list[QueuedLesson],
    *,
    dequeued: Iterable[int],
    to_hold: Mapping[str, QueuedLesson | None],
) -> None:
    """Teach the lessons that pass, and then update the queue and the history together."""
    wanted = _vetted(account.model, offered)
    outcomes = account.model.teach([each.lesson for each in wanted])
    news = []
    for (lesson, _, is_initial), outcome in zip(wanted, outcomes, strict=True):
        is_news = outcome in (NEW, RELABELLED) or (lesson.firm and outcome in (KNOWN, CORRECTED))
        if outcome == FORGOTTEN:
            account.withdrawn += 1
        elif is_news and is_initial and lesson.label:
            account.found[lesson.reason, lesson.label] += 1
        elif is_news:
            news.append(lesson)
    with account.journal.transaction():
        account.journal.dequeue(dequeued)
        account.journal.hold_lessons(to_hold)
        events = _events(account.journal, news)
        account.journal.add_events(events)
    account.announcer.announce(events)


def _choose_by_sender(account: Account, queued: list[QueuedLesson]) -> returning_senders.Choice:
    model = account.model
    with account.journal.reading():
        held = account.journal.held_lessons(list(map(returning_senders.origin_of, queued)))
    facts = [each.lesson.facts for each in queued]
    senders = model.book.reputations(facts, model.scoring.authserv_id)
    return returning_senders.choose(zip(queued, senders, strict=True), held)


def _vetted(model: Model, queued: list[QueuedLesson]) -> list[QueuedLesson]:
    """Ask the policy about each lesson, with what the model knows of its sender and its words."""
    if any(each.lesson.facts and each.lesson.facts.parents for each in queued):
        name = model.name()  # our digest quotes spam, so it must teach nothing
        queued = [each for each in queued if not is_own_digest(each.lesson.facts, name)]
    facts = [None if each.lesson.firm else each.lesson.facts for each in queued]  # firm ones pass
    senders = model.book.reputations(facts, model.scoring.authserv_id)
    gated = [each.lesson for each in queued if each.condition == Condition.UNLESS_SPAM]
    documents = [Document(lesson.identity, lesson.bag) for lesson in gated if lesson.bag]
    words: dict[str, Judgement] = {}
    if documents:
        with suppress(NoModel):
            words = dict(zip((d.identity for d in documents), model.judge(documents), strict=True))
    wanted = []
    for each, sender in zip(queued, senders, strict=True):
        if lesson := policy.vetted(each, sender, words.get(each.lesson.identity)):
            wanted.append(each._replace(lesson=lesson))
    return wanted


def _events(journal: Journal, lessons: list[Lesson]) -> list[Event]:
    if not lessons:
        return []
    records = journal.records([lesson.identity for lesson in lessons])
    copies = journal.copies(list(records), journal.places())
    folders = journal.folders()
    events = []
    for lesson in lessons:
        record = records[lesson.identity]
        label = lesson.label or ""
        event = lesson_event(lesson.time or 0, label, lesson.reason, record)
        if own := copies[lesson.identity]:
            event = event._replace(folder=folders[own[0].folder].name)
        events.append(event)
    return events
