"""Each row of the daemon's table, both while it runs and while it is stopped."""

import gzip
import json
import os
import shutil
import time

import pytest
from helpers import Mailbox, configure, entry, eventually, learned, run
from synthetic import message

from spamnb.daemon.policy import RESCUE_SECONDS

SPAM, HAM = message("spam", 500), message("ham", 500)
MARK = b"X-Spamnb: spam; probability=0.9990\n"


def once(box, *options, status=0):
    return run("watch", box.root, "--once", *options, status=status).err


@pytest.fixture(params=["running", "stopped"])
def settle(request, db, box, start):
    """Return a function that waits until the daemon has dealt with all that happened."""
    for name in (".Junk", ".Trash", ".Archive", ".Work", ".Drafts", ".Receipts"):
        box.folder(name)
    configure(getattr(request.function, "config", ""))
    if request.param == "stopped":
        once(box)
        yield lambda: once(box)
        return
    daemon = start("watch", box.root)

    def settled():
        for _ in range(2):  # events come in order, and a batch ends before the next begins
            marker = box.put(b"\0 unreadable, so it is logged and nothing more")
            daemon.wait_for(marker.name)
            marker.unlink()
            time.sleep(RESCUE_SECONDS + 0.1)  # a rescue waits that long
        return daemon.log

    yield settled
    daemon.stop()


def configured(text):
    def decorate(test):
        test.config = text
        return test

    return decorate


def test_arrivals_are_sorted_unchanged_and_teach_nothing(box, settle):
    taken, read = message("spam", 501), message("spam", 502)
    box.put(SPAM)
    box.put(HAM)
    box.put(gzip.compress(taken), flags="")
    box.put(read, flags="S")
    before = box.contents()
    assert "moved" in settle()
    assert [box.where(raw) for raw in (SPAM, HAM, taken, read)] == [
        [".Junk"],
        [""],
        [".Junk"],
        [""],
    ]
    assert box.contents() >= before and learned() == {"ham": 220, "spam": 60}


def test_a_drag_into_junk_teaches_spam_as_a_correction(box, settle):
    box.put(HAM)
    settle()
    box.drag(HAM, ".Junk")
    assert "as spam (moved to Junk)" in settle()
    assert entry(HAM) == ("spam", "person") and run("classify", stdin=HAM).out.startswith("spam")


@pytest.mark.parametrize("folder", ["", ".Work"])
def test_a_rescue_teaches_ham_and_is_never_moved_again(box, settle, folder):
    box.put(SPAM)
    settle()
    box.drag(SPAM, folder, flags="")
    settle()
    assert entry(SPAM) == ("ham", "person")
    run("forget", stdin=SPAM)
    box.drag(SPAM, "", flags="")
    settle()
    assert box.where(SPAM) == [""]


def test_a_rescue_by_copy_and_expunge_waits_for_the_deletion(box, settle):
    box.put(SPAM)
    settle()
    [junked] = box.paths(SPAM)
    shutil.copy2(junked, box.root / "new/copy")
    settle()
    assert entry(SPAM) is None and box.where(SPAM) == ["", ".Junk"]
    box.flag(junked, "T")
    settle()
    assert entry(SPAM) == ("ham", "person")


def test_the_same_spam_delivered_again_is_junked_again(box, settle):
    box.put(SPAM)
    settle()
    box.put(SPAM)
    settle()
    eventually(lambda: box.where(SPAM) == [".Junk", ".Junk"])
    assert entry(SPAM) is None


def test_trash_drafts_and_deletions_teach_nothing(box, settle):
    deleted, drafted, flagged = (message("spam", n) for n in (501, 502, 503))
    box.put(SPAM)
    box.put(HAM)
    box.put(deleted)
    settle()
    box.drag(SPAM, ".Trash")
    box.drag(HAM, ".Trash")
    box.paths(deleted)[0].unlink()
    box.put(drafted, ".Drafts")
    box.put(flagged, flags="T")
    box.put(message("ham", 9999), ".Junk", "ST")
    settle()
    assert learned() == {"ham": 220, "spam": 60}
    assert [box.where(raw) for raw in (SPAM, drafted, flagged)] == [[".Trash"], [".Drafts"], [""]]


