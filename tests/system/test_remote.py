"""`watch` on real IMAP servers, as an owner meets it."""

import json
import time

import providers
import pytest
from helpers import configure, entry, eventually, learned, run, short
from neighbours import give_away
from providers import LONG_AGO
from synthetic import message

SPAM, HAM = ([message(label, n) for n in range(500, 800)] for label in ("spam", "ham"))
WRITES = (
    rb"(UID )?(STORE|COPY|MOVE|EXPUNGE|APPEND|CREATE|DELETE|RENAME|(UN)?SUBSCRIBE|SELECT|CLOSE)"
)
FORBIDDEN = rb"(EXPUNGE|CLOSE|APPEND|.*\\Seen|.*BODY\[|.*RFC822[ )])"
SERVERS = {
    "full": {},
    "bare": {"capabilities": "LITERAL+", "separator": ".", "prefix": "INBOX."},
    "like-exchange": {"capabilities": "IDLE UIDPLUS NAMESPACE", "separator": "."},
    "prefixed": {"prefix": "INBOX/"},
}


def settle(provider):
    provider.create("Junk")
    provider.add(HAM[:100], flags=["\\Seen"], received=LONG_AGO)
    provider.add(SPAM[:30], "Junk", received=LONG_AGO)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_life_of_learning_sorting_dragging_and_undoing(remote, kind):
    provider, proxy = remote(**SERVERS[kind])
    provider.create("Indésirables", "Büro & Co", "Trash")
    provider.add(HAM[:90], flags=["\\Seen"], received=LONG_AGO)
    provider.add(HAM[90:100], "Büro & Co", ["\\Seen"], LONG_AGO)
    provider.add(SPAM[:30], "Indésirables", received=LONG_AGO)
    provider.add(SPAM[30:33], "Trash", received=LONG_AGO)
    provider.flag(HAM[0], ["\\Deleted"])
    run("watch", proxy.url, "--once")
    assert learned() == {"ham": 100, "spam": 30}

    provider.add([*SPAM[40:44], *HAM[100:103]], flags=["Work"])
    dates = {raw: received for _, raw, _, received in provider.listing()}
    run("watch", proxy.url, "--once")
    junked = [row[1:] for row in provider.listing("Indésirables")[30:]]
    assert junked == [(raw, {"Work"}, dates[raw]) for raw in SPAM[40:44]]
    assert provider.mail() == sorted(HAM[1:90] + HAM[100:103])

    assert run("undo", *map(short, SPAM[42:44])).out.count("moved") == 2
    for number, how in enumerate(["move", "copy"]):
        provider.drag(SPAM[40 + number], "Indésirables", "INBOX", how)
        provider.drag(HAM[100 + number], "INBOX", "Indésirables", how)
    run("watch", proxy.url, "--once")
    assert [entry(raw) for raw in SPAM[40:42]] == [("ham", "person")] * 2
    assert [entry(raw) for raw in HAM[100:102]] == [("spam", "person")] * 2

    assert provider.mail() == sorted(HAM[1:90] + HAM[102:103] + SPAM[40:44])
    assert HAM[0] in [raw for _, raw, *_ in provider.listing()]  # another client's to expunge
    assert proxy.bodies == 130 + 7 and not proxy.sent(FORBIDDEN)


def test_new_spam_leaves_under_idle_and_drags_teach_at_once(db, remote, start):
    provider, proxy = remote()
    daemon = start("watch", proxy.url)
    assert [name for *_, name in provider.imap.list_sub_folders()] == ["Junk"]
    provider.add(SPAM[:3])
    provider.add(HAM[:3], received=time.time() - 600)  # too old for a server's filter to move
    daemon.wait_for("to Junk (scored spam)", times=3)
    for number, how in enumerate(["move", "copy", "upload"]):
        provider.drag(SPAM[number], "Junk", "INBOX", how)
        provider.drag(HAM[number], "INBOX", "Junk", how)
    daemon.wait_for("learned", times=6)
    assert "already watching" in run("watch", proxy.url, "--once", status=1).err
    daemon.stop()
    assert [entry(raw) for raw in SPAM[:3] + HAM[:3]] == [("ham", "person")] * 3 + [
        ("spam", "person")
    ] * 3
    assert provider.mail() == sorted(SPAM[:3]) and provider.mail("Junk") == sorted(HAM[:3])
    assert proxy.most_links == 2 and proxy.sent(b"IDLE") and not proxy.sent(FORBIDDEN)


