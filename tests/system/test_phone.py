"""What the daemon does for an owner who has only a mail app, on a Maildir and on a server."""

import os
import re
import sqlite3
from contextlib import closing

import pytest
from helpers import configure, entry, learned, once, run, short
from personalities import refuse
from proxy import cut_once
from synthetic import message

SPAM, HAM = ([message(label, n) for n in range(500, 520)] for label in ("spam", "ham"))
EVERYTHING = 'digest = "weekly"\nmark_junk_read = true\nflag_unsure = true\nham_cutoff = 1e-12\n'


def digests(mails):
    return [raw for raw in mails if b"Subject: spamnb:" in raw]


def schedule(home, change):
    """Edit what the journal remembers of the digest."""
    [path] = home.glob(".local/share/spamnb/*.journals/*.db")
    with closing(sqlite3.connect(path)) as journal, journal:
        [[value]] = journal.execute("SELECT value FROM meta WHERE name = 'digest'")
        journal.execute("UPDATE meta SET value = ? WHERE name = 'digest'", [change(value)])


def days_earlier(days):
    return lambda value: re.sub(
        rb"\d+", lambda n: b"%d" % (int(n[0]) - days * 86400), value, count=1
    )


def test_on_a_maildir(db, box, home):
    configure(EVERYTHING)
    box.put(SPAM[0])
    box.put(HAM[0])
    before = box.contents()
    once(box, "--dry-run")
    assert box.contents() == before
    once(box)
    [junked], [unsure] = box.paths(SPAM[0]), box.paths(HAM[0])
    assert re.search(r"\.Junk/cur/.*:2,S$", str(junked)) and unsure.name.endswith(":2,a")
    assert (box.root / "dovecot-keywords").read_text() == "0 Unsure\n"
    [digest] = digests(box.contents())
    assert b"1 caught" in digest and not re.search(rb"spamnb (mark|web|review)|not being", digest)
    assert not os.listdir(box.root / "tmp")

    for days, count in ((6, 1), (30, 2), (0, 2)):
        schedule(home, days_earlier(days))
        once(box)
        assert len(digests(box.contents())) == count


@pytest.mark.parametrize(("folder", "flags"), [("", "RS"), (".Archive", "S"), (".Junk", "S")])
def test_the_digest_is_never_learned_whatever_its_owner_does(db, box, folder, flags):
    configure('digest = "daily"')
    box.put(SPAM[0])
    once(box)
    once(box)
    [digest], before = digests(box.contents()), learned()
    assert box.where(digest) == [""]
    box.drag(digest, folder, flags)
    once(box)
    assert learned() == before and not entry(digest)


def test_a_rescue_brings_back_what_we_marked_as_read_and_unread(db, box):
    configure("mark_junk_read = true")
    first, second = SPAM[0], SPAM[0].replace(b"<500@", b"<other@") + b"More.\n"
    box.put(first)
    box.put(second)
    once(box)
    box.drag(first, "")
    once(box)
    [returned] = box.paths(second)
    assert box.where(second) == [""] and returned.name.endswith(":2,")


def test_each_account_gets_only_its_own_mail_in_its_digest(boxes):
    home, work = boxes
    accounts = [f'[[accounts]]\nmaildir = "{each.root}"\n' for each in boxes]
    configure(f'digest = "weekly"\nham_cutoff = 1e-12\n{accounts[0]}digest = false\n{accounts[1]}')
    home.put(re.sub(rb"Subject: ", b"Subject: Private ", HAM[0]))
    work.put(re.sub(rb"Subject: ", b"Subject: Business ", HAM[1]))
    run("watch", "--once")
    [digest] = digests(work.contents())
    assert b"Business" in digest and b"Private" not in digest and not digests(home.contents())


@pytest.mark.parametrize("capabilities", ["", "LITERAL+"])
def test_on_a_server(db, remote, capabilities):
    provider, proxy = remote(capabilities=capabilities)
    configure(EVERYTHING)
    provider.add([SPAM[0], HAM[0]])
    for _ in range(2):
        run("watch", proxy.url, "--once")
    assert [row[1:3] for row in provider.listing("Junk")] == [(SPAM[0], {"\\Seen"})]
    run("undo", short(SPAM[0]))
    [digest] = digests(provider.mail())
    live = {raw: flags for _, raw, flags, _ in provider.listing() if "\\Deleted" not in flags}
    assert live == {HAM[0]: {"Unsure"}, digest: set(), SPAM[0]: set()}


@pytest.mark.parametrize("has_arrived", [False, True])
def test_a_digest_whose_upload_was_cut_comes_once(db, remote, has_arrived):
    provider, proxy = remote()
    configure('digest = "weekly"')
    if has_arrived:  # and was rewritten on the way, as by Exchange
        cut_once(proxy, b"Nothing needs", after=True)
        cutting = proxy.on_command
        proxy.on_command = lambda link, line: cutting(link, line).replace(b"Nothing", b"NOTHING")
    else:
        cut_once(proxy, b"APPEND", after=False)
    run("watch", proxy.url, "--once", status=1)
    assert len(provider.mail()) == has_arrived
    for _ in range(2):
        run("watch", proxy.url, "--once")
    assert len(digests(provider.mail())) == 1


def test_a_server_that_takes_no_flag_and_no_upload_is_still_sorted(db, remote):
    provider, proxy = remote()
    configure(EVERYTHING)
    provider.add([SPAM[0], HAM[0]])

    def refusing(link, line):
        return refuse(link, line, b"NO [LIMIT] no") if re.search(b"STORE|APPEND", line) else line

    proxy.on_command = refusing
    said = run("watch", proxy.url, "--once").err
    assert "cannot flag mail" in said and "digest is put off" in said
    assert provider.mail("Junk") == SPAM[:1]


def test_a_wrong_digest_setting_names_the_right_ones(box):
    configure("digest = true")
    assert '"weekly" or "daily"' in once(box, status=1)
