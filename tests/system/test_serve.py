"""`serve` as spamd, with the real spamc and Exim."""

import os
import smtplib
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import SPAMNB, Mailbox, entry, eventually, program, recipe, run, unstamped
from neighbours import OWNER, free_port, give_away, open_folder, serving
from samples import request
from synthetic import message

from spamnb.server.connections import MAX_CONNECTIONS

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.fixture
def serve(db, start):
    return lambda *options: start("serve", "--socket", "s", *options, until="listening")


def spamc(*options, stdin=b"", status=0):
    result = subprocess.run(
        [program("spamc"), "-U", "s", *options], input=stdin, capture_output=True
    )
    assert result.returncode == status
    return result.stdout


def connect():
    client = socket.socket(socket.AF_UNIX)
    client.connect("s")
    client.settimeout(30)
    return client


def ask(data):
    with connect() as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: client.recv(1 << 16), b""))


def test_every_verb_with_the_real_spamc(serve):
    server = serve()
    assert os.stat("s").st_mode & 0o777 == 0o600 and b"PONG" in ask(b"PING SPAMC/1.5\r\n\r\n")
    spamc("-K")
    for raw in (SPAM, HAM, b"From x Mon Mar  2 10:00:00 2026\n" + SPAM.replace(b"\n", b"\r\n")):
        assert spamc(stdin=raw) == spamc("--headers", stdin=raw) == run("filter", stdin=raw).stdout
    assert float(spamc("-c", stdin=SPAM, status=1).split(b"/")[0]) >= 5
    assert float(spamc("-c", "-u", "other", stdin=HAM).split(b"/")[0]) < 5
    assert spamc("-y", stdin=SPAM) == b"SPAMNB_SPAM"
    assert b"spamnb: ham" in spamc("-R", stdin=HAM) and b"spamnb: spam" in spamc("-r", stdin=SPAM)
    assert spamc("-r", stdin=HAM) == b""
    assert b"--allow-tell" in ask(request("TELL", HAM)) and entry(HAM) is None
    server.stop()
    assert not os.path.exists("s")


def test_tell_teaches_and_lessons_from_elsewhere_count_at_once(serve):
    serve("--allow-tell")
    assert b"successfully" in spamc("-L", "spam", stdin=HAM)
    assert b"already" in spamc("-L", "spam", stdin=HAM)
    spamc("-c", stdin=HAM, status=1)
    assert b"successfully" in spamc("-L", "forget", stdin=HAM)
    spamc("-c", stdin=HAM)
    run("train", "--ham", stdin=SPAM)
    spamc("-c", stdin=SPAM)


def test_spamc_is_answered_as_spamd_would(serve):
    serve("--allow-tell")
    head, _, body = HAM.partition(b"\n\n")
    mixed = head + b"\n\r\nA first paragraph.\n\n" + body
    assert spamc("--headers", stdin=mixed) == run("filter", stdin=mixed).stdout
    endless = head + b"\n\r\n" + body  # spamc finds no end of its headers, whoever answers
    assert unstamped(spamc("--headers", stdin=endless)) == endless
    assert b"successfully reported" in spamc("-C", "report", stdin=HAM)
    assert entry(HAM) == ("spam", "person")
    for _ in range(2):
        assert b"successfully" in spamc("-C", "revoke", stdin=HAM)
    assert entry(HAM) == ("ham", "person")
    assert ask(b"SKIP SPAMC/1.5\r\n\r\n") == b""


def test_a_failure_yields_the_original(serve, db):
    db.write_bytes(b"damaged" * 999)
    server = serve("--max-size", "1000")
    assert spamc("-x", stdin=SPAM) == SPAM and "damaged" in server.log
    assert spamc(stdin=SPAM * 900) == SPAM * 900


def test_idle_clients_shut_no_one_out_and_are_dropped(serve):
    server = serve("--timeout", "2")
    idlers = [connect() for _ in range(MAX_CONNECTIONS + 5)]
    idlers[-1].sendall(request("PROCESS", HAM)[:-5])
    assert b"Spam: True" in ask(request("CHECK", SPAM)) and idlers[-1].recv(9) == b""
    assert server.log.count("clients are connected (some are dropped)") == 1
    for idler in idlers:
        idler.close()


def test_many_clients_each_get_their_own_reply(serve):
    serve()
    mails = [message("ham" if n % 2 else "spam", 500 + n) for n in range(400)]
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(ask, [request("PROCESS", raw) for raw in mails]))
    assert [unstamped(reply.partition(b"\r\n\r\n")[2]) for reply in replies] == mails
    assert [b"Spam: False" in reply for reply in replies] == [False, True] * 200


def test_a_stale_socket_is_replaced_but_a_live_one_or_a_file_is_not(serve, home):
    serve().kill()
    serve()
    (home / "file").write_text("precious")
    for path in ("s", "file"):
        assert "choose another" in run("serve", "--socket", path, status=1).err
    assert b"Spam:" in ask(request("CHECK", HAM)) and (home / "file").read_text() == "precious"


def test_tcp_only_where_told(db, start):
    start("serve", "--listen", f"127.0.0.1:{(port := free_port())}", until="listening")
    command = [program("spamc"), "-c", "-d", "127.0.0.1", "-p", str(port)]
    assert subprocess.run(command, input=SPAM).returncode == 1


def test_socket_activation(db, start):
    with open_folder() as folder:
        activate = (program("systemd-socket-activate"), "-l", folder / "s", SPAMNB)
        start("serve", "--db", db, command=activate, until="Listening")
        os.symlink(folder / "s", "s")
        spamc("-c", stdin=SPAM, status=1)


def test_exim_delivers_through_it(db, start):
    with open_folder() as folder:
        box, port = Mailbox(folder / "home/Maildir"), free_port()
        give_away(folder / "home")
        start("serve", "--socket", folder / "s", "--socket-mode", "666", until="listening")
        (folder / "exim.conf").write_text(f"""
            {recipe("Exim: main", {"/run/spamnb.sock": folder / "s"})}
            exim_user = {OWNER.pw_uid}
            exim_group = {OWNER.pw_gid}
            spool_directory = {folder}/home/spool
            log_file_path = {folder}/home/%slog
            pid_file_path = {folder}/home/pid
            primary_hostname = home.example
            local_interfaces = 127.0.0.1.{port}
            keep_environment =
            tls_advertise_hosts =
            acl_smtp_rcpt = accept
            acl_smtp_data = data
            begin acl
            data:
            {recipe("Exim: the DATA")}
            accept
            begin routers
            everyone:
              driver = accept
              transport = maildir
            begin transports
            maildir:
              driver = appendfile
              directory = {box.root}
              maildir_format
              user = {OWNER.pw_uid}
              group = {OWNER.pw_gid}
        """)
        exim = [program("exim4"), "-C", folder / "exim.conf"]
        with (
            serving([*exim, "-bdf", "-odq"], port),
            smtplib.SMTP("127.0.0.1", port, "localhost") as smtp,
        ):
            for raw in (SPAM, HAM):
                smtp.sendmail("a@else.example", "you@home.example", raw.replace(b"\n", b"\r\n"))
        subprocess.run([*exim, "-q"], check=True)
        eventually(lambda: box.count("") == 2)
        flagged = [
            [b"X-Spam-Flag: YES" in path.read_bytes() for path in box.paths(m)] for m in (SPAM, HAM)
        ]
        assert flagged == [[True], [False]]
