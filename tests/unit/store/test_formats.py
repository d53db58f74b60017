"""The encodings of a stored model, and a reader beside a conversion."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from releases import at_each_step_of_the_store, convert, restore, score

from spamnb.model.model import Model
from spamnb.model.summary import Summary
from spamnb.model.table import Table, union
from spamnb.store import varints
from spamnb.store.cells import LAYERS, Cells
from spamnb.store.redis import buckets
from spamnb.store.vocabulary import Vocabulary
from spamnb.text.bag import Bag

INT64 = st.integers(-(2**63), 2**63 - 1)
REPEATS_AND_ZONE = st.tuples(st.integers(1, 2**16 - 1), st.integers(0, 2))
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def test_a_reader_beside_a_conversion_sees_one_model_or_the_other(location):
    restore(1, location)
    chance = random.Random(0)
    with Model(location) as reader:
        seen = [score(reader)]
        with at_each_step_of_the_store(
            lambda: chance.random() < 0.01 and seen.append(score(reader))
        ):
            convert(location)
        seen.append(score(reader))
    assert len(seen) > 5 and set(seen) == {seen[0], seen[-1]} and seen[0] != seen[-1]


@seeded
@given(st.lists(INT64))
def test_varints_come_back(numbers):
    assert varints.decoded(varints.encoded(np.array(numbers, np.int64))[0]).tolist() == numbers


@seeded
@given(st.lists(st.dictionaries(INT64, REPEATS_AND_ZONE), min_size=1))
def test_packed_bags_come_back_byte_for_byte(counted):
    bags = []
    for tokens in counted:
        repeats, zones = np.array([tokens[key] for key in sorted(tokens)], int).reshape(-1, 2).T
        keys = np.array(sorted(tokens), np.int64)
        bags.append(Bag(keys, repeats.astype(np.uint16), zones.astype(np.uint8)))
        assert (
            Bag.is_whole(bags[-1].pack())
            and Bag.unpack(bags[-1].pack()).zones.tolist() == zones.tolist()
        )
    table = Table(Summary(), union(bag.keys for bag in bags))
    vocabulary = Vocabulary.of(table.keys)
    stored = vocabulary.packed(bags, table.batch(bags))
    assert list(map(vocabulary.loose, stored)) == [bag.pack() for bag in bags]


@seeded
@given(st.dictionaries(INT64, st.lists(st.just(0) | INT64, min_size=12, max_size=12), min_size=1))
def test_counts_come_back_from_buckets(rows):
    table = Table(Summary(labels=["ham", "spam"]), np.array(sorted(rows), np.int64))
    counts = np.array([rows[key] for key in sorted(rows)], np.int64).T.reshape(LAYERS, 2, -1)
    stored = {}
    for written in (np.ones_like(counts), counts):
        for field, start, row in buckets.changes(Cells.of(table.keys, written)):
            stored[field] = buckets.updated(stored.get(field, b""), start, row)
    table.fill(buckets.cells_in(stored, "here"))
    assert (table.counts == counts).all()
