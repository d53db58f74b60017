"""What users have stored opens whole. Never regenerate the fixtures: releases wrote them."""

import sqlite3
from contextlib import closing

import pytest
from helpers import run, teach
from releases import FIXTURES, LESSON, expected_of, restore, score, state, version_of
from synthetic import message

from spamnb.model.admin.check import check
from spamnb.model.model import Model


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


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_model_gains_the_index_of_its_firm_lessons(location, version):
    restore(version, location)
    with Model(location) as model:
        before = {label: model.store.latest_firm(label, 99) for label in model.summary().labels}
        ledger = set(model.all_entries())
        model.book.set_list("allow", ["x.example"])
        assert any(before.values()) and version_of(model) == 3
        assert {label: model.store.latest_firm(label, 99) for label in before} == before
        assert set(model.all_entries()) == ledger and not check(model, repair=False).faults
        assert score(model, version) == pytest.approx(expected_of(version)["score"], abs=1e-9)
