"""Training, forgetting and scoring by hand, with the options, config and help of all commands."""

import email.message
import gzip
import json
import os
import pty
import re
import subprocess

import pytest
from helpers import ROOT, SPAMNB, configure, entry, folder_of, learned, run
from synthetic import message

from spamnb.__main__ import _COMMANDS
from spamnb.cli import _MODULES
from spamnb.reading.message import identity_of

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_each_path_takes_the_label_named_before_it():
    for name in "abcd":
        folder_of(name, [message("ham", ord(name))])
    out = run("train", "--ham", "a", "b", "--label", "Work", "c", "--db", "m.db", "--spam=d").out
    assert out == "4 new, 0 known, 0 relabelled, 0 unreadable\n"
    assert learned("--db", "m.db") == {"ham": 2, "spam": 1, "work": 1}
    out = run("--db", "m.db", "train", "--spam", "a", "d").out
    assert out == "0 new, 1 known, 1 relabelled, 0 unreadable\n"


def test_one_bad_file_is_reported_and_the_rest_go_on():
    folder_of("mail", [HAM, b"\x1f\x8bbroken", b"", b"\x89PNG\0\0", SPAM])
    result = run("train", "--ham", "mail", "missing\x1b[2J", status=1)
    assert result.out == "2 new, 0 known, 0 relabelled, 4 unreadable\n"
    assert "0001.eml" in result.err and "\x1b" not in result.err


def test_bulk_work_keeps_order_and_survives_bad_files(db):
    labels = ["spam" if n % 3 else "ham" for n in range(1000)]
    folder_of("mail", [message(y, 500 + n) if n != 700 else b"" for n, y in enumerate(labels)])
    rows = [line.split("\t") for line in run("classify", "mail", status=1).out.splitlines()]
    assert [(r[0], r[2]) for r in rows] == [
        (y, f"mail/{n:04}.eml") for n, y in enumerate(labels) if n != 700
    ]


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["train"], "--spam"),
        (["train", "mail"], "before mail"),
        (["train", "--sapm", "mail"], "--spam"),
        (["train", "--spam", "rows.csv"], "--table"),
        (["train", "--spam", "--ham"], "needs a PATH"),
        (["train", "--label"], "NAME"),
        (["train", "--label", "Unsure"], "reserved"),
        (["classify", "--prior", "2"], "--prior"),
        (["classify", "--prior", "work=0.1"], "ham, spam"),
        (["classify", "--keep", "spma"], "ham, spam"),
        (["forget", "--id", "ffffff"], "history"),
        (["expire", "--older-than", "soon"], "30d"),
        (["import", "-"], "export"),
        (["watch", "nowhere"], "Maildir"),
        (["serve", "--listen", "783"], "HOST:PORT"),
    ],
)
def test_a_mistake_names_its_cure(db, arguments, cure):
    assert cure in run(*arguments, stdin=HAM, status=(1, 2)).err


def test_a_terminal_gets_a_progress_bar():
    master, terminal = pty.openpty()
    subprocess.run(
        [SPAMNB, "train", "--ham", folder_of("mail", [HAM])], stderr=terminal, check=True
    )
    assert b"100%" in os.read(master, 9999)
    assert not run("train", "--ham", "mail").err


def test_forget_by_path_and_by_id(db):
    run("train", "--spam", folder_of("mail", [SPAM, HAM]))
    assert run("forget", stdin=SPAM).out == "1 forgotten, 0 unknown, 0 unreadable\n"
    run("forget", "--id", identity_of(HAM)[:12])
    assert learned() == {"ham": 220, "spam": 60}


def test_a_single_message_is_a_correction_and_can_be_undone(db):
    run("train", "--ham", stdin=gzip.compress(SPAM))
    assert run("classify", stdin=SPAM).out.startswith("ham\t")
    assert run("history").out.splitlines()[-1].split("\t")[1:5] == [
        identity_of(SPAM)[:12],
        "learned",
        "ham",
        "train",
    ]
    run("undo")
    assert run("classify", stdin=SPAM).out.startswith("spam\t") and entry(SPAM) == (None, "person")


def test_classify_explain_and_tokens_agree(db):
    row = json.loads(run("classify", "--json", stdin=SPAM).out)
    assert list(row) == ["verdict", "probability", "source", "score", "reason"]
    assert run("classify", stdin=SPAM).out == f"spam\t{row['probability']:.4f}\t-\n"
    shares = re.findall(r"^  ([+-][\d.]+)  ", run("explain", stdin=SPAM).out, re.M)
    assert sum(map(float, shares)) == pytest.approx(row["score"], abs=0.002)
    bag = [line.split("\t")[1] for line in run("tokens", stdin=SPAM).out.splitlines()]
    explained = json.loads(run("explain", "--json", stdin=SPAM).out)["tokens"]
    assert bag == sorted(bag) and {each["token"] for each in explained} <= set(bag)


def test_attached_learns_the_originals_and_not_the_wrapper():
    forward = email.message.EmailMessage()
    forward.set_content("See these")
    forward.add_attachment(email.message_from_bytes(SPAM))
    forward.add_attachment(HAM, "application", "octet-stream", filename="other.eml")
    run("train", "--spam", "--attached", stdin=bytes(forward))
    assert learned() == {"spam": 2} and entry(SPAM) == entry(HAM) == ("spam", "person")
    assert "no message is attached" in run("train", "--spam", "--attached", stdin=HAM, status=1).err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("spam_cutof = 0.9", ["spam_cutof", "did you mean spam_cutoff"]),
        ("spam_cutoff = 95", ["spam_cutoff", "between 0 and 1"]),
        ('infer = "no"', ["infer", "true or false"]),
        ('[folders]\njnuk = "Spam"', ["jnuk", "did you mean junk"]),
        ("[folders]\ninfer = false", ["infer", "above the first"]),
        ("model = margin", ["line 1", "quotes"]),
    ],
)
def test_a_bad_config_names_file_key_and_cure(text, words):
    path = configure(text)
    error = run("status", status=1).err
    assert all(word in error for word in [str(path), *words])


def test_options_outrank_the_environment_which_outranks_the_file(monkeypatch):
    path = configure('\ufeffdb = "file.db"\r\n')
    assert str(path.parent / "file.db") in run("status").out
    monkeypatch.setenv("SPAMNB_DB", "environment.db")
    assert "environment.db" in run("status").out
    assert "option.db" in run("status", "--db", "option.db").out


def test_every_command_and_option_is_in_the_man_page():
    page = (ROOT / "docs/spamnb.1").read_text().replace("\\-", "-")
    assert set(_MODULES) == _COMMANDS
    for name in _MODULES:
        options = re.findall(r"^  (--[a-z-]+)", run(name, "--help").out, re.M)
        assert f"\n.SS {name}" in page and not [option for option in options if option not in page]


def test_the_shell_completes_commands_and_options():
    for words, expected in (("spamnb cla", "classify"), ("spamnb filter --on", "--on-error")):
        asked = {
            "_SPAMNB_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert run(env=os.environ | asked).out == f"plain,{expected}\n"
