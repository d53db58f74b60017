"""Mailboxes as people really keep them, and as backups and other programs leave them."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from helpers import ROOT, Mailbox, configure, entry, learned, once, run
from samples import fill
from synthetic import message

from spamnb.journal import journal, queries
from spamnb.model.admin.check import check
from spamnb.model.model import Model
from spamnb.reading.message import identity_of

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_a_first_start_says_what_it_found_doubts_and_expects(lived_in, home):
    old = fill(lived_in, "spam", range(100, 112), "")
    fill(lived_in, "ham", range(200, 230), ".Work")
    for said in (once(lived_in, "--dry-run"), once(lived_in)):
        for line in ("60 spam found in Junk", "212 ham found in INBOX", "30 ham found in Work"):
            assert line in said
        assert "12 labels are doubted and set aside: 12 in INBOX" in said
        assert all(identity_of(raw)[:12] in said for raw in old)
        assert "of spam caught (" in said and "0 of 242 good messages junked" in said
    rows = [json.loads(line) for line in run("review", "--json").out.splitlines()]
    assert {row["id"] for row in rows} == set(map(identity_of, old))
    assert all(r["folder"] == "INBOX" and "@" in r["sender"] and r["subject"] for r in rows)
    [path] = (home / ".local/share/spamnb").glob("*.journals/*.db")
    with closing(sqlite3.connect(path)) as migrated, migrated:
        migrated.execute("UPDATE messages SET sender = '', subject = ''")
    assert [json.loads(line) for line in run("review", "--json").out.splitlines()] == rows
    lived_in.drag(old[0], ".Junk")
    once(lived_in)
    assert len(run("review").out.splitlines()) == 11


def test_folders_of_spam_are_left_out_by_name_or_by_their_mail(lived_in):
    names = ["Old spam", "Phishing", "Quarantine", "Unwanted", "Blocked", "Spambox", "Bulk", "Misc"]
    for number, name in enumerate(names):
        fill(lived_in, "spam", range(1000 + 20 * number, 1020 + 20 * number), f".{name}")
    fill(lived_in, "ham", range(200, 220), ".spamassassin-users")
    assert "Misc scores as 100% spam, so it is left out" in once(lived_in)
    assert "folder Misc: left out" in once(lived_in) and learned() == {"ham": 220, "spam": 60}
    configure('[folders]\nkeep = ["Misc"]')
    once(lived_in)
    assert learned() == {"ham": 240, "spam": 60}


def test_ignoring_a_folder_withdraws_its_weak_lessons_until_it_is_kept_again(db, box):
    firm, twice, *_ = fill(box, "ham", range(500, 505), ".Stuff")
    box.put(twice, "", "S")
    once(box)
    run("train", "--ham", stdin=firm)
    configure('[folders]\nignore = ["Stuff"]')
    assert "withdrew 3 lessons" in once(box) and learned()["ham"] == 222
    configure('[folders]\njunk = ["Junk", "Stuff"]')
    once(box)
    assert learned() == {"ham": 222, "spam": 63}
    run("check")


def test_unread_mail_that_a_rule_filed_teaches_nothing_and_can_be_sorted(db, box):
    configure('[folders]\nsort = ["Lists"]')
    box.put(early := message("spam", 501), ".Lists.dev")
    box.put(archived := message("spam", 502), ".Archive")
    once(box)
    box.put(SPAM, ".Lists.dev")
    box.put(HAM, ".Lists.dev")
    once(box)
    assert box.where(early) == box.where(SPAM) == [".Junk"] and box.where(archived) == [".Archive"]
    assert box.where(HAM) == [".Lists.dev"] and learned() == {"ham": 220, "spam": 60}
    assert "to Lists.dev" in run("undo", identity_of(SPAM)[:8]).out
    once(box)
    assert box.where(SPAM) == [".Lists.dev"] and entry(SPAM) is None


def test_a_folder_that_is_to_be_sorted_from_now_on_gives_up_its_old_spam(db, box):
    box.put(SPAM, ".Work")
    once(box)
    configure('[folders]\nsort = ["Work"]')
    once(box, "--sort-unread")
    assert box.where(SPAM) == [".Junk"]


def test_mail_both_in_junk_and_kept_is_good_whichever_is_older(db, box):
    box.put(HAM, ".Junk", "S")
    os.utime(box.put(HAM, "", "S"), (9, 9))
    once(box)
    assert entry(HAM) == ("ham", "folder")


def test_keywords_are_weak_lessons(db, box):
    (box.root / "dovecot-keywords").write_text("0 $Junk\n1 NonJunk\n")
    box.put(tagged := message("spam", 501), flags="Sa")
    path = box.put(HAM, flags="S")
    once(box)
    box.flag(path, "Sa")
    assert "as spam (tagged in INBOX)" in once(box)
    assert (entry(tagged), entry(HAM)) == (None, ("spam", "folder"))


def test_a_young_model_moves_no_good_mail_to_a_label(box):
    configure('[labels]\nreceipts = "Receipts"')
    fill(box, "receipts", range(3), ".Receipts")
    fill(box, "ham", range(1), "")
    new = fill(box, "receipts", [500], "", None) + fill(box, "ham", range(500, 510), "", None)
    once(box)
    assert all(box.where(raw) == [""] for raw in new)


def test_a_near_copy_of_the_first_spam_junked_follows_it(box):
    box.put(SPAM)
    once(box)
    box.drag(SPAM, ".Junk")
    box.put(copy := SPAM.replace(b"<500@", b"<77@") + b"Reference qzx\n")
    box.put(HAM)
    once(box)
    assert (box.where(copy), box.where(HAM)) == ([".Junk"], [""])


@pytest.mark.parametrize("how", ["whole", "in place"])
def test_a_restored_backup_teaches_nothing(db, box, home, how):
    once(box)
    spam = fill(box, "spam", range(500, 503), "", None)
    subprocess.run(["cp", "-a", box.root, home / "backup"], check=True)
    once(box)
    for path in [box.root] if how == "whole" else (box.root / ".Junk/new").iterdir():
        shutil.rmtree(path) if how == "whole" else path.unlink()
    subprocess.run(["cp", "-aT", home / "backup", box.root], check=True)
    once(box)
    assert learned() == {"ham": 220, "spam": 60} and box.count("") == len(spam)


def test_renaming_junk_and_copying_the_maildir_relabels_nothing(lived_in, home):
    once(lived_in)
    (lived_in.root / ".Junk").rename(lived_in.root / ".Old2025")
    once(lived_in)
    subprocess.run(["cp", "-a", lived_in.root, home / "copy"], check=True)
    shutil.rmtree(lived_in.root)
    (home / "copy").rename(lived_in.root)
    configure("infer_after_days = 0")
    once(lived_in)
    assert learned() == {"ham": 200, "spam": 60}


def test_a_folder_made_after_junk_was_deleted_is_a_new_one(db, box):
    once(box)
    shutil.rmtree(box.root / ".Junk")
    box.put(HAM, ".Work", "RS")
    once(box)
    assert entry(HAM)[0] == "ham"


def test_spam_delivered_again_after_junk_was_emptied_is_junked(db, box):
    box.put(SPAM)
    once(box)
    box.paths(SPAM)[0].unlink()
    box.put(SPAM)
    once(box)
    assert (box.where(SPAM), entry(SPAM)) == ([".Junk"], None)


def test_undo_follows_the_order_of_events_and_not_the_clock(db, box, home):
    (home / "sitecustomize.py").write_text(
        "import time\nnow = time.time\ntime.time = lambda: now() + 86400"
    )
    box.put(SPAM)
    run("watch", box.root, "--once", env=os.environ | {"PYTHONPATH": str(home)})
    box.put(later := message("spam", 501))
    once(box)
    run("undo")
    assert (box.where(SPAM), box.where(later)) == ([".Junk"], [""])


def test_undoing_a_lesson_restores_the_earlier_label(db, box):
    box.put(HAM, flags="S")
    once(box)
    box.drag(HAM, ".Junk")
    once(box)
    assert "so it is ham again" in run("undo").out
    once(box)
    assert entry(HAM)[0] == "ham"
    run("check")


def test_a_semicolon_before_the_flags_is_read_and_kept(db, home):
    box = Mailbox(home / "Mail", "INBOX")
    once(box)
    (box.root / "INBOX/cur/1.host,U=1;2,S").write_bytes(message("spam", 501))
    (box.root / "INBOX/cur/2.host,U=2;2,F").write_bytes(message("spam", 502))
    (box.root / "INBOX/new/3.host,U=3;2,").write_bytes(SPAM)
    once(box)
    assert os.listdir(box.root / "Junk/new") == ["3.host;2,"] and box.count("INBOX") == 2


def test_the_log_names_the_folder_that_mail_was_archived_in(db, box):
    box.folder(".Archive")
    once(box)
    fresh = box.put(other := message("ham", 501))
    once(box)
    os.link(fresh, box.root / ".Archive/cur/copy:2,S")  # as IMAP does, before it deletes
    assert "(archived in Archive)" in once(box) and entry(other)


def install_journal(fixture, files, db, box, *, named_by):
    for path, (label, number, mtime) in files.items():
        box.folder(os.path.dirname(os.path.dirname(path)))
        (box.root / path).write_bytes(message(label, number))
        os.utime(box.root / path, (mtime, mtime))
    path = journal.path_for(str(db), str(box.root))
    os.makedirs(os.path.dirname(path))
    shutil.copy(ROOT / "tests/fixtures" / fixture, path)
    with Model(str(db)) as model, closing(sqlite3.connect(path)) as old, old:
        for name, value in ((named_by, str(box.root)), ("model", model.name())):
            old.execute("UPDATE meta SET value = ? WHERE name = ?", [value.encode(), name])
    return path


def named_history():
    rows = map(json.loads, run("history", "--json", "--limit", "0").out.splitlines())
    names = ("id", "action", "target", "reason", "subject")
    return [[row[name] for name in names] for row in rows if row["subject"]]


def test_a_journal_of_format_1_keeps_its_pins_history_and_waiting_lessons(db, box):
    """Never regenerate the fixture: the first release wrote it."""
    expected = json.loads((ROOT / "tests/fixtures/format-1.journal.json").read_text())
    path = install_journal("format-1.journal.db", expected["files"], db, box, named_by="root")
    # Version 1 knew no keywords, so one that was there all along must not pass for a new one.
    (box.root / ".Junk/dovecot-keywords").write_text("0 NonJunk\n")
    box.flag(box.paths(SPAM)[0], "a")
    assert named_history() == expected["history"]
    with closing(sqlite3.connect(path)) as unchanged:
        assert unchanged.execute("PRAGMA user_version").fetchone() == (1,)
    once(box, "--sort-unread")
    *earlier, latest = named_history()
    assert earlier == expected["history"] and latest[2:4] == ["spam", "moved to Junk"]
    assert entry(message("ham", 502)) == ("spam", "person")
    assert box.where(message("spam", 501)) == box.where(message("spam", 502)) == [""]
    run("undo", identity_of(SPAM)[:12])
    assert box.where(SPAM) == [""]


def test_a_journal_of_format_2_keeps_its_pins_and_history(db, box):
    """Never regenerate the fixture."""
    expected = json.loads((ROOT / "tests/fixtures/format-2.journal.json").read_text())
    path = install_journal("format-2.journal.db", expected["files"], db, box, named_by="mailbox")
    assert named_history() == expected["history"]
    with closing(journal.Journal.for_reading(path)) as old:
        assert queries.outcomes(old, 0, 1e12, []) == {"caught": 1, "rescued": 1, "good": 1}
        assert len(queries.events(old, "ACT NOW", "", None, 9)) == 2
    run("undo", identity_of(SPAM)[:12])
    once(box, "--sort-unread")
    assert box.where(SPAM) == box.where(message("spam", 501)) == [""]


def test_a_long_first_start_shows_progress_and_resumes_where_it_stopped(box):
    fill(box, "ham", range(1100), "")
    script = (
        "import os; from spamnb.daemon import initial_scan; from spamnb.__main__ import main;"
        "initial_scan._PROGRESS_SECONDS = 0; say = initial_scan.log.info;"
        "initial_scan.log.info = lambda *a: (say(*a), a[2:3] == (1000,) and os._exit(9)); main()"
    )
    killed = subprocess.run(
        [sys.executable, "-c", script, "watch", box.root, "--once"], capture_output=True, text=True
    )
    assert "reading INBOX: 500 of 1100 messages" in killed.stderr and learned() == {"ham": 1000}
    assert "learned 100 ham" in once(box)


def test_watch_refits_a_model_of_format_1_once(box):
    shutil.copy(ROOT / "tests/fixtures/format-1.db", "old.db")
    with Model("old.db") as model:
        assert model.summary().is_fit_outdated
        once(box, "--db", "old.db")
        assert not model.summary().is_fit_outdated and not check(model, repair=False).faults


def test_a_misspelt_folder_in_the_config_is_named(db, box):
    box.folder(".Lists.dev")
    configure('[folders]\nsort = ["Lists"]\nignore = ["Lsits"]')
    said = once(box)
    assert said.count("check its spelling") == 1 and "a folder Lsits" in said
