"""A mail client may be waiting for `train` to learn one message."""

import fcntl
import os

import pytest
from helpers import eventually, run, teach
from overlapping import mails, surprising
from synthetic import message

from spamnb.model.model import Model


def test_one_lesson_leaves_a_large_models_refit_behind(db):
    def is_due():
        with Model(str(db)) as model:
            return model.summary().refit_is_due()

    with Model(str(db)) as model:
        teach(model, "ham", [f"note {number}" for number in range(1000)])
    held = os.open(db.parent, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)  # as by a refit that is under way
    run("train", "--spam", stdin=message("spam", 500))
    assert is_due()
    os.close(held)
    run("train", "--spam", stdin=message("spam", 501))
    eventually(lambda: not is_due())


@pytest.mark.parametrize("at_once", [1, 15])
def test_surprising_lessons_have_a_large_model_refitted_in_the_background(db, home, at_once):
    def summary():
        with Model(str(db)) as model:
            return model.summary()

    db.unlink()
    with Model(str(db)) as model:
        for label in ("ham", "spam"):
            teach(model, label, mails(label, 600))
        model.refit()
        teach(model, "spam", surprising("ham", "spam")[at_once:])
    paths = [home / f"{number}.txt" for number in range(at_once)]
    for path, raw in zip(paths, surprising("ham", "spam"), strict=False):
        path.write_bytes(raw)
    run("train", "--text", "--spam", *paths)
    eventually(lambda: not any(summary().changes) and not summary().is_tilted())
