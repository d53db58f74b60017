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
    """A header's tokens, with its decoded Subject and From."""

    runs: list[Run]
    subject: str  # less any tag that an upstream filter put before it
    sender: str


def header_runs(fields: Fields, tricks: list[str]) -> Head:
    """Tokenize the fields that are evidence, adding any disguise in them to `tricks`."""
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
    sender = text_of(fields["from"][0]) if "from" in fields else ""
    return Head(runs, subject, sender)


def signers(fields: Fields) -> list[str]:
    """Return the domains that DKIM signatures name. The signatures are not checked."""
    signatures = b"\n".join(fields.get("dkim-signature", ())).lower()
    return [domain.decode() for domain in _SIGNER.findall(signatures)]


def _received(value: bytes) -> bytes:
    """Return the words and hosts of each hop, without its date and queue id."""
    undated_hops = [hop.rsplit(b";", 1)[0] for hop in value.split(b"\n")]
    route = _QUEUE_ID.sub(b"", b" ".join(undated_hops))
    return b"%b %b" % (words(route), hosts(route))


def _message_id(value: bytes) -> bytes:
    """Return the host, and the punctuation that tells which program made the rest."""
    local, _, host = value.rpartition(b"@")
    return b"%b %b" % (words(host), punctuation(local).replace(b" ", b""))


def _date(value: bytes) -> bytes:
    """Return only the form and the zone: the day would tell an old inbox from a young Junk."""
    last_word = value.strip().rpartition(b" ")[2]
    zone = last_word if len(last_word) < 6 else b""
    return b"%b %b" % (b"_".join(shapes(value).split()), zone)


_READERS: dict[str, Callable[[bytes], bytes]] = {
    "received": _received,
    "message-id": _message_id,
    "date": _date,
    "content-type": lambda value: words(value.partition(b";")[0]),
    "dkim-signature": lambda value: hosts(b" ".join(_SIGNER.findall(value))),
    **dict.fromkeys(("in-reply-to", "references", "list-unsubscribe"), lambda value: b"*"),
}
FIELDS = ("subject", *_WORD_FIELDS, *_READERS)
