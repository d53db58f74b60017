"""The daemon beside a real Dovecot, and the Sieve recipe."""

import itertools
import os
import shutil

import pytest
from helpers import configure, entry, learned, run
from neighbours import holds, open_folder, sieve_site, transfer
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.mark.parametrize("dovecot", ["", ":LAYOUT=fs"], indirect=True)
def test_delivery_under_idle_then_moves_and_copies(db, dovecot, start):
    spam, ham = ([message(label, n) for n in range(500, 520)] for label in ("spam", "ham"))
    # Each has a sender of its own, or a rescue would bring the others back.
    spam = [raw.replace(b".test\n", b"%d.test\n" % n, 1) for n, raw in enumerate(spam)]
    with dovecot.running(), dovecot.client() as idler:
        idler.create("Trash")
        daemon = start("watch", dovecot.box.root)
        with dovecot.client() as fresh:
            assert any(line.endswith(b"Junk") for line in fresh.lsub()[1])
        idler.select("INBOX")
        idler.send(b"i IDLE\r\n")
        for pair in zip(spam, ham, strict=True):
            for raw in pair:
                dovecot.deliver(raw)
        daemon.wait_for("to Junk (scored spam)", times=20)
        idler.send(b"DONE\r\n")
        while not idler.readline().startswith(b"i OK"):
            pass
        transfer(dovecot, spam[2], "Junk", "Trash")
        for number, verb in enumerate(["MOVE", "COPY"]):
            transfer(dovecot, spam[number], "Junk", "INBOX", verb)
            transfer(dovecot, ham[number], "INBOX", "Junk", verb)
        daemon.wait_for("learned", times=4)
        daemon.stop()
        run("watch", dovecot.box.root, "--once")
        assert holds(dovecot, "INBOX", spam[:2] + ham[2:]) and holds(
            dovecot, "Junk", ham[:2] + spam[3:]
        )
        for folder, label in (("INBOX", "ham"), ("Junk", "spam")):
            lessons = [entry(raw) for _, raw in dovecot.fetch_all(folder)]
            assert [lesson for lesson in lessons if lesson] == [(label, "person")] * 2


@pytest.mark.parametrize("method", ["zstd", "bz2", "lz4"])
def test_compressed_mail_is_sorted_and_still_fetches(db, dovecot, start, method):
    spam = SPAM + SPAM.partition(b"\n\n")[2] * 1000  # several of lz4's chunks
    with dovecot.running(f"mail_plugins = zlib\nplugin {{\n zlib_save = {method}\n}}"):
        daemon = start("watch", dovecot.box.root)
        dovecot.deliver(spam)
        daemon.wait_for("moved")
        [path] = dovecot.box.paths(spam)
        assert holds(dovecot, "Junk", [spam]) and path.stat().st_size < len(spam) / 2
        transfer(dovecot, spam, "Junk", "INBOX")
        daemon.wait_for("as ham")


def test_the_sieve_recipe_scores_and_teaches_for_each_virtual_user(trained_once, start):
    with open_folder() as folder, sieve_site(folder) as (dovecot, arguments):
        shutil.copy(trained_once, folder / "site.db")
        server = start(*arguments, until="listening")
        alice, bob = dovecot.of("alice@home.example"), dovecot.of("bob@else.example")
        binned = {"Trash": 501, "Deleted Messages": 502, "Deleted Items": 503}
        binned = {name: message("spam", number) for name, number in binned.items()}
        copied, appended = message("ham", 501), message("ham", 502)
        for raw in (SPAM, HAM, copied, *binned.values()):
            alice.deliver(raw)
        assert holds(alice, "Junk", [SPAM, *binned.values()])
        assert [b"X-Spam-Status: No" in raw for _, raw in alice.fetch_all("INBOX")] == [True] * 2
        for name, raw in binned.items():
            with alice.client() as imap:
                imap.create(f'"{name}"')
            transfer(alice, raw, "Junk", f'"{name}"')
        assert not (folder / "users").exists()

        transfer(alice, SPAM, "Junk", "INBOX")
        transfer(alice, HAM, "INBOX", "Junk")
        transfer(alice, copied, "INBOX", "Junk", "COPY")
        with alice.client() as imap:
            imap.append("Junk", None, None, appended)
        assert os.listdir(folder / "users") == ["alice@home.example"]
        model = folder / "users/alice@home.example/model.db"
        assert learned("--db", model) == {"ham": 1, "spam": 3}
        assert entry(appended, model) == ("spam", "person")

        again = [raw.replace(b"<500@", b"<again@") for raw in (SPAM, HAM)]
        for user, raw in itertools.product((alice, bob), again):
            user.deliver(raw)
        assert holds(alice, "INBOX", [SPAM, again[0]]) and holds(bob, "INBOX", [again[1]])
        assert holds(alice, "Junk", [HAM, copied, appended, again[1]])
        assert "Error" not in (log := (folder / "log").read_text()), log

        server.stop()
        bob.deliver(late := message("spam", 504))
        transfer(bob, again[0], "Junk", "INBOX")
        assert holds(bob, "INBOX", [*again, late])


@pytest.mark.parametrize(
    ("dovecot", "config"),
    [
        ("", ""),
        (":LAYOUT=fs", ""),
        (":LAYOUT=fs", 'layout = "fs"'),
        (":INBOX=~/Maildir/.INBOX", ""),
        (":CONTROL=~/control", 'control = "HOME/control"'),
        (":LAYOUT=fs:CONTROL=~/control", 'control = "HOME/control"\nlayout = "fs"'),
    ],
    indirect=["dovecot"],
)
def test_junk_is_visible_and_keywords_survive_in_every_layout(db, dovecot, config):
    configure(config.replace("HOME", str(dovecot.home)))
    if dovecot.layout.startswith(":INBOX"):
        for part in ("cur", "new", "tmp"):
            (dovecot.box.root / part).rmdir()
    with dovecot.running():
        dovecot.deliver(HAM)
        run("watch", dovecot.box.root, "--once")
        for number, keyword in enumerate(["Private", "$label1"]):
            dovecot.deliver(message("spam", 500 + number))
            with dovecot.client() as imap:
                imap.select("INBOX")
                imap.store("2", "+FLAGS", f"({keyword})")
            run("watch", dovecot.box.root, "--once")
            assert keyword.encode() in dovecot.fetch_all("Junk")[number][0]
        with dovecot.client() as imap:
            assert [line.split()[-1] for line in imap.lsub()[1]] == [b"Junk"]


@pytest.mark.parametrize("dovecot", [":CONTROL=~/control"], indirect=True)
def test_control_files_elsewhere_are_asked_about(db, dovecot):
    with dovecot.running():
        dovecot.deliver(HAM)
    assert "set control =" in run("watch", dovecot.box.root, "--once").err
