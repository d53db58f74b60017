"""What users have stored opens whole. Never regenerate the fixtures: releases wrote them."""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager
from itertools import count

import numpy as np
import pytest
from helpers import ROOT, cells, run, teach
from hypothesis import given, settings
from hypothesis import strategies as st
from redis import Redis
from synthetic import message

from spamnb.errors import StoreError
from spamnb.model.admin.check import check
from spamnb.model.model import Model
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table, union
from spamnb.reading.document import Document
from spamnb.store import varints
from spamnb.store.cells import LAYERS, Cells
from spamnb.store.redis import buckets
from spamnb.store.vocabulary import Vocabulary
from spamnb.text.bag import Bag

FIXTURES = ROOT / "tests/fixtures"
INT64 = st.integers(-(2**63), 2**63 - 1)
LESSON = [message("spam", 999)]
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def restore(version, location):
    if "://" not in location:
        for suffix in ("-wal", "-shm"):
            if os.path.exists(location + suffix):
                os.remove(location + suffix)
        shutil.copy(FIXTURES / f"format-{version}.db", location)
        return
    with Redis.from_url(location) as server:
        server.flushall()
        dumps = json.loads((FIXTURES / f"format-{version}.redis.json").read_text())
        for key, dump in dumps.items():
            server.restore(key, 0, bytes.fromhex(dump))


def expected_of(version):
    return json.loads((FIXTURES / f"format-{version}.expected.json").read_text())


def score(model, version=1):
    bag = Bag.unpack(bytes.fromhex(expected_of(version)["bag"]))
    return model.judge([Document("", bag)])[0].score


def version_of(model):
    return json.loads(model.store.snapshot(NO_KEYS).summary)["format"]


def state(location):
    with Model(location) as model:
        assert not check(model, repair=False).faults
        return version_of(model), model.summary().learned(), cells(model), score(model)


@contextmanager
def at_each_step_of_the_store(action):
    def hook(frame, _event, _argument):
        if "spamnb/store/" in frame.f_code.co_filename:
            action()

    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(None)


def convert(location):
    # With so small a cache, SQLite writes to the disk long before it commits.
    with Model(location, small_cache=True) as model:
        teach(model, "spam", LESSON)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("is_export", [False, True])
def test_every_format_opens_whole(location, version, is_export):
    if is_export:
        run("import", "--db", location, FIXTURES / f"format-{version}.jsonl")
    else:
        restore(version, location)
    expected = expected_of(version)
    with Model(location) as model:
        assert not check(model, repair=False).faults
        assert model.summary().learned() == expected["messages"]
        assert len(list(model.all_entries())) == expected["entries"]
        assert score(model, version) == pytest.approx(expected["score"], abs=1e-9)
        assert sorted(entry.identity for entry in model.doubted()) == expected.get("doubted", [])
        assert dict(model.store.all_book_rows()).items() >= expected.get("book", {}).items()


def test_format_1_is_converted_by_its_first_writer_and_by_no_reader(location):
    restore(1, location)
    exported, before = run("export", "--db", location).stdout, state(location)
    for reader in ("status", "classify", "history"):
        run(reader, "--db", location, stdin=message("ham", 0))
    assert state(location) == before and before[0] == 1
    with Model(location) as model:
        entries = set(model.all_entries())
        teach(model, "spam", LESSON)
        teach(model, None, LESSON)
        assert entries < set(model.all_entries()) and any(entry.firm for entry in entries)
    assert state(location) == (3, *before[1:])
    assert run("import", "--db", location, stdin=exported).out.startswith("0 new, 20 kn")
    if "://" not in location:
        with closing(sqlite3.connect(location)) as connection:
            assert connection.execute("PRAGMA user_version").fetchone() == (3,)


def test_a_killed_conversion_leaves_a_whole_model(location):
    restore(1, location)
    before, steps = state(location), count()
    with at_each_step_of_the_store(steps.__next__):
        convert(location)
    after, total, outcomes = state(location), next(steps), []
    # The commit lies among the last few steps.
    for fatal in [*random.Random(0).sample(range(total), 10), *range(total - 60, total - 5, 6)]:
        restore(1, location)
        if not (child := os.fork()):
            left = count(fatal, -1)
            with at_each_step_of_the_store(lambda left=left: next(left) or os._exit(9)):
                convert(location)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        if "://" in location:  # rather than wait for it to lapse
            Redis.from_url(location).delete("spamnb:{default}:lock")
        outcomes.append(state(location))
    assert all(each in (before, after) for each in outcomes)
    assert before in outcomes and after in outcomes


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


@contextmanager
def room_for(size, location):
    if "://" in location:
        with Redis.from_url(location) as server:
            server.config_set("maxmemory", server.info()["used_memory"] + size)
            yield
            server.config_set("maxmemory", 0)
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_conversion_without_room_leaves_the_old_model(location):
    restore(1, location)
    before = state(location)
    with room_for(40_000, location), pytest.raises(StoreError, match=r"space|memory"):
        convert(location)
    assert state(location) == before
    convert(location)
    assert state(location)[0] == 3


@seeded
@given(st.lists(INT64))
def test_varints_come_back(numbers):
    assert varints.decoded(varints.encoded(np.array(numbers, np.int64))[0]).tolist() == numbers


@seeded
@given(st.lists(st.dictionaries(INT64, st.integers(1, 2**16 - 1)), min_size=1))
def test_packed_bags_come_back_byte_for_byte(counted):
    bags = [
        Bag(np.array(sorted(c), np.int64), np.array([c[k] for k in sorted(c)], np.uint16))
        for c in counted
    ]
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
