"""The stubs that mbsync leaves for large mail are neither moved nor learned."""

import gzip
import subprocess
import sys

import pytest
from helpers import Mailbox, entry, learned, run
from samples import MARKED, NOTICE, STUB
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)
NEWER_STUB = STUB.replace(b"ReNew", b"Upgrade").replace(b"38KiB", b"2.2MiB")


@pytest.fixture
def local(home):
    return Mailbox(home / "Mail", "INBOX")


def watch_blind_to_stubs(*arguments):
    """Leave the journal that a release without the check would have left."""
    script = (
        "from spamnb.text import placeholders; placeholders.is_placeholder = lambda raw: False\n"
        "from spamnb.__main__ import main; main()"
    )
    subprocess.run([sys.executable, "-c", script, "watch", "--once", *arguments], check=True)


@pytest.mark.parametrize(
    "stub",
    [
        STUB.replace(b"\n", b"\r\n"),
        NEWER_STUB,
        NEWER_STUB + b"\nThe original message is flagged as important.\n",
        STUB.replace(b"Subject: ", b"SUBJECT:"),
        gzip.compress(STUB),
    ],
    ids=["crlf", "1.5", "flagged", "tight", "gzip"],
)
def test_no_form_of_stub_is_moved_or_learned(db, local, stub):
    before, path = learned(), local.put(stub)
    local.put(stub.replace(b"<500@", b"<501@"), "Junk")
    run("watch", local.root, "--once")
    for source in (local.root / "INBOX", path, "-"):
        result = run("train", "--spam", source, stdin=stub)
        assert result.out == "0 new, 0 known, 0 relabelled, 0 unreadable\n"
        assert "left out 1 that mbsync holds only as a placeholder" in result.err
    assert path.exists() and learned() == before


def test_spam_cannot_pass_for_a_stub(db, local):
    head, _, body = MARKED.partition(b"\n\n")
    unmarked = STUB.replace(b"[placeholder] ", b"")
    for raw in (MARKED, MARKED + b"\n" + NOTICE, STUB + body):
        local.put(raw)
    run("watch", local.root, "--once")
    assert local.count("Junk") == 3
    for raw in (unmarked, head + b"\n\n" + body + b"\n" + NOTICE * 2):
        assert run("train", "--spam", "-", stdin=raw).out.startswith("1 new")


def test_a_stub_in_an_older_journal_is_neither_moved_nor_learned(db, local):
    unread, read = local.put(STUB, flags=""), local.put(NEWER_STUB, flags="")
    watch_blind_to_stubs(local.root)
    local.flag(read, "RS")
    run("watch", local.root, "--once", "--sort-unread")
    assert unread.exists() and not entry(NEWER_STUB)


def test_undo_leaves_a_stub_that_an_older_release_moved(db, local):
    local.put(STUB)
    local.put(SPAM)
    watch_blind_to_stubs(local.root)
    assert "placeholder" in run("undo").err
    assert (local.where(STUB), local.where(SPAM)) == (["Junk"], ["INBOX"])
    assert "nothing to take back" in run("undo", "--since", "1h", status=1).err
