"""`filter` beside a running `serve`."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from helpers import run
from served import served
from synthetic import message

from spamnb.delivery import client

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.fixture(scope="module")
def running(tmp_path_factory, trained_once):
    folder = tmp_path_factory.mktemp("beside")
    (folder / ".local/share/spamnb").mkdir(parents=True)
    shutil.copy(trained_once, folder / ".local/share/spamnb/model.db")
    with served(folder) as server:
        yield server


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setenv("HOME", str(running.folder))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(running.folder))
    return running


def is_served(**options):
    return client.filtered(SPAM, options, 30) is not None


@pytest.mark.parametrize(
    ("raw", "status"),
    [
        (b"From x Mon Mar  2 10:00:00 2026\n" + SPAM.replace(b"\n", b"\r\n"), 0),
        (b"X-Spam-Flag: YES\n" + HAM + b"\0\xff no line end", 1),
    ],
    ids=["spam", "ham"],
)
def test_the_bytes_and_status_are_the_same_either_way(server, monkeypatch, raw, status):
    before = server.log.count("scored")
    asked = run("filter", "--exit-status", stdin=raw, status=status)
    server.wait_for("scored", before + 1)
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    alone = run("filter", "--exit-status", stdin=raw, status=status)
    assert server.log.count("scored") == before + 1
    assert asked.stdout == alone.stdout != raw and asked.err == ""


def test_wrapped_mail_gets_the_same_status_either_way(server, monkeypatch):
    raw = SPAM.decode().encode("utf-16")
    assert run("filter", "--exit-status", stdin=raw, status=0).stdout == raw
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    assert run("filter", "--exit-status", stdin=raw, status=0).stdout == raw


def test_only_the_same_model_and_settings_are_served(server, trained_once, monkeypatch):
    os.symlink(server.folder / ".local/share/spamnb/model.db", "link.db")
    Path("same.toml").write_text("spam_cutoff = 0.95\ninfer = false")
    Path("other.toml").write_text('authserv_id = "mx.home.example"')
    assert is_served() and is_served(db="link.db") and is_served(config="same.toml")
    for name, value in {
        "db": str(trained_once),
        "site-db": str(trained_once),
        "spam-cutoff": "0.99",
        "ham-cutoff": "nonsense",
        "model": "bernoulli",
        "config": "other.toml",
        "account": "nobody",
    }.items():
        assert not is_served(**{name: value}), name
    for name, value in {"SPAMNB_DB": "x", "SPAMNB_CONFIG": "other.toml", "HOME": "/"}.items():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert not is_served(), name


def test_another_version_or_user_is_not_served(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(client, "__version__", "0")
        assert not is_served()
    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    assert not is_served()


def test_a_server_that_hangs_is_passed_over(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        assert run("filter", stdin=SPAM).stdout.startswith(b"X-Spamnb: spam")
    finally:
        server.process.send_signal(signal.SIGCONT)
