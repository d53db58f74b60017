"""Teach and forget. The ledger and the counts change in one transaction."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from spamnb.errors import DamagedTables, InputError, StoreError
from spamnb.model import histogram as histograms
from spamnb.model import weights
from spamnb.model.table import Table, union
from spamnb.store import Change, Conflict, Entry, Store
from spamnb.text.bag import Bag
from spamnb.text.tokenizer import TOKENIZER_VERSION

PERSON, FOLDER, INFERRED = "person", "folder", "inferred"
RANK = {INFERRED: 0, FOLDER: 1, PERSON: 2}
NEW, KNOWN, RELABELLED, OUTRANKED = "new", "known", "relabelled", "outranked"
FORGOTTEN, UNKNOWN = "forgotten", "unknown"
_BULK = 50

T = TypeVar("T")


class Lesson(NamedTuple):
    identity: str
    label: str | None  # None forgets the message
    bag: Bag | None = None
    source: str = PERSON
    reason: str = "train"
    may_correct: bool = False  # a person singled this message out
    time: float | None = None  # set if the lesson is imported or delivered late
    tokenizer: int = TOKENIZER_VERSION
    corrected: bool = False  # an imported correction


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


def stored_bags(store: Store, identities: Sequence[str]) -> dict[str, Bag]:
    return {identity: Bag.unpack(packed) for identity, packed in store.bags(identities).items()}


def teach(store: Store, lessons: Sequence[Lesson]) -> list[str]:
    """Apply the lessons in order, and return the outcome of each."""
    outcomes: list[str] = []
    for start in range(0, len(lessons), store.batch_size):
        batch = lessons[start : start + store.batch_size]
        outcomes += atomically(store, lambda: _teach(store, batch))  # noqa: B023
    return outcomes


def _outcome(lesson: Lesson, old: Entry | None) -> str:
    """
    >>> _outcome(Lesson("x", "ham", source=INFERRED), Entry("x", "spam", PERSON, "train", 0))
    'outranked'
    """
    if old and lesson.label and lesson.label == old.label:
        return KNOWN
    if old and (RANK[lesson.source], lesson.time or old.time) < (RANK[old.source], old.time):
        return OUTRANKED
    was_learned = bool(old and old.label)
    if lesson.label is None:
        return FORGOTTEN if was_learned else UNKNOWN
    return RELABELLED if was_learned else NEW


def _teach(store: Store, lessons: Sequence[Lesson]) -> list[str]:
    stored = store.entries([lesson.identity for lesson in lessons])
    ledger, outcomes, now = dict(stored), [], time.time()
    recounted: dict[str, Lesson] = {}
    for number, lesson in enumerate(lessons):
        old = ledger.get(lesson.identity)
        outcomes.append(outcome := _outcome(lesson, old))
        if outcome == OUTRANKED or (outcome == UNKNOWN and not lesson.time):
            continue
        when = lesson.time or now + number * 1e-6  # keeps a batch's order for `expire`
        new = Entry(lesson.identity, lesson.label, lesson.source, lesson.reason, when)
        new = new._replace(tokenizer=lesson.tokenizer, corrected=lesson.corrected)
        if old and outcome == KNOWN:
            if RANK[lesson.source] > RANK[old.source]:
                old = old._replace(source=new.source, reason=new.reason, time=when)
            new = old
            if lesson.tokenizer > old.tokenizer:
                new = old._replace(tokenizer=lesson.tokenizer, rival=None, weight=0)
            elif lesson.corrected and not old.corrected and lesson.tokenizer == old.tokenizer:
                new = old._replace(corrected=True, rival=None, weight=0)
        if outcome != KNOWN or new is not old:
            recounted[lesson.identity] = lesson
        ledger[lesson.identity] = new
    singled_out = {
        lesson.identity: lesson
        for lesson, outcome in zip(lessons, outcomes, strict=True)
        if lesson.may_correct
        and lesson.label
        and outcome != OUTRANKED
        and lesson.label == ledger[lesson.identity].label
    }
    if ledger != stored or singled_out:
        store.commit(_recount(store, stored, ledger, recounted, singled_out))
    return outcomes


def _recount(
    store: Store,
    stored: dict[str, Entry],
    ledger: dict[str, Entry],
    recounted: dict[str, Lesson],
    singled_out: dict[str, Lesson],
) -> Change:
    """Bring the counts from the `stored` entries to those in `ledger`."""
    touched = [key for key in recounted | singled_out if key in stored and stored[key].label]
    old_bags = stored_bags(store, touched)
    if len(old_bags) < len(touched):
        raise DamagedTables(store.name)
    new_bags = {key: lesson.bag for key, lesson in recounted.items() if lesson.label and lesson.bag}
    bags = old_bags | new_bags
    keys = union(bag.keys for bag in (*old_bags.values(), *new_bags.values()))
    labels = sorted({entry.label for entry in ledger.values() if entry.label})
    table = Table.load(store, keys, labels=labels, histogram=True)
    summary, before = table.summary, table.histogram()

    pressing = []
    for key, lesson in singled_out.items():
        was_needed = weights.is_misjudged(table, bags[key], lesson.label or "")
        is_routine = summary.note_single_lesson(was_needed=was_needed, now=time.time())
        if was_needed:
            pressing.append(key)
        # Labels piped in by a script are bulk: pressing them after each refit would lose ham.
        if was_needed and not is_routine:
            ledger[key] = ledger[key]._replace(corrected=True)
            if key not in recounted:
                table.add([stored[key]], [bags[key]], sign=-1)
                table.add([ledger[key]], [bags[key]])
    removed = [stored[key] for key in recounted if key in old_bags]
    table.add(removed, [old_bags[entry.identity] for entry in removed], sign=-1)
    added = [ledger[key] for key in new_bags]
    for entry in removed + added:
        summary.changes[summary.labels.index(entry.label or "")] += 1
    if len(added) >= _BULK and (summary.refit_is_due() or len(summary.learned()) < 2):
        # The coming refit supplies the weights.
        table.add(added, list(new_bags.values()))
    else:
        for key, bag in new_bags.items():
            ledger[key] = weights.weighed(table, ledger[key], bag)
            table.add([ledger[key]], [bag])
    for key in pressing:
        ledger[key] = weights.pressed(table, ledger[key], bags[key])

    return Change(
        summary.pack(),
        histograms.pack(histograms.updated(table.stored_histogram, before, table.histogram())),
        table.cells(),
        [entry for key, entry in ledger.items() if entry != stored.get(key)],
        [(key, new_bags[key].pack() if key in new_bags else None) for key in recounted],
    )
