"""A mail client may be waiting for `train` to learn one message."""

import fcntl
import os

from helpers import eventually, run, teach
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
