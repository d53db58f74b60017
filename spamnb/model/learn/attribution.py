"""Work out whose mail each lesson is about, before it is taught."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from spamnb.labels import INFERRED, SPAM
from spamnb.model.address_book import AddressBook
from spamnb.model.learn.lessons import Lesson
from spamnb.model.table import MESSAGES, Table
from spamnb.senders import signs
from spamnb.senders.facts import short_hash
from spamnb.senders.imitation import Known
from spamnb.senders.reputation import Reputation, imitators_of
from spamnb.store import Store
from spamnb.text.bag import TEXT, Bag


class Attribution:
    """Completes lessons. On leaving its `with`, it files the senders who have become familiar."""

    def __init__(self, store: Store, trusted: str | None, *, is_empty: bool = False) -> None:
        """If the model `is_empty`, nothing is looked up, which speeds a first training."""
        self._is_empty = is_empty
        self._store = store
        self._book = AddressBook(store)
        self._trusted = trusted
        self._good: dict[Known, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not error:
            self._book.note_good_senders(self._good)

    def complete(self, batch: Sequence[Lesson]) -> list[Lesson]:
        """Give lessons their signs and senders."""
        reputations = self._book.reputations(
            [lesson.facts for lesson in batch],
            self._trusted,
            fetched={} if self._is_empty else None,
            finds_imitations=not self._is_empty and any(each.label == SPAM for each in batch),
        )
        return list(map(self._completed, batch, reputations))

    def _completed(self, lesson: Lesson, reputation: Reputation) -> Lesson:
        if not lesson.facts:
            return lesson
        sender = reputation.sender
        if lesson.label != SPAM and sender:
            self._good[Known(lesson.facts.name, sender)] = None
        elif lesson.label == SPAM and reputation.imitated:
            sender = imitators_of(reputation.imitated)
            lesson = lesson._replace(bag=lesson.bag and self._imitators_part(lesson.bag))
        # Or one wrong verdict, left in Junk, would count against all that its sender sends later.
        is_only_a_verdict = lesson.label == SPAM and lesson.source == INFERRED
        origin = "" if is_only_a_verdict else reputation.origin
        return lesson._replace(
            sender=sender and short_hash(sender),
            origin=origin and short_hash(origin),
            signs=signs.pack(set(reputation.signs).difference(signs.OF_THE_PAST)),
        )

    def _imitators_part(self, bag: Bag) -> Bag:
        """Drop what an imitation may have copied: tokens of good mail, and words of no spam."""
        table = Table.load(self._store, bag.keys)
        is_spam = np.array([label == SPAM for label in table.summary.labels], bool)
        in_spam = table.counts[MESSAGES, is_spam].any(axis=0)
        in_good_mail = table.counts[MESSAGES, ~is_spam].any(axis=0)
        is_its_own = ~in_good_mail & (in_spam | (bag.zones != TEXT))
        return Bag(bag.keys[is_its_own], bag.repeats[is_its_own], bag.zones[is_its_own])
