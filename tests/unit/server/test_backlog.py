"""The server's lessons that wait for a busy model, and its upkeep of many models."""

import sys
from contextlib import contextmanager
from subprocess import Popen

import pytest
from helpers import entry, eventually, teach
from synthetic import message

from spamnb.config import merged
from spamnb.errors import Busy, StoreError
from spamnb.model.model import Model
from spamnb.model.summary import Summary
from spamnb.server import backlog
from spamnb.server import learner as teaching
from spamnb.server.metrics import Metrics
from spamnb.service import upkeep as upkeeping

DB, HAM = "model.db", message("ham", 500)


@pytest.fixture
def teacher():
    yield (made := teaching.Learner(merged({}, {"db": DB}), Metrics(int)))
    made.stop()


@contextmanager
def busy(db=DB):
    with Model(db) as model, model.store.writing():
        yield


def tell(teacher, label, raw=HAM, db=DB):
    accepted, stored = teacher.teach("ann", db, [raw], label, "TELL")
    accepted.result()
    return stored


def take_turn(teacher):
    teacher.maintain()
    teacher._maintenance.result()


def test_it_is_bounded_and_a_stop_stores_it(teacher, caplog):
    with busy():
        stored = tell(teacher, "ham")
        with pytest.raises(Busy, match="too many lessons"):
            texts = ["text"] * backlog.MOST_LESSONS
            teacher.teach("bob", DB, texts, "ham", "HTTP").accepted.result()
    teacher.stop()
    assert stored.result(0) == ["new"] and "cannot learn for user=bob" in caplog.text
    with pytest.raises(Busy, match="stopping"):
        tell(teacher, "ham")


def test_a_stop_logs_what_it_drops(teacher, caplog, monkeypatch):
    monkeypatch.setattr(teaching, "_TIMEOUT_AT_STOP_SECONDS", 0)
    with busy():
        tell(teacher, "ham")
        teacher.stop()
    assert "user=ann: its model was busy at the stop" in caplog.text


def test_a_waiting_lesson_does_not_undo_a_later_one(teacher):
    with busy():
        stored = tell(teacher, "spam")
    with Model(DB) as model:
        teach(model, "ham", [HAM], firm=True)
    take_turn(teacher)
    assert stored.result(0) == ["outranked"] and entry(HAM, DB) == ("ham", "person")


def test_a_waiting_forgetting_of_unknown_mail_leaves_nothing(teacher):
    tell(teacher, "spam", message("spam", 1))
    with busy():
        stored = tell(teacher, None)
    take_turn(teacher)
    with Model(DB) as model:
        assert stored.result(0) == ["unknown"] and len(list(model.all_entries())) == 1


def test_it_outlasts_an_outage_but_not_for_ever(teacher, caplog):
    def fail(*_):
        raise StoreError("out of reach")

    with busy():
        first, second = tell(teacher, "ham"), tell(teacher, "spam", message("spam", 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "teach", fail)
        take_turn(teacher)
        assert not first.done() and not caplog.text
    eventually(lambda: take_turn(teacher) or second.done())
    assert first.result(0) == second.result(0) == ["new"]
    with busy(), pytest.MonkeyPatch.context() as patch:
        stored = tell(teacher, "spam")
        patch.setattr(backlog, "LONGEST_WAIT_SECONDS", 0)
        take_turn(teacher)
    assert isinstance(stored.exception(0), Busy) and "cannot learn for user=ann" in caplog.text


def test_models_take_turns_and_leave_some_to_new_lessons(teacher, monkeypatch):
    def slowly(model, batch):
        clock[0] += 1
        return plainly(model, batch)

    with busy("a.db"), busy("b.db"):
        stored = [tell(teacher, "ham", message("ham", n), f"{m}.db") for m in "ab" for n in (1, 2)]
    clock, plainly = [0], Model.teach
    monkeypatch.setattr(Model, "teach", slowly)
    monkeypatch.setattr(teaching.time, "monotonic", lambda: clock[0])
    for expected in ([True, False, False, False], [True, False, True, False]):
        take_turn(teacher)
        assert [each.done() for each in stored] == expected


def test_a_failed_upkeep_puts_off_only_that_models(monkeypatch):
    def failing(db, _keep):
        started.append(db)
        return Popen([sys.executable, "-c", "raise SystemExit(1)"])

    started, upkeep = [], upkeeping.Upkeep(merged({}, {"db": DB}))
    monkeypatch.setattr(upkeeping, "start_upkeep", failing)
    monkeypatch.setattr(upkeeping, "to_keep", lambda *_: 100)
    for db in ("damaged", "damaged", "other"):
        upkeep.start_if_due(Summary(), db)
        eventually(lambda: not upkeep.is_running())
    assert started == ["damaged", "other"]
