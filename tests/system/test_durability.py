"""`serve` acknowledges only what is on disk, and its own writing never costs a verdict."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from helpers import SPAMNB, entry, eventually, program
from served import Server, served
from site_soak import soak
from synthetic import message

from spamnb.model.model import Model

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_kills_among_scores_lessons_and_refits_lose_nothing(home):
    counts = soak(home, 3, clients=8, users=4, lessons_a_kill=30)
    assert counts["verdicts"] and counts["cut off"] and counts["acknowledged lessons"] > 60


def test_a_lesson_is_synced_before_it_is_acknowledged(db, start, home):
    calls = "trace=fsync,fdatasync,sendto"
    traced = (program("strace"), "-D", "-fy", "-o", "trace", "-e", calls, SPAMNB)
    options = "--socket", "spamnb.sock", "--allow-tell"
    server = Server(start("serve", *options, command=traced, until="listening").process, home, 0)
    for raw in (HAM, SPAM):  # the first also syncs because it creates the log
        server.teach("spam", raw, None)
    eventually(lambda: (home / "trace").read_text().count("DidSet") == 2)
    between_replies = (home / "trace").read_text().split("DidSet")[1]
    assert re.search(r"sync\(\d+<[^>]*model\.db", between_replies)


def test_a_lesson_for_a_locked_model_is_not_acknowledged_before_a_kill(db, home):
    with served(home, "--allow-tell") as server, Model(str(db)) as model, model.store.writing():
        told = ThreadPoolExecutor().submit(server.teach, "spam", HAM, None)
        assert [server.verdict(SPAM) for _ in range(20)] == ["spam"] * 20
        server.kill()
        assert told.exception() and entry(HAM) is None


def test_a_verdict_waits_out_a_lock_on_readers_and_holds_up_nobody(site, home):
    """SQLite keeps readers out for a moment, as when a model's last connection closes."""
    with served(home, "--users=users", "--site-db", site, "--allow-tell") as server:
        with Model("users/ann/model.db") as model:
            model.book.set_list("allow", ["friend@else.example"])
        with ThreadPoolExecutor() as clients:
            with closing(sqlite3.connect("users/ann/model.db")) as holder:
                holder.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
                asked = clients.submit(server.verdict, SPAM, "ann")
                assert [server.verdict(SPAM, "bob") for _ in range(20)] == ["spam"] * 20
                assert not asked.done()
            assert asked.result() == "spam"


def test_a_stop_lets_a_waiting_lesson_finish(db, home):
    with served(home, "--allow-tell") as server, ThreadPoolExecutor() as clients:
        with Model(str(db)) as model, model.store.writing():
            told = clients.submit(server.http, "POST", "/v1/learn?label=spam", HAM)
            assert [server.verdict(SPAM) for _ in range(20)] == ["spam"] * 20
            server.process.terminate()
        assert server.process.wait(30) == 0 and entry(HAM) == ("spam", "person")
        assert told.exception() or told.result().status in (200, 503)
        assert "Traceback" not in server.log and "internal error" not in server.log
