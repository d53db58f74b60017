"""No message may stop the filter: not a known kind, and not one that kills or hangs the reader."""

import hashlib
import os
import subprocess
import unicodedata
from pathlib import Path

import grammar
import pytest
from helpers import folder_of, learned, program, run
from neighbours import free_port
from synthetic import message

from spamnb.reading.message import identity_of

SPAM = message("spam", 500)
# Python loads this into every process. It stands in for a fault in a native parser.
SABOTAGE = """
import os, signal
from spamnb.text import mime

def parse(message, names, parse=mime.parse):
    if b"segfault" in message:
        open(os.path.expanduser("~/tries"), "ab", 0).write(b".")
        os.kill(os.getpid(), signal.SIGSEGV)
    while b"hang" in message[-9:]:
        pass
    return parse(message, names)

mime.parse = parse
"""


@pytest.fixture
def sabotaged(home, monkeypatch):
    (home / "sitecustomize.py").write_text(SABOTAGE)
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)


@pytest.mark.parametrize("reader", grammar.READERS)
def test_a_short_round_of_fuzzing_raises_nothing_but_refusals(reader):
    cases = [grammar.case(reader, seed) for seed in range(200)]
    assert len(set(cases)) > 100
    for data in cases:
        grammar.try_case(reader, data)


@pytest.mark.parametrize("fault", [b"segfault", b"hang"])
def test_watch_names_the_message_leaves_it_and_never_tries_again(db, box, start, sabotaged, fault):
    daemon = start("watch", box.root)
    path = box.put(message("spam", 501) + fault)
    box.put(SPAM)
    daemon.wait_for("moved")
    daemon.wait_for(f"{path.name} in the inbox")
    daemon.stop()
    Path("tries").write_text("")
    assert path.exists() and "reader" not in run("watch", box.root, "--once").err
    assert not Path("tries").read_text()


def test_a_broken_reader_blames_no_message(db, box, home, monkeypatch):
    box.put(SPAM)
    with monkeypatch.context() as broken:
        (home / "sitecustomize.py").write_text("from spamnb.text import mime\nmime.parse = None")
        broken.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
        assert "even ordinary mail" in run("watch", box.root, "--once", status=1).err
    run("watch", box.root, "--once")
    assert box.where(SPAM) == [".Junk"]


def test_filter_passes_it_on(db, sabotaged):
    assert run("filter", stdin=SPAM + b"segfault").stdout == SPAM + b"segfault"


def test_serve_passes_it_on_and_scores_the_next(db, start, sabotaged):
    server = start("serve", "--listen", f"127.0.0.1:{(port := free_port())}", until="listening")
    spamc = [program("spamc"), "-x", "-d", "127.0.0.1", "-p", str(port)]
    bad = SPAM + b"segfault\n"
    assert subprocess.run(spamc, input=bad, capture_output=True).stdout == bad
    assert b"X-Spam-Flag" in subprocess.run(spamc, input=SPAM, capture_output=True).stdout
    assert "<500@" in server.log


@pytest.mark.parametrize("count", [3, 900])
def test_train_names_it_and_learns_the_rest(sabotaged, count):
    mails = [message("ham", n) + b"segfault" * (n == 1) for n in range(count)]
    said = run("train", "--ham", folder_of("mail", mails), status=1).err
    assert "0001.eml: it crashes" in said and learned() == {"ham": count - 1}


@pytest.mark.parametrize(
    "raw",
    [
        b"Content-Type: text/html\n\n" + b'<span style="FONT-SIZE:0">a' * 2000,
        b"Content-Type: text/html\n\n" + b'<p style="opacity:%b!">a' % (b"0" * 1950) * 40,
        b"Content-Type: text/html\n\n<style>"
        + b"div " * 30
        + b"p{opacity:0}</style>"
        + b"<div>" * 9000
        + b"<p>",
        b"Content-Type: text/html\n\n<select>" + b"<option>a" * 9999,
        b"Subject: x\n\na" + "\u0301\u0316".encode() * 32_000,
        b"Content-Type: message/rfc822\n\n" * 250 + b"word\n" * 400_000,
        b"From: " + "a@{}, ".format("会" * 300).encode() * 999 + b"\n\nx",
        b"From \n x\nSubject: " + b"=?iso-2022-jp?Q?=C3?=" * 50_000,
    ],
    ids=range(8),
)
def test_known_heavy_mail_gets_a_verdict_within_the_readers_limits(db, raw):
    assert run("classify", stdin=raw).out


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ([], b"Subject: " + b"a " * (8 << 20)),
        ([], b"To: a\n" * (2 << 20)),
        (["--text"], b"a " * (20 << 20)),
    ],
    ids=range(3),
)
def test_what_would_swell_is_refused(db, options, content):
    assert "limit" in run("classify", *options, stdin=content, status=1).err


def test_a_long_text_keeps_its_identity():
    text = "a\u0301\u0316 b\n\n c " * 20_000 + "e" + "\u0301\u0316\u0344\u2014" * 300
    words = " ".join(unicodedata.normalize("NFC", text).split())
    assert identity_of(text) == hashlib.sha256(f"text 0\n{words}".encode()).hexdigest()[:32]
