"""Teach and forget: decide what each lesson does to the ledger, and bring the counts into line."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from spamnb import tuning
from spamnb.errors import DamagedTables, InputError
from spamnb.labels import PERSON, RANK, SPAM
from spamnb.model.address_book import count_servers
from spamnb.model.learn import weights
from spamnb.model.ledger import stored_bags
from spamnb.model.table import Table
from spamnb.model.transaction import Transaction, transact
from spamnb.reading.document import Document
from spamnb.senders.facts import Facts
from spamnb.slicing import sliced
from spamnb.store import Entry, Store
from spamnb.text.bag import Bag
from spamnb.text.tokenizer import TOKENIZER_VERSION

# The outcomes of a lesson.
NEW = "new"
KNOWN = "known"
RELABELLED = "relabelled"
OUTRANKED = "outranked"  # the ledger has a stronger or a later word on the message
CORRECTED = "corrected"  # it had that label, but not that verdict
FORGOTTEN = "forgotten"
UNKNOWN = "unknown"  # there was nothing to forget, or no bag to learn

BY_UNDO = "undo"  # the reason of what `undo` leaves
BULK = 50  # lessons that are not worth weighing one by one, if a refit is to follow


class Lesson(NamedTuple):
    """A label offered to the model. One that it takes becomes an Entry in the ledger.

    A label of None forgets the message. If a person says so, that leaves a tombstone.
    """

    identity: str
    label: str | None
    bag: Bag | None = None  # a message that is learned already needs none
    source: str = PERSON
    reason: str = "train"
    firm: bool = False  # a person singled this message out
    time: float | None = None  # set if the lesson is imported or delivered late
    tokenizer: int = TOKENIZER_VERSION
    corrected: bool | None = None  # known only for an imported lesson
    facts: Facts | None = None
    trusted_sender: bool = False
    doubted: bool = False  # `undo` restores a label that was set aside
    # As in an Entry. `Model.teach` fills these in from the facts.
    sender: str = ""
    origin: str = ""
    signs: int = 0

    def dated(self, when: float) -> "Lesson":
        """Date a lesson that is stored later, so that it does not undo what is taught meanwhile.

        A forgetting stays as it is: dated, it would leave a tombstone for an unknown message.
        """
        return self._replace(time=self.time or when) if self.label else self

    def entry(self, when: float) -> Entry:
        return Entry(
            self.identity,
            self.label,
            self.source,
            self.reason,
            when,
            self.tokenizer,
            corrected=bool(self.corrected),
            firm=self.firm and self.label is not None,
            doubted=self.doubted,
            trusted_sender=self.trusted_sender,
            **(sender_fields(self) if self.label else {}),
        )

    def good_servers(self) -> list[str]:
        """Return what it adds to `address_book.count_servers`."""
        return [self.facts.dmarc_server] if self.facts and self.label != SPAM else []


def lesson_of(document: Document, label: str | None, reason: str = "train") -> Lesson:
    return Lesson(document.identity, label, document.bag, reason=reason, facts=document.facts)


def lesson_from(entry: Entry, bag: Bag | None) -> Lesson:
    """Return the lesson that would make this entry."""
    return Lesson(
        entry.identity,
        entry.label,
        bag,
        entry.source,
        entry.reason,
        firm=entry.firm,
        time=entry.time,
        tokenizer=entry.tokenizer,
        corrected=entry.corrected,
        trusted_sender=entry.trusted_sender,
        **sender_fields(entry),
    )


def sender_fields(*candidates: Lesson | Entry) -> dict[str, Any]:
    """Return what was read of a message's sender, from the first candidate that has any of it."""
    for each in candidates:
        if each.sender or each.signs:
            return {"sender": each.sender, "origin": each.origin, "signs": each.signs}
    return {}


def identity_starting(prefix: str, identities: Iterable[str]) -> str:
    found = [identity for identity in identities if identity.startswith(prefix.lower())]
    if len(found) != 1 or len(prefix) < 4:
        problem = "is too short" if found else "names no message that can be taken back"
        raise InputError(f"the id {prefix} {problem}; copy one from: spamnb history")
    return found[0]


def teach(store: Store, lessons: Sequence[Lesson], *, is_over_site: bool = False) -> list[str]:
    """Apply the lessons in order, and return the outcome of each.

    Over a site model, whose verdicts may change at any time, every firm lesson is a correction.
    """
    outcomes: list[str] = []
    for batch in sliced(lessons, store.batch_size):
        outcomes += transact(store, partial(_teach, batch, is_over_site))
    return outcomes


