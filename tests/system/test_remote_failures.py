"""Connections that break, servers that misbehave, and logins that are refused."""

import itertools
import os
import re
import socket
import threading
import time
from contextlib import closing, suppress
from functools import partial

import pytest
from helpers import configure, entry, eventually, learned, run
from personalities import refuse
from providers import LONG_AGO, PASSWORD
from proxy import Cut, Proxy, cut_once, unchanged
from synthetic import message

from spamnb import config
from spamnb.mailbox import MailboxError
from spamnb.mailbox.imap import backend, connection

SPAM = [message("spam", n) for n in range(500, 600)]


def hang_up(*_):
    raise Cut


@pytest.mark.parametrize(
    ("capabilities", "steps"),
    [
        ("", [b"SELECT", b"UID MOVE"]),
        ("UIDPLUS", [b"UID COPY", b"UID STORE", b"UID EXPUNGE"]),
        ("LITERAL+", [b"UID COPY", b"UID STORE"]),
    ],
)
def test_after_a_cut_at_any_point_of_a_move_each_message_exists_once(
    db, remote, capabilities, steps
):
    provider, proxy = remote(capabilities=capabilities)
    run("watch", proxy.url, "--once")
    expected, spam = [], iter(SPAM)
    for step, after in itertools.product(steps, [False, True]):
        received, mails = int(time.time()), [next(spam), next(spam)]
        provider.add(mails, flags=["Work"], received=received)
        expected += [(raw, {"Work"}, received) for raw in mails]
        cut_once(proxy, step, after=after)
        assert "lost the connection" in run("watch", proxy.url, "--once", status=1).err
        run("watch", proxy.url, "--once")
        assert [row[1:] for row in provider.listing("Junk")] == expected, (step, after)
        assert not (provider.mail() if capabilities == "LITERAL+" else provider.listing())
    assert run("history", "--limit", "0").out.count("\tmoved\t") == len(expected)


def test_a_running_daemon_and_undo_finish_a_move_that_was_cut(db, remote, start):
    provider, proxy = remote(capabilities="IDLE UIDPLUS")
    daemon = start("watch", proxy.url)
    cut_once(proxy, b"UID COPY", after=True)
    provider.add(SPAM[:1])
    daemon.wait_for("moved")
    daemon.stop()
    assert (provider.listing(), provider.mail("Junk")) == ([], SPAM[:1])
    cut_once(proxy, b"UID COPY", after=True)
    run("undo")
    assert (provider.mail(), provider.listing("Junk")) == (SPAM[:1], [])


@pytest.mark.parametrize("folder", ["INBOX", "Junk"])
def test_of_a_cut_move_the_copy_that_the_owner_has_read_survives(db, remote, folder):
    provider, proxy = remote(capabilities="UIDPLUS")
    provider.add(SPAM[:1])
    cut_once(proxy, b"UID COPY", after=True)
    run("watch", proxy.url, "--once", status=1)
    provider.flag(SPAM[0], ["\\Seen"], folder)
    for _ in range(2):
        run("watch", proxy.url, "--once")
    copies = [(name, row[2]) for name in ("INBOX", "Junk") for row in provider.listing(name)]
    assert copies == [(folder, {"\\Seen"})]


def refusing(proxy, pattern, code):
    def hook(link, line):
        if not re.search(pattern, line):
            return line
        return refuse(link, line, b"NO [%b] no" % code)

    proxy.on_command = hook


def test_a_full_server_is_asked_ever_more_seldom(db, remote, start):
    provider, proxy = remote()
    provider.add(SPAM[:1])
    refusing(proxy, b"UID MOVE", b"OVERQUOTA")
    daemon = start("watch", proxy.url)
    eventually(lambda: len(proxy.sent(b"UID MOVE")) >= 2)
    eventually(lambda: len(proxy.sent(b"UID MOVE")) >= 3)
    first, second, third = proxy.times(b"UID MOVE")
    assert third - second > max(second - first, 5) and "OVERQUOTA" in daemon.log


def test_throttled_mail_is_read_later_and_a_damaged_header_stops_nothing(db, remote, start):
    provider, proxy = remote()
    provider.add(SPAM[:4])
    refusing(proxy, rb"PEEK\[]", b"UNAVAILABLE")
    daemon = start("watch", proxy.url)
    assert daemon.log.count("UNAVAILABLE") >= 4
    refusing(proxy, rb"FETCH 1(:\d)? .*HEADER", b"CORRUPTION")
    daemon.wait_for("moved", times=3)
    assert provider.mail() == SPAM[:1] and re.search("UID 1 in INBOX .*CORRUPTION", daemon.log)


