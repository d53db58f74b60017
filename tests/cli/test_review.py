"""Looking back and mending, on the command line."""

import email.policy
import json
import os
import pty
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress

import pytest
from helpers import SPAMNB, Mailbox, configure, entry, eventually, folder_of, run, short
from letters import judged, letter, mail
from synthetic import message
from wcwidth import wcswidth

from spamnb import config
from spamnb.journal.journal import path_for
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.review import digest, people, queue
from spamnb.web import app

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
    ended = {"good": 0, "caught": 0, "unsure": 0, "missed": 1, "rescued": 1}
    assert status["last_30_days"] == status["accounts"][0]["last_7_days"] == ended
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


def on_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [SPAMNB, *arguments], stdout=terminal, stderr=terminal, env=os.environ | {"COLUMNS": "120"}
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # which ends a terminal
        while chunk := os.read(screen, 9999):
            shown += chunk
    os.close(screen)
    assert process.wait() == 0
    return shown.decode()


def shop_mail(number):
    return mail("news@shop.example").replace(b"Message-ID: <", b"Message-ID: <%d" % number)


@pytest.mark.parametrize("is_noticed", [False, True])
def test_mail_that_was_deleted_in_any_way_is_not_marked(db, box, is_noticed):
    raws = [message("spam", number) for number in (500, 501, 502)]
    box.folder(".Trash")
    for raw in raws:
        box.put(raw, ".Junk", "S")
    run("watch", box.root, "--once")
    box.flag(box.paths(raws[0])[0], "ST")
    box.drag(raws[1], ".Trash")
    box.paths(raws[2])[0].unlink()
    if is_noticed:
        run("watch", box.root, "--once")
    before = box.files()
    done = run("mark", "ham", *map(short, raws), status=1)
    assert done.err.count("has been deleted") == 3 and not done.out
    assert box.files() == before and {entry(raw)[0] for raw in raws} == {"spam"}


def test_junk_is_ordered_by_todays_model_and_not_cut_off(db, box):
    wanted = shop_mail(1)
    for raw in (wanted, *(message("spam", number) for number in range(500, 530))):
        box.put(raw)
    run("watch", box.root, "--once")
    listed = rows("review", "--all")
    assert len(listed) == 31 and min(row["probability"] for row in listed) > 0.99
    run("train", "--ham", folder_of("ham", [shop_mail(2)]))
    first, *others = rows("review", "--all")
    assert (first["id"], first["verdict"]) == (identity_of(wanted), "unsure")
    chances = [row["probability"] for row in others]
    assert chances == sorted(chances)
    brief = on_a_terminal("review")
    assert brief.count(" Junk ") == 20 and "11 more; see them with: spamnb review --all" in brief
    assert on_a_terminal("review", "--all").count(" Junk ") == 31
    assert [row["group"] for row in others] == ["in_junk"] * 19 + ["rest_of_junk"] * 11
    assert rows("review") == [first, *others[:19]]
    ids = [line.split()[0] for line in run("review").out.splitlines()]
    assert ids == [line.split()[0] for line in brief.splitlines()[1:21]]
    assert ids == [row["id"][:12] for row in (first, *others[:19])]

    [explained] = rows("explain", "--id", short(wanted))
    then = explained["on_arrival"]
    assert (then["verdict"], explained["verdict"]) == ("spam", "unsure") and then[
        "probability"
    ] > 0.99
    assert "much like the spam" in then["reasons"]["wording"]
    assert "1 message from this sender" in explained["reasons"]["sender"]
    shown = on_a_terminal("explain", "--id", short(wanted))
    assert shown.startswith("On arrival: Spam. The chance of spam was put at >99%.")
    piped = run("explain", "--id", short(wanted)).out
    assert piped.startswith("unsure: probability of spam") and shown.replace("\r", "").endswith(
        piped
    )


def test_mail_that_is_junked_for_certain_is_offered_and_the_weeks_comes_first(db, box):
    for raw in (mail("landlord@flats.example"), mail("office@solicitor.example", number=501)):
        box.put(raw)
    run("watch", box.root, "--once")
    first, second = rows("review")
    assert first["reason"] == "junked" and 0.99 < first["probability"] < second["probability"]
    with closing(sqlite3.connect(path_for(str(db), str(box.root)))) as journal, journal:
        aging = "UPDATE messages SET sorted_at = sorted_at - 8 * 86400 WHERE identity = ?"
        journal.execute(aging, [first["id"]])
    assert rows("review") == [second, first]


def test_a_blocked_senders_mail_is_listed_only_on_request(db, box):
    run("block", "shop.example")
    box.put(shop_mail(1))
    run("watch", box.root, "--once")
    assert not rows("review") and not run("review").out
    assert [row["reason"] for row in rows("review", "--all")] == ["blocked"]
    shown = on_a_terminal("explain", "--id", short(shop_mail(1)))
    assert shown.startswith("On arrival: Spam.") and "was put at" not in shown
    run("allow", "shop.example")
    assert [row["reason"] for row in rows("review")] == ["no longer spam"]


