"""No mail is lost between spamnb, a real mbsync and a real Dovecot."""

import subprocess

import pytest
from helpers import Mailbox, program, recipe, run, short
from neighbours import holds, transfer
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)
LARGE_SPAM = SPAM + SPAM.partition(b"\n\n")[2] * 400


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


def test_undo_leaves_deleted_mail_as_it_is_and_it_can_still_be_rescued(dovecot, local, sync):
    dovecot.deliver(SPAM)
    sync()
    run("watch", local.root, "--once")
    local.flag(*local.files(), "T")
    [deleted] = local.files()
    assert "a deleted copy" in run("undo", status=1).err
    assert local.files() == [deleted] and local.count("Junk") == 1
    run("mark", "ham", short(local.flag(deleted, "").read_bytes()))
    sync()
    assert bodies(dovecot, "INBOX") == bodies_of(SPAM)


def test_a_junk_that_mbsync_does_not_sync_is_reported(dovecot, local, sync):
    dovecot.deliver(SPAM)
    sync()
    run("watch", local.root, "--once")
    assert "has not synced Junk" in run("watch", local.root, "--once").err
    sync()
    assert "has not synced" not in run("watch", local.root, "--once").err
