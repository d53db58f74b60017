"""One process, several accounts."""

import signal

import pytest
from helpers import configure, entry, eventually, learned, run
from samples import ACCOUNTS
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_two_maildirs_share_the_model(boxes, start):
    daemon = start("watch", *(box.root for box in boxes), boxes[0].root / ".")
    daemon.wait_for("watching", times=2)
    for box in boxes:
        box.put(SPAM)
        daemon.wait_for(f"{box.root}: moved")
    daemon.stop()
    run("undo")
    assert [box.where(SPAM) for box in boxes] == [[""], [""]]


def test_each_account_has_its_own_folders_model_and_cutoffs(boxes, home, start):
    private, work = boxes
    configure(ACCOUNTS.replace('"~/Home"', '"~/Home"\nspam_cutoff = 0.9999999999'))
    daemon = start("watch")
    daemon.wait_for("watching", times=2)
    private.put(SPAM)
    work.put(SPAM)
    daemon.wait_for("work: moved")
    work.drag(SPAM, "")
    daemon.wait_for("work: learned")
    daemon.stop()
    assert (work.root / ".Held").is_dir() and private.where(SPAM) == [""]
    assert (entry(SPAM), entry(SPAM, home / "work.db")) == (None, ("ham", "person"))
    assert learned("--account", "work")["ham"] == 221
    assert b"X-Spamnb: ham" in run("filter", "--account", "work", stdin=SPAM).stdout


@pytest.mark.parametrize("fault", ["missing", "model", "locked"])
def test_one_accounts_failure_never_stops_another(boxes, home, start, fault):
    private, work = boxes
    configure(ACCOUNTS)
    work.put(SPAM)
    rival = fault == "locked" and start("watch", work.root, "--config", "/dev/null", "--db", "x.db")
    broken = {"missing": work.root, "model": home / "work.db"}.get(fault)
    if broken:
        broken.rename(home / "aside")
    if fault == "model":
        broken.write_bytes(b"damaged" * 999)
    private.put(SPAM)
    assert "work: " in run("watch", "--once", status=1).err and private.where(SPAM) == [".Junk"]
    daemon = start("watch", until="home: watching")
    private.put(other := message("spam", 501))
    eventually(lambda: private.where(other) == [".Junk"])
    (home / "aside").replace(broken) if broken else rival.stop()
    work.put(other)
    daemon.wait_for("work: watching")
    work.put(late := message("spam", 502))
    eventually(lambda: work.where(late) == [".Held"])


def test_a_reload_starts_an_account_that_was_added(boxes, start):
    configure(ACCOUNTS.rpartition("[[accounts]]")[0])
    daemon = start("watch")
    configure(ACCOUNTS)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("work: watching")
    daemon.stop()
