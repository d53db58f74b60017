"""Header fields to tokens.

Only the fields named here are evidence. Anything that a filter, a mail client or a mailbox format
adds would teach the model its own verdicts, and no list of those could be complete.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from spamnb.text.bag import Run
from spamnb.text.words import hosts, plain, punctuation, shapes, words

MAX_FIELD_CHARS = 2000

_WORD_FIELDS = {
    name: name.encode() + b":"
    for name in "from to cc reply-to sender return-path organization list-id precedence"
    " x-mailer user-agent x-priority importance mime-version".split()
}
_QUEUE_ID = re.compile(rb"id(?<=\sid)\s+\S+")
_FILTER_TAG = re.compile(
    r"^\s*(?:[\[({*]+\s*(?:possible )?(?:spam|junk)\b[\s\d.?]*[\])}*]+\s*)+", re.I
)
_SIGNER = re.compile(rb"d=(?<!\wd=)([\w.-]+)")


class Head(NamedTuple):
    runs: list[Run]
    subject: str  # less any tag that an upstream filter put before it
    sender: str


def header_runs(fields: dict[str, list[str]], tricks: list[str]) -> Head:
    runs, subject, sender = [], "", ""
    for name, values in fields.items():
        name = name.lower()
        if name == "from":
            sender = sender or values[0]
        if name in _WORD_FIELDS:
            value = plain(" ".join(values)[:MAX_FIELD_CHARS], tricks)
            runs.append((_WORD_FIELDS[name], words(value)))
        elif name in _READERS:
            value = "\n".join(values)[:MAX_FIELD_CHARS].encode("ascii", "ignore")
            runs.append((name.encode() + b":", _READERS[name](value)))
        elif name == "subject" and not subject:
            subject = _FILTER_TAG.sub("", values[0][:MAX_FIELD_CHARS])
            value = plain(subject, tricks)
            runs.append((b"subject:", b"%b %b" % (words(value), punctuation(value))))
    return Head(runs, subject, sender)


def _received(value: bytes) -> bytes:
    route = _QUEUE_ID.sub(b"", b" ".join([hop.rsplit(b";", 1)[0] for hop in value.split(b"\n")]))
    return b"%b %b" % (words(route), hosts(route))


def _message_id(value: bytes) -> bytes:
    """The host, and the punctuation that tells which program made the rest."""
    local, _, host = value.rpartition(b"@")
    return b"%b %b" % (words(host), punctuation(local).replace(b" ", b""))


def _date(value: bytes) -> bytes:
    """The zone and the form only: the day itself would tell an old inbox from a young Junk."""
    zone = value.strip().rpartition(b" ")[2]
    return b"%b %b" % (b"_".join(shapes(value).split()), zone * (len(zone) < 6))


_READERS: dict[str, Callable[[bytes], bytes]] = {
    "received": _received,
    "message-id": _message_id,
    "date": _date,
    "content-type": lambda value: words(value.partition(b";")[0]),
    "dkim-signature": lambda value: hosts(b" ".join(_SIGNER.findall(value))),
    **dict.fromkeys(("in-reply-to", "references", "list-unsubscribe"), lambda value: b"*"),
}