def test_a_server_that_sends_no_mail_at_all_is_not_asked_for_each(db, remote):
    provider, proxy = remote()
    provider.add(SPAM)
    refusing(proxy, rb"PEEK\[]", b"SERVERBUG")
    assert "SERVERBUG" in run("watch", proxy.url, "--once", status=1).err
    assert len(proxy.sent(rb".*PEEK\[]")) < 20


@pytest.mark.parametrize("how", ["refused", "garbled"])
def test_a_message_that_spoils_every_answer_stops_no_other(db, remote, how):
    provider, proxy = remote()
    provider.add(SPAM[:1], flags=["Spoilt"])
    provider.add(SPAM[1:3], flags=["odd[keyword"])
    if how == "refused":
        refusing(proxy, rb"UID FETCH 1[ :,]", b"UNAVAILABLE")
        proxy.on_command = partial(in_inbox, proxy.on_command)
    else:
        proxy.on_reply = lambda _, line: line.replace(b"Spoilt", b"(((", b" FETCH " in line)
    assert "UID 1 in INBOX stays" in run("watch", proxy.url, "--once").err
    assert provider.mail() == SPAM[:1]


def in_inbox(hook, link, line):
    if re.search(rb" (SELECT|EXAMINE) ", line):
        link.memory["is_in_inbox"] = b"INBOX" in line
    return hook(link, line) if link.memory.get("is_in_inbox") else line


@pytest.mark.parametrize("name", ["Bills[old", "Two words", "A\ttab", 'Say "hi"', "(x)", "NIL"])
def test_a_folder_is_read_however_oddly_it_is_listed(remote, name):
    provider, proxy = remote()
    stand_in = name.replace("\t", "_")  # Dovecot takes no tab
    provider.create(stand_in)
    provider.add([message("ham", 1)], stand_in, ["\\Seen"])

    def unquoted(_, line):
        if re.match(rb"\* (LIST|STATUS)", line):
            line = line.replace(b'"Two words"', b"Two words").replace(b"A_tab", b"A\ttab")
        return b"* LIST nonsense\r\n* STATUS nonsense\r\n" + line if b" INBOX" in line else line

    proxy.on_reply = unquoted
    proxy.on_command = lambda _, line: line.replace(b"A\ttab", b"A_tab")
    assert "unknown form: nonsense" in run("watch", proxy.url, "--once").err
    assert learned() == {"ham": 1}


@pytest.mark.parametrize("how", ["refuses", "hangs up"])
def test_a_folder_that_fails_stops_no_other_and_is_read_later(db, remote, start, how):
    provider, proxy = remote()
    provider.create("Broken")
    provider.add([kept := message("ham", 500)], "Broken", ["\\Seen"])
    provider.add(SPAM[:1])
    if how == "refuses":
        refusing(proxy, b"Broken", b"SERVERBUG")
    else:
        proxy.on_command = lambda _, line: hang_up() if b"Broken" in line else line
    daemon = start("watch", proxy.url)
    assert "cannot list Broken" in daemon.log and "moved" in daemon.log
    proxy.on_command = unchanged
    eventually(lambda: entry(kept))


@pytest.mark.parametrize("capabilities", ["IDLE", "UIDPLUS"])
def test_a_sent_folder_that_breaks_the_connection_hides_no_new_mail(remote, capabilities):
    provider, proxy = remote(capabilities=capabilities)
    provider.create("Sent")
    proxy.on_command = lambda _, line: hang_up() if b"Sent" in line else line
    with opened(proxy) as mailbox:
        mailbox.folders()
        mailbox.changes("INBOX", None)
        provider.add(SPAM[:1])
        assert mailbox.wait(30) == {"INBOX"}


def test_a_folder_that_cannot_be_made_holds_up_only_its_own_mail(db, remote, start):
    provider, proxy = remote()
    configure('ham_cutoff = 1e-12\n[folders]\nunsure = "Unsure"')
    provider.add([SPAM[0], unsure := message("ham", 500)])
    refusing(proxy, b'CREATE "Unsure"', b"CANNOT")
    assert "name another folder" in run("watch", proxy.url, "--once", status=1).err
    assert (provider.mail(), provider.mail("Junk")) == ([unsure], SPAM[:1])
    daemon = start("watch", proxy.url)
    proxy.on_command = unchanged
    daemon.wait_for("to Unsure")
    assert len(proxy.sent(b'CREATE "Unsure"')) <= 5


