import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from helpers import run, teach
from neighbours import OWNER, client_for_owner, open_folder
from synthetic import message

from spamnb import Classifier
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


def test_a_model_restored_under_a_reader_is_noticed(db):
    with Classifier(db) as classifier, Classifier("other.db") as other:
        assert classifier.classify(message("spam", 99)).verdict == "spam"
        other.learn(message("ham", 0), "ham")
        other.close()
        shutil.move("other.db", db)
        assert classifier.classify(message("spam", 99)).verdict == "unsure"


def test_expiry_gives_the_space_back(db):
    before = db.stat().st_size
    with Model(str(db)) as reader:  # while one is open, SQLite keeps its log
        reader.summary()
        assert "needs 60 more ham" in run("expire", "--keep", "40").err
        assert os.path.getsize(db) + os.path.getsize(f"{db}-wal") < 0.7 * before


def test_a_user_who_may_only_read_a_model_scores_by_it_and_sees_it_change(db):
    with open_folder() as folder:
        command, shared = client_for_owner(folder, with_libraries=True), folder / "site"
        shared.mkdir()
        site = shutil.copy(db, shared / "site.db")
        as_reader = {"user": OWNER.pw_uid, "group": OWNER.pw_gid} if os.geteuid() == 0 else {}

        def verdict():
            modes = [(shared, 0o2550), *((path, 0o440) for path in shared.iterdir())]
            for path, mode in modes:
                os.chown(path, -1, OWNER.pw_gid)
                path.chmod(mode)
            done = subprocess.run(
                [command, "classify", "--site-db", site],
                input=message("spam", 500),
                capture_output=True,
                env={"HOME": str(folder / "nowhere")},
                cwd=folder,
                **as_reader,
            )
            for path, mode in modes:
                path.chmod(mode | 0o200)
            assert not done.stderr
            return done.stdout.split()[0]

        assert verdict() == b"spam"
        with Model(str(site)) as writer:  # while it is open, the lesson is only in the log
            teach(writer, "ham", [message("spam", 500)], firm=True)
            assert verdict() != b"spam"
        assert verdict() != b"spam" and os.listdir(shared) == ["site.db"]
