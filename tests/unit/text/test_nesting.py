"""However a message nests, the native parser never overflows its stack."""

import base64
import quopri
import subprocess
import sys

import pytest
from helpers import program, run, tokens, unstamped
from synthetic import message

from spamnb.text import mime
from spamnb.text.mime import encodedwords, nesting

PLAIN = b"Content-Type: multipart/mixed; boundary=%05d"
ATTACHED = b"Content-Type: message/rfc822\n"
BASE64 = b"Content-Transfer-Encoding: base64\n\n"
SMALL_STACK = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from spamnb.text import mime
threading.stack_size(512 << 10)
raw = sys.stdin.buffer.read()
with ThreadPoolExecutor(1) as pool:
    pool.submit(mime.attached_messages, raw).result()
    print(pool.submit(mime.parse, raw, ("subject",)).result().fields["subject"])
"""


def nested(depth, field=PLAIN):
    """Boundaries are of one length, since one that starts with another would end it."""
    levels = (field % n + b"\n\n--%05d\n" % n for n in range(depth))
    return b"".join(levels) + b"\ninnermost words\n"


def hidden(head):
    return head + base64.encodebytes(nested(5000))


DEEP = b"Subject: deep\n" + nested(30_000)
SHAPES = {
    "plain": nested(5000),
    "at-the-limit": nested(nesting.MAX_DEPTH),
    "case": nested(5000, b"cOnTeNt-TyPe:MULTIPART/x;BOUNDARY = %05d"),
    "folded": nested(5000, b'Content-Type:\n\tmultipart/mixed\n ;\n boundary="%05d"'),
    "encoded": nested(5000, b"Content-Type: =?utf-8?q?=6Dultipart/mixed?= ; boundary=%05d"),
    "rfc2231": nested(5000, b"Content-Type: multipart/mixed; boundary*=utf-8''%05d"),
    "decoy": nested(5000, b"Content-Type: multipart/mixed; boundary=decoy; boundary=%05d"),
    "digest": nested(5000, b"Content-Type: multipart/digest; boundary=%05d"),
    "stray-line": nested(5000).replace(b"\nContent", b"\nno field\nContent"),
    "messages": (ATTACHED + b"\n") * 30_000 + nested(5000),
    "base64": hidden(ATTACHED + BASE64),
    "twice": ATTACHED + BASE64 + base64.encodebytes(hidden(ATTACHED + BASE64)),
    "encoded-type": hidden(b"Content-Type: =?utf-8?b?bWVzc2FnZS9yZmM4MjI=?=\n" + BASE64),
    "implied": hidden(b"Content-Type: multipart/digest; boundary=d\n\n--d\n" + BASE64),
    "quoted": ATTACHED
    + b"Content-Transfer-Encoding: quoted-printable\n\n"
    + quopri.encodestring(nested(5000)).replace(b"Content", b"=43ontent").replace(b"--", b"=2D-"),
    "repaired": nested(5000).replace(b"boundary=00000", b"boundary=wrong"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_no_shape_overflows_a_threads_stack(shape):
    raw = b"Subject: deep\n" + SHAPES[shape]
    done = subprocess.run([sys.executable, "-c", SMALL_STACK], input=raw, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"[b'deep']\n"), done.stderr[-500:]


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


def test_watch_sorts_past_a_deep_message(db, box):
    box.put(DEEP)
    box.put(spam := message("spam", 500))
    run("watch", box.root, "--once")
    assert box.where(spam) == [".Junk"] and box.where(DEEP)


def test_serve_answers_for_a_deep_message(db, start):
    server = start("serve", "--socket", "s", "--allow-tell", until="listening")
    for options, answer in ((["-L", "spam"], b"successfully"), ([], b"X-Spamnb: ")):
        spamc = [program("spamc"), "-x", "-U", "s", "-s", "5000000", *options]
        assert answer in subprocess.run(spamc, input=DEEP, capture_output=True).stdout
    server.stop()


def test_train_learns_a_deep_message(db):
    assert run("train", "--spam", stdin=DEEP).out.startswith("1 new")
    assert "attached" in run("train", "--spam", "--attached", stdin=DEEP, status=1).err


def test_filter_judges_a_deep_message(db):
    result = run("filter", stdin=DEEP)
    assert result.stdout.startswith(b"X-Spamnb: ") and unstamped(result.stdout) == DEEP
