"""Heavy mail gets a verdict or a clear refusal, and a broken reader blames no message."""

import os

import pytest
from helpers import run
from synthetic import message

SPAM = message("spam", 500)


def test_a_broken_reader_blames_no_message(db, box, home, monkeypatch):
    box.put(SPAM)
    with monkeypatch.context() as broken:
        (home / "sitecustomize.py").write_text("from spamnb.text import mime\nmime.parse = None")
        broken.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
        assert "even ordinary mail" in run("watch", box.root, "--once", status=1).err
    run("watch", box.root, "--once")
    assert box.where(SPAM) == [".Junk"]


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
        b"Content-Type: text/html\n\n<style>%bp{%b}</style><p>a"
        % (b"p," * 20_000, b"top:0;" * 999),
        b"Content-Type: text/html\n\n<select>" + b"<option>a" * 9999,
        b"Subject: x\n\na" + "\u0301\u0316".encode() * 32_000,
        b"Content-Type: message/rfc822\n\n" * 250 + b"word\n" * 400_000,
        b"From: " + "a@{}, ".format("会" * 300).encode() * 999 + b"\n\nx",
        b"From \n x\nSubject: " + b"=?iso-2022-jp?Q?=C3?=" * 50_000,
    ],
    ids=range(9),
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