def test_what_a_rescue_brought_back_is_in_the_history_and_can_be_undone(db, box):
    raws = [shop_mail(number) for number in range(3)]
    for raw in raws:
        box.put(raw)
    run("watch", box.root, "--once")
    run("mark", "ham", short(raws[0]))
    run("watch", box.root, "--once")
    assert [box.where(raw) for raw in raws] == [[""]] * 3 and not rows("review")
    assert [row["action"] for row in rows("history")[-2:]] == ["returned"] * 2
    run("undo", "--since", "1h", status=1)  # which is for taking mail out of Junk
    assert run("undo", *map(short, raws[1:])).out.count("back from INBOX to Junk") == 2
    run("watch", box.root, "--once")
    assert [box.where(raw) for raw in raws] == [[""], [".Junk"], [".Junk"]]
    assert not entry(raws[1]) and len(rows("review")) == 2


def test_undoing_a_rescue_takes_back_what_it_brought_until_the_next_rescue(db, box):
    raws = [shop_mail(number) for number in range(2)]
    for raw in raws:
        box.put(raw)
    run("watch", box.root, "--once")
    mark = ["mark", "ham", short(raws[0])]
    for command, folder in ((mark, ""), (["undo"], ".Junk"), (mark, "")):
        run(*command)
        run("watch", box.root, "--once")
        assert [box.where(raw) for raw in raws] == [[folder]] * 2


def test_undoing_a_rescue_leaves_what_was_read_and_marks_the_rest_as_read_again(db, box):
    configure("mark_junk_read = true")
    rescued, read, unread = raws = [shop_mail(number) for number in range(3)]
    for raw in raws:
        box.put(raw)
    run("watch", box.root, "--once")
    for _ in range(2):  # the second time shows that our reading was not taken for the owner's
        run("mark", "ham", short(rescued))
        run("watch", box.root, "--once")
        assert box.where(unread) == [""] and not box.paths(unread)[0].name.endswith("S")
        box.flag(box.paths(read)[0], "RS")
        assert len(run("undo", "--dry-run").out.splitlines()) > 1
        run("undo")
        run("watch", box.root, "--once")
        assert [box.where(raw) for raw in raws] == [[".Junk"], [""], [".Junk"]]
        assert all(box.paths(raw)[0].name.endswith("S") for raw in raws)


def two_accounts(home, raws, *settings):
    """Deliver the same mail to two accounts, and sort it."""
    boxes = {name: Mailbox(home / name) for name in ("home", "work")}
    tables = (f'[[accounts]]\nname = "{name}"\nmaildir = "{home / name}"' for name in boxes)
    configure("\n".join([*settings, *tables]))
    for each in boxes.values():
        for raw in raws:
            each.put(raw)
    run("watch", "--once")
    return boxes.values()


def test_undo_takes_back_a_rescue_and_its_returns_in_both_accounts(db, home):
    raws = [shop_mail(number) for number in range(2)]
    boxes = two_accounts(home, raws)
    for undo in (["undo", short(raws[0])], ["undo", short(raws[1])]):
        run("mark", "ham", short(raws[0]))
        run("watch", "--once")
        assert [each.where(raws[1]) for each in boxes] == [[""]] * 2
        run(*undo)
        assert [each.where(raws[1]) for each in boxes] == [[".Junk"]] * 2


def test_account_narrows_undo_the_digest_and_status(db, home):
    first, second = two_accounts(home, [SPAM])
    assert "1 caught" in run("digest", "--account", "home").out
    [status] = rows("status", "--account", "home")
    assert status["last_7_days"]["caught"] == len(status["accounts"]) == 1
    run("undo", "--account", "home", "--since", "1h")
    assert (first.where(SPAM), second.where(SPAM)) == ([""], [".Junk"])
    assert "to the inbox in work" in on_a_terminal("undo")


def test_a_copy_that_lies_against_a_drag_in_another_account_heads_its_group(db, home):
    wanted = shop_mail(1)
    first, second = two_accounts(home, [wanted, HAM, SPAM], WARY)
    first.drag(wanted, "")
    first.drag(HAM, ".Junk")
    run("watch", "--once")
    assert [(row["id"], row["reason"]) for row in rows("review", "--account", "work")] == [
        (identity_of(wanted), "taught as good"),
        (identity_of(SPAM), "close call"),
        (identity_of(HAM), "taught as spam"),
    ]
    assert rows("status", "--account", "work")[0]["last_7_days"]["good"] == 0
    second.flag(second.paths(SPAM)[0], "T")
    assert "in work it is deleted" in run("mark", "ham", short(SPAM)).err


