"""What `train` does not learn from a mailbox, and what it learns when a person singles it out."""

import json
from pathlib import Path

import pytest
from helpers import entry, run
from synthetic import message

FROM_LINE = b"From - Mon Mar 02 10:00:00 2026\n"
HAM, SPAM = message("ham", 500), message("spam", 500)
DELETIONS = [b"X-Mozilla-Status: 0009\n", b"X-Mozilla-Status: 100a\n", b"X-Status: AD\n"]
FOLDER_DATA = (
    b"From MAILER-DAEMON Mon Mar  2 10:00:00 2026\n"
    b"Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA\n"
    b"X-IMAP: 1772445600 0000000007\n\nKept by the mail system.\n\n"
)


def mbox(*mails):
    return b"".join(FROM_LINE + raw + b"\n" for raw in mails)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_mbox_teaches_only_what_its_owner_sees(db, newline):
    deleted = [field + message("spam", 500 + n) for n, field in enumerate(DELETIONS)]
    live = [
        b"X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00080008\n" + HAM,
        b"X-Status: AF\n" + message("ham", 501) + b"\nX-Status: D\n",
        b"X-Status: Delivered\n" + message("ham", 502),
    ]
    Path("box").write_bytes((FOLDER_DATA + mbox(*deleted, *live)).replace(b"\n", newline))
    result = run("train", "--ham", "box")
    assert result.out == "3 new, 0 known, 0 relabelled, 0 unreadable\n"
    assert result.err.splitlines() == [
        "spamnb: box: left out 1 holding the folder's internal data",
        "spamnb: box: left out 3 flagged as deleted",
    ]
    assert not any(map(entry, deleted))


def test_a_deleted_message_is_learned_only_if_singled_out(db):
    Path("folders").mkdir()
    Path("folders/old").write_bytes(mbox(DELETIONS[0] + SPAM))
    assert run("train", "--spam", "folders").out.startswith("0 new, 0 known")
    assert run("train", "--spam", "folders/old").out.startswith("1 new")
    assert run("train", "--ham", stdin=mbox(DELETIONS[2] + HAM)).out.startswith("1 new")


def test_an_emptied_mbox_teaches_nothing(db):
    assert run("train", "--ham", stdin=FOLDER_DATA).out.startswith("0 new, 0 known")


def test_forget_reaches_deleted_mail(db):
    Path("box").write_bytes(mbox(*(DELETIONS[0] + message("ham", n) for n in range(2))))
    assert run("forget", "box").out.startswith("2 forgotten")


@pytest.mark.parametrize(
    ("words", "corrections"),
    [(["--ham", "m.eml"], 1), (["--ham=m.eml"], 1), (["--ham", "box"], 0)],
)
def test_only_a_message_named_alone_is_a_correction(db, words, corrections):
    Path("m.eml").write_bytes(SPAM)
    Path("box").write_bytes(mbox(DELETIONS[0] + HAM, SPAM))
    run("train", *words)
    rows = map(json.loads, run("export").out.splitlines())
    assert sum(row.get("corrected", False) for row in rows) == corrections
