"""The server's upkeep of many models."""

import sys
from subprocess import Popen

from helpers import eventually

from spamnb import tuning
from spamnb.config import merged
from spamnb.model.summary import Summary
from spamnb.server import refits
from spamnb.service import upkeep as upkeeping

DB = "model.db"


def test_upkeep_waits_for_a_pause_in_the_lessons_but_not_for_ever(monkeypatch):
    started, clock, due = [], [0], Summary(is_fit_outdated=True)
    monkeypatch.setattr(upkeeping, "start_upkeep", lambda db, _keep: started.append((db, clock[0])))
    monkeypatch.setattr(refits.time, "monotonic", lambda: clock[0])
    waiting = refits.Refits(merged({}, {"db": DB}))
    waiting.note("not due", Summary())
    waiting.note("paused", due)
    for clock[0] in range(40):
        waiting.note("never pauses", due)
        waiting.start_next()
    assert started == [("paused", 2), ("never pauses", 31)]


def test_a_tilt_makes_upkeep_due_for_a_model_of_any_size():
    large = Summary(labels=["ham", "spam"], messages=[9000, 9000], changes=[0, 0], may_junk=True)
    assert upkeeping.to_keep(large, 50_000) is None
    large.tilt("ham", "spam", tuning.REFIT_TILT + 1)
    assert upkeeping.to_keep(large, 50_000) == 50_000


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


def test_upkeep_that_cannot_start_is_logged_and_follows_a_later_lesson(monkeypatch, caplog):
    def failing(_db, _keep):
        tried.append(clock[0])
        raise OSError("no more processes")

    tried, clock = [], [0]
    monkeypatch.setattr(upkeeping, "start_upkeep", failing)
    monkeypatch.setattr(refits.time, "monotonic", lambda: clock[0])
    waiting = refits.Refits(merged({}, {"db": DB}))
    for clock[0] in range(200):
        if clock[0] in (0, 10):
            waiting.note("redis://:secret@127.0.0.1:1", Summary(is_fit_outdated=True))
        waiting.start_next()
    assert tried == [2, 62]
    assert "redis://127.0.0.1:1?model=default could not start (no more processes)" in caplog.text
