"""A message's MIME structure, reduced to what a mail client would show."""

import binascii
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from fast_mail_parser import DecodeError, ParseError, PyLazyMimePart, parse_email_tree

from spamnb.text.fields import Fields, fields_of
from spamnb.text.mime import encodedwords, nesting, parts
from spamnb.text.transport import head_length

MAX_PARTS = 1000
MAX_ENCODED_WORDS = 50
MAX_ATTACHMENT_BYTES = 200_000
MAX_TEXT_BYTES = 1 << 18
MAX_HTML_BYTES = 1 << 20
MAX_SIGNED_BYTES = 1 << 19
_MOST_SEARCHED = 100
_HARMLESS_BYTES = 100_000
_MOST_DELIMITERS = 20_000
HTML = "html"
CALENDAR = "calendar"
PLAIN = "plain"
ATTACHED = "attached"

_FORMS = {"text/html": HTML, "image/svg+xml": HTML, "application/xhtml+xml": HTML}
_FORMS |= {"text/calendar": CALENDAR, "application/ics": CALENDAR}
_BY_NAME = {"htm": HTML, "html": HTML, "shtml": HTML, "svg": HTML, "ics": CALENDAR, "txt": PLAIN}
_CONTENT_FIELDS = ("content-type", "content-transfer-encoding")
_SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")
_BASE64_FIELD = re.compile(rb"(\ncontent-transfer-encoding:\s*+)(?=base64)", re.I)
_LEADING_COMMENT = re.compile(rb"(\ncontent-type:)\s*+\([^()]{0,200}+\)", re.I)
_MULTIPART_FIELD = re.compile(rb"\ncontent-type:\s*+(multipart/[\w-]*+).*+(?:\n[ \t].*+)*+", re.I)
_BOUNDARY = re.compile(rb"""boundary\s*=\s*(?:"([^"\n]+)"|([^\s;"]+))""", re.I)
_OTHER_FIELDS = re.compile(rb"(?:\n(?![ \t]|content-).*+(?:\n[ \t].*+)*+)++", re.I)
_FIRST_DELIMITER = re.compile(rb'\n--([^\n"]{1,200}?)[ \t]*\ncontent-', re.I)


class Part(NamedTuple):
    media_type: str
    filename: str = ""
    text: str = ""
    is_html: bool = False
    is_shown: bool = True  # false for an attachment or an invitation, which may never be opened


class Mail(NamedTuple):
    fields: Fields
    parts: list[Part]
    broken: bool


def parse(message: bytes, names: tuple[str, ...]) -> Mail:
    """Read a canonical message, however malformed, with the header fields that are named."""
    fields = fields_of(message, names + _CONTENT_FIELDS)
    if b"\n" not in message and head_length(message) and "subject" not in fields:  # "Note: ..."
        return Mail({}, [_as_plain_text(message)], False)
    return Mail(fields, *_Walk().parts_of(message, fields))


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
        found = list(search(_tree(safe := encodedwords.defused(message))))
    except ParseError:
        return []
    return found if safe == message else list(map(encodedwords.restored, found))


def _tree(message: bytes) -> PyLazyMimePart:
    message = _with_short_head(message)
    nesting.check(message)
    return parse_email_tree(message, mode="lazy")


def _with_short_head(message: bytes) -> bytes:
    """The parser would spend most of its time decoding fields that we read for ourselves.

    The first stays, so that the message begins as it did. A malformed head stays whole.
    """
    end = head_length(message) - 1
    if end < 0 or not message.startswith(b"\n\n", end):
        return message
    return _OTHER_FIELDS.sub(b"", message[:end]) + message[end:]


class _Whole(NamedTuple):
    raw: bytes
    fields: Fields


