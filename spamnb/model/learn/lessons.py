"""Teach and forget. The ledger and the counts change in one transaction."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from spamnb import tuning
from spamnb.errors import DamagedTables, InputError, StoreError
from spamnb.labels import PERSON, RANK, SPAM
from spamnb.model import address_book, tallies
from spamnb.model import histogram as histograms
from spamnb.model.learn import weights
from spamnb.model.ledger import stored_bags
from spamnb.model.table import Table, union
from spamnb.reading.document import Document
from spamnb.senders.facts import Facts
from spamnb.slicing import sliced
from spamnb.store import Commit, Conflict, Entry, Store
from spamnb.text.bag import Bag
from spamnb.text.tokenizer import TOKENIZER_VERSION

NEW = "new"
KNOWN = "known"
RELABELLED = "relabelled"
OUTRANKED = "outranked"
CORRECTED = "corrected"  # it had that label, but not that verdict
FORGOTTEN = "forgotten"
UNKNOWN = "unknown"
BY_UNDO = "undo"  # the reason of what `undo` leaves
BULK = 50  # lessons that are not worth weighing one by one, if a refit is to follow

T = TypeVar("T")


class Lesson(NamedTuple):
    """A label of None forgets the message. If a person says so, it leaves a tombstone."""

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
    sender: str = ""  # as in an Entry. `Model.teach` fills it in from the facts.
    is_over_site: bool = False  # whose verdict may change, so that any firm lesson is a correction

    def dated(self, when: float) -> "Lesson":
        """For one that is stored later, so that it does not undo what was taught meanwhile.

        A forgetting stays as it is: dated, it would leave a tombstone for an unknown message.
        """
        return self._replace(time=self.time or when) if self.label else self

    def good_servers(self) -> list[str]:
        """What it adds to `address_book.servers_counted`."""
        return [self.facts.topmost_server] if self.facts and self.label != SPAM else []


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
        sender=entry.sender,
    )


def lesson_of(document: Document, label: str | None, reason: str = "train") -> Lesson:
    return Lesson(document.identity, label, document.bag, reason=reason, facts=document.facts)


def atomically(store: Store, work: Callable[[], T]) -> T:
    """Run `work`, which reads and then commits, as the only writer."""
    for _ in range(10):
        try:
            with store.writing():
                return work()
        except Conflict:
            continue
    raise StoreError(f"other writers keep changing {store.name}; try again")


def identity_starting(prefix: str, identities: Iterable[str]) -> str:
    found = [identity for identity in identities if identity.startswith(prefix.lower())]
    if len(found) != 1 or len(prefix) < 4:
        problem = "is too short" if found else "names no message that can be taken back"
        raise InputError(f"the id {prefix} {problem}; copy one from: spamnb history")
    return found[0]


def teach(store: Store, lessons: Sequence[Lesson]) -> list[str]:
    """Apply the lessons in order, and return the outcome of each."""
    outcomes: list[str] = []
    for batch in sliced(lessons, store.batch_size):
        outcomes += atomically(store, lambda: _teach(store, batch))  # noqa: B023
    return outcomes


def undo(store: Store, identities: Sequence[str]) -> list[Entry | None]:
    """Take back each message's last lesson. Return what each is now, or None if it had none."""
    stored = {key: entry for key, entry in store.entries(identities).items() if entry.label}
    for key, old in stored.items():
        steps = [Lesson(key, None, reason=BY_UNDO)]
        if old.earlier:
            steps.append(Lesson(key, old.earlier, reason=BY_UNDO, firm=bool(old.earlier_firm)))
        teach(store, steps)
    now = store.entries(list(stored))
    return [now.get(identity) for identity in identities]


def _outcome(lesson: Lesson, old: Entry | None, now: float) -> str:
    """
    >>> _outcome(Lesson("x", "ham", source="inferred"), Entry("x", "spam", PERSON, "train", 0), 9)
    'outranked'
    """
    if old and lesson.label and lesson.label == old.label:
        return KNOWN
    # A time that lies ahead says only that the clock was wrong, then or now.
    is_older = bool(old and lesson.time and lesson.time < old.time <= now + 1)
    if old and (RANK[lesson.source], not is_older) < (RANK[old.source], True):
        return OUTRANKED
    was_learned = bool(old and old.label)
    if lesson.label is None:
        return FORGOTTEN if was_learned else UNKNOWN
    return RELABELLED if was_learned else NEW


def _is_withdrawn(entry: Entry) -> bool:
    """Only a person's forgetting leaves a tombstone."""
    return not entry.label and entry.source != PERSON


def entry_for(lesson: Lesson, when: float) -> Entry:
    return Entry(
        lesson.identity,
        lesson.label,
        lesson.source,
        lesson.reason,
        when,
        lesson.tokenizer,
        corrected=bool(lesson.corrected),
        firm=lesson.firm and lesson.label is not None,
        sender=lesson.sender if lesson.label else "",
    )


