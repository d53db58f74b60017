"""The daemon beside a real Dovecot, and the Sieve recipes."""

import pytest
from helpers import configure, entry, program, recipe, run
from neighbours import copy_for_owner, give_away, holds, transfer
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.mark.parametrize("dovecot", ["", ":LAYOUT=fs"], indirect=True)
def test_delivery_under_idle_then_moves_and_copies(db, dovecot, start):
    spam, ham = ([message(label, n) for n in range(500, 520)] for label in ("spam", "ham"))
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


def test_the_sieve_recipes_filter_and_teach(db, dovecot):
    program("sievec")
    scripts, model = dovecot.home / "sieve", dovecot.home / "model.db"
    scripts.mkdir()
    for name in ("filter", "spam", "ham"):
        (scripts / f"{name}.sieve").write_text(recipe(f"/etc/dovecot/sieve/{name}.sieve"))
    model.write_bytes(db.read_bytes())
    (scripts / "spamnb").write_text(
        f'#!/bin/sh\nexec /usr/bin/env {copy_for_owner(dovecot.folder)} --db {model} "$@"\n'
    )
    (scripts / "spamnb").chmod(0o755)
    give_away(dovecot.home)
    with dovecot.running(recipe("/etc/dovecot/conf.d", {"/etc/dovecot/sieve": scripts})):
        for raw in (SPAM, HAM, other := message("spam", 501)):
            dovecot.deliver(raw)
        assert (
            holds(dovecot, "Junk", [SPAM, other])
            and b"X-Spamnb: ham" in dovecot.fetch_all("INBOX")[0][1]
        )
        with dovecot.client() as imap:
            imap.create("Trash")
        transfer(dovecot, other, "Junk", "Trash")
        transfer(dovecot, SPAM, "Junk", "INBOX")
        transfer(dovecot, HAM, "INBOX", "Junk")
        lessons = [
            entry(raw, model) for f in ("INBOX", "Junk", "Trash") for _, raw in dovecot.fetch_all(f)
        ]
        assert lessons == [("ham", "person"), ("spam", "person"), None]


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
