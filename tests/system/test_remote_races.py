"""Others move mail while we do, and servers do not do what they say."""

import re
import threading
import time
from contextlib import closing

import pytest
from helpers import entry, eventually, run, short
from personalities import refuse
from providers import LONG_AGO
from proxy import Cut, Proxy, cut_once, unchanged
from synthetic import message

from spamnb.config import Config
from spamnb.mailbox import MoveInDoubt, MoveRefused
from spamnb.mailbox.imap import listing
from spamnb.mailbox.imap.backend import Imap
from spamnb.mailbox.imap.wire import Wire

SPAM, HAM = ([message(label, n) for n in range(500, 520)] for label in ("spam", "ham"))
NO_MOVE = "IDLE UIDPLUS"


def opened(proxy):
    mailbox = Imap(Config("", url=proxy.url))
    mailbox.folders()
    return closing(mailbox)


def junk_all(mailbox):
    return mailbox.move("INBOX", list(mailbox.changes("INBOX", None).present), "Junk")


def before(proxy, word, act):
    """Have something happen once, just before the server gets our move or a later command."""
    pending = [act]

    def hook(link, line):
        if word in line and pending and proxy.sent(b"UID (COPY|MOVE)"):
            pending.pop()()
        return line

    proxy.on_command = hook


def cut_for_good(proxy, *command):
    """Run a command whose server fails from just after its COPY until the command has ended."""
    copies = len(proxy.sent(b"UID COPY"))

    def hook(link, line):
        if len(proxy.sent(b"UID COPY")) > copies and b"UID COPY" not in line:
            raise Cut
        return line

    proxy.on_command = hook
    result = run(*command, status=1)
    proxy.on_command = unchanged
    assert "run the command again" in result.out + result.err


@pytest.fixture
def junked(db, remote):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.add(SPAM[:1])
    run("watch", proxy.url, "--once")
    assert provider.mail("Junk") == SPAM[:1]
    return provider, proxy


def test_a_command_that_is_cut_finishes_its_move_and_can_be_undone(junked):
    provider, proxy = junked
    cut_once(proxy, b"UID COPY", after=True)
    run("mark", "ham", short(SPAM[0]))
    assert (provider.mail(), provider.mail("Junk")) == (SPAM[:1], [])
    run("undo")
    assert (provider.mail(), provider.mail("Junk")) == ([], SPAM[:1])


@pytest.mark.parametrize(
    ("first", "then", "folder"),
    [
        ("mark ham", "mark ham", "INBOX"),
        ("mark ham", "mark spam", "Junk"),
        ("mark ham", "undo", "Junk"),
        ("mark ham", None, "INBOX"),
        ("undo", "undo", "INBOX"),
    ],
)
def test_a_move_that_a_command_had_to_leave_is_finished_later(junked, first, then, folder):
    provider, proxy = junked
    cut_for_good(proxy, *first.split(), short(SPAM[0]))
    assert provider.mail() == provider.mail("Junk") == SPAM[:1]
    if then:
        run(*then.split(), short(SPAM[0]))
    else:
        run("watch", proxy.url, "--once")
    for _ in range(2):
        assert provider.mail() + provider.mail("Junk") == provider.mail(folder) == SPAM[:1]
        run("watch", proxy.url, "--once")


def test_a_running_daemon_finishes_the_move_of_a_command(junked, start):
    provider, proxy = junked
    start("watch", proxy.url)
    cut_for_good(proxy, "mark", "ham", short(SPAM[0]))
    eventually(lambda: not provider.mail("Junk"))
    assert provider.mail() == SPAM[:1]
    run("undo")
    assert (provider.mail(), provider.mail("Junk")) == ([], SPAM[:1])


@pytest.mark.parametrize("withheld", [b"PEEK[]", b"HEADER.FIELDS"])
def test_a_copy_that_cannot_be_read_is_not_made_again(db, remote, withheld):
    provider, proxy = remote(capabilities=NO_MOVE)
    run("watch", proxy.url, "--once")
    provider.add(SPAM[:1])
    cut_once(proxy, b"UID COPY", after=True)
    run("watch", proxy.url, "--once", status=1)

    def withhold(link, line):
        if b"EXAMINE" in line or b"SELECT" in line:
            link.memory["is_in_junk"] = b"Junk" in line
        is_withheld = withheld in line and link.memory.get("is_in_junk")
        return refuse(link, line, b"NO [UNAVAILABLE] busy") if is_withheld else line

    proxy.on_command = withhold
    assert "may be a copy" in run("watch", proxy.url, "--once", status=1).err
    proxy.on_command = unchanged
    run("watch", proxy.url, "--once")
    assert (provider.mail(), provider.mail("Junk")) == ([], SPAM[:1])


