"""OAuth, with a stand-in for its server, and a real Dovecot that checks each token there."""

import json
import subprocess
import threading
import time
import tomllib
from email.utils import formatdate
from urllib.parse import quote_plus

import pytest
from helpers import SPAMNB, configure, run
from identity import CLIENT_ID, with_dovecot
from neighbours import open_folder
from synthetic import message

from spamnb import config
from spamnb.mailbox import LoginRefused, MailboxError, Throttled, Unreachable
from spamnb.mailbox.imap import login, oauth, tokens

SPAM = message("spam", 500)


@pytest.fixture
def servers(request, remote):
    mechanism = getattr(request, "param", "xoauth2")
    with open_folder() as folder, with_dovecot(remote, folder, mechanism) as started:
        configure(started[0].config)
        yield started


def account():
    return config.load().accounts[0]


def sign_in():
    tokens.save(account(), oauth.sign_in(account(), lambda address, code: None))


def token_file(home):
    [path] = home.glob(".local/share/spamnb/tokens/*.json")
    return path


def age(home, seconds):
    """Make the saved tokens older."""
    stored = json.loads(token_file(home).read_text())
    stored["tokens"]["issued"] -= seconds
    token_file(home).write_text(json.dumps(stored))


def test_setup_signs_in_and_mail_is_sorted_with_private_tokens(db, servers, home):
    identity, provider, _ = servers
    provider.add([SPAM])
    path = configure(identity.config.replace(CLIENT_ID, "mistyped"))
    assert "check the client id" in run("setup", "work", status=1).err
    setup = run("setup", "work", "--client-id", CLIENT_ID)
    assert "https://sign-in.example/device" in setup.out and "WXYZ-1234" in setup.out
    [saved] = tomllib.loads(path.read_text())["accounts"]
    assert saved["oauth"] == tomllib.loads(identity.config)["accounts"][0]["oauth"]
    assert token_file(home).stat().st_mode & 0o777 == 0o600
    assert token_file(home).parent.stat().st_mode & 0o777 == 0o700
    watch = run("watch", "--once")
    assert provider.mail("Junk") == [SPAM] and identity.renewals == 0
    assert "secret" not in setup.out + setup.err + watch.err + path.read_text()
    run("setup", "work", "--no-preview", "--token-command", "echo token-1")
    assert "oauth" not in path.read_text() and not list(home.rglob("tokens/*.json"))


def test_a_sign_in_as_someone_else_replaces_nothing(servers, home):
    identity, _, _ = servers
    assert "spamnb login work" in run("watch", "--once", status=1).err
    run("login")
    before = token_file(home).read_bytes()
    identity.user = "someone-else"
    assert "sign in as that user" in run("login", "work", status=1).err
    assert token_file(home).read_bytes() == before


def test_a_sign_in_that_cannot_be_tested_says_that_it_was_not_kept(servers, home):
    _, _, proxy = servers
    proxy.on_command = lambda link, line: link.cut() or b""
    assert "was not kept" in run("login", status=1).err
    assert not list(home.rglob("tokens/*.json"))


def test_a_sign_in_that_fails_says_what_to_do(servers, monkeypatch):
    identity, _, _ = servers
    for error, cure in [
        ("authorization_declined", "your organisation"),
        ("access_denied", "your organisation"),
        ("expired_token", "run this again"),
        ("invalid_client", "public client flows"),
    ]:
        identity.polls = [error]
        with pytest.raises(LoginRefused, match=cure):
            sign_in()
    for identity.outage in [(404, b"<html>"), (200, []), (302, b""), (200, {"device_code": 1})]:
        with pytest.raises(MailboxError, match="check device_url"):
            sign_in()
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(MailboxError, match="cannot be trusted"):
        sign_in()


def test_it_asks_less_often_when_told_to_or_in_an_outage(servers, monkeypatch):
    identity, _, _ = servers
    identity.polls = ["slow_down", "authorization_pending", "temporarily_unavailable"]
    waits = []
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", waits.append)
        sign_in()
        identity.polls, identity.retry_after = ["temporarily_unavailable"], "40"
        sign_in()
        identity.polls, identity.retry_after = ["temporarily_unavailable"], "4000"
        with pytest.raises(Throttled):  # the code would not last that long
            sign_in()
    assert waits == [0.1, 5.1, 5.1, 10.2, 0.1, 40, 0.1]


