"""A message's MIME structure, reduced to what a mail client would show."""

import binascii
import re
from collections.abc import Iterator
from typing import NamedTuple

import webencodings
from fast_mail_parser import DecodeError, ParseError, PyLazyMimePart, parse_email_tree

from spamnb.text import nesting
from spamnb.text.transport import head_length

MAX_PARTS, MAX_ENCODED_WORDS = 1000, 1000

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.I)
_BASE64_FIELD = re.compile(rb"(\ncontent-transfer-encoding:\s*+)(?=base64)", re.I)
_MULTIPART_FIELD = re.compile(rb"\ncontent-type:\s*+(multipart/[\w-]*+).*+(?:\n[ \t].*+)*+", re.I)
_BOUNDARY = re.compile(rb"""boundary\s*=\s*(?:"([^"\n]+)"|([^\s;"]+))""", re.I)
_FIRST_DELIMITER = re.compile(rb'\n--([^\n"]{1,200}?)[ \t]*\ncontent-', re.I)
_BASE64_LINES = re.compile(rb"(?:\s*+\S++[ \t]*+(?:\n|\Z))*+")


class Part(NamedTuple):
    media_type: str
    filename: str
    text: str | None  # None for an attachment


class Mail(NamedTuple):
    headers: dict[str, list[str]]
    parts: list[Part]
    broken: bool


def parse(message: bytes) -> Mail:
    """Read a canonical message, however malformed."""
    if message.count(b"=?") > MAX_ENCODED_WORDS:  # decoding them takes quadratic time
        *decoded, rest = message.split(b"=?", MAX_ENCODED_WORDS)
        message = b"=?".join([*decoded, rest.replace(b"=?", b"= ?")])
    try:
        mail = _read(message, broken=False)
        if b"\n" not in message and mail.headers and not message.lower().startswith(b"subject:"):
            return Mail({}, [Part("text/plain", "", _decode(message, ""))], False)  # "Note: ..."
        return mail
    except ParseError:
        pass
    try:
        return _read(_repair(message), broken=True)
    except ParseError:  # nested past the limit, or not mail at all
        end = head_length(message)
        headers = _read(_repair(message[:end].replace(b"/", b" ")), broken=True).headers
        return Mail(headers, [Part("text/plain", "", _decode(message[end:], ""))], broken=True)


def decoded_field(value: str) -> str:
    """Decode the encoded words in a short, unfolded field."""
    try:
        return _tree(b"Subject: %b\n\n" % value.encode(errors="replace")).headers["Subject"][0]
    except (ParseError, LookupError):
        return value


def attached_messages(message: bytes) -> list[bytes]:
    """Return the messages that a forward carries, without those attached to them in turn."""

    def search(part: PyLazyMimePart) -> Iterator[bytes]:
        if part.content_type in ("message/rfc822", "message/global") or (
            part.filename.lower().endswith(".eml")
        ):
            yield part.content or b""
        else:
            for child in part.children:
                yield from search(child)

    try:
        return list(search(_tree(message)))
    except ParseError:
        return []


def _tree(message: bytes) -> PyLazyMimePart:
    nesting.check(message)
    return parse_email_tree(message, mode="lazy")


def _read(message: bytes, *, broken: bool) -> Mail:
    root = _tree(message)
    parts: list[Part] = []
    pending, headers = [root], root.headers  # built anew at each access
    while pending and len(parts) < MAX_PARTS:
        part = pending.pop()
        kind, children = part.content_type, part.children
        if children:
            shown = _preferred(children) if kind == "multipart/alternative" else children
            pending += reversed(shown)
        elif kind.startswith("multipart/") and not broken:
            raise DecodeError("the boundary never appears")
        elif _is_text(kind) and (part.disposition != "attachment" or part is root):
            text = _text(part.content or b"", headers if part is root else part.headers)
            parts.append(Part(kind, part.filename, text))
        else:
            parts.append(Part(kind, part.filename, None))
    return Mail(headers, parts, broken)


def _is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or "/" not in media_type


def _preferred(alternatives: list[PyLazyMimePart]) -> list[PyLazyMimePart]:
    """Clients show the HTML, so an innocent plain twin must earn no credit."""
    rich = [
        part
        for part in alternatives
        if part.children or (part.content_type == "text/html" and (part.encoded_size or 0) > 2)
    ]
    return rich[-1:] or alternatives


def _text(content: bytes, headers: dict[str, list[str]]) -> str:
    fields = {n.lower(): values[0] for n, values in headers.items() if n[:1] in "Cc"}
    if fields.get("content-transfer-encoding", "").startswith("x-lenient-"):
        content = _lenient_base64(content)
    charset = _CHARSET.search(fields.get("content-type", ""))
    return _decode(content, charset[1] if charset else "")


def _decode(content: bytes, charset: str) -> str:
    text: str = webencodings.decode(content, webencodings.lookup(charset) or "utf-8")[0]
    return text


def _lenient_base64(content: bytes) -> bytes:
    """Skip stray characters, as clients do, and keep a list's footer in plain text."""
    lines = _BASE64_LINES.match(content)
    assert lines
    digits = re.sub(rb"[^A-Za-z0-9+/=]", b"", lines[0])
    runs = (run[: len(run) - (len(run) % 4 == 1)] for run in digits.split(b"="))
    return b"".join(binascii.a2b_base64(run + b"==") for run in runs) + content[lines.end() :]


def _repair(message: bytes) -> bytes:
    """Rewrite the headers that stop the strict parser: wrong boundaries and bad base64."""

    def with_real_boundary(field: re.Match[bytes]) -> bytes:
        declared = _BOUNDARY.search(field[0])
        if declared and b"\n--" + (declared[1] or declared[2]) in field.string:
            return field[0]
        if found := _FIRST_DELIMITER.search(field.string, field.end()):
            return b'\nContent-Type: %s; boundary="%s"' % (field[1], found[1])
        return b"\nContent-Type: text/plain"

    # Each look for a boundary reads the message, so only the first few are mended.
    mended = _MULTIPART_FIELD.sub(with_real_boundary, b"\n" + message.lstrip(), count=20)
    return _BASE64_FIELD.sub(rb"\1x-lenient-", mended)[1:]
