"""`spamnb users`: the list, the start from mailboxes, and the backup."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import Mailbox, entry, learned, run
from samples import fill
from sites import correct, rebuilt, user
from synthetic import message

from spamnb.errors import InputError
from spamnb.model.admin import backup as backups
from spamnb.model.admin.users import Users
from spamnb.model.model import Model
from spamnb.sources import maildirs

SITE = "--users", "users", "--site-db", "site.db"
UNSEEN = [message("spam", 900), message("ham", 900)]


def listed(*options):
    return [json.loads(line) for line in run("users", "--json", *options).out.splitlines()]


def test_one_command_teaches_each_user_and_the_site_and_touches_no_mail(home):
    ann, bo = (Mailbox(f"vmail/{name}/Maildir") for name in ("home.example/ann", "b.example/bo"))
    fill(ann, "ham", range(90), "")
    fill(ann, "spam", range(8), ".Junk")
    fill(bo, "ham", range(100, 120), ".Archive")
    fill(bo, "spam", range(100, 120), ".Junk")
    ann.put(message("spam", 300))  # unread, so it is nothing to learn from
    Mailbox("vmail/home.example/new/Maildir")
    before = sorted(Path("vmail").rglob("*"))
    command = "users", "train", "vmail/%d/%n/Maildir", *SITE, "--user-domains=home.example"
    for _ in range(2):
        assert run(*command).out.splitlines() == [
            "bo@b.example: 20 ham, 20 spam",
            "ann: 90 ham, 8 spam",
            "new: 0 ham, 0 spam",
            "the site model: 110 ham, 28 spam",
        ]
    assert sorted(Path("vmail").rglob("*")) == before
    with user("stranger", "site.db") as stranger:
        assert [each.verdict for each in stranger.classify_many(UNSEEN)] == ["spam", "ham"]

    correct("ann", "ham", [0], kind="spam")
    assert not rebuilt("site.db").withdrawn
    assert learned("--db", "site.db") == {"ham": 111, "spam": 27}


def test_training_again_leaves_corrections_to_the_rebuild_and_its_cap(home):
    fill(Mailbox("mail/ann"), "ham", range(5), "")
    run("users", "train", "mail/%u", *SITE)
    correct("bo", "spam", range(30))
    correct("bo", "spam", [0], kind="ham")  # which is in Ann's inbox
    run("users", "train", "mail/%u", *SITE)
    assert learned("--db", "site.db") == {"ham": 4}
    assert rebuilt("site.db").taken == {"spam": 10}
    run("users", "train", "mail/%u", *SITE)
    assert learned("--db", "site.db") == {"ham": 4, "spam": 10}
    shutil.rmtree("users/bo")
    assert rebuilt("site.db").withdrawn == 10


@pytest.mark.parametrize("field", ["%u", "%n"])
def test_a_name_has_its_domain_once_however_the_folders_spell_it(home, field):
    for folder in ("a.example/ann", "b.example/ann", "b.example/bo@b.example"):
        Path("mail", folder).mkdir(parents=True)
    found = maildirs.by_user(f"mail/%d/{field}", pytest.fail)
    assert [name for name, _ in found] == ["ann@a.example", "ann@b.example", "bo@b.example"]


def test_a_site_model_that_is_none_is_refused_before_any_mail_is_read(home):
    fill(Mailbox("mail/bo"), "ham", range(3), "")
    Path("site.db").write_text("an export, perhaps\n" * 99)
    assert "site.db is damaged" in run("users", "train", "mail/%u", *SITE, status=1).err
    assert not Path("users").exists()


def test_a_bad_pattern_gets_its_cure_and_a_bad_mailbox_stops_no_other(home):
    fill(Mailbox("mail/bo"), "ham", range(3), "")
    Path("mail/a folder").mkdir()
    assert "put %u or %n" in run("users", "train", "mail/bo", *SITE, status=1).err
    assert "no folder" in run("users", "train", "none/%u", *SITE, status=1).err
    assert "give --users" in run("users", "train", "mail/%u", status=2).err
    done = run("users", "train", "mail/%u/", *SITE, status=1)
    assert "bo: 3 ham" in done.out and "a folder: " in done.err and "not ready" in done.err


@pytest.fixture
def backup(home):
    correct("ann@home.example", "spam", [1, 2])
    correct("zo%C3%AB", "bills", [3], kind="receipts")
    return run("users", "export", "--users", "users").stdout


def test_the_list_has_each_users_figures_and_names_a_damaged_model(backup, trained_once):
    for name in ("ready", "damaged"):
        Path("users", name).mkdir()
    shutil.copy(trained_once, "users/ready/model.db")
    Path("users/damaged/model.db").write_bytes(b"damaged" * 999)
    done = run("users", "--users", "users", status=1)
    assert done.out.splitlines() == [
        "ann@home.example\t0\t2\t0\t0\tno",
        "ready\t220\t60\t0\t0\tyes",
        "zo%C3%AB\t0\t0\t1\t0\tno",
    ]
    assert "damaged/model.db is damaged" in done.err
    saved = run("users", "export", "--users", "users", status=1).stdout
    restored = run("users", "import", "--users", "new", stdin=saved, status=1)
    assert restored.out == "3 users imported\n" and "cut short" not in restored.err
    assert "damaged: this user is not restored" in restored.err and "is damaged" in restored.err


def test_a_backup_restores_every_user_on_either_store(backup, location):
    place = location if "://" in location else "restored"
    for saved in (backup, b"\xef\xbb\xbf" + backup.replace(b"\n", b"\r\n\r\n")):
        assert run("users", "import", "--users", place, stdin=saved).out == "2 users imported\n"
        assert listed("--users", place) == listed("--users", "users")
        if saved == backup:
            assert run("users", "export", "--users", place).stdout == backup


def test_a_backup_that_is_cut_or_foreign_changes_nothing(backup):
    one_model = run("export", "--db", "users/ann@home.example/model.db").stdout
    for saved, said in ((backup[:-14], "cut short"), (one_model, "spamnb import"), (b"", "is not")):
        assert said in run("users", "import", "--users", "new", stdin=saved, status=1).err
    assert "one at a time" in run("users", "import", "--users=new", stdin=2 * backup, status=1).err
    assert "users import" in run("import", "--db=new/model.db", stdin=backup, status=1).err
    assert not Path("new").exists()


def test_a_backup_of_nobody_fails(home):
    Path("unmounted").mkdir()
    done = run("users", "export", "--users=unmounted", status=1)
    assert not done.out and "check --users" in done.err


def test_a_name_in_a_backup_is_never_a_path(backup):
    run("users", "import", "--users", "new", stdin=backup.replace(b"ann@home.example", b"../out"))
    assert not Path("out").exists() and entry(message("spam", 1), "new/%2E.%2Fout/model.db")


def test_the_list_says_when_one_user_has_two_models(backup):
    correct("ann", "ham", [4])
    said = run("users", "--users=users", "--user-domains=home.example").err
    assert "ann: is one user with ann@home.example" in said


@pytest.mark.parametrize("domains", ["*.home.example", "b.example, .home.example"])
def test_a_wildcard_among_the_domains_is_refused(home, domains):
    said = run("users", "--users=.", "--user-domains", domains, status=1).err
    assert "each written in full" in said


def test_review_and_the_digest_do_not_claim_to_know_what_serve_did(backup):
    db = "--db", "users/ann@home.example/model.db"
    for said in (run("digest", *db).out, run("review", *db).err):
        assert "not known" in said and "0 caught" not in said and "Nothing needs" not in said


def test_import_keeps_each_model_of_a_user_who_has_two():
    for number, name in enumerate(names := ["al", "al@home.example"]):
        correct(name, "spam", [number])
    exported = run("users", "export", "--users=users").stdout
    run("users", "import", "--users=new", "--user-domains=home.example", stdin=exported)
    assert [learned("--db", f"new/{name}/model.db") for name in names] == [{"spam": 1}] * 2


def test_a_pattern_that_finds_no_mail_is_blamed(home):
    fill(Mailbox("mail/bo/Maildir"), "ham", range(3), "")
    said = run("users", "train", "mail/%u", *SITE, status=1).err
    assert "check that mail/%u leads to the Maildirs" in said and "--users" not in said


@pytest.mark.parametrize(
    "closed", ["", "/ann", "/ann/Maildir", "/ann/Maildir/.Junk", "/ann/Maildir/.Junk/cur/x:2,S"]
)
def test_what_may_not_be_read_is_named_and_the_others_go_on(home, monkeypatch, closed):
    for name in ("a.example/ann", "b.example/bo"):
        Path("mail", name, "Maildir/.Junk/cur").mkdir(parents=True)
        Path("mail", name, "Maildir/.Junk/cur/x:2,S").touch()
    closed, readable, failures = f"mail/a.example{closed}", [], []
    monkeypatch.setattr(os, "access", lambda path, _: path != closed)  # no mode would stop root
    for name, path in maildirs.by_user("mail/%d/%n/Maildir", lambda at, _: failures.append(at)):
        try:
            maildirs.require_readable(path)
            readable.append(name)
        except InputError as error:
            failures.append(str(error).removeprefix("cannot read ").partition(", so")[0])
    assert (readable, failures) == (["bo@b.example"], [closed])


def test_a_busy_model_is_named_and_holds_up_no_backup(backup, monkeypatch):
    monkeypatch.setattr(backups, "_BUSY_SECONDS", 0.01)
    failures = {}
    with Model("users/ann@home.example/model.db") as model, model.store.writing():
        saved = "\n".join(backups.export(Users("users"), failures.__setitem__))
    assert list(failures) == ["ann@home.example"]
    restored = run("users", "import", "--users=new", stdin=saved.encode(), status=1)
    assert "busy with another writer" in restored.err and os.listdir("new") == ["zo%C3%AB"]


def test_the_list_gives_the_right_name_for_a_folder_that_is_never_used(backup):
    for name in ("Carol", "müller"):
        correct(name, "spam", [1])
    said = run("users", "--users=users").err.splitlines()
    assert [line.partition("rename it to ")[2] for line in said] == ["carol", "m%C3%BCller"]
