"""What every back end promises. Each is driven from the other side by a stand-in for its owner."""

import os
import shutil
import threading
from contextlib import closing
from functools import partial

import personalities
import providers
import pytest
from helpers import Mailbox, eventually
from memory import Mail, MemoryMailbox
from synthetic import message

from spamnb.config import Config
from spamnb.mailbox import Arrival, Flag, MailboxError, roles
from spamnb.mailbox.imap import backend
from spamnb.mailbox.maildir.backend import Maildir

A, B, C = (message("ham", n) for n in range(3))
RECEIVED = 1_700_000_000


class MemoryOwner:
    def __init__(self, home, remote):
        self.box = MemoryMailbox()

    def open(self):
        return self.box

    def deliver(self, raw):
        self.box.add("INBOX", Mail(raw, Flag.RECENT, RECEIVED, Arrival.DELIVERED))

    def flag(self, raw):
        inbox = self.box.mail["INBOX"]
        [key] = [key for key in inbox if inbox[key].raw == raw]
        inbox[key] = inbox[key]._replace(flags=Flag.FLAGGED | Flag.JUNK)
        self.box.wake()

    def delete(self, raw):
        inbox = self.box.mail["INBOX"]
        del inbox[next(key for key in inbox if inbox[key].raw == raw)]
        self.box.wake()

    def remove_folder(self, folder):
        del self.box.mail[folder.id]

    def vanish(self):
        self.box.is_reachable = False


class MaildirOwner:
    def __init__(self, home, remote):
        self.box = Mailbox(home / "Maildir")
        (self.box.root / "dovecot-keywords").write_text("0 $Junk\n")

    def open(self):
        return Maildir(str(self.box.root))

    def deliver(self, raw):
        os.utime(self.box.put(raw), (RECEIVED, RECEIVED))

    def flag(self, raw):
        self.box.flag(self.box.paths(raw)[0], "Fa")

    def delete(self, raw):
        self.box.paths(raw)[0].unlink()

    def remove_folder(self, folder):
        shutil.rmtree(self.box.root / folder.id)

    def vanish(self):
        self.box.root.rename(self.box.root.with_name("elsewhere"))


class DovecotOwner:
    options = {}

    def __init__(self, home, remote):
        self.provider, self.proxy = remote(**self.options)

    def open(self):
        return backend.Imap(Config("", url=self.proxy.url))

    def deliver(self, raw):
        self.provider.add([raw], received=RECEIVED)

    def flag(self, raw):
        self.provider.flag(raw, ["\\Flagged", "$Junk"])

    def delete(self, raw):
        self.provider.delete(raw)

    def remove_folder(self, folder):
        self.provider.imap.delete_folder(folder.id)

    def vanish(self):
        self.proxy.close()


class ModestDovecotOwner(DovecotOwner):
    options = {"capabilities": "IDLE UIDPLUS", "separator": ".", "prefix": "INBOX."}


class CyrusOwner(DovecotOwner):
    options = {"server": providers.cyrus}


class HostedOwner(DovecotOwner):
    def __init__(self, kind, home, remote):
        played = kind(remote)
        self.provider, self.proxy = played.provider, played.proxy


ON_A_SERVER = [
    *(
        pytest.param(kind, marks=pytest.mark.server)
        for kind in (DovecotOwner, ModestDovecotOwner, CyrusOwner)
    ),
    *(
        pytest.param(partial(HostedOwner, kind), marks=pytest.mark.server, id=kind.__name__)
        for kind in personalities.ALL
    ),
]


@pytest.fixture(params=[MemoryOwner, MaildirOwner, *ON_A_SERVER])
def owner(request, home, remote, monkeypatch):
    monkeypatch.setattr(backend, "INBOX_POLL_SECONDS", 0.1)
    monkeypatch.setattr(backend, "POLL_SECONDS", 1)
    return request.param(home, remote)


@pytest.fixture
def mailbox(owner):
    with closing(owner.open()) as opened:
        yield opened


@pytest.fixture
def inbox(mailbox):
    [found] = [f for f in mailbox.folders() if roles.guess(f.levels, f.use) == roles.Role.INBOX]
    return found.id


def contents(mailbox, folder):
    """Map each message to its flags, less RECENT, which a server may show only once."""
    present = mailbox.changes(folder, None).present
    fetched = mailbox.fetch(folder, list(present))
    return {mail.raw.replace(b"\r\n", b"\n"): present[key] & ~Flag.RECENT for key, mail in fetched}


def test_a_listing_is_whole_and_oldest_first_and_reading_sets_no_flag(owner, mailbox, inbox):
    for raw in (A, B, C):
        owner.deliver(raw)
    assert mailbox.changes(inbox, None).is_whole
    for _ in range(2):
        assert list(contents(mailbox, inbox).items()) == [(raw, Flag.NONE) for raw in (A, B, C)]