def test_a_folder_that_begins_to_break_the_connection_stops_no_move(remote):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.create("Junk", "Work")
    provider.add(SPAM[:1])

    def hook(link, line):
        if b'"Work"' in line:
            raise Cut
        return line

    with opened(proxy) as mailbox:
        proxy.on_command = hook
        assert len(junk_all(mailbox)) == 1
    assert (provider.mail(), provider.mail("Junk")) == ([], SPAM[:1])


@pytest.mark.parametrize(("capabilities", "verb"), [("", b"MOVE"), (NO_MOVE, b"COPY")])
def test_a_message_whose_move_breaks_the_connection_holds_up_no_other(
    db, remote, start, capabilities, verb
):
    provider, proxy = remote(capabilities=capabilities)
    provider.add(SPAM[:3])

    def hook(link, line):
        if re.search(rb"UID %b (\d+,)*1[ :,]" % verb, line):
            raise Cut
        return line

    proxy.on_command = hook
    daemon = start("watch", proxy.url)
    daemon.wait_for("moved ", times=2)
    provider.add(SPAM[3:4])
    daemon.wait_for("moved ", times=3)
    assert (provider.mail(), provider.mail("Junk")) == (SPAM[:1], sorted(SPAM[1:4]))


@pytest.mark.parametrize("to", ["Work", "Trash", "Junk"])
@pytest.mark.parametrize(
    ("how", "step"),
    [("move", b"UID STORE"), ("move", b"EXAMINE"), ("copy", b"UID STORE"), ("copy", b"UID COPY")],
)
def test_mail_that_its_owner_files_during_our_move_lies_only_there(remote, how, step, to):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.create("Junk", "Work", "Trash")
    provider.add(SPAM[:2])
    before(proxy, step, lambda: provider.drag(SPAM[0], "INBOX", to, how))
    with opened(proxy) as mailbox:
        assert len(junk_all(mailbox)) == (2 if to == "Junk" else 1)
    names = ("INBOX", "Junk", "Work", "Trash")
    lying = [(raw, name) for name in names for raw in provider.mail(name)]
    assert sorted(lying) == sorted([(SPAM[0], to), (SPAM[1], "Junk")])


@pytest.mark.parametrize(("capabilities", "verb"), [("", b"UID MOVE"), (NO_MOVE, b"UID COPY")])
def test_mail_that_leaves_just_before_our_move_is_no_failure(remote, capabilities, verb):
    provider, proxy = remote(capabilities=capabilities)
    provider.create("Junk", "Work")
    provider.add(SPAM[:2])
    before(proxy, verb, lambda: provider.drag(SPAM[0], "INBOX", "Work"))
    with opened(proxy) as mailbox:
        assert len(junk_all(mailbox)) == 1
    assert (provider.mail("Work"), provider.mail("Junk")) == (SPAM[:1], SPAM[1:2])


def test_mail_that_its_owner_reads_during_our_move_stays(remote):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.create("Junk")
    provider.add(SPAM[:1])
    before(proxy, b"EXAMINE", lambda: provider.flag(SPAM[0], ["\\Seen"]))
    with opened(proxy) as mailbox:
        assert not junk_all(mailbox)
    assert (provider.mail(), provider.mail("Junk")) == (SPAM[:1], [])


def test_two_hosts_in_step_leave_each_message_once(remote, caplog):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.create("Junk")
    mail = [*SPAM[:11], SPAM[0]]  # one was delivered twice, and must stay so
    provider.add(mail, received=LONG_AGO)
    barrier = threading.Barrier(2, timeout=30)

    def in_step(link, line):
        if b"UID COPY" in line:
            barrier.wait()
        return line

    with closing(Proxy(provider)) as second, opened(proxy) as one, opened(second) as other:
        proxy.on_command = second.on_command = in_step
        rival = threading.Thread(target=junk_all, args=[other])
        rival.start()
        junk_all(one)
        rival.join()
    assert (provider.mail(), provider.mail("Junk")) == ([], sorted(mail))
    assert "another spamnb" in caplog.text


def test_two_hosts_with_different_targets_cannot_both_give_way(remote):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.create("Junk", "Other")
    provider.add(SPAM[:1])
    barrier = threading.Barrier(2, timeout=30)

    def in_step(link, line):
        if re.search(rb"UID COPY|\+FLAGS", line):
            barrier.wait()
        return line

    with closing(Proxy(provider)) as second, opened(proxy) as one, opened(second) as other:
        proxy.on_command = second.on_command = in_step
        keys = list(other.changes("INBOX", None).present)
        rival = threading.Thread(target=other.move, args=["INBOX", keys, "Other"])
        rival.start()
        junk_all(one)
        rival.join()
    assert SPAM[0] in provider.mail("Junk") + provider.mail("Other")