def test_a_doubted_row_returns_after_undo_and_leaves_when_it_is_deleted(lived_in):
    lived_in.put(HAM, ".Junk", "S")
    lived_in.folder(".Trash")
    run("watch", lived_in.root, "--once")
    [doubted] = rows("review")
    assert (doubted["id"], doubted["reason"]) == (identity_of(HAM), "doubted as spam")
    run("mark", "ham", short(HAM))
    assert not rows("review")
    run("undo")
    assert [(row["id"], row["reason"]) for row in rows("review")] == [
        (doubted["id"], doubted["reason"])
    ]
    run("check")
    lived_in.drag(HAM, ".Trash")
    run("watch", lived_in.root, "--once")
    assert not rows("review")


def test_each_account_has_its_own_rows_and_figures_and_unsure_agrees_with_review(db, home):
    boxes = {name: Mailbox(home / name) for name in ("home", "work")}
    tables = (f'[[accounts]]\nname = "{name}"\nmaildir = "{home / name}"' for name in boxes)
    configure("\n".join([WARY, *tables]))
    for each in boxes.values():
        each.put(HAM)
    boxes["work"].put(SPAM)
    run("watch", "--once")
    assert [row["id"] for row in rows("review")] == [identity_of(SPAM), identity_of(HAM)]
    assert sorted(row["account"] for row in rows("review", "--all")) == ["home", "work", "work"]
    assert [row["account"] for row in rows("review", "--account", "home")] == ["home"]
    assert "work: Junk" in on_a_terminal("review", "--all")
    [status] = rows("status")
    assert [each["last_7_days"]["caught"] for each in status["accounts"]] == [0, 1]
    assert status["last_7_days"]["unsure"] == 2
    run("train", "--ham", "-", stdin=HAM)
    assert rows("status")[0]["last_7_days"]["unsure"] == 0 and len(rows("review")) == 1


def test_status_offers_a_setting_that_sorts_into_a_folder_that_the_owner_fills(db, box):
    folder = ".Money.Re&AOc-us"
    box.folder(folder)
    receipts = [message("receipts", number) for number in range(13)]
    run("allow", "shop.example")
    for raw in receipts[:12]:
        box.put(raw)
    run("watch", box.root, "--once")
    assert not rows("status")[0]["offers"]
    for raw in receipts[:12]:
        box.drag(raw, folder)
    run("watch", box.root, "--once")
    [offer] = rows("status")[0]["offers"]
    assert "You moved 12 messages to" in run("status").out
    configure(offer["setting"])
    assert not rows("status")[0]["offers"]
    box.put(receipts[12])
    run("watch", box.root, "--once")
    assert box.where(receipts[12]) == [folder]
    assert rows("status")[0]["last_7_days"]["good"] == 13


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


def test_mail_that_came_to_two_accounts_takes_one_place_on_the_shortlist(db, home):
    two_accounts(home, [shop_mail(number) for number in range(22)])
    assert len({row["id"] for row in rows("review")}) == 20


def test_the_digest_lists_mail_that_came_to_two_accounts_once(db, home):
    two_accounts(home, [SPAM, HAM], WARY)
    body = run("digest").out
    assert (body.count(short(SPAM)), body.count(short(HAM))) == (1, 1)
    assert "2 worth a look" in run("digest", "--mail").out


@pytest.mark.parametrize("folder", [".Bills", ".Archive"])
def test_unsure_mail_that_its_owner_files_unread_is_settled(db, box, folder):
    configure(f"{WARY}\ninfer = false")
    box.folder(folder)
    box.put(HAM)
    run("watch", box.root, "--once")
    assert len(rows("review")) == 1
    box.drag(HAM, folder)
    run("watch", box.root, "--once")
    week = rows("status")[0]["last_7_days"]
    assert (rows("review"), week["unsure"], week["good"]) == ([], 0, 1)


def test_each_correspondent_is_shown_with_the_standing_that_their_mail_gets(db):
    names = "allowed", "blocked", "junked", "plain"
    sent = [letter(f"{name}@friend.example", number) for number, name in enumerate(names)]
    run("train", "--sent", folder_of("sent", sent))
    run("allow", "allowed@friend.example")
    run("block", "blocked@friend.example")
    run("train", "--spam", "-", stdin=mail("junked@friend.example"))
    with Model(str(db)) as model:
        listed = people.matching(model, "")[people.CORRESPONDENTS]
        assert people.standings(model, listed) == [
            "allowed, by the entry allowed@friend.example",
            "blocked, by the entry blocked@friend.example",
            "not protected: you junked their mail",
            "protected",
            "your own address; not protected, since spam forges it",
        ]


def test_the_page_says_when_its_verdicts_are_behind_the_model(db, box, monkeypatch):
    box.put(SPAM)
    run("watch", box.root, "--once")
    client = app.create(config.load, ["spamnb"], "token", []).test_client()
    client.get("/?token=token")

    def is_behind():
        return "may be out of date" in client.get("/review").text

    eventually(lambda: not is_behind())
    may_go_on, judge_again = threading.Event(), queue.judge_again
    monkeypatch.setattr(queue, "judge_again", lambda *of: may_go_on.wait(30) and judge_again(*of))
    run("train", "--ham", "-", stdin=HAM)
    assert is_behind() and is_behind()
    may_go_on.set()
    eventually(lambda: not is_behind())