def _teach(lessons: Sequence[Lesson], is_over_site: bool, transaction: Transaction) -> list[str]:
    before = transaction.entries([lesson.identity for lesson in lessons])
    lessons = _with_stored_bags(transaction.store, before, lessons)

    ledger = dict(before)
    recounted: dict[str, Bag | None] = {}  # the new bag of each message whose counts change
    outcomes = []
    now = time.time()
    for number, lesson in enumerate(lessons):
        old = ledger.get(lesson.identity)
        if old and _is_withdrawn(old):
            old = None
        outcome = _outcome(lesson, old, now)
        outcomes.append(outcome)
        if _leaves_ledger_alone(lesson, outcome):
            continue
        when = lesson.time or now + number * 1e-6  # keeps a batch's order for `expire`
        ledger[lesson.identity], is_recounted = _next_entry(old, lesson.entry(when))
        if is_recounted:
            recounted[lesson.identity] = lesson.bag if lesson.label else None

    singled_out = list(dict.fromkeys(x.identity for x in lessons if _stands_firm(x, ledger)))
    if ledger == before and not singled_out:
        return outcomes
    corrections = _recount(transaction, before, ledger, recounted, singled_out, is_over_site)

    for identity, entry in ledger.items():
        if _is_withdrawn(entry):
            transaction.drop(identity)
        elif entry != before.get(identity):
            transaction.put(entry)
    for identity, bag in recounted.items():
        transaction.put_bag(identity, bag)
    results = list(zip(lessons, outcomes, strict=True))
    new = (lesson for lesson, outcome in results if outcome == NEW)
    count_servers(transaction, Counter(name for lesson in new for name in lesson.good_servers()))
    return [
        CORRECTED if outcome == KNOWN and lesson.identity in corrections else outcome
        for lesson, outcome in results
    ]


# What a lesson does to the ledger


def _outcome(lesson: Lesson, old: Entry | None, now: float) -> str:
    """Say what a lesson does, given the message's present entry.

    >>> _outcome(Lesson("x", None, source="inferred"), Entry("x", "spam", PERSON, "train", 0), 9)
    'outranked'
    """
    if lesson.label and not lesson.bag:
        return UNKNOWN
    if old and lesson.label and lesson.label == old.label:
        return KNOWN
    if old and _is_outranked(lesson, old, now):
        return OUTRANKED
    was_learned = bool(old and old.label)
    if lesson.label is None:
        return FORGOTTEN if was_learned else UNKNOWN
    return RELABELLED if was_learned else NEW


def _is_outranked(lesson: Lesson, old: Entry, now: float) -> bool:
    """Say whether an entry has a stronger source, or the same source and a later time."""
    if lesson.source != old.source:
        return RANK[lesson.source] < RANK[old.source]
    # A time that lies ahead says only that the clock was wrong, then or now.
    return bool(lesson.time and lesson.time < old.time <= now + 1)


def _leaves_ledger_alone(lesson: Lesson, outcome: str) -> bool:
    is_imported_tombstone = lesson.label is None and bool(lesson.time)
    return outcome == OUTRANKED or (outcome == UNKNOWN and not is_imported_tombstone)


def _is_withdrawn(entry: Entry) -> bool:
    """Say whether it was forgotten by other than a person, and so leaves no tombstone."""
    return not entry.label and entry.source != PERSON


def _stands_firm(lesson: Lesson, ledger: Mapping[str, Entry]) -> bool:
    """Say whether it is a person's new word on a message, and the ledger has taken it."""
    entry = ledger.get(lesson.identity)
    is_new_word = lesson.firm and lesson.corrected is None
    return bool(is_new_word and entry and entry.firm and entry.label == lesson.label)


def _next_entry(old: Entry | None, new: Entry) -> tuple[Entry, bool]:
    """Return the entry that a message is left with, and whether it must be counted anew."""
    is_recounted = True
    if old and old.label and new.label:
        if new.label == old.label:
            new, is_recounted = _confirmed(old, new)
        if new.time != old.time:
            new = new._replace(earlier=old.label, earlier_firm=bool(old.firm))
    return new, is_recounted


