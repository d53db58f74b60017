"""No mail is lost between spamnb, a real mbsync and a real Dovecot."""

import gzip
import subprocess
import sys

import pytest
from helpers import Mailbox, entry, learned, program, recipe, run
from neighbours import holds, transfer
from synthetic import message

from spamnb import Classifier, SpamnbError

SPAM, HAM = message("spam", 500), message("ham", 500)
LARGE_SPAM = SPAM + SPAM.partition(b"\n\n")[2] * 400
NOTICE = (
    b"Having a size of 38KiB, this message is over the MaxSize limit.\n"
    b"Flag it and sync again (Sync mode ReNew) to fetch its real contents.\n"
)
MARKED = SPAM.replace(b"Subject: ", b"Subject: [placeholder] ")
STUB = MARKED.partition(b"\n\n")[0] + b"\nX-TUID: abcdefghijkl\n\n" + NOTICE
NEWER_STUB = STUB.replace(b"ReNew", b"Upgrade").replace(b"38KiB", b"2.2MiB")


@pytest.fixture
def local(home):
    return Mailbox(home / "Mail", "INBOX")


@pytest.fixture
def sync(db, dovecot, local, home):
    """Run mbsync with the documented channel, and any lines for the Maildir's store."""

    def synced(store=""):
        (home / "rc").write_text(
            f"IMAPStore far\nHost 127.0.0.1\nPort {dovecot.port}\nUser you\nPass test\n"
            "SSLType None\nAuthMechs LOGIN\n\n"
            f"MaildirStore near\nPath {local.root}/\nInbox {local.root}/INBOX\n{store}\n\n"
            f"Channel mail\nFar :far:\nNear :near:\nSyncState *\n{recipe('~/.mbsyncrc')}"
        )
        subprocess.run([program("mbsync"), "-q", "-c", "rc", "mail"], check=True)

    with dovecot.running():
        yield synced


def bodies(dovecot, folder):
    """mbsync adds a header to what it uploads."""
    return sorted(raw.partition(b"\n\n")[2] for _, raw in dovecot.fetch_all(folder))


def bodies_of(*mails):
    return sorted(raw.partition(b"\n\n")[2] for raw in mails)


def watch_blind_to_stubs(*arguments):
    """Leave the journal that a release without the check would have left."""
    script = (
        "from spamnb.text import placeholders; placeholders.is_placeholder = lambda raw: False\n"
        "from spamnb.__main__ import main; main()"
    )
    subprocess.run([sys.executable, "-c", script, "watch", "--once", *arguments], check=True)


def test_mbsync_syncs_our_moves_and_brings_back_the_users(dovecot, local, sync, start):
    daemon = start("watch", local.root / "INBOX")
    for raw in (SPAM, HAM):
        dovecot.deliver(raw)
    sync()
    daemon.wait_for("moved")
    sync()
    sync()
    assert holds(dovecot, "INBOX", [HAM]) and len(dovecot.fetch_all("Junk")) == 1
    transfer(dovecot, SPAM, "Junk", "INBOX")
    sync()
    daemon.wait_for("as ham")
    sync()
    assert len(dovecot.fetch_all("INBOX")) == local.count("INBOX") == 2
    assert local.count("Junk") == 0


def test_a_stub_stays_and_its_original_is_sorted_once_fetched(dovecot, local, sync):
    dovecot.deliver(LARGE_SPAM)
    sync("MaxSize 10k")
    [stub] = local.files()
    log = run("watch", local.root, "--once").err
    sync("MaxSize 10k")
    assert holds(dovecot, "INBOX", [LARGE_SPAM]) and log.count("stays where it is") == 1
    local.flag(stub, "F")
    sync("MaxSize 10k")
    run("watch", local.root, "--once", "--sort-unread")
    sync("MaxSize 10k")
    assert (bodies(dovecot, "INBOX"), bodies(dovecot, "Junk")) == ([], bodies_of(LARGE_SPAM))


@pytest.mark.parametrize("store", ["", "AltMap yes"])
def test_moves_during_a_sync_and_their_undoing_lose_nothing(dovecot, local, sync, start, store):
    spam = [message("spam", n) for n in range(500, 530)]
    for raw in spam:
        dovecot.deliver(raw)
    daemon = start("watch", local.root)
    sync(store)
    daemon.wait_for("to Junk", times=len(spam))
    sync(store)
    assert (bodies(dovecot, "INBOX"), bodies(dovecot, "Junk")) == ([], bodies_of(*spam))
    daemon.stop()
    run("watch", local.root, "--once")
    run("undo", "--since", "1h")
    sync(store)
    assert (bodies(dovecot, "INBOX"), bodies(dovecot, "Junk")) == (bodies_of(*spam), [])


def test_undo_does_not_return_mail_only_to_have_it_expunged(dovecot, local, sync):
    dovecot.deliver(SPAM)
    sync()
    run("watch", local.root, "--once")
    local.flag(*local.files(), "T")
    run("undo")
    sync()
    assert bodies(dovecot, "INBOX") == bodies_of(SPAM)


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


def test_python_cannot_teach_a_stub(db):
    with Classifier(db) as classifier, pytest.raises(SpamnbError, match="placeholder"):
        classifier.learn(STUB, "spam")


def test_a_junk_that_mbsync_does_not_sync_is_reported(dovecot, local, sync):
    dovecot.deliver(SPAM)
    sync()
    run("watch", local.root, "--once")
    assert "has not synced Junk" in run("watch", local.root, "--once").err
    sync()
    assert "has not synced" not in run("watch", local.root, "--once").err
