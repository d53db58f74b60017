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


def teach(store: Store, given: Iterable[Lesson], *, is_over_site: bool) -> Intake:
    """Teach lessons that share one source. The ledger ends as after `lessons.teach`."""
    outcomes: Counter[str] = Counter()
    now = time.time()
    given = (each.dated(now + n * 1e-6) for n, each in enumerate(given))  # in order, for `expire`

    def unknown() -> Iterator[Lesson]:
        """Yield the weak lessons on new messages, and teach the others in passing."""
        for batch in _batches(given, store.batch_size):
            known = store.entries([lesson.identity for lesson in batch])
            others = []
            for lesson in batch:
                if lesson.identity in known or lesson.firm or not lesson.label:
                    others.append(lesson)
                else:
                    yield lesson
            outcomes.update(lessons.teach(store, others, is_over_site=is_over_site))

    learned = sum(Table.load(store, NO_KEYS).summary.messages)
    worth_a_refit = min(max(lessons.BULK, int(tuning.REFIT_SHARE * learned)), _MOST_HELD)
    rest = unknown()
    opening = list(islice(rest, worth_a_refit))
    is_refitted = len(opening) == worth_a_refit
    if is_refitted:
        outcomes.update(_at_once(store, chain(opening, rest)))
    else:
        outcomes.update(lessons.teach(store, opening))
    return Intake(outcomes, is_refitted)


def _at_once(store: Store, unknown: Iterable[Lesson]) -> Counter[str]:
    """Gather the lessons in a spool, and let them join the ledger in a refit."""
    outcomes: Counter[str] = Counter()
    servers: Counter[str] = Counter()
    with Spool() as spool, Spool() as overtaken:
        for lesson in unknown:
            assert lesson.bag and lesson.time
            entry = lesson.entry(lesson.time)
            old = spool.entry(lesson.identity)
            if not old:
                outcomes[NEW] += 1
                servers.update(lesson.good_servers())
            elif old.label == lesson.label:
                outcomes[KNOWN] += 1
                continue
            else:
                outcomes[RELABELLED] += 1
                entry = entry._replace(earlier=old.label)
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
