"""The recipe of docs/postfix.md, from SMTP to a user's Junk."""

import os
import shutil
import smtplib

import pytest
from helpers import eventually, recipe
from neighbours import open_folder, sieve_site, transfer
from postfix import INSIDE, Postfix
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)
ALICE, BOB, FRIEND = "alice@home.example", "bob@home.example", "friend@else.example"
DOVECOT = """
recipient_delimiter = +
disable_plaintext_auth = no
service auth {
  unix_listener auth-client {
    mode = 0666
  }
}
"""


@pytest.fixture
def site(trained_once, start):
    filing = recipe("/etc/dovecot/sieve/filter.sieve", page="postfix")
    with open_folder() as folder, sieve_site(folder, filing, DOVECOT) as (dovecot, arguments):
        shutil.copy(trained_once, folder / "site.db")
        (folder / "config.toml").write_text(recipe("/etc/spamnb/config.toml", page="postfix"))
        arguments += ["--config", folder / "config.toml"]
        yield Postfix(folder), dovecot, lambda: start(*arguments, until="listening")


def arrival(dovecot, user, raw):
    """Wait for a message, and return its folder and the headers that it gained."""

    def found():
        with dovecot.of(user).client() as imap:
            folders = [line.split()[-1].decode() for line in imap.list()[1]]
        fetched = [(f, got) for f in folders for _, got in dovecot.of(user).fetch_all(f)]
        return [(f, got) for f, got in fetched if raw.split(b"Message-ID")[1].split()[1] in got]

    [(folder, got)] = eventually(found)
    head, _, body = got.partition(b"\n\n")
    assert body == raw.partition(b"\n\n")[2]
    return folder, b"X-Spam-Status: " in head


def test_mail_is_filed_by_each_users_model_and_outgoing_mail_is_left_alone(site):
    postfix, dovecot, serve = site
    server = serve()
    with postfix.milter(), postfix.running():
        postfix.send(b"X-Spam-Flag: NO\n" + SPAM, ALICE)
        postfix.send(b"X-Spam-Flag: YES\n" + HAM, ALICE)
        assert arrival(dovecot, ALICE, SPAM) == ("Junk", True)
        assert arrival(dovecot, ALICE, HAM) == ("INBOX", True)

        transfer(dovecot.of(ALICE), HAM, "INBOX", "Junk")
        again = HAM.replace(b"<500@", b"<again@")
        for to in ("Alice+bills@home.example", BOB):
            postfix.send(again, to)
        assert [arrival(dovecot, user, again)[0] for user in (ALICE, BOB)] == ["Junk", "INBOX"]
        assert os.listdir(dovecot.folder / "users") == ["alice"]

        postfix.send(to_both := message("spam", 501), [ALICE, BOB])
        assert [arrival(dovecot, user, to_both)[0] for user in (ALICE, BOB)] == ["Junk"] * 2

        scored = server.log.count("scored")
        for number, client in ((502, {"login": ALICE}), (503, {"source": INSIDE})):
            postfix.send(outgoing := message("spam", number), FRIEND, **client)
            assert arrival(dovecot, FRIEND, outgoing) == ("INBOX", False)
        assert server.log.count("scored") == scored


def test_while_serve_or_the_milter_is_down_mail_passes(site):
    postfix, dovecot, serve = site
    serve().kill()
    with postfix.running():
        with postfix.milter():
            postfix.send(SPAM, ALICE)
        postfix.send(SPAM, BOB)
        assert [arrival(dovecot, user, SPAM) for user in (ALICE, BOB)] == [("INBOX", False)] * 2


def test_or_if_the_admin_chose_so_it_is_deferred(site):
    def refusal():
        with pytest.raises(smtplib.SMTPResponseException) as refused:
            postfix.send(SPAM, ALICE)
        return refused.value.smtp_code // 100

    postfix, dovecot, serve = site
    serve().kill()
    with postfix.running(defers=True):
        with postfix.milter():
            assert refusal() == 4
            postfix.send(HAM, FRIEND, login=ALICE)
            assert arrival(dovecot, FRIEND, HAM) == ("INBOX", False)
            serve()
            postfix.send(SPAM, ALICE)
            assert arrival(dovecot, ALICE, SPAM) == ("Junk", True)
        assert refusal() == 4