def test_without_idle_it_polls(db, remote, start):
    provider, proxy = remote(**SERVERS["bare"])
    daemon = start("watch", proxy.url)
    provider.add(SPAM[:1])
    daemon.wait_for("moved")
    assert proxy.most_links == 1 and "until a mail client expunges it" in daemon.log


def test_cyrus_sorts_learns_and_undoes_over_starttls(remote, start):
    provider, _ = remote(providers.cyrus)
    settle(provider)
    daemon = start("watch", f"imap://you@localhost:{provider.port}")
    provider.add(SPAM[40:42] + HAM[100:101], received=time.time() - 310)
    daemon.wait_for("to Junk (scored spam)", times=2)
    provider.drag(HAM[100], "INBOX", "Junk")
    daemon.wait_for("as spam (moved to Junk)")
    run("undo", "--since", "1h")
    daemon.stop()
    assert provider.mail() == sorted(HAM[:100] + SPAM[40:42])
    assert all(not flags for _, raw, flags, _ in provider.listing() if raw in SPAM)
    assert learned() == {"ham": 100, "spam": 31}


def test_a_dry_run_sends_no_command_that_writes(db, remote):
    provider, proxy = remote()
    provider.add(SPAM[:2])
    said = run("watch", proxy.url, "--dry-run").err
    assert said.count("would move") == 2 and "would create" in said
    assert not proxy.sent(WRITES) and provider.mail() == sorted(SPAM[:2])


def test_a_restart_downloads_nothing_and_a_renumbering_teaches_nothing(remote):
    provider, proxy = remote()
    settle(provider)
    run("watch", proxy.url, "--once")
    provider.add(SPAM[40:42] + HAM[100:102])
    run("watch", proxy.url, "--once")
    before, bodies, proxy.commands = run("history").out, proxy.bodies, []
    run("watch", proxy.url, "--once")
    assert not proxy.sent(b".*BODY")
    provider.drag(SPAM[40], "Junk", "INBOX")
    for folder in ("INBOX", "Junk"):
        provider.renumber(folder)
    run("watch", proxy.url, "--once")
    assert (run("history").out, proxy.bodies) == (before, bodies) and SPAM[40] in provider.mail()
    provider.drag(HAM[100], "INBOX", "Junk")
    run("watch", proxy.url, "--once")
    assert entry(HAM[100]) == ("spam", "person")


def test_spam_that_comes_again_after_junk_was_emptied_is_no_rescue(db, remote, start):
    provider, proxy = remote()
    daemon = start("watch", proxy.url)
    provider.add(SPAM[:1], received=int(time.time()) - 5)
    daemon.wait_for("moved")
    provider.add(SPAM[:1])
    daemon.wait_for("moved", times=2)
    for _ in range(2):
        provider.delete(SPAM[0], "Junk")
    provider.add(SPAM[:2], received=int(time.time()) + 5)
    eventually(lambda: SPAM[1] in provider.mail("Junk"))
    daemon.stop()
    run("watch", proxy.url, "--once")
    assert not entry(SPAM[0])


def test_good_mail_that_the_provider_junked_is_offered_and_teaches_nothing_yet(db, remote):
    provider, proxy = remote()
    run("watch", proxy.url, "--once")
    provider.add([HAM[0], SPAM[0]], "Junk")
    run("watch", proxy.url, "--once")
    row, *_ = map(json.loads, run("review", "--json").out.splitlines())
    assert (row["verdict"], row["folder"], row["account"]) == ("ham", "Junk", proxy.url)
    assert row["subject"].encode() in HAM[0] and not entry(HAM[0]) and not entry(SPAM[0])
    provider.drag(HAM[0], "Junk", "INBOX")
    run("watch", proxy.url, "--once")
    assert entry(HAM[0]) == ("ham", "person") and short(HAM[0]) not in run("review").out


def test_roles_come_from_attributes_and_shared_folders_are_left_alone(db, remote):
    provider, proxy = remote(
        extra="""namespace inbox {
          mailbox Odd {
            special_use = \\Junk
            auto = create
          }
        }
        namespace {
          type = public
          separator = /
          prefix = Team/
          location = maildir:FOLDER/home/team
        }"""
    )
    provider.create("Spam", "Team/Lists", "2024")
    provider.add(HAM[:1], "Team/Lists", ["\\Seen"])
    provider.add(HAM[1:2], "2024", ["\\Seen"])
    provider.add(SPAM[:1])
    assert "Team" not in run("watch", proxy.url, "--once").err
    assert provider.mail("Odd") == SPAM[:1] and not entry(HAM[0]) and entry(HAM[1])