@pytest.mark.parametrize("is_running", [True, False])
def test_a_rescue_by_upload_with_a_late_deletion_stays(db, remote, start, is_running):
    provider, proxy = remote()
    provider.add(SPAM[:1], received=int(time.time()) - 60)
    if is_running:
        daemon = start("watch", proxy.url)
        provider.add(SPAM[:1])
    else:
        run("watch", proxy.url, "--once")
        provider.add(SPAM[:1])
        daemon = start("watch", proxy.url, "--once", until=None)
    eventually(lambda: proxy.bodies == 2)
    time.sleep(2)
    provider.delete(SPAM[0], "Junk")
    if is_running:
        provider.add(SPAM[1:2], received=int(time.time()) - 60)
        daemon.wait_for("moved", times=2)
        daemon.stop()
        run("watch", proxy.url, "--once")
    else:
        assert daemon.process.wait(30) == 0
    assert provider.mail() == SPAM[:1]


@pytest.mark.parametrize(
    ("capabilities", "verb"), [("", b"UID MOVE"), (NO_MOVE, b"UID COPY"), (NO_MOVE, b"UID STORE")]
)
def test_an_ok_that_did_nothing_moves_loses_and_teaches_nothing(db, remote, capabilities, verb):
    provider, proxy = remote(capabilities=capabilities)
    provider.add(SPAM[:1])
    proxy.on_command = lambda link, line: refuse(link, line, b"OK done") if verb in line else line
    for _ in range(2):
        said = run("watch", proxy.url, "--once", status=1).err
        assert "but has not" in said and "moved " + short(SPAM[0]) not in said
    assert provider.mail() == SPAM[:1] and not entry(SPAM[0])
    proxy.on_command = lambda link, line: line
    run("watch", proxy.url, "--once")
    assert (provider.mail(), provider.mail("Junk"), entry(SPAM[0])) == ([], SPAM[:1], None)


@pytest.mark.parametrize(("capabilities", "verb"), [("", b"UID MOVE"), (NO_MOVE, b"UID COPY")])
@pytest.mark.parametrize("done", [b"1:25", b"1:30"])
def test_what_was_moved_in_spite_of_a_no_counts_and_is_not_doubled(
    remote, capabilities, verb, done
):
    provider, proxy = remote(capabilities=capabilities)
    provider.create("Junk")
    provider.add(mail := [message("spam", n) for n in range(30)])

    def give_up(link, line):
        if verb + b" 1:30" in line:
            link.answers[line.split()[0]] = b"NO [SERVERBUG] timed out"
        return line.replace(verb + b" 1:30", b"%b %b" % (verb, done))

    proxy.on_command = give_up
    with opened(proxy) as mailbox:
        moved = junk_all(mailbox)
    assert (provider.mail(), provider.mail("Junk")) == ([], sorted(mail))
    assert len(set(moved.values())) == len(mail)


def test_a_message_that_cannot_be_moved_holds_up_no_other(db, remote, start):
    provider, proxy = remote()
    provider.add(SPAM[:3])

    def stubborn(link, line):
        is_about_it = re.search(rb"UID MOVE (\d+,)*(1:3|2|1:2|2:3)[ ,]", line)
        return refuse(link, line, b"NO [UNAVAILABLE] Server error") if is_about_it else line

    proxy.on_command = stubborn
    daemon = start("watch", proxy.url)
    assert provider.mail() == SPAM[1:2] and daemon.log.count("moved ") == 2
    provider.add(SPAM[3:4])
    daemon.wait_for("moved ", times=3)
    assert proxy.sent(b"UID MOVE 4 ")


def test_a_move_is_checked_in_one_round_trip(remote, monkeypatch):
    provider, proxy = remote()
    provider.create("Junk")
    provider.add(SPAM[:2])
    trips, exchange = [], Wire.exchange
    monkeypatch.setattr(
        Wire, "exchange", lambda wire, commands: trips.append(commands) or exchange(wire, commands)
    )
    with opened(proxy) as mailbox:
        assert all(junk_all(mailbox).values())
    assert trips[-2] == ['UID MOVE 1:2 "Junk"'] and provider.mail("Junk") == sorted(SPAM[:2])


