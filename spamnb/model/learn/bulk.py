"""Teach any number of lessons. Many new ones are counted, fitted and written just once."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from spamnb import tuning
from spamnb.model.learn import lessons
from spamnb.model.learn.lessons import KNOWN, NEW, RELABELLED, Lesson
from spamnb.model.learn.refit import refit_with
from spamnb.model.spool import Spool
from spamnb.model.table import NO_KEYS, Table
from spamnb.store import Store

_BATCH_TOKENS = 1_000_000
_MOST_HELD = 4000


class Intake(NamedTuple):
    outcomes: Counter[str]
    is_refitted: bool


def take_in(store: Store, given: Iterable[Lesson]) -> Intake:
    """The lessons share one source and firmness. The ledger ends as after `lessons.teach`."""
    outcomes: Counter[str] = Counter()
    now = time.time()
    given = (each.dated(now + n * 1e-6) for n, each in enumerate(given))  # in order, for `expire`

    def unknown() -> Iterator[Lesson]:
        """Teach the others in passing."""
        for batch in _batches(given, store.batch_size):
            known = store.entries([lesson.identity for lesson in batch])
            others = []
            for lesson in batch:
                if lesson.identity in known or lesson.firm or not lesson.label:
                    others.append(lesson)
                else:
                    yield lesson
            outcomes.update(lessons.teach(store, others))

    learned = sum(Table.load(store, NO_KEYS).summary.messages)
    rest = unknown()
    many = min(max(lessons.BULK, int(tuning.REFIT_SHARE * learned)), _MOST_HELD)
    opening = list(islice(rest, many))
    is_many = len(opening) == many
    outcomes.update(
        _at_once(store, chain(opening, rest)) if is_many else lessons.teach(store, opening)
    )
    return Intake(outcomes, is_many)


def _at_once(store: Store, unknown: Iterable[Lesson]) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    servers: Counter[str] = Counter()
    with Spool() as spool, Spool() as overtaken:
        for lesson in unknown:
            assert lesson.bag and lesson.time
            entry = lessons.entry_for(lesson, lesson.time)
            if not (old := spool.entry(lesson.identity)):
                servers.update(lesson.good_servers())
            outcome = NEW if not old else KNOWN if old.label == lesson.label else RELABELLED
            outcomes[outcome] += 1
            if outcome != KNOWN:
                entry = entry._replace(earlier=old.label) if old else entry
                spool.keep(entry, lesson.bag.pack(), is_new=True)
        refit_with(store, spool, overtaken, servers)
        for chunk in overtaken.chunks():
            outcomes[NEW] -= len(chunk.entries)
            outcomes.update(lessons.teach(store, list(map(lessons.lesson_from, *chunk))))
    return outcomes


def _batches(given: Iterable[Lesson], most: int) -> Iterator[list[Lesson]]:
    batch = []
    tokens = 0
    for lesson in given:
        batch.append(lesson)
        tokens += len(lesson.bag.keys) if lesson.bag else 0
        if len(batch) >= most or tokens > _BATCH_TOKENS:
            yield batch
            batch = []
            tokens = 0
    yield batch
