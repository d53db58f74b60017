"""Header fields to tokens.

Only the fields named here are evidence. Anything that a filter, a mail client or a mailbox format
adds would teach the model its own verdicts, and no list of those could be complete.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from spamnb.text.bag import Run
from spamnb.text.fields import MAX_FIELD_CHARS, Fields, text_of
from spamnb.text.words import hosts, plain, punctuation, shapes, words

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


def header_runs(fields: Fields, tricks: list[str]) -> Head:
    runs = []
    subject = ""
    for name, values in fields.items():
        if name in _WORD_FIELDS:
            value = b" ".join(values)[:MAX_FIELD_CHARS]
            if b"=?" in value or not value.isascii():
                value = plain(text_of(value), tricks)
            runs.append((_WORD_FIELDS[name], words(value)))
        elif name in _READERS:
            value = b"\n".join(values)[:MAX_FIELD_CHARS].decode("ascii", "ignore").encode()
            runs.append((name.encode() + b":", _READERS[name](value)))
        elif name == "subject":
            subject = _FILTER_TAG.sub("", text_of(values[0]))
            value = plain(subject, tricks)
            runs.append((b"subject:", b"%b %b" % (words(value), punctuation(value))))
    return Head(runs, subject, text_of(fields["from"][0]) if "from" in fields else "")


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
FIELDS = ("subject", *_WORD_FIELDS, *_READERS)
