"""`setup` against a real IMAP server."""

import os
import shutil
import signal
import ssl
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import configure, eventually, program, run
from providers import PASSWORD
from synthetic import message
from terminal import GIVE_UP, converse

from spamnb.config import Config
from spamnb.mailbox import MailboxError
from spamnb.mailbox.imap import login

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


def test_on_a_terminal_it_asks_and_shows_no_password(remote, home, monkeypatch):
    provider, _ = remote()
    monkeypatch.delenv("SPAMNB_PASSWORD")
    dialogue = [
        ("address", "you@home.example"),
        ("[imap.home.example]", f"localhost:{provider.tls_port}"),
        ("User name", ""),
        ("Password for", "mistyped"),
        ("Password for", PASSWORD),
        ("digest", "y"),
        ("as read", "y"),
        ("keyword", ""),
        ("Save this", "y"),
        ("systemd service", "n"),
    ]
    screen, asked = converse(["setup"], dialogue)
    assert "cret" not in screen and "mistyped" not in screen and asked == ["home.example"]
    run("watch", "--once")
    saved = (home / ".config/spamnb/config.toml").read_text()
    assert 'digest = "weekly"\nmark_junk_read = true\n' in saved and "flag_unsure" not in saved


# Each of these ends at a question, before any server is spoken to.
@pytest.mark.parametrize(
    ("records", "guess"),
    [
        (["20 backup.messagingengine.com.", "10 ASPMX.L.GOOGLE.COM."], "imap.gmail.com"),
        (["10 mx.firm.example.", "20 aspmx.l.google.com."], "imap.firm.example"),
        (["0 ."], "imap.firm.example"),
        (None, "imap.firm.example"),
    ],
)
def test_a_look_up_is_announced_and_its_guess_must_be_confirmed(records, guess):
    dialogue = [(f"IMAP server [{guess}]", GIVE_UP)]
    exchangers = {"firm.example": records}
    screen, asked = converse(
        ["setup", "al@Firm.example"], dialogue, exchangers=exchangers, status=1
    )
    assert set(asked) == {"firm.example"} and screen.startswith("Looking up") and "guess" in screen


@pytest.mark.parametrize("answers", [["y"], [" Yes "], ["No", "a b", ""]])
def test_a_yes_a_no_or_a_slip_is_not_taken_for_the_server(answers, monkeypatch):
    monkeypatch.delenv("SPAMNB_PASSWORD", raising=False)
    dialogue = [("IMAP server [", answer) for answer in answers]
    dialogue += [("User name", "al"), ("Password for imaps://al@imap.firm.example: ", GIVE_UP)]
    screen, _ = converse(["setup", "al@firm.example"], dialogue, status=1)
    assert screen.count("HOST:PORT") == len(answers) - 1


@pytest.mark.parametrize(
    ("address", "server", "question", "option"),
    [
        ("al@outlook.com", "outlook.office365.com", "Client id", "--client-id"),
        ("al@proton.me", "127.0.0.1:1143", "cert.pem:", "--ca-file"),
    ],
)
def test_it_asks_for_what_a_provider_needs(address, server, question, option, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    offline = "import socket; del socket.create_connection"
    dialogue = [(f"[{server}]", ""), ("User name", ""), (question, GIVE_UP)]
    screen, asked = converse(["setup", address], dialogue, status=1, prelude=offline)
    assert not asked and "Password" not in screen
    assert option in converse(["setup", address, "--yes"], [], status=2, prelude=offline)[0]


def reissue(provider, authority, *extensions):
    """Give a server a certificate that is signed by itself, or by an authority made in haste."""
    folder, openssl = provider.folder, program("openssl")
    (folder / "bare.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
    make = [openssl, "req", "-x509", "-config", folder / "bare.cnf", "-key", folder / "key.pem"]
    command = [*make, "-subj", "/CN=server", "-out", provider.cert]
    if authority:
        its_own = ["-subj", "/CN=home", "-addext", "basicConstraints=critical,CA:TRUE"]
        subprocess.run([*make, *its_own, "-out", authority], check=True)
        command += ["-CA", authority, "-CAkey", folder / "key.pem"]
    subprocess.run([*command, *(f"-addext={each}" for each in extensions)], check=True)
    subprocess.run([program("doveadm"), "-c", folder / "dovecot.conf", "reload"], check=True)

    def is_served():
        with suppress(OSError):
            served = ssl.get_server_certificate(("127.0.0.1", provider.tls_port))
            return served == provider.cert.read_text()

    eventually(is_served)


def test_starttls_on_any_port_with_a_certificate_like_proton_bridges(remote, home):
    provider, _ = remote()
    usage = "keyUsage=critical,digitalSignature,keyEncipherment,keyCertSign"
    reissue(provider, None, "subjectAltName=IP:127.0.0.1", "basicConstraints=CA:TRUE", usage)
    server = f"127.0.0.1:{provider.port}"
    run("setup", "you@proton.me", "--server", server, "--ca-file", provider.cert, "--no-preview")
    assert accounts(home)[0]["url"] == f"imap://you@proton.me@{server}"


def test_a_private_authority_needs_no_key_usage(remote, home, monkeypatch):
    provider, _ = remote()
    shutil.copy(provider.cert, home / "other.pem")
    reissue(provider, home / "ca.pem", "subjectAltName=DNS:localhost")
    usual = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    login.logged_in(Config("", url=provider.url, ca_file=str(home / "ca.pem")), 30).logout()
    with pytest.raises(MailboxError, match=r"other\.pem holds the certificate"):
        login.logged_in(Config("", url=provider.url, ca_file=str(home / "other.pem")), 30)


def test_a_running_daemon_takes_a_new_password_at_once(db, remote, home, start):
    provider, proxy = remote()
    run("setup", proxy.url, "--no-preview", "--name", "work")
    daemon = start("watch")
    Path(accounts(home)[0]["password_file"]).write_text("outdated\n")
    for link in list(proxy.links):
        link.cut()
    daemon.wait_for("refused the login")
    provider.add([SPAM])
    assert "will take this up" in run("setup", "work").out
    daemon.wait_for("moved")


def test_a_refusal_names_the_owners_password_file_which_is_never_written(remote, home):
    provider, _ = remote()
    (mine := home / "mine").write_text("outdated\n")
    configure(f'[[accounts]]\nname = "work"\nurl = "{provider.url}"\npassword_file = "~/mine"')
    assert f"the password in {mine}" in run("setup", "work", status=1).err
    assert mine.read_text() == "outdated\n"
