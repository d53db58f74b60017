"""One process, several accounts."""

import shutil
import signal

import pytest
from helpers import Mailbox, configure, entry, eventually, learned, run
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)
ACCOUNTS = """
[[accounts]]
name = "home"
maildir = "~/Home"

[[accounts]]
name = "work"
maildir = "~/Work"
db = "~/work.db"
folders = { junk = "Held" }
"""


@pytest.fixture
def boxes(db, home):
    shutil.copy(db, home / "work.db")
    return Mailbox(home / "Home"), Mailbox(home / "Work")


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


@pytest.mark.parametrize("name", ["work", "Work"], ids=["by name", "by path"])
def test_one_account_can_be_watched_alone(boxes, name):
    configure(ACCOUNTS)
    for box in boxes:
        box.put(SPAM)
    run("watch", name, "--once")
    assert [box.where(SPAM) for box in boxes] == [[""], [".Held"]]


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


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("", "[[accounts]]"),
        ('[accounts]\nmaildir = "x"', "double brackets"),
        ('[[accounts]]\nname = "a"', "maildir ="),
        ('[[accounts]]\nmaildri = "x"', "did you mean maildir"),
        ('maildir = "x"', "below a line [[accounts]]"),
        ('[[accounts]]\nmaildir = "x"\n[[accounts]]\nmaildir = "x"', "same name"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_a_mistake_in_the_accounts_names_its_cure(text, cure):
    configure(text)
    assert cure in run("watch", status=1).err


def test_one_unit_serves_all_accounts_and_is_never_overwritten_unasked(boxes, home):
    unit = home / ".config/systemd/user/spamnb.service"
    for _ in range(2):
        run("unit", "--install", "--maildir", "Home")
    assert "--force" in run("unit", "--install", "--maildir", "Work", status=1).err
    assert f"watch {home}/Home\n" in unit.read_text()
    run("unit", "--install", "--force", "--maildir", "Home", "--maildir", "Work")
    assert f"watch {home}/Home {home}/Work\n" in unit.read_text()
    configure(ACCOUNTS)
    assert " watch\n" in run("unit").out
