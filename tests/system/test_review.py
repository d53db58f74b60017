"""`mark` and `undo` on an IMAP server."""

import pytest
from helpers import entry, eventually, run, short
from synthetic import message

SPAM, HAM, OTHER = message("spam", 500), message("ham", 500), message("spam", 501)


@pytest.mark.parametrize("capabilities", ["IDLE UIDPLUS MOVE", "IDLE UIDPLUS", "IDLE"])
def test_a_mark_and_its_undo_keep_both_of_two_copies_on_a_server(db, remote, capabilities):
    provider, proxy = remote(capabilities=capabilities)
    provider.create("Work")
    for folder in ("INBOX", "Work"):
        provider.add([HAM], folder, ["\\Seen"], received=1_700_000_000)
    run("watch", proxy.url, "--once")
    run("mark", "spam", short(HAM))
    assert provider.mail("Junk") == [HAM] * 2
    run("watch", proxy.url, "--once")
    assert "moved it back" in run("undo").out
    assert [provider.mail(name) for name in ("INBOX", "Work", "Junk")] == [[HAM], [HAM], []]


def test_an_account_that_is_offline_is_left_as_it_is(db, remote, start):
    provider, proxy = remote()
    provider.add([SPAM])
    start("watch", proxy.url)
    proxy.close()
    eventually(lambda: "not connected" in run("status").out)
    assert "out of reach" in run("mark", "ham", short(SPAM), status=1).err and not entry(SPAM)