def test_answering_or_archiving_infers_ham_but_a_person_outranks_it(box, settle):
    archived, taught, kept = (message("ham", n) for n in (501, 502, 503))
    path, _, _, _ = box.put(HAM), box.put(archived), box.put(taught), box.put(kept, flags="S")
    settle()
    run("train", "--spam", stdin=taught)
    box.flag(path, "RS")
    box.drag(archived, ".Archive")
    box.drag(taught, ".Archive")
    settle()
    assert entry(HAM) == entry(archived) == ("ham", "inferred")
    assert entry(taught) == ("spam", "person") and entry(kept) is None


@configured("infer_after_days = 0.00001")
def test_mail_that_stays_is_inferred_after_some_time(box, settle):
    unread, filed = message("ham", 501), MARK + message("spam", 501)
    box.put(SPAM)
    box.put(HAM, flags="S")
    box.put(unread)
    box.put(filed, ".Junk")
    eventually(lambda: settle() and all(map(entry, (SPAM, HAM, filed))))
    assert entry(SPAM) == entry(filed) == ("spam", "inferred")
    assert entry(HAM) == ("ham", "inferred") and entry(unread) is None


def test_mail_that_a_rule_filed_teaches_nothing_yet(box, settle):
    box.put(MARK + SPAM, ".Junk")
    settle()
    assert entry(SPAM) is None


def test_marked_spam_rescued_to_new_while_stopped_stays_in_the_inbox(db, box):
    once(box)
    rescued, delivered = MARK + SPAM, MARK + message("spam", 501)
    filed = box.put(rescued, ".Junk")
    os.utime(filed, (time.time() - 600,) * 2)
    filed.rename(box.root / "new" / filed.name)
    box.put(delivered)
    for _ in range(2):
        once(box)
        assert (box.where(rescued), box.where(delivered)) == ([""], [".Junk"])


@configured("infer = false\ninfer_after_days = 0")
def test_inference_can_be_switched_off(box, settle):
    box.put(SPAM)
    box.put(HAM, flags="RS")
    box.put(message("ham", 501), ".Archive", "S")
    settle()
    assert learned() == {"ham": 220, "spam": 60}


@configured('[labels]\nreceipts = "Receipts"')
def test_more_labels_are_sorted_and_learned(box, settle):
    for number in range(30):
        box.put(message("receipts", number), flags="S")
    settle()
    for number in range(30):
        box.drag(message("receipts", number), ".Receipts")
    settle()
    run("refit")
    box.put(fresh := message("receipts", 500))
    settle()
    assert learned()["receipts"] == 30 and box.where(fresh) == [".Receipts"]
    box.drag(fresh, "")
    settle()
    assert entry(fresh) == ("ham", "person")


@configured('spam_cutoff = 0.999999999\nham_cutoff = 0.5\n[folders]\nunsure = "À voir"')
@pytest.mark.parametrize("settle", ["stopped"], indirect=True)
def test_unsure_mail_goes_to_its_folder_if_there_is_one(box, settle):
    box.put(SPAM)
    settle()
    assert box.where(SPAM) == [".&AMA- voir"]
    box.drag(SPAM, "")
    settle()
    assert entry(SPAM) == ("ham", "person")


def test_undo_returns_a_run_of_moves_for_good_and_teaches_nothing(box, settle):
    box.put(SPAM)
    box.put(other := message("spam", 501))
    settle()
    rows = [json.loads(line) for line in run("history", "--json").out.splitlines()]
    assert (rows[-1]["action"], rows[-1]["target"], rows[-1]["reason"]) == (
        "moved",
        "Junk",
        "scored spam",
    )
    box.flag(box.paths(other)[0], "")
    assert len(run("undo", "--dry-run").out.splitlines()) == box.count(".Junk") == 2
    run("undo")
    settle()
    assert box.where(SPAM) == box.where(other) == [""] and learned() == {"ham": 220, "spam": 60}


def test_a_bad_message_affects_only_itself_and_the_log_stays_one_line(box, settle):
    box.put(b"\x00\x00binary")
    os.mkfifo(box.root / "new/fifo")
    (box.root / "cur/dir").mkdir()
    hostile = SPAM.replace(b"Subject: ", b"Subject: =?utf-8?q?=1B[2J=0Aforged?= ")
    box.put(hostile, name=os.fsdecode(b"odd\xff\nname"))
    log = settle()
    assert box.where(hostile) == [".Junk"] and "stays where it is" in log
    assert "\x1b" not in log + run("history").out and "\nforged" not in log


