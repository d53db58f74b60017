"""A Maildir or a model that changes under a running daemon, and the order of its writes."""

import os
import shutil
import subprocess

from helpers import SPAMNB, eventually, once, program, run
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_a_backup_restored_under_an_idle_daemon_is_whole(db, box, start, trained_once):
    daemon = start("watch", box.root)
    box.put(HAM, ".Junk", "S")
    daemon.wait_for("as spam")
    eventually(lambda: not os.path.exists(f"{db}-wal"))
    os.replace(shutil.copy(trained_once, "restored"), db)
    assert "280 messages" in run("check").out


def test_a_maildir_swapped_under_the_daemon_is_watched_and_locked(db, box, home, start):
    start("watch", box.root)
    shutil.copytree(box.root, home / "copy")
    box.root.rename(home / "old")
    (home / "copy").rename(box.root)
    for raw in (SPAM, message("spam", 501)):
        box.put(raw)
        eventually(lambda: box.where(raw) == [".Junk"], seconds=20)  # noqa: B023
    assert "already watching" in run("watch", box.root, status=1).err


def test_spam_delivered_just_after_the_model_was_deleted_is_sorted(lived_in, home, start):
    start("watch", lived_in.root)
    for path in (home / ".local/share/spamnb").glob("model.db*"):
        if path.is_file():
            path.unlink()
    lived_in.put(SPAM)
    eventually(lambda: lived_in.where(SPAM) == [".Junk"])


def test_the_intention_to_move_is_synced_before_the_rename(db, box, home):
    once(box)
    box.put(SPAM)
    calls = "trace=fsync,fdatasync,renameat2"
    watch = [SPAMNB, "watch", box.root, "--once"]
    subprocess.run([program("strace"), "-fyo", "calls", "-e", calls, *watch], check=True)
    before = (home / "calls").read_text().partition("renameat2(")[0].splitlines()
    assert ".journals/" in before[-2] and before[-2].rstrip("= 0").endswith("-wal>)")
