"""However a message nests, the native parser never overflows its stack."""

import base64
import quopri
import subprocess
import sys

import pytest
from helpers import program
from nests import ATTACHED, BASE64, DEEP, nested

from spamnb.text.mime import nesting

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


def hidden(head):
    return head + base64.encodebytes(nested(5000))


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


def test_serve_answers_for_a_deep_message(db, start):
    server = start("serve", "--socket", "s", "--allow-tell", until="listening")
    for options, answer in ((["-L", "spam"], b"successfully"), ([], b"X-Spamnb: ")):
        spamc = [program("spamc"), "-x", "-U", "s", "-s", "5000000", *options]
        assert answer in subprocess.run(spamc, input=DEEP, capture_output=True).stdout
    server.stop()