def _confirmed(old: Entry, new: Entry) -> tuple[Entry, bool]:
    """Keep the strongest claims of two entries with one label. Say if it must be counted anew."""
    kept = old._replace(
        trusted_sender=new.trusted_sender or old.trusted_sender, **sender_fields(new, old)
    )
    if (RANK[new.source], new.firm) > (RANK[old.source], old.firm):
        kept = kept._replace(source=new.source, reason=new.reason, time=new.time, firm=new.firm)
    if new.tokenizer < old.tokenizer:  # its bag is stale, so it cannot be counted
        return kept._replace(firm=kept.firm and not old.doubted), False
    is_recounted = (
        new.tokenizer > old.tokenizer
        or (new.corrected and not old.corrected)
        or (new.firm and old.doubted)
    )
    if is_recounted:
        corrected = old.corrected or new.corrected
        kept = kept._replace(
            tokenizer=new.tokenizer, corrected=corrected, rival=None, weight=0, doubted=False
        )
    return kept, bool(is_recounted)


def _with_stored_bags(
    store: Store, stored: Mapping[str, Entry], lessons: Sequence[Lesson]
) -> list[Lesson]:
    """Give each lesson that lacks a bag the one that the model has for its message, if any."""
    lacking = [each.identity for each in lessons if each.label and not each.bag]
    bags = stored_bags(store, lacking) if lacking else {}
    completed = []
    for lesson in lessons:
        if lesson.identity in bags and not lesson.bag:
            entry = stored[lesson.identity]
            lesson = lesson._replace(
                bag=bags[lesson.identity],
                tokenizer=entry.tokenizer,
                **sender_fields(lesson, entry),
            )
        completed.append(lesson)
    return completed


# What that does to the counts


def _recount(
    transaction: Transaction,
    before: Mapping[str, Entry],
    ledger: dict[str, Entry],
    recounted: Mapping[str, Bag | None],
    singled_out: Sequence[str],
    is_over_site: bool,
) -> list[str]:
    """Change the counts to match `ledger` in place of `before`, and give its entries weights.

    Return the corrections: the messages singled out that the model, as it stood, judged otherwise.
    """
    learned = [key for key in {*recounted, *singled_out} if key in before and before[key].label]
    old_bags = stored_bags(transaction.store, learned)
    if len(old_bags) < len(learned):
        raise DamagedTables(transaction.store.name)
    new_bags = {key: bag for key, bag in recounted.items() if bag}
    bags = old_bags | new_bags
    labels = sorted({entry.label for entry in ledger.values() if entry.label})
    table = transaction.counts([*old_bags.values(), *new_bags.values()], labels)

    corrections = [
        key
        for key in singled_out
        if (is_over_site and not ledger[key].corrected)
        or weights.is_misjudged(table, ledger[key], bags[key])
    ]
    for key in corrections:
        ledger[key] = ledger[key]._replace(corrected=True)
        if key not in recounted:
            table.add([before[key]], [bags[key]], sign=-1)
            table.add([ledger[key]], [bags[key]])

    removed = [before[key] for key in recounted if key in old_bags]
    table.add(removed, [old_bags[entry.identity] for entry in removed], sign=-1)
    for entry in [*removed, *(ledger[key] for key in new_bags)]:
        table.summary.count_changes(entry.label)
    _add_and_weigh(table, ledger, new_bags)

    for key in corrections:
        ledger[key] = weights.boosted(table, ledger[key], bags[key])
        table.summary.count_changes(ledger[key].label, tuning.CORRECTION_CHANGES)
    for key in dict.fromkeys([*recounted, *corrections]):
        if key in old_bags:
            table.note_tilt([before[key]], [old_bags[key]], sign=-1)
        if key in bags:
            table.note_tilt([ledger[key]], [bags[key]])
    return corrections


def _add_and_weigh(table: Table, ledger: dict[str, Entry], bags: Mapping[str, Bag]) -> None:
    """Count new messages in, each with the weight that it earns, unless a refit will do that."""
    summary = table.summary
    if len(bags) >= BULK and (summary.refit_is_due() or len(summary.learned()) < 2):
        table.add([ledger[key] for key in bags], list(bags.values()))
        return
    for key, bag in bags.items():
        if not ledger[key].doubted:
            ledger[key] = weights.weighed(table, ledger[key], bag)
        table.add([ledger[key]], [bag])