def test_a_declined_renewal_names_its_own_cure_and_no_part_of_the_token(servers):
    identity, _, _ = servers
    token = "0.AX/secret+" * 100
    old = oauth.Tokens("access", token, 0, 1)
    for code, cure, echo in [
        ("invalid_grant", "expired or was revoked", token),
        ("interaction_required", "expired or was revoked", f"'{token[:50]}...'"),
        ("invalid_client", "cannot be renewed.*check the client id", quote_plus(token)),
    ]:
        identity.outage = 400, {"error": code, "error_description": f"Bad: {echo} Sorry."}
        with pytest.raises(LoginRefused, match=cure) as refusal:
            oauth.renewed(account(), old)
        assert f"({code}: Bad: *** Sorry.)" in str(refusal.value)


@pytest.mark.parametrize("is_date", [False, True])
def test_no_renewal_is_asked_for_before_the_time_that_the_server_names(servers, home, is_date):
    identity, _, _ = servers
    sign_in()
    age(home, 3000)
    identity.outage = 429, b""
    identity.retry_after = formatdate(time.time() + 600, usegmt=True) if is_date else "600"
    assert tokens.access_token(account()) in identity.access
    identity.outage = None
    age(home, 1000)
    with pytest.raises(Throttled) as wait:
        tokens.access_token(account())
    assert 500 < wait.value.seconds <= 600 and identity.renewals == 0


def test_a_refused_token_in_an_outage_is_an_outage_and_is_not_sent_again(servers):
    identity, _, proxy = servers
    sign_in()
    identity.access.clear()
    identity.outage = 503, b"<html>"
    for _ in range(2):
        with pytest.raises(Unreachable, match="HTTP 503"):
            login.logged_in(account(), 30)
    identity.outage = None
    login.logged_in(account(), 30).logout()
    assert len(proxy.sent(b"AUTHENTICATE")) == 2


def test_tokens_are_renewed_before_they_expire_and_an_outage_loses_none(servers, home):
    identity, _, _ = servers
    sign_in()
    first = tokens.access_token(account())
    age(home, 3000)
    identity.outage = 503, b"Try later"
    assert tokens.access_token(account()) == first
    age(home, 1000)
    with pytest.raises(Unreachable):
        tokens.access_token(account())
    identity.outage = None
    second = tokens.access_token(account())
    age(home, 3000)
    assert len({first, second, tokens.access_token(account())}) == 3 and identity.renewals == 2


def test_two_processes_spend_a_refresh_token_once(servers, home):
    identity, _, _ = servers
    sign_in()
    age(home, 4000)
    started = []

    def start_a_rival():
        """Hold the first renewal back until the rival has opened the lock's file."""
        if not started:
            started.append(rival := subprocess.Popen([SPAMNB, "watch", "--once"]))
            opened = f"ls -l /proc/{rival.pid}/fd | grep -q json.lock"
            while rival.poll() is None and subprocess.run(opened, shell=True).returncode:
                threading.Event().wait(0.05)

    identity.before_renewal = start_a_rival
    tokens.access_token(account())
    assert started[0].wait(60) == 0 and identity.renewals == 1


def test_a_renewal_that_cannot_be_saved_is_used_and_saved_later(servers, home, monkeypatch):
    identity, _, _ = servers
    sign_in()
    age(home, 4000)

    def fail(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(tokens, "replace_file", fail)
        renewed = tokens.access_token(account())
    assert renewed not in token_file(home).read_text()
    assert tokens.access_token(account()) == renewed and identity.renewals == 1
    assert renewed in token_file(home).read_text()


def test_tokens_go_only_to_the_server_that_gave_them(servers, home):
    identity, _, _ = servers
    sign_in()
    age(home, 4000)
    configure(identity.config.replace("/token", "/elsewhere"))
    with pytest.raises(LoginRefused, match="spamnb login work"):
        tokens.access_token(account())
    assert identity.renewals == 0


@pytest.mark.parametrize("servers", ["xoauth2", "oauthbearer"], indirect=True)
def test_a_token_that_ends_early_is_renewed(servers, home):
    identity, _, proxy = servers
    sign_in()
    identity.access.clear()
    login.logged_in(account(), 30).logout()
    assert identity.renewals == 1 and len(proxy.sent(b"AUTHENTICATE")) == 2
    if proxy.sent(b"AUTHENTICATE OAUTHBEARER"):
        assert proxy.commands.count(b"AQ==\r\n") == 1  # a lone ^A answers the error


def test_a_daemon_says_that_a_sign_in_was_revoked_and_takes_up_the_next(db, servers, home, start):
    identity, provider, proxy = servers
    sign_in()
    daemon = start("watch")
    identity.revoke()
    age(home, 4000)
    for link in list(proxy.links):
        link.cut()
    daemon.wait_for("spamnb login work")
    provider.add([SPAM])
    assert "will take this up" in run("login", "work").out
    daemon.wait_for("moved")
    assert "secret" not in daemon.log