def test_a_key_outlasts_a_change_of_flags(owner, mailbox, inbox):
    owner.deliver(A)
    [key] = mailbox.changes(inbox, None).present
    owner.flag(A)
    assert [key for key, _ in mailbox.fetch(inbox, [key])] == [key]
    assert mailbox.changes(inbox, None).present[key] & ~Flag.RECENT == Flag.FLAGGED | Flag.JUNK


def test_waiting_and_cursors_keep_a_reader_in_step(owner, mailbox, inbox):
    known, cursor = {}, None

    def follow(hinted):
        nonlocal known, cursor
        if hinted is None or inbox in hinted:
            changes = mailbox.changes(inbox, cursor)
            kept = {} if changes.is_whole else {k: known[k] for k in known.keys() - {*changes.gone}}
            known, cursor = kept | changes.present, changes.cursor
        return sorted((flags & ~Flag.RECENT).value for flags in known.values())

    mailbox.wait(0)
    assert follow(None) == []
    tagged = (Flag.FLAGGED | Flag.JUNK).value
    for act, raw, expected in (
        (owner.deliver, A, [0]),
        (owner.deliver, B, [0, 0]),
        (owner.flag, A, [0, tagged]),
        (owner.delete, B, [tagged]),
    ):
        act(raw)
        eventually(lambda: follow(mailbox.wait(0.2)) == expected)  # noqa: B023


def test_a_move_keeps_flags_keywords_and_date_and_leaves_one_copy(owner, mailbox, inbox):
    owner.deliver(A)
    owner.deliver(B)
    owner.flag(A)
    target, [key, _] = mailbox.create(("À voir", "Sub")), mailbox.changes(inbox, None).present
    moved = mailbox.move(inbox, [key], target.id)
    [arrived] = mailbox.changes(target.id, None).present
    assert list(moved) == [key] and moved[key] in (arrived, None)
    assert contents(mailbox, inbox) == {B: Flag.NONE}
    assert contents(mailbox, target.id) == {A: Flag.FLAGGED | Flag.JUNK}
    assert [mail.received for _, mail in mailbox.fetch(target.id, [arrived])] == [RECEIVED]
    assert ("à voir", "sub") in [roles.folded(folder.levels) for folder in mailbox.folders()]


def test_our_own_mail_arrives_unread_and_our_flags_change_no_others(owner, mailbox, inbox):
    owner.deliver(A)
    owner.flag(A)
    [key] = mailbox.changes(inbox, None).present
    mailbox.deliver(inbox, B)
    theirs = Flag.FLAGGED | Flag.JUNK
    for flag in (Flag.SEEN, Flag.UNSURE):
        mailbox.set_flag(inbox, [key], flag)
    assert contents(mailbox, inbox) == {A: theirs | Flag.SEEN | Flag.UNSURE, B: Flag.NONE}
    mailbox.set_flag(inbox, [key], Flag.SEEN, is_set=False)
    assert mailbox.changes(inbox, None).present[key] & ~Flag.RECENT == theirs | Flag.UNSURE


def test_what_has_vanished_is_omitted(owner, mailbox, inbox):
    owner.deliver(A)
    owner.deliver(B)
    keys, target = list(mailbox.changes(inbox, None).present), mailbox.create(("Other",))
    owner.delete(A)
    assert [key for key, _ in mailbox.fetch(inbox, keys)] == keys[1:]
    assert list(mailbox.move(inbox, keys, target.id)) == keys[1:]


def test_a_missing_folder_takes_no_mail_and_is_not_empty(owner, mailbox, inbox):
    owner.deliver(A)
    target = mailbox.create(("Other",))
    owner.remove_folder(target)
    with pytest.raises(MailboxError):
        mailbox.move(inbox, list(mailbox.changes(inbox, None).present), target.id)
    with pytest.raises(MailboxError):
        mailbox.changes(target.id, None)
    assert list(contents(mailbox, inbox)) == [A]


def test_a_folder_made_again_has_another_birthmark(owner, mailbox):
    first = mailbox.create(("Other",))
    assert first in mailbox.folders()
    owner.remove_folder(first)
    threading.Event().wait(0.02)  # file times tick coarsely
    assert mailbox.create(("Other",)).generation != first.generation


def test_a_mailbox_out_of_reach_never_looks_empty(owner, mailbox, inbox):
    owner.vanish()
    for call in (mailbox.folders, lambda: mailbox.changes(inbox, None)):
        with pytest.raises(MailboxError):
            call()


def test_another_thread_can_end_a_wait(mailbox):
    mailbox.wait(0)
    waiter = threading.Thread(target=mailbox.wait, args=[3600], daemon=True)
    waiter.start()
    eventually(lambda: mailbox.wake() or not waiter.is_alive())


def test_only_one_daemon_holds_a_mailbox(owner, mailbox, inbox):
    with closing(owner.open()) as rival:
        with mailbox.exclusive(), pytest.raises(MailboxError, match="already"), rival.exclusive():
            pass
        with rival.exclusive():
            assert rival.name == mailbox.name
