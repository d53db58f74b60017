"""The hosted providers' own ways, as personalities.py plays them."""

import personalities
import pytest
from helpers import configure, entry, learned, run, short
from letters import ANN, letter
from personalities import Gmail, Microsoft, ProtonBridge, Yahoo
from providers import LONG_AGO
from synthetic import message

SPAM, HAM = ([message(label, n) for n in range(500, 620)] for label in ("spam", "ham"))


@pytest.mark.parametrize("kind", personalities.ALL)
def test_a_first_start_learns_and_then_sorts_and_undo_returns_the_right_message(remote, kind):
    host = kind(remote)
    provider, url = host.provider, host.proxy.url
    provider.add(HAM[:100], flags=["\\Seen"], received=LONG_AGO)
    provider.add(SPAM[:30], host.junk, received=LONG_AGO)
    provider.add(SPAM[30:33], host.trash, received=LONG_AGO)
    provider.add([letter(ANN)], host.sent, ["\\Seen"])
    assert "1 correspondents" in run("watch", url, "--once").err
    assert learned() == {"ham": 100, "spam": 30}

    provider.add([*SPAM[40:85], HAM[100]])
    assert run("watch", url, "--once").err.count("moved") == 45
    run("undo", short(SPAM[40]))
    assert provider.mail() == sorted([*HAM[:101], SPAM[40]])
    provider.drag(SPAM[41], host.junk, "INBOX")
    provider.drag(SPAM[42], host.junk, host.trash)
    run("watch", url, "--once")
    assert entry(SPAM[41]) == ("ham", "person")
    everywhere = [raw for name in ("INBOX", host.junk, host.trash) for raw in provider.mail(name)]
    assert sorted(everywhere) == sorted([*HAM[:101], *SPAM[:33], *SPAM[40:85]])
    assert not entry(SPAM[42])


def test_messages_that_yahoo_never_sends_stop_no_others(db, remote):
    yahoo = Yahoo(remote)
    yahoo.damaged = range(1, 13)
    yahoo.provider.add(SPAM[:14])
    assert "UID 12 in INBOX stays" in run("watch", yahoo.proxy.url, "--once").err
    assert yahoo.provider.mail("Bulk") == sorted(SPAM[12:14])
    yahoo.damaged = [1]
    run("watch", yahoo.proxy.url, "--once")
    assert yahoo.provider.mail() == SPAM[:1]


def test_yahoos_false_modseq_hides_no_change(db, remote):
    yahoo = Yahoo(remote)
    yahoo.provider.add(HAM[:1], received=LONG_AGO)
    run("watch", yahoo.proxy.url, "--once")
    yahoo.provider.flag(HAM[0], ["\\Seen", "\\Answered"])
    run("watch", yahoo.proxy.url, "--once")
    assert entry(HAM[0]) == ("ham", "inferred")


@pytest.mark.parametrize("command", [rb"PEEK\[]", b"UID MOVE"])
def test_microsofts_wait_is_kept_and_then_all_is_sorted(db, remote, start, command):
    microsoft = Microsoft(remote)
    proxy = microsoft.proxy
    daemon = start("watch", proxy.url)
    microsoft.throttled = command
    microsoft.provider.add(SPAM[:5])
    daemon.wait_for("moved", times=5)
    refused = proxy.times(b".*" + command)[0]
    later = [when - refused for when in proxy.times(b"") if when > refused]
    assert min(later) >= microsoft.backoff_seconds and "stays where it is: " not in daemon.log


def test_a_login_that_gives_no_mailbox_is_explained_and_replaced(db, remote, start):
    microsoft = Microsoft(remote)
    microsoft.provider.add(SPAM[:1])
    microsoft.unconnected_logins = 1
    daemon = start("watch", microsoft.proxy.url, until="IMAP scope")
    daemon.wait_for("watching")
    for link in list(microsoft.proxy.links):
        link.memory["is_unconnected"] = True
    microsoft.provider.add(SPAM[1:2])
    daemon.wait_for("moved", times=2)


def test_gmails_quota_is_waited_out_and_blames_no_password(db, remote, start):
    gmail = Gmail(remote)
    daemon = start("watch", gmail.proxy.url)
    gmail.is_over_quota = True
    gmail.provider.add(SPAM[:1])
    daemon.wait_for("moved")
    assert "[OVERQUOTA]" in daemon.log and "[ALERT]" in daemon.log and "password" not in daemon.log


def test_gmails_labels_count_once_and_all_mail_gives_only_archived_mail(remote):
    gmail = Gmail(remote)
    gmail.provider.create("Work")
    for folder in ("INBOX", "Work", "[Gmail]/Starred"):
        gmail.provider.add(HAM[:5], folder, ["\\Seen"], LONG_AGO)
    gmail.provider.add(HAM[:7], gmail.all_mail, ["\\Seen", "Labelled"], LONG_AGO)
    gmail.provider.add(HAM[7:10], gmail.all_mail, ["\\Seen"], LONG_AGO)
    run("watch", gmail.proxy.url, "--once")
    assert learned() == {"ham": 8} and gmail.proxy.bodies == 8 and not entry(HAM[5])


def test_protons_folders_go_by_either_name_and_its_labels_are_not_read(remote):
    proton = ProtonBridge(remote)
    proton.provider.add(HAM[:1], "Folders/Bills", ["\\Seen"])
    proton.provider.add(HAM[1:2], "Labels/Urgent", ["\\Seen"])
    configure('[folders]\nunsure = "Unsure"\n[labels]\nbills = "Bills"\nwork = "Folders/Work"')
    for _ in range(2):
        run("watch", proton.proxy.url, "--once")
    created = sorted(line.split()[2] for line in proton.proxy.sent(b"CREATE"))
    assert created == [b'"Folders/Unsure"', b'"Folders/Work"'] and learned() == {"bills": 1}
