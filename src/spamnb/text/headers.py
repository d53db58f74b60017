"""Header fields to tokens.

Only the fields named here are evidence. Anything that a filter, a mail client or a mailbox format
adds would teach the model its own verdicts, and no list of those could be complete.
"""

import re

from spamnb.text.words import plain, prefixed, punctuation, shapes, words

MAX_FIELD_CHARS = 2000

_WORD_FIELDS = frozenset(
    "from to cc reply-to sender return-path organization list-id precedence"
    " x-mailer user-agent x-priority importance mime-version".split()
)
_HOST = re.compile(rb"(?<![\w.-])[\w-]++(?:\.[\w-]++)++")
_RECEIVED_NOISE = re.compile(r"\bid\s+\S+|;[^;\n]*$", re.M)
_FILTER_TAG = re.compile(
    r"^\s*(?:[\[({*]+\s*(?:possible )?(?:spam|junk)\b[\s\d.?]*[\])}*]+\s*)+", re.I
)
_SIGNER = re.compile(r"\bd=([\w.-]+)")
_AUTH_RESULT = re.compile(r"\b(?:dkim|spf|dmarc)=[a-z]+")


def subject_of(fields: dict[str, list[str]]) -> str:
    """Return the subject, less the tag that an upstream filter put before it."""
    subject = next((values[0] for name, values in fields.items() if name.lower() == "subject"), "")
    return _FILTER_TAG.sub("", subject[:MAX_FIELD_CHARS])


def header_tokens(fields: dict[str, list[str]], tricks: list[str]) -> list[bytes]:
    subject = plain(subject_of(fields), tricks)
    tokens = prefixed(b"subject:", words(subject) + punctuation(subject))
    for name, values in fields.items():
        name = name.lower()
        if name in _WORD_FIELDS:
            found = words(plain(_joined(values), tricks))
        elif name in _READERS:
            found = _READERS[name](_joined(values))
        else:
            continue
        tokens += prefixed(name.encode() + b":", found)
    return tokens


def _joined(values: list[str]) -> str:
    return "\n".join(values)[:MAX_FIELD_CHARS]


def _received(value: str) -> list[bytes]:
    route = _RECEIVED_NOISE.sub("", value).encode("ascii", "ignore").lower()
    return words(route) + [host for host in _HOST.findall(route) if not _has_long_number(host)]


def _has_long_number(text: bytes) -> bool:
    return b"00000" in b"".join(words(text.replace(b".", b"x")))


def _message_id(value: str) -> list[bytes]:
    return words(value.rpartition("@")[2].encode("ascii", "ignore"))


def _date(value: str) -> list[bytes]:
    """The zone and the form only: the day itself would tell an old inbox from a young Junk."""
    date = value.encode("ascii", "ignore")
    return [b"_".join(shapes(date)), *(zone for zone in date.split()[-1:] if len(zone) < 6)]


def _content_type(value: str) -> list[bytes]:
    return words(value.partition(";")[0].encode("ascii", "ignore"))


def _signers(value: str) -> list[bytes]:
    return [b".".join(words(domain.encode())) for domain in _SIGNER.findall(value)]


def _authentication(value: str) -> list[bytes]:
    return [result.encode() for result in _AUTH_RESULT.findall(value)]


def _presence(value: str) -> list[bytes]:
    return [b"*"]


_READERS = {
    "received": _received,
    "message-id": _message_id,
    "date": _date,
    "content-type": _content_type,
    "dkim-signature": _signers,
    "authentication-results": _authentication,
    "in-reply-to": _presence,
    "references": _presence,
    "list-unsubscribe": _presence,
}
