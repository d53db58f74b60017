import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import ROOT, run, teach
from synthetic import message

from spamnb import Classifier
from spamnb.model.handle import Model
from spamnb.text.bag import Bag
from spamnb.text.document import Document

FIXTURES = ROOT / "tests/fixtures"


def test_the_model_is_private_and_versioned(home):
    run("train", "--db", "a/b/model.db", "--ham", stdin=message("ham", 0))
    modes = [(home / path).stat().st_mode & 0o777 for path in ("a", "a/b", "a/b/model.db")]
    assert modes == [0o700, 0o700, 0o600]
    with closing(sqlite3.connect("a/b/model.db")) as connection:
        query = "SELECT * FROM pragma_journal_mode, pragma_user_version"
        assert connection.execute(query).fetchone() == ("wal", 2)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda raw: b"not a database at all" * 99, "damaged"),
        (lambda raw: raw[:5000], "damaged"),
        (lambda raw: b"x", "not a spamnb model"),
        (lambda raw: raw[:63] + b"\x09" + raw[64:], "upgrade spamnb"),
        (lambda raw: raw[:68] + b"else" + raw[72:], "not a spamnb model"),
    ],
)
def test_a_damaged_or_newer_file_is_named_and_never_replaced(db, spoil, cause):
    db.write_bytes(spoilt := spoil(db.read_bytes()))
    for command in (["train", "--ham"], ["classify"], ["status"], ["check", "--repair"]):
        assert cause in run(*command, stdin=message("ham", 0), status=1).err
    assert db.read_bytes() == spoilt


def test_reading_creates_no_model(home):
    assert "spamnb train" in run("classify", stdin=message("ham", 0), status=1).err
    assert "80 more ham and 10 more spam" in run("status").out
    assert not list(home.iterdir())


def test_a_model_restored_under_a_reader_is_noticed(db):
    with Classifier(db) as classifier, Classifier("other.db") as other:
        assert classifier.classify(message("spam", 99)).verdict == "spam"
        other.learn(message("ham", 0), "ham")
        other.close()
        shutil.move("other.db", db)
        assert classifier.classify(message("spam", 99)).verdict == "unsure"


@pytest.mark.parametrize("form", ["db", "jsonl"])
def test_format_1_opens_whole(form):
    """Never regenerate these files: they stand for what users stored with the first release."""
    if form == "db":
        shutil.copy(FIXTURES / "format-1.db", "old.db")
    else:
        run("import", "--db", "old.db", FIXTURES / "format-1.jsonl")
    run("check", "--db", "old.db")
    expected = json.loads((FIXTURES / "format-1.expected.json").read_text())
    with Model("old.db") as model:
        assert model.summary().learned() == expected["messages"]
        assert len(list(model.all_entries())) == expected["entries"]
        [judgement] = model.judge([Document("", Bag.unpack(bytes.fromhex(expected["bag"])))])
    assert judgement.score == pytest.approx(expected["score"], abs=1e-9)


def test_format_1_is_converted_by_its_first_writer_and_by_no_reader():
    def version():
        with closing(sqlite3.connect("old.db")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    shutil.copy(FIXTURES / "format-1.db", "old.db")
    exported = run("export", "--db", "old.db").out
    for reader in ("status", "check", "classify", "history"):
        run(reader, "--db", "old.db", stdin=message("ham", 0))
    assert version() == 1
    with Model("old.db") as model:
        before = sorted(model.all_entries())
        teach(model, "ham", [message("ham", 999)])
        assert set(before) < set(model.all_entries()) and not model.check(repair=False).faults
    assert version() == 2 and any(entry.firm for entry in before)
    assert run("import", "--db", "old.db", stdin=exported.encode()).out.startswith("0 new, 20 kn")
