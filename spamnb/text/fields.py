"""A message's header fields: cut out raw, and decoded one by one when they are needed."""

import re
from functools import cache

from spamnb.text import charsets

MAX_FIELD_CHARS = 2000
_MOST_BYTES = 16_000
_MOST_OF_A_NAME = 50

_FIELD = re.compile(rb"\n([\w-]++)[ \t]*+:(?:\n?[ \t])*+(.*+(?:\n[ \t].*+)*+)")  # name, value
_BASE64_SEAM = re.compile(rb"(?<!=)\?=\s*+=\?[^?]{1,40}+\?[Bb]\?")

Fields = dict[str, list[bytes]]  # unfolded, by their names in lower case


def fields_of(message: bytes, names: tuple[str, ...]) -> Fields:
    """Read some fields of a canonical message, or of its head."""
    end = 0 if message.startswith(b"\n") else message.find(b"\n\n")
    head = b"\n" + (message if end < 0 else message[:end])
    fields: Fields = {}
    wanted = _by_bytes(names)
    for written, value in _FIELD.findall(head):
        if name := wanted.get(written.lower()):
            values = fields.setdefault(name, [])
            if len(values) < _MOST_OF_A_NAME:
                values.append(value[:_MOST_BYTES].replace(b"\n", b""))
    return fields


@cache
def _by_bytes(names: tuple[str, ...]) -> dict[bytes, str]:
    return {name.encode(): name for name in names}


def text_of(value: bytes) -> str:
    """Decode a field's value, with any encoded words (RFC 2047) in it.

    >>> text_of(b"[Shop]=?utf-8*de?Q?Er=C3?= =?UTF-8*de?B?tmZmbnVuZw?=!")
    '[Shop]Eröffnung!'
    """
    value = value[:MAX_FIELD_CHARS]
    if b"=?" not in value:
        return charsets.decoded(value)
    from email.errors import HeaderParseError
    from email.header import decode_header

    try:
        pieces = decode_header(value.decode("latin-1"))
    except HeaderParseError:  # base64 may be cut between two words in the middle of a group
        joined = _BASE64_SEAM.sub(b"", value)
        return charsets.decoded(value) if joined == value else text_of(joined)
    texts = []
    for piece, label in pieces:
        raw = piece.encode("latin-1") if isinstance(piece, str) else piece
        charset = (label or "").partition("*")[0]  # a language may follow the *
        texts.append(charsets.decoded(raw, charset))
    return "".join(texts)