def test_a_listing_that_leaves_out_much_is_reported(remote):
    provider, proxy = remote()
    provider.add(SPAM[:4], flags=["Hidden"])
    provider.add(SPAM[4:5])
    proxy.on_reply = lambda _, line: b"" if b" FETCH " in line and b"Hidden" in line else line
    assert "only some of the mail in INBOX" in run("watch", proxy.url, "--once").err


def test_a_hang_up_on_a_wrong_password_is_a_refusal(remote, monkeypatch):
    _, proxy = remote()
    monkeypatch.setenv("SPAMNB_PASSWORD", "wrong")
    proxy.on_reply = lambda _, line: b"* BYE go away\r\n" * (b" NO " in line) + line
    assert "app password" in run("watch", proxy.url, status=1).err


def test_the_variables_password_goes_to_one_host_only(remote):
    provider, proxy = remote()
    other = f"imaps://you@127.0.0.1:{provider.tls_port}"
    for arguments in (["watch", proxy.url, other], ["train", "--ham", proxy.url, other]):
        assert "would be sent to" in run(*arguments, status=1).err


def test_a_look_alike_in_junk_does_not_pass_for_the_copy(remote):
    provider, proxy = remote()
    provider.create("Junk")
    provider.add([SPAM[0] + b"one\n"], received=LONG_AGO)
    provider.add([SPAM[0] + b"two\n"], "Junk", received=LONG_AGO)
    with opened(proxy) as mailbox:
        assert not mailbox.finish_moves(
            "INBOX", list(mailbox.changes("INBOX", None).present), "Junk"
        )
    assert len(provider.mail()) == 1


def test_a_refused_copy_removes_nothing(db, remote):
    provider, proxy = remote(capabilities="UIDPLUS")
    provider.add(SPAM[:1])
    proxy.on_command = lambda _, line: line.replace(b'"Junk"', b'"~"', b"COPY" in line)
    run("watch", proxy.url, "--once", status=1)
    assert provider.mail() == SPAM[:1] and not proxy.sent(b"UID (STORE|EXPUNGE)")


def opened(proxy):
    return closing(backend.Imap(config.Config("", url=proxy.url)))


def flood(link, chunk, pause=0.0):
    with suppress(OSError):
        while True:
            link.client.sendall(chunk)
            time.sleep(pause)
    raise Cut


@pytest.mark.parametrize(
    "answer",
    [
        lambda link: b"",
        lambda link: b"nonsense\r\n",
        lambda link: b"* 1 FETCH (BODY[] {99999999999}\r\n",
        lambda link: flood(link, b"x" * 9999),
        lambda link: flood(link, b"* OK still here\r\n" * 999),
        lambda link: flood(link, b"x", pause=0.05),
        lambda link: setattr(link, "is_dead", True) or b"",
    ],
)
def test_a_wrong_slow_or_endless_answer_is_an_error_and_the_next_call_works(
    remote, monkeypatch, answer
):
    provider, proxy = remote()
    provider.add(SPAM[:1])
    monkeypatch.setattr(connection, "TIMEOUT", 2)
    with opened(proxy) as mailbox:
        proxy.on_reply = lambda link, line: answer(link) if b" FETCH (" in line else line
        with pytest.raises(MailboxError):
            mailbox.changes("INBOX", None)
        proxy.on_reply = unchanged
        assert len(mailbox.changes("INBOX", None).present) == 1


@pytest.mark.parametrize("cause", ["silence", "sleep"])
def test_dead_connections_are_found_out_and_replaced(remote, monkeypatch, cause):
    provider, proxy = remote()
    monkeypatch.setattr(connection, "TIMEOUT", 2)
    monkeypatch.setattr(backend, "POLL_SECONDS", 1)
    with opened(proxy) as mailbox:
        mailbox.folders()
        mailbox.wait(0)
        for link in (dead := set(proxy.links)):
            link.is_dead = True
        if cause == "sleep":
            monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
            assert mailbox.wait(30) is None
        else:
            with pytest.raises(MailboxError, match="timed out"):
                mailbox.wait(30)
        mailbox.wait(0)
        provider.add(SPAM[:1])
        assert eventually(lambda: mailbox.wait(1)) == {"INBOX"}
        assert len(dead) == 2 == len(proxy.links) and not dead & proxy.links