def test_a_first_start_is_bounded_and_stays_so_when_a_folder_is_renamed(remote):
    provider, proxy = remote()
    configure("max_messages = 500")
    provider.create("Old")
    big = HAM[0] + b"word word\n" * 250_000
    provider.add([*HAM[:300], big], "Old", ["\\Seen"], LONG_AGO)
    assert "oldest 176 messages of Old" in run("watch", proxy.url, "--once").err
    assert proxy.bodies == 124 and entry(HAM[299]) and not entry(HAM[175])
    run("watch", proxy.url, "--once")
    assert proxy.bodies == 124
    provider.drag(HAM[0], "Old", "INBOX")
    provider.renumber("Old")
    run("watch", proxy.url, "--once")
    assert proxy.bodies == 124 and learned() == {"ham": 124}


def test_of_trash_only_what_was_read_and_is_new_to_us_is_downloaded(db, remote):
    provider, proxy = remote()
    provider.create("Trash")
    provider.add(SPAM[:50], "Trash", received=LONG_AGO)
    provider.add(HAM[:5], "Trash", ["\\Seen"], LONG_AGO)
    provider.add([HAM[5], SPAM[50]])
    run("watch", proxy.url, "--once")
    provider.add(SPAM[51:60], "Trash")
    provider.flag(HAM[5], ["\\Seen"])
    provider.drag(HAM[5], "INBOX", "Trash")
    provider.drag(SPAM[50], "Junk", "Trash")
    run("watch", proxy.url, "--once")
    run("undo", short(SPAM[50]), status=1)
    run("mark", "spam", short(HAM[5]), status=1)
    assert proxy.bodies == 7 and len(provider.mail("Trash")) == 66


def test_a_first_start_sorts_new_mail_meanwhile_and_resumes(remote, start):
    provider, proxy = remote()
    settle(provider)
    provider.create("Archive")
    for number in range(1000, 1600):
        provider.box.put(message("ham", number), ".Archive", "S")
    give_away(provider.box.root)
    downloads = []

    def hold_up(link, line):
        if b"BODY.PEEK[]" in line:
            downloads.append(line)
            if len(downloads) == 2:
                provider.add(SPAM[50:51])
            link.is_dead = bool(proxy.sent(b"UID MOVE"))
        return line

    proxy.on_command = hold_up
    daemon = start("watch", proxy.url, until="to Junk (scored spam)")
    daemon.stop()
    assert "watching" not in daemon.log and learned()["ham"] < 700
    proxy.on_command, proxy.commands = lambda _, line: line, []
    provider.add(SPAM[51:52])
    run("watch", proxy.url, "--once")
    assert learned() == {"ham": 700, "spam": 30} and proxy.bodies == 732
    assert b"MOVE" not in proxy.sent(rb"UID (MOVE|.*PEEK\[])")[-1] and proxy.sent(b"UID MOVE")


def test_mail_that_was_rescued_unseen_is_not_junked_again(db, remote):
    provider, proxy = remote()
    provider.create("Junk")
    provider.add([big := SPAM[0] + b"word word\n" * 250_000], "Junk", received=time.time() - 3600)
    run("watch", proxy.url, "--once")
    provider.drag(big, "Junk", "INBOX")
    provider.add(SPAM[1:2], flags=["$NotJunk"])
    run("watch", proxy.url, "--once")
    assert not provider.mail("Junk")


def test_a_folders_url_is_a_path(remote):
    provider, proxy = remote(**SERVERS["bare"])
    provider.create("Old.Büro")
    settle(provider)
    provider.add(HAM[100:102], "Old.Büro")
    provider.flag(HAM[0], ["\\Deleted"])
    labelled = ["--spam", f"{proxy.url}/junk", "--ham", proxy.url, f"{proxy.url}/Old/B%C3%BCro"]
    assert "left out 1 flagged as deleted" in run("train", *labelled).err
    assert learned() == {"ham": 101, "spam": 30}
    rows = [row.split("\t") for row in run("classify", f"{proxy.url}/Old/Büro").out.splitlines()]
    assert [row[0] for row in rows] == ["ham", "ham"]
    assert run("explain", rows[0][2]).out.startswith("ham")
    assert json.loads(run("evaluate", "--json", *labelled).out)["unreadable"] == 0
    assert "use one of: INBOX, Junk, Old/Büro" in run("classify", f"{proxy.url}/No", status=1).err
    assert not proxy.sent(WRITES) and not proxy.sent(FORBIDDEN)
