"""Stamping changes only our own headers, and only spam reaches five points."""

import random
import re

from samples import FROM_LINE

from spamnb.delivery.stamp import Stamp, stamp_for, stamped
from spamnb.model.model import Model


def test_any_bytes_are_judged_and_only_our_headers_change(db):
    chance = random.Random(0)
    pieces = [
        *(
            FROM_LINE,
            b"\n",
            b"\r\n",
            b"\r",
            b" ",
            b"\t",
            b"\0",
            b"\xef\xbb\xbf",
            b"\xff",
            b"--x",
            b":",
        ),
        *(
            b"Subject: =?utf-8?b?",
            b"Content-Type: multipart/mixed; boundary=x\n",
            b"<a href=",
            b"&#x",
        ),
        *(
            b"Content-Type: text/html\n",
            b"Content-Transfer-Encoding: base64\n",
            b"<p style='",
            b">",
        ),
        *(b"Content-Type: message/rfc822\n", b"; charset=utf-16", b"http://", b"Received: ", b"a"),
    ]
    with Model(str(db)) as model:
        for _ in range(1000):
            raw = b"".join(
                chance.choice(pieces) if chance.random() < 0.9 else chance.randbytes(3)
                for _ in range(chance.randrange(25))
            )
            verdict, probability, *_ = model.judge_one(raw)
            stamp = Stamp(verdict, probability, 0)
            out = b"".join(stamped(raw, stamp))
            assert re.sub(rb"X-Spam(nb|-Status|-Flag): .*\n", b"", out) == raw
            assert b"".join(stamped(out, stamp)) == out or b"\n" not in raw.strip(b"\n")


def test_only_spam_reaches_five_points():
    assert stamp_for("spam", 0.95, 0.95, 0.95).points == 5.0
    assert stamp_for("unsure", 0.999, 0.999, 0.95).points == 4.9