class _Walk:
    """The limits hold for a message together with one that is signed inside it."""

    def __init__(self) -> None:
        # Bytes yet to be read of each kind, so that none crowds another out.
        self._room = {
            HTML: MAX_HTML_BYTES,
            PLAIN: MAX_TEXT_BYTES,
            ATTACHED: 2 * MAX_ATTACHMENT_BYTES,
        }
        self._has_opened_signed = False

    def parts_of(self, message: bytes, fields: Fields) -> tuple[list[Part], bool]:
        """Also say whether it is broken."""
        # Decoding them takes quadratic time. One byte is much the quicker to count.
        if message.count(b"?") > MAX_ENCODED_WORDS and message.count(b"=?") > MAX_ENCODED_WORDS:
            *decoded, rest = message.split(b"=?", MAX_ENCODED_WORDS)
            message = b"=?".join([*decoded, rest.replace(b"=?", b"= ?")])
        if len(message) > _HARMLESS_BYTES:
            message = _within_the_parsers_means(message)
        message = encodedwords.defused(message)
        room = dict(self._room)
        for is_broken in (False, True):
            self._room = dict(room)
            try:
                return (
                    self._leaves(_repair(message), None)
                    if is_broken
                    else self._leaves(message, fields)
                ), is_broken
            except ParseError:
                continue
        return [
            _as_plain_text(message[head_length(message) :])
        ], True  # nested too deep, or no mail

    def _leaves(self, message: bytes, fields: Fields | None) -> list[Part]:
        """Without `fields`, the message has been repaired."""
        found: list[Part] = []
        pending = [root := _tree(message)]
        while pending and len(found) < MAX_PARTS:
            part = pending.pop()
            kind = _type_of(part)
            children = part.children
            if children:
                pending += reversed(
                    _preferred(children) if kind == "multipart/alternative" else children
                )
            elif kind.startswith("multipart/") and fields is not None:
                raise DecodeError("the boundary never appears")
            else:
                whole = (
                    _Whole(message, fields or fields_of(message, _CONTENT_FIELDS))
                    if part is root
                    else None
                )
                found += self._leaf(part, kind, whole)
        return found

    def _leaf(self, part: PyLazyMimePart, kind: str, whole: _Whole | None) -> list[Part]:
        """`whole` is the message, if this is its only part."""
        name = part.filename
        is_text = _is_text(kind)
        if (kind in _SIGNED or name.lower() == "smime.p7m") and not self._has_opened_signed:
            self._has_opened_signed = True
            if inner := parts.signed_content(_content(part, None)[0][:MAX_SIGNED_BYTES]):
                inner = inner.replace(b"\r\n", b"\n")
                return [Part(kind), *self.parts_of(inner, fields_of(inner, _CONTENT_FIELDS))[0]]
        form = _FORMS.get(kind) or _BY_NAME.get(name.rpartition(".")[2].lower())
        is_shown = (
            is_text and (part.disposition != "attachment" or bool(whole)) and form != CALENDAR
        )
        is_small = (part.encoded_size or 0) <= MAX_ATTACHMENT_BYTES
        is_html = kind == "text/html" or (form == HTML and not is_shown)
        room = ATTACHED if not is_shown else HTML if is_html else PLAIN
        if (most := self._room[room]) <= 0 or not (is_shown or ((form or is_text) and is_small)):
            return [Part(kind, name)]
        content, content_type = _content(part, whole)
        self._room[room] -= min(len(content), most)
        text = parts.text(content, content_type, is_html=is_html, most_bytes=most)
        return [
            Part(
                kind, name, parts.of_calendar(text) if form == CALENDAR else text, is_html, is_shown
            )
        ]


def _content(part: PyLazyMimePart, whole: _Whole | None) -> tuple[bytes, str]:
    """Return a part's bytes and Content-Type. The parser knows only exact names of encodings."""
    if whole:  # the parser would decode every field for each look at them
        fields = {
            n: whole.fields[n][0].decode("latin-1") for n in _CONTENT_FIELDS if n in whole.fields
        }
    else:
        fields = {n.lower(): values[0] for n, values in part.headers.items() if n[:1] in "Cc"}
    spelt = fields.get("content-transfer-encoding", "").lower()
    encoding = spelt and parts.bare(spelt).removeprefix("x-lenient-")
    if whole and encoding == "base64":  # the parser would decode a list's footer too
        content = parts.from_base64(whole.raw[head_length(whole.raw) :])
    elif encoding == "base64" != spelt:
        content = parts.from_base64(part.content or b"")
    elif encoding == "quoted-printable" != spelt:
        content = binascii.a2b_qp(part.content or b"")
    else:
        content = part.content or b""
    return content, fields.get("content-type", "")


def _within_the_parsers_means(message: bytes) -> bytes:
    """It needs hundreds of bytes for each part, and for each word of a header."""
    if message.count(b"\n--") > _MOST_DELIMITERS:
        message = b"\n--".join(message.split(b"\n--", _MOST_DELIMITERS)[:-1])
    if (end := head_length(message)) > _HARMLESS_BYTES:
        fields = fields_of(message, _CONTENT_FIELDS)
        message = (
            b"".join(b"%b: %b\n" % (n.encode(), v[0]) for n, v in fields.items()) + message[end:]
        )
    return message


def _as_plain_text(content: bytes) -> Part:
    return Part("text/plain", "", parts.text(content, "", is_html=False, most_bytes=MAX_TEXT_BYTES))


def _type_of(part: PyLazyMimePart) -> str:
    kind = part.content_type
    return "".join(parts.bare(kind).split()) if "(" in kind or " " in kind else kind


def _is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or "/" not in media_type


def _preferred(alternatives: list[PyLazyMimePart]) -> list[PyLazyMimePart]:
    """Clients show the HTML, so an innocent plain twin must earn no credit."""
    rich = [part for part in alternatives if _has_text(part, only_html=not part.children)]
    invitations = [part for part in alternatives if _FORMS.get(_type_of(part)) == CALENDAR]
    return rich[-1:] + invitations if rich else alternatives


def _has_text(top: PyLazyMimePart, *, only_html: bool) -> bool:
    pending = [top]
    for part in islice(pending, _MOST_SEARCHED):
        pending += (children := part.children)[:_MOST_SEARCHED]
        kind = _type_of(part)
        is_wanted = kind == "text/html" or (kind == "text/plain" and not only_html)
        if (
            is_wanted
            and not children
            and (part.encoded_size or 0) > 2
            and part.disposition != "attachment"
        ):
            return True
    return False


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
    mended = _LEADING_COMMENT.sub(rb"\1", b"\n" + message.lstrip())
    mended = _MULTIPART_FIELD.sub(with_real_boundary, mended, count=20)
    return _BASE64_FIELD.sub(rb"\1x-lenient-", mended)[1:]
