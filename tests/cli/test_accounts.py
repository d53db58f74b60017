"""Accounts on the command line: choosing one, their unit, and mistakes in naming them."""

import pytest
from helpers import Mailbox, configure, run
from letters import ANN, FAIL, judged, letter, mail
from samples import ACCOUNTS
from synthetic import message

from spamnb import Classifier
from spamnb.reading.message import identity_of

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.mark.parametrize("name", ["work", "Work"], ids=["by name", "by path"])
def test_one_account_can_be_watched_alone(boxes, name):
    configure(ACCOUNTS)
    for box in boxes:
        box.put(SPAM)
    run("watch", name, "--once")
    assert [box.where(SPAM) for box in boxes] == [[""], [".Held"]]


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


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        (["watch", "imaps://al:hunter2@localhost"], "", "must not hold a password"),
        (["classify", "imaps://al:hunter2/x@localhost/Junk"], "", "must not hold a password"),
        (["watch", "imaps://localhost"], "", "lacks a user"),
        (["watch", "imaps://al@localhost:x"], "", "host and port"),
        (["watch", "imaps://al@localhost/Junk"], "", "leave the folder out"),
        (["watch", "al@localhost"], "", "write imaps://USER@HOST"),
        (["watch", "imaps://al@localhost:1"], "", "needs a password"),
        (["watch"], 'url = "imaps://al:hunter2@localhost"', "must not hold a password"),
        (["watch"], 'url = "imaps://al@localhost:1"\npassword = "hunter2"', "password_file"),
        (["watch"], 'url = "imaps://al@localhost:1"\nmaildir = "x"', "remove one"),
        (["watch"], 'url = "imaps://al@localhost:1"\npassword_command = ["hunter2"]', "in quotes"),
        (["watch"], 'url = "imaps://al@localhost:1"\npassword_command = "hunter2"', "status 127"),
    ],
)
def test_a_mistake_is_explained_without_showing_the_secret(db, arguments, text, cause):
    configure(text and f"[[accounts]]\n{text}")
    said = run(*arguments, status=1).err
    assert cause in said and "hunter2" not in said


WARY = '[[accounts]]\nname = "home"\nmaildir = "~/Maildir"\nauthserv_id = "mx.home.example"\n'
FORGED = mail(ANN, Authentication_Results=FAIL)


def test_the_only_accounts_settings_apply_to_every_command(db):
    configure(WARY)
    run("allow", "friend.example")
    assert judged(FORGED) == ("spam", "spam-cutoff", "forged-address")
    assert "forged-address" in run("explain", stdin=FORGED).out
    assert b"forged-address" in run("filter", stdin=FORGED).stdout
    with Classifier() as classifier:
        assert classifier.classify(FORGED).flags == ("forged-address",)


def test_they_do_not_apply_to_another_mailbox_or_model(db, home):
    configure(WARY)
    run("allow", "friend.example")
    (other := Mailbox(home / "Other")).put(FORGED)
    run("watch", other.root, "--once")
    assert other.where(FORGED) == [""]
    configure(WARY + 'db = "~/work.db"\n')
    assert judged(FORGED) == ("ham", "allowed")
    db.rename(home / "work.db")  # now the account's model is the only one
    assert judged(FORGED)[0] == "spam"


def test_a_message_is_explained_and_marked_by_its_own_accounts_settings(db, box):
    configure(WARY + '[[accounts]]\nname = "work"\nmaildir = "~/Work"\n')
    run("train", "--sent", stdin=letter(ANN))
    box.put(FORGED)
    run("watch", "home", "--once")
    assert "forged-address" in run("explain", "--id", identity_of(FORGED)).out
    run("mark", "spam", identity_of(FORGED))
    assert judged(mail(ANN, "ham")) == ("ham", "correspondent")
