"""The limits on nested parts and on slow encoded words."""

import base64

import pytest
from helpers import tokens
from nests import ATTACHED, BASE64, nested

from spamnb.text import mime
from spamnb.text.mime import encodedwords


def test_the_limit_is_the_documented_one():
    assert not mime.parse(nested(255), ()).broken and mime.parse(nested(256), ()).broken
    assert "innermost" in tokens(nested(256))


def test_a_large_flat_digest_is_read():
    issue = b"--digest\n\nSubject: one of many\n" + nested(2)
    digest = b"Content-Type: multipart/digest; boundary=digest\n\n" + issue * 20_000
    mail = mime.parse(digest, ())
    assert not mail.broken and len(mail.parts) == mime.MAX_PARTS
    assert len(mime.attached_messages(digest)) == 20_000


def test_a_forward_of_mail_without_a_boundary_is_still_unwrapped():
    inner = b"Content-Type: multipart/mixed\n\n" + b"words " * 2000
    assert mime.attached_messages(ATTACHED + b"\n" + inner) == [inner]


GLUED = b"Subject: " + b"=?iso-2022-jp?Q?=C3?=" * 35_000 + b"\n"
SLOW_HEADS = {
    "glued": GLUED,
    "never-closed": b"Subject:" + b" =?" * 100_000 + b"\n",
    "few-openings": b"Subject:" + b" =?a" * 40 + b"?=a" * 20_000 + b"\n",
    "in-the-type": b"Content-Type: text/plain; a=" + GLUED,
}
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"


@pytest.fixture
def parsed_work(monkeypatch):
    """The work of each message that reaches the parser whole."""
    works, parse = [], mime.parse_email_tree

    def counting(raw, **options):
        works.append(encodedwords.work(raw))
        return parse(raw, **options)

    monkeypatch.setattr(mime, "parse_email_tree", counting)
    return works


@pytest.mark.parametrize("name", SLOW_HEADS)
def test_slow_encoded_words_are_defused_and_the_message_is_still_read(name, parsed_work):
    inner = SLOW_HEADS[name] + b"\ninnermost =?words?="
    forward = GLUED + ATTACHED + b"\n" + inner
    assert mime.attached_messages(forward) == [inner]
    for raw in (forward, MIXED + b"--b\n" + inner):
        found = tokens(raw)
        assert "innermost" in found and "trick:broken-mime" not in found
    assert max(parsed_work) <= encodedwords.MOST_WORK


@pytest.mark.parametrize(
    ("head", "copies"),
    [(GLUED, 1), (b"Subject:" + b" =?" * 100 + b"?=a" * 100 + b"\n", 500)],
    ids=["one-large", "many-small"],
)
def test_slow_encoded_words_under_base64_make_a_message_broken(head, copies):
    part = b"--b\n" + ATTACHED + BASE64 + base64.encodebytes(head + b"\nwords")
    raw = MIXED + b"--b\n\nvisible\n" + part * copies
    assert {"visible", "trick:broken-mime"} <= set(tokens(raw))
    assert mime.attached_messages(raw) == []


def test_a_forward_keeps_its_many_ordinary_encoded_words():
    inner = b"To: " + b"=?utf-8?q?Andr=C3=A9?= <a@b.example>,\n " * 2000 + b"c@b.example\n\nwords"
    assert mime.attached_messages(ATTACHED + b"\n" + inner) == [inner]
    assert mime.attached_messages(ATTACHED + BASE64 + base64.encodebytes(inner)) == [inner]
