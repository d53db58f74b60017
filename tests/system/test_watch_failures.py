"""The daemon under kills, damage, full disks and signals."""

import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import configure, entry, eventually, learned, run
from soak import soak
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_sigkill_at_random_points_loses_nothing(home):
    assert soak(home, kills=5) > 1000


def test_a_kill_just_after_the_rename_is_known_as_our_own_move(db, box):
    script = (
        "import os; from spamnb.journal.journal import Journal; from spamnb.__main__ import main;"
        "Journal.follow_move = lambda *_: os._exit(9); main()"
    )
    box.put(SPAM)
    assert (
        subprocess.run([sys.executable, "-c", script, "watch", box.root, "--once"]).returncode == 9
    )
    assert box.where(SPAM) == [".Junk"] and "moved" in run("watch", box.root, "--once").err
    assert entry(SPAM) is None


def test_a_second_daemon_is_refused_even_with_another_model(db, box, start):
    start("watch", box.root)
    assert "already watching" in run("watch", box.root, "--db", "other.db", status=1).err


def test_mail_waits_for_a_damaged_model_to_be_restored(db, box, start, trained_once):
    db.write_bytes(b"damaged" * 999)
    box.put(SPAM)
    daemon = start("watch", box.root)
    assert "is damaged" in daemon.log and box.where(SPAM) == [""]
    shutil.copy(trained_once, "restored")
    os.replace("restored", db)
    eventually(lambda: box.where(SPAM) == [".Junk"])


def test_mail_is_sorted_while_another_process_writes_and_lessons_wait(db, box, start):
    box.put(HAM)
    daemon = start("watch", box.root)
    with closing(sqlite3.connect(db)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        box.drag(HAM, ".Junk")
        daemon.wait_for("kept for later")
        box.put(SPAM)
        eventually(lambda: box.where(SPAM) == [".Junk"])
    eventually(lambda: entry(HAM) == ("spam", "person"))


def test_a_deleted_junk_folder_is_made_again_only_when_needed(db, box, start):
    daemon = start("watch", box.root)
    shutil.rmtree(box.root / ".Junk")
    daemon.catch_up(box)
    assert not (box.root / ".Junk").exists()
    box.put(SPAM)
    eventually(lambda: box.where(SPAM) == [".Junk"])


def test_a_writer_that_skips_tmp_is_read_when_it_has_finished(db, box, start):
    start("watch", box.root)
    with open(box.root / "new/slow", "wb") as file:
        box.put(marker := message("spam", 501))
        eventually(lambda: box.count(".Junk") == 1)
        file.write(SPAM)
    eventually(lambda: box.where(SPAM) == box.where(marker) == [".Junk"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_an_overflow_of_the_event_queue_loses_nothing(db, box, start):
    daemon = start("watch", box.root)
    daemon.process.send_signal(signal.SIGSTOP)
    path = box.put(HAM)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 99):
        path = box.flag(path, "F" * (number % 2))
    box.put(SPAM)
    daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: box.where(SPAM) == [".Junk"])


def test_a_dead_observer_is_noticed(db, box, start):
    script = """
from spamnb.__main__ import main
from spamnb.mailbox.maildir.events import Hints
dispatch = Hints.dispatch
def die_once(*_):
    Hints.dispatch = dispatch
    raise SystemExit
Hints.dispatch = die_once
main()
"""
    box.folder(".Junk")
    daemon = start("watch", box.root, command=(sys.executable, "-c", script))
    box.put(SPAM)
    daemon.wait_for("observer has stopped")
    eventually(lambda: box.where(SPAM) == [".Junk"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_takes_no_more_writes_loses_nothing(db, box, start):
    """A file size limit fails each write as a full disk does, and needs no privilege."""
    box.put(HAM)
    daemon, unlimited = start("watch", box.root), resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4000, unlimited))
    box.drag(HAM, ".Junk")
    box.put(SPAM)
    daemon.wait_for("has space")
    assert box.where(SPAM) == [""]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: box.where(SPAM) == [".Junk"] and entry(HAM))
    daemon.stop()
    run("check")
    assert box.contents() == {HAM: 1, SPAM: 1} and learned() == {"ham": 220, "spam": 61}


def test_systemd_is_notified_and_sighup_reloads(db, box, start, home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(30)
        daemon = start(
            "watch",
            box.root,
            env=os.environ | {"NOTIFY_SOCKET": "notify", "WATCHDOG_USEC": "900000"},
        )
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    configure("nonsense = 1")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("the old config stays")
    configure('[folders]\njunk = "Held"')
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("watching", times=2)
    box.put(SPAM)
    eventually(lambda: box.where(SPAM) == [".Held"])
    daemon.stop()


def test_new_mail_is_sorted_though_every_timed_round_fails(db, box, home):
    script = (
        "from spamnb.daemon.sync import Syncer; from spamnb.__main__ import main;"
        "Syncer._tidy = lambda *_: open('failed', 'w').read();"
        "Syncer.seconds_to_wait = lambda _: 0; main()"
    )
    with subprocess.Popen([sys.executable, "-c", script, "watch", box.root], cwd=home) as daemon:
        try:
            eventually((home / "failed").exists)
            box.put(SPAM)
            eventually(lambda: box.where(SPAM) == [".Junk"])
        finally:
            daemon.terminate()
