"""`setup`, as far as it needs no server."""

import tomllib

from helpers import configure, run

from spamnb.cli.setup import _mailbox


def accounts(home):
    return tomllib.loads((home / ".config/spamnb/config.toml").read_text())["accounts"]


def test_an_inline_list_of_accounts_is_extended(home, box):
    configure('accounts = [{ name = "maildir", maildir = "/elsewhere" }]\n')
    run("setup", "Maildir", "--no-preview")
    assert [each["name"] for each in accounts(home)] == ["maildir", "maildir-2"]


def test_a_server_comes_from_the_table_and_is_never_guessed_unasked():
    assert _mailbox("Al <al@GMail.com>", None, None, False) == "imaps://al@GMail.com@imap.gmail.com"
    assert "--server imap.home.example" in run("setup", "al@home.example", status=2).err
