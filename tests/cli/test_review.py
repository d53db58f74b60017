"""Looking back and mending, on the command line."""

import email.policy
import json
import os
import pty
import subprocess

import pytest
from helpers import SPAMNB, configure, entry, folder_of, run, short
from letters import judged, mail
from synthetic import message
from wcwidth import wcswidth

from spamnb import config
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.review import digest

SPAM, HAM, OTHER = message("spam", 500), message("ham", 500), message("spam", 501)
# With these cutoffs the synthetic good mail is unsure, and its spam still spam.
WARY = "ham_cutoff = 1e-12"
FIELDS = {"id", "sender", "subject", "verdict", "probability", "reason", "folder", "account"}


def rows(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").out.splitlines()]


class Local:
    def __init__(self, box, remote):
        self.box, self.name, self.deliver = box, box.root, box.put

    def where(self, raw):
        return [name.strip(".") or "INBOX" for name in self.box.where(raw)]

    def is_read(self):
        return any("S" in path.name.partition(":")[2] for path in self.box.files())


class Remote:
    def __init__(self, box, remote):
        self.provider, proxy = remote(capabilities="IDLE UIDPLUS")
        self.name = proxy.url

    def deliver(self, raw):
        self.provider.add([raw])

    def where(self, raw):
        return [
            name for name in ("INBOX", "Junk") for each in self.provider.mail(name) if each == raw
        ]

    def is_read(self):
        return any(row[2] for name in ("INBOX", "Junk") for row in self.provider.listing(name))


@pytest.mark.parametrize("is_running", [False, pytest.param(True, marks=pytest.mark.server)])
@pytest.mark.parametrize("kind", [Local, pytest.param(Remote, marks=pytest.mark.server)])
def test_mark_teaches_and_moves_and_undo_takes_back_both(db, box, remote, start, kind, is_running):
    configure(WARY)
    account = kind(box, remote)
    for raw in (SPAM, HAM):
        account.deliver(raw)
    daemon = start("watch", account.name) if is_running else run("watch", account.name, "--once")
    [unsure] = [row for row in rows("review") if row["verdict"] == "unsure"]
    assert unsure.keys() >= FIELDS and (unsure["id"], unsure["folder"]) == (
        identity_of(HAM),
        "INBOX",
    )
    assert "Decided by" in run("explain", "--id", short(HAM)).out
    assert "moved it to Junk" in run("mark", "spam", short(HAM)).out
    run("mark", "ham", short(SPAM))
    assert (account.where(HAM), account.where(SPAM)) == (["Junk"], ["INBOX"])
    assert (entry(HAM), entry(SPAM)) == (("spam", "person"), ("ham", "person")) and not rows(
        "review"
    )
    [status] = rows("status")
    assert status["last_30_days"] == {
        "good": 0,
        "caught": 1,
        "unsure": 1,
        "missed": 1,
        "rescued": 1,
    }
    assert [each["connected"] for each in status["accounts"]] == [is_running]
    for _ in range(2):
        run("undo")
    account.deliver(OTHER)
    if is_running:
        daemon.wait_for(short(OTHER))
        daemon.stop()
    run("watch", account.name, "--once")
    assert (account.where(HAM), account.where(SPAM)) == (
        ["INBOX"],
        ["Junk"],
    ) and not account.is_read()
    assert (
        entry(HAM)[0] is entry(SPAM)[0] is None and rows("status")[0]["last_30_days"]["missed"] == 0
    )
    assert identity_of(HAM) in [row["id"] for row in rows("review")]


def test_mark_finds_mail_that_was_filed_meanwhile_and_explains_what_has_gone(db, box):
    box.folder(".Work")
    gone = message("ham", 501)
    paths = [box.put(raw) for raw in (HAM, gone)]
    run("watch", box.root, "--once")
    box.drag(HAM, ".Work")
    paths[1].unlink()
    assert "has been deleted" in run("mark", "spam", short(HAM), short(gone), status=1).err
    assert "has been deleted" in run("explain", "--id", short(gone), status=1).err
    run("watch", box.root, "--once")
    assert box.where(HAM) == [".Junk"] and not entry(gone)
    run("undo")
    assert box.where(HAM) == [".Work"]
    assert "no label here" in run("mark", "spma", short(HAM), status=1).err


def test_undo_leaves_what_the_owner_has_decided_since(db, box):
    box.folder(".Work")
    third = message("spam", 502)
    for raw in (SPAM, OTHER, third):
        box.put(raw)
    run("watch", box.root, "--once")
    run("mark", "ham", short(SPAM))
    box.drag(SPAM, ".Work")
    assert "stays where it is" in run("undo").out and box.where(SPAM) == [".Work"]
    run("mark", "spam", short(OTHER))
    box.drag(third, "")
    run("undo", "--since", "2h", status=1)
    assert box.where(OTHER) == [".Junk"]
    for _ in range(2):
        run("watch", box.root, "--once")
    assert entry(third) == ("ham", "person")


def test_marks_undo_in_turn_and_each_copy_returns_to_its_own_folder(db, box):
    box.put(HAM)
    box.put(HAM, ".Work", "F")
    run("watch", box.root, "--once")
    states = [(box.where(HAM), None)]
    for label in ("spam", "spam", "ham"):
        run("mark", label, short(HAM))
        states.append((box.where(HAM), entry(HAM)[0]))
    assert states[1] == states[2] == ([".Junk"] * 2, "spam")
    for earlier in (states[1], states[0]):
        run("undo")
        assert (box.where(HAM), entry(HAM)[0]) == earlier
    assert [path.name[-1] for path in (box.root / ".Work/cur").iterdir()] == ["F"]
    assert [row["reason"] for row in rows("history")[-4:]] == ["mark", "mark", "undo", "undo"]


def test_history_filters_and_names_every_message(box):
    run("train", "--ham", folder_of("ham", [message("ham", n) for n in range(99)]))
    run("train", "--spam", folder_of("spam", [message("spam", n) for n in range(30)]))
    for raw in (SPAM, HAM):
        box.put(raw)
    run("watch", box.root, "--once")
    every = rows("history", "--since", "1d")
    assert len(every) == 130 and all(
        r.keys() >= FIELDS and r["sender"] and r["subject"] for r in every
    )
    for verdict, raw in (("spam", SPAM), ("ham", HAM)):
        assert [row["id"] for row in rows("history", "--verdict", verdict)] == [identity_of(raw)]
    assert not rows("history", "--since", "0s")
    assert "only hashes" in run("explain", "--id", every[0]["id"]).err


def test_tables_fit_a_terminal(db, box):
    configure(WARY)
    box.put(HAM.replace(b"Subject: ", "Subject: \x1b[2J会議の予定 ".encode() + b"long " * 20))
    run("watch", box.root, "--once")
    for command in ("review", "history"):
        screen, terminal = pty.openpty()
        arguments = [SPAMNB, command, *["--limit", "1"] * (command == "history")]
        subprocess.run(arguments, stdout=terminal, env=os.environ | {"COLUMNS": "80"}, check=True)
        lines = os.read(screen, 9999).decode().splitlines()
        assert len(lines) == 2 and all(0 < wcswidth(line) <= 80 for line in lines)


def test_the_digest_is_a_message_with_no_links_that_is_never_junked(db, box):
    configure(WARY)
    box.put(HAM.replace(b"Subject: ", b"Subject: see http://evil.example/x "))
    run("watch", box.root, "--once")
    raw = run("digest", "--mail", "--to", "you@home.example").stdout
    sent = email.message_from_bytes(raw, policy=email.policy.default)
    assert sent["To"] == "you@home.example" and sent.get_content() == run("digest").out
    assert "1 unsure" in sent.get_content() and "http[://]evil[.]example" in sent.get_content()
    assert run("classify", stdin=raw + SPAM * 9).out.startswith("ham")


def test_the_digest_for_a_mail_app_says_where_mail_lies_and_names_no_command(db, box):
    configure(WARY)
    for number in range(500, 525):
        box.put(message("ham", number))
    run("watch", box.root, "--once")
    settings = config.load()
    with Model(settings.db) as model:
        _, body = digest.text(model, settings, 7, for_mail_app=True)
    assert "In INBOX" in body and "and 5 more" in body and "spamnb " not in body


def test_quoting_the_digests_secret_gets_no_blocked_sender_in(db):
    secret = email.message_from_bytes(run("digest", "--mail").stdout)["References"]
    raw = mail("x@evil.example", References=secret)
    assert judged(raw) == ("ham", "allowed")
    run("block", "evil.example")
    assert judged(raw) == ("spam", "blocked")