def test_a_message_that_the_server_hangs_up_on_does_not_stop_the_rest(db, remote):
    provider, proxy = remote()
    provider.add([SPAM[0], SPAM[1] + b"poison\n", SPAM[2]])

    def hang_up(_, line):
        if line.startswith(b"poison"):
            raise Cut
        return line

    proxy.on_reply = hang_up
    assert "UID 2 in INBOX stays where it is" in run("watch", proxy.url, "--once").err
    assert provider.mail("Junk") == sorted([SPAM[0], SPAM[2]])


def test_tls_is_verified_and_never_dropped(remote, monkeypatch):
    provider, _ = remote()
    for url in (
        f"imaps://you@127.0.0.1:{provider.tls_port}",
        f"imap://you@127.0.0.1:{provider.port}",
    ):
        assert "cannot be trusted (IP address mismatch" in run("watch", url, status=1).err
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "ca_file" in run("watch", provider.url, status=1).err
    configure(f'ca_file = "{provider.cert}"')
    run("watch", f"imap://you@localhost:{provider.port}", "--once")


@pytest.mark.parametrize("greeting", [b"* OK hello", b"* PREAUTH hello"])
def test_no_password_goes_to_a_server_without_starttls(monkeypatch, greeting):
    monkeypatch.setenv("SPAMNB_PASSWORD", "hunter2")
    heard = []

    def serve():
        with listener.accept()[0] as client, client.makefile("rb") as lines:
            client.sendall(greeting + b"\r\n")
            for line in lines:
                heard.append(line.split()[1])
                client.sendall(b"* CAPABILITY IMAP4rev1\r\n%b OK done\r\n" % line.split()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"imap://you@127.0.0.1:{listener.getsockname()[1]}"
        assert "offers no STARTTLS" in run("watch", url, status=1).err
    assert heard == [b"CAPABILITY"]


@pytest.mark.parametrize(
    "saved", [f"{PASSWORD}\r\nnote: x".encode("utf-8-sig"), PASSWORD.encode("utf-16")]
)
@pytest.mark.parametrize("source", ['password_file = "~/word"', 'password_command = "cat ~/word"'])
def test_a_password_comes_from_a_file_or_command_and_is_kept_nowhere(
    remote, home, monkeypatch, source, saved
):
    provider, _ = remote()
    provider.add(SPAM[:1], flags=["\\Seen"])
    monkeypatch.setenv("SPAMNB_PASSWORD", "not this one")
    (home / "word").write_bytes(saved)
    configure(f'[[accounts]]\nurl = "{provider.url}"\n{source}')
    said = run("watch", "--once").stderr
    stored = [path.read_bytes() for path in (home / ".local").rglob("*") if path.is_file()]
    assert stored and not any(b"cret" in each for each in (said, *stored))


def test_a_token_command_runs_at_each_connection(db, remote, home, start):
    provider, proxy = remote()
    configure(f'[[accounts]]\nurl = "{proxy.url}"\ntoken_command = "echo >> ~/runs; cat ~/token"')
    (home / "token").write_text("expired\n")
    assert "a current access token" in run("watch", status=1).err
    (home / "token").write_text("token-1\n")
    daemon = start("watch")
    provider.add(SPAM[:1])
    daemon.wait_for("moved")
    assert len((home / "runs").read_text()) == len(proxy.sent(b"AUTHENTICATE XOAUTH2")) == 3


def test_a_refused_login_says_what_to_do_hides_the_password_and_is_not_repeated(
    remote, monkeypatch, start
):
    provider, proxy = remote()
    monkeypatch.setenv("SPAMNB_PASSWORD", 'wr"ong\\one')
    proxy.on_reply = lambda link, line: line.replace(b"failed.", link.command.strip())
    said = run("watch", proxy.url, status=1).err
    assert "app password" in said and "***" in said and "ong" not in said
    # A second account, which is merely cut off, shows when an ordinary failure is tried again.
    with closing(Proxy(provider)) as broken:
        broken.on_command = hang_up
        supervised = os.environ | {"NOTIFY_SOCKET": "x"}
        daemon = start("watch", proxy.url, broken.url, until="the next try", env=supervised)
        tries = len(broken.commands)
        eventually(lambda: len(broken.commands) >= tries + 3)
        daemon.stop()
    assert len(proxy.sent(b"LOGIN")) == 2


def test_a_daemon_that_starts_offline_waits_for_the_network(db, remote, start):
    provider, proxy = remote()
    run("watch", proxy.url, "--once")
    provider.add(SPAM[:1])
    cut_once(proxy, b"LOGIN", after=False)
    start("watch", proxy.url, until="moved")
