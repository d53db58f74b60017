"""Inputs that tests of more than one kind use."""

import bz2
import csv
import io

import lz4.block
import pytest
from synthetic import message

ACCOUNTS = """
[[accounts]]
name = "home"
maildir = "~/Home"

[[accounts]]
name = "work"
maildir = "~/Work"
db = "~/work.db"
folders = { junk = "Held" }
"""


def dovecot_lz4(raw, size=1 << 16):
    chunks = (raw[start : start + size] for start in range(0, len(raw), size))
    blocks = (lz4.block.compress(chunk, store_size=False) for chunk in chunks)
    head = b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + size.to_bytes(4)
    return head + b"".join(len(block).to_bytes(4) + block for block in blocks)


each_method = pytest.mark.parametrize("compress", [bz2.compress, dovecot_lz4], ids=["bz2", "lz4"])

OLD_SPAM = [message("spam", n) for n in range(900, 912)]
FROM_LINE = b"From a@b.example Mon Mar  2 10:00:00 2026\n"

SPAM, HAM = message("spam", 500), message("ham", 500)
NOTICE = (
    b"Having a size of 38KiB, this message is over the MaxSize limit.\n"
    b"Flag it and sync again (Sync mode ReNew) to fetch its real contents.\n"
)
MARKED = SPAM.replace(b"Subject: ", b"Subject: [placeholder] ")
STUB = MARKED.partition(b"\n\n")[0] + b"\nX-TUID: abcdefghijkl\n\n" + NOTICE


def request(verb, raw, version="1.5", extra=""):
    return f"{verb} SPAMC/{version}\r\n{extra}Content-length: {len(raw)}\r\n\r\n".encode() + raw


MAILS = [message("ham", n) + b"\nFrom here on it rains\n" for n in range(3)]
MBOX = b"".join(FROM_LINE + raw.replace(b"\nFrom here", b"\n>From here") + b"\n" for raw in MAILS)


ROWS = [
    ("ham", "See you at lunch, by the café"),
    ("spam", 'WIN "cash"; call now'),
    ("ham", "ok"),
    ("spam", "free prize\nclaim now"),
    ("ham", "ok"),
]


def saved(rows, delimiter=",", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **options).writerows(rows)
    return buffer.getvalue()


def fill(box, label, numbers, folder, flags="S"):
    mails = [message(label, number) for number in numbers]
    for raw in mails:
        box.put(raw, folder, flags)
    return mails
