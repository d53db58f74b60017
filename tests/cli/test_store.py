"""`check`, `export`, `import` and reading beside a writer, on both back ends."""

import gzip

import numpy as np
import pytest
from helpers import cells, documents, run, teach
from models import PROBES, fill, scores
from synthetic import message

from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.store import Commit
from spamnb.store.cells import Cells


def test_a_newer_tokenizer_replaces_the_bag(model, location):
    identity, [old, new] = "0" * 32, (d.bag for d in documents(["old words", "quite new words"]))
    model.teach([lessons.Lesson(identity, "ham", old, tokenizer=0)])
    assert "stale:      1" in run("status", "--db", location).out
    assert model.teach([lessons.Lesson(identity, "ham", new)]) == ["known"]
    assert sorted({cell[0] for cell in cells(model)}) == new.keys.tolist()


def test_a_reader_does_not_wait_for_a_writer(model, location):
    fill(model)
    with model.store.writing():
        assert b"X-Spamnb" in run("filter", "--db", location, stdin=PROBES[0]).stdout


@pytest.mark.parametrize("damage", ["cell", "garbage", "summary"])
def test_check_finds_damage_and_repair_mends_it(model, location, damage):
    fill(model)
    model.refit()
    before, key = cells(model), cells(model)[0][0]
    summary, histogram, _, _ = model.store.snapshot(np.array([key]), histogram=True)
    broken = (
        []
        if damage == "summary"
        else [Cells(np.array([key]), b"\0" if damage == "cell" else b"odd\0")]
    )
    with model.store.writing():
        model.store.commit(Commit(b"{" if damage == "summary" else summary, histogram, broken))
    assert "check --repair" in run("check", "--db", location, status=1).err
    run("check", "--repair", "--db", location)
    run("check", "--db", location)
    assert cells(model) == before


def test_a_damaged_bag_is_never_dropped_in_silence(model, location):
    fill(model, 2)
    victim = next(model.all_entries()).identity
    summary, histogram, _, _ = model.store.snapshot(np.array([1]), histogram=True)
    with model.store.writing():
        model.store.commit(Commit(summary, histogram, [], bags=[(victim, b"damaged")]))
    for command in (["refit"], ["forget", "--id", victim]):
        assert "check --repair" in run(*command, "--db", location, status=1).err
    salvage = run("export", "--db", location, status=1)
    assert "lacks 1 messages" in salvage.err
    assert run("import", "--db", "new.db", "-", stdin=salvage.stdout).out.startswith("5 new")


def test_import_names_the_cure(db):
    exported = run("export").stdout
    assert "unpack it" in run("import", "-", stdin=gzip.compress(exported), status=1).err
    run("expire", "--keep", "200")
    assert "a new --db" in run("import", "-", stdin=exported).err


def test_export_and_import_round_trip_either_way(model, location):
    fill(model)
    model.refit(alpha=0.2)
    teach(model, "spam", [message("ham", 77)], firm=True)
    teach(model, None, [message("ham", 1)])
    exported = run("export", "--db", location).stdout
    copy = location + ("?model=copy" if "://" in location else ".copy")
    run("import", "--db", "between.db", "-", stdin=exported)
    run("import", "--db", copy, "-", stdin=run("export", "--db", "between.db").stdout)
    with Model(copy) as other:
        assert scores(other) == scores(model)
    assert run("export", "--db", copy).stdout == exported
