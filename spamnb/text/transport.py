"""Undo what storage and transport do to a message, and name it by its content."""

import hashlib
import io
import re
import unicodedata
import zlib

from spamnb.errors import InputError
from spamnb.text import compression

MAX_MESSAGE_BYTES = 100 << 20
BOM = b"\xef\xbb\xbf"
# "From : someone" is an old form of the header, not an mbox separator.
PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:)[^\n]*\n)?")

_QUOTED_FROM = re.compile(rb"\n>++From ")
_HEAD = re.compile(rb"(?:[!-9;-~]++[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+)*+")
_NAMING_FIELD = re.compile(rb"\n(from|to|date|subject|message-id)[ \t]*:(.*(?:\n[ \t].*)*+)", re.I)
_ADDED_FIELD = re.compile(rb"\n(?:x-|status:).*(?:\n[ \t].*)*+", re.I)


def decompress(raw: bytes) -> bytes:
    """Return the message in compressed data, or `raw` itself. Refuses one past the size limit."""
    if compression.is_compressed(raw):
        import zstandard

        try:
            with compression.unpacking(io.BytesIO(raw), raw) as stream:
                raw = stream.read(MAX_MESSAGE_BYTES + 1)
        except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
            raise InputError(f"damaged compressed data ({error}); restore the file") from error
    if len(raw) > MAX_MESSAGE_BYTES:
        raise InputError(f"larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB for one message")
    return raw


def canonical(raw: bytes) -> bytes:
    """Drop a BOM, the From_ line, CRs, From quoting and trailing blank lines."""
    preamble = PREAMBLE.match(raw)
    assert preamble
    message = raw[preamble.end() :]
    if b"\r" in message:
        message = message.replace(b"\r\n" if b"\n" in message else b"\r", b"\n")
    if b">From " in message:
        message = _QUOTED_FROM.sub(b"\nFrom ", message)
    return message.rstrip(b"\r\n")


def head_length(message: bytes) -> int:
    """Return where the header fields of a canonical message end."""
    head = _HEAD.match(message)
    assert head
    return head.end()


def mail_identity(message: bytes) -> str:
    """Name a canonical message. Stored models depend on this: it can never change."""
    end = head_length(message)
    head = b"\n" + message[:end]
    body = memoryview(message)[end + (message[end : end + 1] == b"\n") :]
    fields = sorted(
        name.lower() + b":" + b" ".join(value.split())
        for name, value in _NAMING_FIELD.findall(head)
    )
    if not fields and not body:  # a one-line note such as "Offer: cheap pills"
        fields = [_ADDED_FIELD.sub(b"", head).strip()]
    digest = hashlib.sha256(b"\n".join(fields) + b"\n\n")
    digest.update(body)
    return digest.hexdigest()[:32]


def text_identity(text: str, repeat: int = 0) -> str:
    """Name a plain text by its words and by which repeat it is. This can never change either."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    content = f"text {repeat}\n{words}".encode(errors="replace")
    return hashlib.sha256(content).hexdigest()[:32]
