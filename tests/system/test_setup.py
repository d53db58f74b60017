"""`setup` against a real IMAP server."""

import os
import pty
import select
import signal
import tomllib

import pytest
from helpers import SPAMNB, configure, run
from providers import PASSWORD
from synthetic import message

SPAM = message("spam", 500)


def accounts(home):
    return tomllib.loads((home / ".config/spamnb/config.toml").read_text())["accounts"]


def test_from_an_address_to_a_service_with_flags_alone(db, remote, home, monkeypatch):
    provider, _ = remote()
    provider.add([SPAM])
    old = "# mine\r\nspam_cutoff = 0.9  # bold\r\n\r\n[folders]\r\nignore = ['Lists']\r\n# the end"
    path = configure(old)
    (home / "systemctl").write_text('#!/bin/sh\necho "$@" >> ~/asked\n')
    (home / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    flags = ["--server", f"localhost:{provider.tls_port}", "--ca-file", provider.cert, "--start"]
    assert "would move" in run("setup", "you@home.example", *flags).err
    assert path.read_bytes().startswith(old.encode()) and b"cret" not in path.read_bytes()
    [account] = accounts(home)
    assert os.stat(account["password_file"]).st_mode & 0o777 == 0o600 and provider.mail() == [SPAM]
    assert " watch\n" in (home / ".config/systemd/user/spamnb.service").read_text()
    assert "--user restart spamnb" in (home / "asked").read_text()
    for name in ("SPAMNB_PASSWORD", "SSL_CERT_FILE"):
        monkeypatch.delenv(name)
    run("watch", "--once")
    assert provider.mail("Junk") == [SPAM]


def test_running_it_again_changes_only_that_account(remote, home, box):
    provider, _ = remote()
    run("setup", provider.url, "--no-preview", "--name", "work")
    run("setup", box.root)
    run("setup", "work", "--no-preview", "--token-command", "echo token-1")
    assert "--server" in run("setup", "work", "--server", "localhost:1", status=2).err
    assert not list(home.glob(".config/spamnb/*.password"))
    secured = {"url": provider.url, "ca_file": str(provider.cert)}
    assert accounts(home) == [
        {"name": "work", **secured, "token_command": "echo token-1"},
        {"name": "maildir", "maildir": str(box.root)},
    ]


def test_a_failed_login_writes_nothing(remote, home, monkeypatch):
    provider, _ = remote()
    monkeypatch.setenv("SPAMNB_PASSWORD", "wrong")
    assert "refused the login" in run("setup", provider.url, status=1).err
    assert not (home / ".config").exists()


def test_an_interrupted_preview_saves_nothing(remote, home, start):
    provider, proxy = remote()
    provider.add([SPAM])
    proxy.on_command = lambda _, line: b"" if b"PEEK[]" in line else line
    setup = start("setup", proxy.url, "--unit", until="folder INBOX")
    setup.process.send_signal(signal.SIGINT)
    assert setup.process.wait(30) == 1 and not (home / ".config").exists()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_on_a_terminal_it_asks_and_shows_no_password(remote, home, monkeypatch):
    provider, _ = remote()
    monkeypatch.delenv("SPAMNB_PASSWORD")
    pid, terminal = pty.fork()
    if not pid:
        os.execv(SPAMNB, [SPAMNB, "setup"])
    screen, seen = b"", 0
    for question, answer in [
        ("address", "you@home.example"),
        ("[imap.home.example]", f"localhost:{provider.tls_port}"),
        ("User name", ""),
        ("Password for", "mistyped"),
        ("Password for", PASSWORD),
        ("Save this", "y"),
        ("systemd service", "n"),
        ("spamnb watch", ""),
    ]:
        while question.encode() not in screen[seen:]:
            assert select.select([terminal], [], [], 60)[0], screen
            screen += os.read(terminal, 9999)
        seen = len(screen)
        os.write(terminal, f"{answer}\n".encode())
    assert os.waitpid(pid, 0)[1] == 0 and b"cret" not in screen and b"mistyped" not in screen
    os.close(terminal)
    run("watch", "--once")
