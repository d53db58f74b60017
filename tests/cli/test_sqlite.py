"""The model's file: private, versioned, and never replaced when it is damaged."""

import os
import sqlite3
from contextlib import closing

import pytest
from helpers import run
from synthetic import message

from spamnb.model.model import Model


def test_the_model_is_private_and_versioned(home):
    run("train", "--db", "a/b/model.db", "--ham", stdin=message("ham", 0))
    modes = [(home / path).stat().st_mode & 0o777 for path in ("a", "a/b", "a/b/model.db")]
    assert modes == [0o700, 0o700, 0o600]
    with closing(sqlite3.connect("a/b/model.db")) as connection:
        query = "SELECT * FROM pragma_journal_mode, pragma_user_version"
        assert connection.execute(query).fetchone() == ("wal", 3)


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


def test_expiry_gives_the_space_back(db):
    before = db.stat().st_size
    with Model(str(db)) as reader:  # while one is open, SQLite keeps its log
        reader.summary()
        assert "needs 60 more ham" in run("expire", "--keep", "40").err
        assert os.path.getsize(db) + os.path.getsize(f"{db}-wal") < 0.7 * before