@pytest.mark.parametrize(
    ("inbox", "junk", "trash", "kind"),
    [
        ("", ".Ind&AOk-sirables", ".INBOX.Corbeille", "Maildir++"),
        ("", "Spam", "Trash/2020", "fs layout"),
        ("INBOX", "[Gmail]/Spam", "[Gmail]/All Mail", "sibling"),
        ("Inbox", "[Gmail].Spam", "[Gmail].Bin", "sibling"),
    ],
)
def test_a_first_start_finds_the_layout_learns_and_sorts(home, inbox, junk, trash, kind):
    box, old = Mailbox(home / "Mail", inbox), message("spam", 501)
    for number in range(210):
        box.put(message("ham", number), flags="S")
    for number in range(60):
        box.put(message("spam", number), junk, "")
        box.put(message("spam", 100 + number), trash, "S")
    box.put(SPAM)
    box.put(HAM)
    box.put(old, flags="")
    names = sorted(home.rglob("*"))
    said = once(box, "--dry-run")
    assert kind in said and "would learn 210 ham, 60 spam" in said and said.count("would move") == 1
    assert sorted(home.rglob("*")) == names
    once(box)
    assert learned() == {"ham": 210, "spam": 60}
    assert [box.where(raw) for raw in (SPAM, HAM, old)] == [[junk], [inbox], [inbox]]
    once(box, "--sort-unread")
    assert box.where(old) == [junk]


def test_config_overrides_a_guess(db, box):
    configure('[folders]\njunk = "Held"\nkeep = ["Spam"]\nignore = ["Lists"]')
    box.put(SPAM)
    box.put(HAM, ".Spam", "S")
    box.put(message("ham", 501), ".Lists.dev", "S")
    once(box)
    assert box.where(SPAM) == [".Held"] and learned() == {"ham": 221, "spam": 60}


def test_forgotten_and_expired_mail_is_not_learned_again_but_a_new_model_is_taught(db, box):
    for number in range(500, 510):
        box.put(message("ham", number), flags="S")
    once(box)
    run("forget", stdin=HAM)
    run("expire", "--keep", "10")
    shutil.rmtree(f"{db}.journals")
    once(box)
    assert learned() == {"ham": 5, "spam": 5}
    db.unlink()
    once(box)
    assert learned() == {"ham": 10}


def test_the_daemon_keeps_the_model_within_its_bound(db, box):
    configure("max_messages = 500")
    for number in range(240):
        box.put(message("ham", 500 + number), [".A", ".B"][number % 2], "S")
    once(box)
    assert learned() == {"ham": 415, "spam": 60}


def test_a_move_keeps_flags_sizes_and_keywords_and_drops_uids(db, box):
    (box.root / "dovecot-keywords").write_text("0 $label1\n1 Private\n")
    (box.folder(".Junk") / "dovecot-keywords").write_text("0 NonJunk\n1 Other\n2 $label1\n")
    once(box)
    box.put(SPAM, flags="ab", name="1.host,S=9,W=10,U=7,FMD5=abc")
    once(box)
    assert [path.name for path in box.paths(SPAM)] == ["1.host,S=9,W=10:2,cd"]
    assert (box.root / ".Junk/dovecot-keywords").read_text().endswith("2 $label1\n3 Private\n")


def test_renaming_junk_rescues_nothing(box, settle):
    box.put(SPAM, ".Junk", "S")
    settle()
    (box.root / ".Junk").rename(box.root / ".Old")
    settle()
    settle()
    assert entry(SPAM) == ("spam", "folder")


def test_a_backup_restored_under_an_idle_daemon_is_whole(db, box, start, trained_once):
    daemon = start("watch", box.root)
    box.put(HAM, ".Junk", "S")
    daemon.wait_for("as spam")
    eventually(lambda: not os.path.exists(f"{db}-wal"))
    os.replace(shutil.copy(trained_once, "restored"), db)
    assert "280 messages" in run("check").out


def test_the_oldest_files_of_a_first_start_expire_first(box):
    for number in range(6):
        os.utime(box.put(message("ham", number), ["", ".Old"][number < 3], "S"), (9, 9 + number))
    once(box)
    run("expire", "--keep", "3")
    assert [entry(message("ham", number))[0] for number in range(6)] == [None] * 3 + ["ham"] * 3


def test_old_unread_mail_restored_from_trash_stays(db, box):
    os.utime(box.put(SPAM, ".Trash"), (9, 9))
    once(box)
    box.drag(SPAM, "", flags="")
    once(box)
    assert box.where(SPAM) == [""]
