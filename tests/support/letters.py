"""Mail from a given sender, and the owner's own letters."""

import json
from email.utils import formatdate

from helpers import run
from synthetic import message

ANN, FAIL = "Ann Lee <ann@friend.example>", "mx.home.example; dmarc=fail header.from=friend.example"


def mail(sender, label="spam", number=500, **fields):
    above = "".join(f"{name.replace('_', '-')}: {value}\n" for name, value in fields.items())
    return f"{above}From: {sender}\n".encode() + message(label, number).partition(b"\n")[2]


def letter(to, number=0, **fields):
    fields = {"From": "you@home.example", "Subject": "Hello", "Date": formatdate(1e9)} | fields
    head = "".join(f"{name.replace('_', '-')}: {value}\n" for name, value in fields.items())
    return f"{head}To: {to}\nMessage-ID: <sent{number}@home.example>\n\nHello\n".encode()


def judged(raw, *options):
    row = json.loads(run("classify", "--json", *options, stdin=raw).out)
    return row["verdict"], row["reason"], *row.get("flags", ())
