"""Undo what storage and transport do to a message, and name it by its content."""

import hashlib
import io
import re
import unicodedata
import zlib
from itertools import groupby

from spamnb.errors import InputError
from spamnb.limits import MAX_MESSAGE_BYTES
from spamnb.text import compression

MAX_HEAD_BYTES = 5 << 20
MAX_TEXT_BYTES = 24 << 20
MAX_HEAD_LINES = 50_000
BOM = b"\xef\xbb\xbf"
UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
# "From : someone" is an old form of the header, not an mbox separator.
PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:)[^\n]*\n)?")
# An editor may leave blank lines above the first From_ line.
MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}(?=From (?![ \t]*:))")

# Apple Mail puts a message between its length and a property list.
_EMLX_START = re.compile(rb"(?:\xef\xbb\xbf)?\d{1,10} *\r?\n(?=[!-9;-~]{1,200}:|From )")
_EMLX_END = re.compile(rb"<\?xml[^<]*+(?:<!DOCTYPE[^<]*+)?<plist(?:(?!<\?xml).)*+\Z|\Z", re.S)
_PIECES = re.compile(r".{1,65536}+[^ \n]*+", re.S)
_MAY_BE_COMBINING = re.compile(r"[^\w\x00-\u02ff]{200,}+")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_QUOTED_FROM = re.compile(rb"\n>++From ")
_HEAD = re.compile(rb"(?:[!-9;-~]++[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+)*+")
_NAMING_FIELD = re.compile(rb"\n(from|to|date|subject|message-id)[ \t]*:(.*(?:\n[ \t].*)*+)", re.I)
_ADDED_FIELD = re.compile(rb"\n(?:x-|status:).*(?:\n[ \t].*)*+", re.I)


def unwrapped(content: bytes) -> bytes:
    """Return the message in a file that is compressed, in UTF-16 or from Apple Mail."""
    raw = decompress(content)
    if raw.startswith(UTF16_BOMS):  # as some Windows editors save mail
        raw = raw.decode("utf-16", "replace").encode()
    if length := _EMLX_START.match(raw):
        end = _EMLX_END.search(raw, max(len(raw) - 65536, 0))
        if end:
            raw = raw[length.end() : end.start()]
    if opening := MBOX_START.match(raw):
        raw = raw[opening.end() :]
    return raw


def is_wrapped(content: bytes) -> bool:
    """Say whether a file is compressed, in UTF-16 or from Apple Mail."""
    is_emlx = _EMLX_START.match(content) is not None
    return is_emlx or compression.is_compressed(content) or content.startswith(UTF16_BOMS)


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
    if len(raw) > 3 * MAX_HEAD_LINES and _has_oversized_head(raw):
        limits = f"{MAX_HEAD_BYTES >> 20} MiB or {MAX_HEAD_LINES:,} lines"
        raise InputError(f"its header is past the limit of {limits}")
    return raw


def _has_oversized_head(raw: bytes) -> bool:
    """Say whether a header is past either limit. An early blank line shows that it is not."""
    if _BLANK_LINE.search(raw, 0, 3 * MAX_HEAD_LINES):
        return False
    start = canonical(raw[: MAX_HEAD_BYTES + 4096])
    end = head_length(start)
    return end > MAX_HEAD_BYTES or start.count(b"\n", 0, end) > MAX_HEAD_LINES


def canonical(raw: bytes) -> bytes:
    """Drop a BOM, the From_ line, CRs, From quoting and trailing blank lines."""
    return _normalised(raw).rstrip(b"\r\n")


def _normalised(raw: bytes) -> bytes:
    """Do all that `canonical` does, except to drop the trailing blank lines."""
    preamble = PREAMBLE.match(raw)
    assert preamble
    message = raw[preamble.end() :]
    if b"\r" in message:
        line_end = b"\r\n" if b"\n" in message else b"\r"
        message = message.replace(line_end, b"\n")
    return _QUOTED_FROM.sub(b"\nFrom ", message) if b">From " in message else message


def head_length(message: bytes | memoryview) -> int:
    """Return where the header fields of a canonical message end."""
    head = _HEAD.match(message)
    assert head
    return head.end()


def mail_identity(raw: bytes) -> str:
    """Name an uncompressed message. Stored models depend on this: it can never change."""
    message = _canonical_view(raw)
    end = head_length(message)
    head = b"\n" + message[:end]
    body = message[end:]
    if bytes(body[:1]) == b"\n":
        body = body[1:]
    fields = sorted(
        name.lower() + b":" + b" ".join(value.split())
        for name, value in _NAMING_FIELD.findall(head)
    )
    if not fields and not body:  # a one-line note such as "Offer: cheap pills"
        fields = [_ADDED_FIELD.sub(b"", head).strip()]
    hasher = hashlib.sha256(b"\n".join(fields) + b"\n\n")
    hasher.update(body)
    return hasher.hexdigest()[:32]


def _canonical_view(raw: bytes) -> memoryview:
    """Return what `canonical` does as a view, which spares one more copy of the message."""
    whole = _normalised(raw)
    tail = whole[-4096:]
    stripped = tail.rstrip(b"\r\n")
    if not stripped:  # the blank lines may go back further
        return memoryview(whole.rstrip(b"\r\n"))
    return memoryview(whole)[: len(whole) - len(tail) + len(stripped)]


def text_identity(text: str, repeat: int = 0) -> str:
    """Name a plain text by its words and by which repeat it is. This can never change either."""
    hasher = hashlib.sha256(f"text {repeat}\n".encode())
    gap = ""
    for piece in _PIECES.finditer(text):  # so that a long text is never held as a list of words
        if words := " ".join(_composed(piece[0]).split()):
            hasher.update(f"{gap}{words}".encode(errors="replace"))
            gap = " "
    return hasher.hexdigest()[:32]


def _composed(text: str) -> str:
    """Return a text in NFC.

    That sorts a run of combining characters in quadratic time, so a long run is sorted first.
    """

    def in_order(run: re.Match[str]) -> str:
        decomposed = "".join([unicodedata.normalize("NFD", each) for each in run[0]])
        groups = groupby(decomposed, lambda each: not unicodedata.combining(each))
        return "".join("".join(sorted(own, key=unicodedata.combining)) for _, own in groups)

    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _MAY_BE_COMBINING.sub(in_order, text))