@pytest.mark.parametrize("words", [b"NO [UNAVAILABLE] busy", b"OK [MESSAGELIMIT 1 2] cut short"])
def test_mail_that_stayed_is_noticed_though_the_first_check_fails(remote, words):
    provider, proxy = remote()
    provider.create("Junk")
    provider.add(SPAM[:3])
    pending = [words]

    def hook(link, line):
        if b"(FLAGS)" in line and proxy.sent(b"UID MOVE") and pending:
            return refuse(link, line, pending.pop())
        return line.replace(b"MOVE 1:3", b"MOVE 1:2")

    proxy.on_command = hook
    with opened(proxy) as mailbox, pytest.raises(MoveRefused, match="but has not") as caught:
        junk_all(mailbox)
    assert len(caught.value.moved) == 2 and provider.mail() == SPAM[2:3]


def test_a_large_move_is_not_followed_by_a_listing_of_everything(remote, monkeypatch):
    monkeypatch.setattr(listing, "_NEWEST", 2)
    provider, proxy = remote()
    provider.create("Junk")
    provider.add(SPAM[:10])
    with opened(proxy) as mailbox:
        listed = mailbox.changes("INBOX", None)
        newest = list(listed.present)[5:]
        mailbox.move("INBOX", newest, "Junk")
        changes = mailbox.changes("INBOX", listed.cursor)
    assert not changes.is_whole and set(changes.gone) == set(newest)


def test_keys_follow_their_messages_even_without_a_message_id(remote):
    provider, proxy = remote()
    provider.create("Junk")
    alike = [b"Subject: same\n\none\n", b"Subject: same\n\ntwo\n"]
    provider.add([*alike, b"Subject: other\n\nthree\n"], received=LONG_AGO)
    with opened(proxy) as mailbox:
        *unknown, known = junk_all(mailbox).values()
        [(_, mail)] = mailbox.fetch("Junk", [known])
    assert unknown == [None, None] and b"three" in mail.raw


def test_a_command_whose_copy_is_made_but_not_its_deletion_says_so(junked):
    provider, proxy = junked
    proxy.on_command = lambda link, line: (
        refuse(link, line, b"NO [UNAVAILABLE] busy") if b"UID STORE" in line else line
    )
    assert "in both folders" in run("mark", "ham", short(SPAM[0]), status=1).err
    proxy.on_command = unchanged
    run("undo")
    assert (provider.mail(), provider.mail("Junk")) == ([], SPAM[:1])


@pytest.mark.parametrize(("capabilities", "verb"), [("", b"UID MOVE"), (NO_MOVE, b"UID COPY")])
def test_what_was_moved_before_the_quota_ran_out_counts(remote, capabilities, verb):
    provider, proxy = remote(capabilities=capabilities)
    provider.create("Junk")
    provider.add(SPAM[:4])

    def fill_up(link, line):
        if verb + b" 1:4" in line:
            link.answers[line.split()[0]] = b"NO [OVERQUOTA] full"
        return line.replace(verb + b" 1:4", verb + b" 1:2")

    proxy.on_command = fill_up
    with opened(proxy) as mailbox, pytest.raises(MoveRefused, match="OVERQUOTA") as raised:
        junk_all(mailbox)
    assert (len(raised.value.moved), len(provider.mail()), len(provider.mail("Junk"))) == (2, 2, 2)


def test_a_refused_copy_is_reported_though_a_look_alike_has_arrived(remote):
    provider, proxy = remote(capabilities=NO_MOVE)
    provider.create("Junk")
    provider.add(SPAM[:1])

    def deliver_and_refuse(link, line):
        if b"UID COPY" not in line:
            return line
        provider.add([SPAM[0] + b"another body\n"], "Junk")
        return refuse(link, line, b"NO [SERVERBUG] failed")

    proxy.on_command = deliver_and_refuse
    with opened(proxy) as mailbox, pytest.raises(MoveRefused, match="SERVERBUG"):
        junk_all(mailbox)
    assert provider.mail() == SPAM[:1]


@pytest.mark.parametrize(("refused_checks", "failure"), [(0, MoveRefused), (2, MoveInDoubt)])
def test_a_move_that_only_copied_and_said_no_is_not_sent_again(remote, refused_checks, failure):
    provider, proxy = remote()
    provider.create("Junk")
    provider.add(SPAM)
    refusals = [b"NO [UNAVAILABLE] busy"] * refused_checks

    def fail_halfway(link, line):
        if b"UID MOVE 1:20" in line:
            link.answers[line.split()[0]] = b"NO [UNAVAILABLE] try later"
            return line.replace(b"UID MOVE", b"UID COPY")
        if refusals and b"(FLAGS)" in line and provider.mail("Junk"):
            return refuse(link, line, refusals.pop())
        return line

    proxy.on_command = fail_halfway
    with opened(proxy) as mailbox, pytest.raises(failure):
        junk_all(mailbox)
    assert sorted(provider.mail()) == sorted(provider.mail("Junk")) == sorted(SPAM)