def _confirmed(old: Entry, new: Entry) -> tuple[Entry, bool]:
    """Keep the strongest claims of two entries with one label. Say if it must be counted anew."""
    kept = old._replace(sender=new.sender or old.sender)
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
    store: Store, stored: dict[str, Entry], lessons: Sequence[Lesson]
) -> list[Lesson]:
    lacking = [each.identity for each in lessons if each.label and not each.bag]
    bags = stored_bags(store, lacking) if lacking else {}
    return [
        each._replace(
            bag=bags[each.identity],
            tokenizer=stored[each.identity].tokenizer,
            sender=each.sender or stored[each.identity].sender,
        )
        if each.identity in bags and not each.bag
        else each
        for each in lessons
    ]


def _teach(store: Store, lessons: Sequence[Lesson]) -> list[str]:
    stored = store.entries([lesson.identity for lesson in lessons])
    lessons = _with_stored_bags(store, stored, lessons)
    ledger = dict(stored)
    outcomes = []
    now = time.time()
    recounted: dict[str, Bag | None] = {}
    for number, lesson in enumerate(lessons):
        old = ledger.get(lesson.identity)
        if old and _is_withdrawn(old):
            old = None
        if lesson.label and not lesson.bag:
            outcomes.append(UNKNOWN)
            continue
        outcomes.append(outcome := _outcome(lesson, old, now))
        if outcome == OUTRANKED or (outcome == UNKNOWN and not lesson.time):
            continue
        when = lesson.time or now + number * 1e-6  # keeps a batch's order for `expire`
        new = entry_for(lesson, when)
        is_recounted = True
        if old and outcome == KNOWN:
            new, is_recounted = _confirmed(old, new)
        if old and old.label and new.label and new.time != old.time:
            new = new._replace(earlier=old.label, earlier_firm=bool(old.firm))
        if is_recounted:
            recounted[lesson.identity] = lesson.bag if lesson.label else None
        ledger[lesson.identity] = new
    singled_out = {
        lesson.identity: lesson.is_over_site and not ledger[lesson.identity].corrected
        for lesson in lessons
        if lesson.firm
        and lesson.corrected is None
        and lesson.identity in ledger
        and ledger[lesson.identity].firm
        and ledger[lesson.identity].label == lesson.label
    }
    if ledger == stored and not singled_out:
        return outcomes
    change, corrected = _recount(store, stored, ledger, recounted, singled_out)
    pairs = zip(lessons, outcomes, strict=True)
    good = Counter(name for each, o in pairs if o == NEW for name in each.good_servers())
    rows = tallies.retallied(store, stored.values(), ledger.values())
    store.commit(
        change._replace(book=address_book.packed(rows | address_book.servers_counted(store, good)))
    )
    return [
        CORRECTED if outcome == KNOWN and lesson.identity in corrected else outcome
        for lesson, outcome in zip(lessons, outcomes, strict=True)
    ]


def _recount(
    store: Store,
    stored: dict[str, Entry],
    ledger: dict[str, Entry],
    recounted: dict[str, Bag | None],
    singled_out: dict[str, bool],
) -> tuple[Commit, list[str]]:
    """Bring the counts from the `stored` entries to those in `ledger`, and name the corrections.

    A firm lesson is a correction if the model, as it stood, gave another verdict, or if
    `singled_out` says so.
    """
    touched = [key for key in {*recounted, *singled_out} if key in stored and stored[key].label]
    old_bags = stored_bags(store, touched)
    if len(old_bags) < len(touched):
        raise DamagedTables(store.name)
    new_bags = {key: bag for key, bag in recounted.items() if bag}
    bags = old_bags | new_bags
    keys = union(bag.keys for bag in (*old_bags.values(), *new_bags.values()))
    labels = sorted({entry.label for entry in ledger.values() if entry.label})
    table = Table.load(store, keys, labels=labels, histogram=True)
    summary = table.summary
    before = table.histogram()

    corrections = [
        key
        for key, is_correction in singled_out.items()
        if is_correction or weights.is_misjudged(table, bags[key], ledger[key].label or "")
    ]
    for key in corrections:
        ledger[key] = ledger[key]._replace(corrected=True)
        if key not in recounted:
            table.add([stored[key]], [bags[key]], sign=-1)
            table.add([ledger[key]], [bags[key]])
    removed = [stored[key] for key in recounted if key in old_bags]
    table.add(removed, [old_bags[entry.identity] for entry in removed], sign=-1)
    added = [ledger[key] for key in new_bags]
    for entry in removed + added:
        summary.changes[summary.labels.index(entry.label or "")] += 1
    if len(added) >= BULK and (summary.refit_is_due() or len(summary.learned()) < 2):
        table.add(added, list(new_bags.values()))
    else:
        for key, bag in new_bags.items():
            ledger[key] = weights.weighed(table, ledger[key], bag)
            table.add([ledger[key]], [bag])
    for key in corrections:
        ledger[key] = weights.pressed(table, ledger[key], bags[key])
        summary.changes[summary.labels.index(ledger[key].label or "")] += tuning.CORRECTION_CHANGES

    changed = [entry for key, entry in ledger.items() if entry != stored.get(key)]
    change = Commit(
        summary.pack(),
        histograms.pack(histograms.updated(table.stored_histogram, before, table.histogram())),
        table.cells(),
        changed,
        [(key, bag.pack() if bag else None) for key, bag in recounted.items()],
        dropped=[entry.identity for entry in changed if _is_withdrawn(entry)],
    )
    return change, corrections
