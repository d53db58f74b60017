"""A mail client may be waiting for a lesson, so a large model is refitted in the background."""

import fcntl
import os
import threading

import pytest
from helpers import eventually, run, short, teach
from overlapping import mails, surprising
from synthetic import message

from spamnb.journal.journal import folder_for
from spamnb.model.model import Model


def locked_as_by_a_refit(db):
    os.makedirs(folder_for(str(db)), exist_ok=True)
    held = os.open(folder_for(str(db)), os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    return held


def summary_of(db):
    with Model(str(db)) as model:
        return model.summary()


def test_one_lesson_leaves_a_large_models_refit_behind(db):
    with Model(str(db)) as model:
        teach(model, "ham", [f"note {number}" for number in range(1000)])
    held = locked_as_by_a_refit(db)
    run("train", "--spam", stdin=message("spam", 500))
    assert summary_of(db).refit_is_due()
    os.close(held)
    run("train", "--spam", stdin=message("spam", 501))
    eventually(lambda: not summary_of(db).refit_is_due())


@pytest.fixture
def tilted(db):
    """A large model that has just had a run of surprising lessons."""
    db.unlink()
    with Model(str(db)) as model:
        for label in ("ham", "spam"):
            teach(model, label, mails(label, 600))
        teach(model, "ham", [message("ham", 500)])
        model.refit()
        teach(model, "spam", surprising("ham", "spam"))
    return db


def test_status_asks_for_the_refit_of_a_tilted_model(tilted):
    assert "run spamnb refit" in run("status").out
    run("refit")
    assert "run spamnb refit" not in run("status").out


@pytest.mark.parametrize("command", ["train", "forget", "mark", "undo"])
def test_a_lesson_has_a_tilted_model_refitted_though_another_in_its_folder_is(tilted, command):
    others = locked_as_by_a_refit(tilted.with_name("other.db"))
    held = locked_as_by_a_refit(tilted)
    raw = message("spam", 500)
    run("train", "--spam", stdin=raw)
    os.close(held)
    assert summary_of(tilted).is_tilted()
    arguments = {"train": ["--ham"], "mark": ["ham", short(raw)]}.get(command, [])
    run(command, *arguments, stdin=raw)
    eventually(lambda: not summary_of(tilted).is_tilted())
    os.close(others)


def test_remove_waits_for_a_refit_that_would_make_the_model_again(db):
    held = locked_as_by_a_refit(db)

    def end_refit():
        db.touch()
        os.close(held)

    refit = threading.Timer(1, end_refit)
    refit.start()
    run("remove", "--everything", "--yes")
    refit.join()
    assert not db.exists()
