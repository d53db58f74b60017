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
MAX_PDFS = 3
MAX_PDF_BYTES = 2 << 20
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
_PDF_TYPES = ("application/pdf", "application/x-pdf")
_BASE64_FIELD = re.compile(rb"(\ncontent-transfer-encoding:\s*+)(?=base64)", re.I)
_LEADING_COMMENT = re.compile(rb"(\ncontent-type:)\s*+\([^()]{0,200}+\)", re.I)
_MULTIPART_FIELD = re.compile(rb"\ncontent-type:\s*+(multipart/[\w-]*+).*+(?:\n[ \t].*+)*+", re.I)
_BOUNDARY = re.compile(rb"""boundary\s*=\s*(?:"([^"\n]+)"|([^\s;"]+))""", re.I)
_OTHER_FIELDS = re.compile(rb"(?:\n(?![ \t]|content-).*+(?:\n[ \t].*+)*+)++", re.I)
_FIRST_DELIMITER = re.compile(rb'\n--([^\n"]{1,200}?)[ \t]*\ncontent-', re.I)


class Part(NamedTuple):
    """A leaf of the MIME tree, with its text if that was read."""

    media_type: str
    filename: str = ""
    text: str = ""
    is_html: bool = False
    is_shown: bool = True  # false for an attachment or an invitation, which may never be opened
    pdf: bytes = b""  # the file, if it is a PDF within the limits


class Mail(NamedTuple):
    """A parsed message. It is `broken` if the strict parser refused it as it came."""

    fields: Fields
    parts: list[Part]
    broken: bool


def parse(message: bytes, names: tuple[str, ...]) -> Mail:
    """Read a canonical message, however malformed, with the header fields that are named."""
    fields = fields_of(message, names + _CONTENT_FIELDS)
    if b"\n" not in message and head_length(message) and "subject" not in fields:  # "Note: ..."
        return Mail({}, [_as_plain_text(message)], False)
    found, is_broken = _Walk().parts_of(message, fields)
    return Mail(fields, found, is_broken)


def may_hold_pdf(message: bytes) -> bool:
    """Guess, without parsing, whether a message has a PDF: is its signature there in base64?"""
    return b"\nJVBERi" in message


def attached_messages(message: bytes) -> list[bytes]:
    """Return the messages that a forward carries, without those attached to them in turn."""

    def search(part: PyLazyMimePart) -> Iterator[bytes]:
        is_message = part.content_type in ("message/rfc822", "message/global")
        if is_message or part.filename.lower().endswith(".eml"):
            yield part.content or b""
        else:
            for child in part.children:
                yield from search(child)

    safe = encodedwords.defused(message)
    try:
        found = list(search(_tree(safe)))
    except ParseError:
        return []
    return found if safe == message else list(map(encodedwords.restored, found))


def _tree(message: bytes) -> PyLazyMimePart:
    """Hand a message to the native parser, or raise ParseError if that would be unsafe."""
    message = _with_short_head(message)
    nesting.check(message)
    return parse_email_tree(message, mode="lazy")


def _with_short_head(message: bytes) -> bytes:
    """Drop all but the Content- fields from a message's head.

    The parser would spend most of its time decoding fields that we read for ourselves. The first
    stays, so that the message begins as it did. A malformed head stays whole.
    """
    end = head_length(message) - 1
    if end < 0 or not message.startswith(b"\n\n", end):
        return message
    return _OTHER_FIELDS.sub(b"", message[:end]) + message[end:]


class _Whole(NamedTuple):
    """A message that has only one part, with the fields that were read from it."""

    raw: bytes
    fields: Fields


class _Walk:
    """Collects the parts of one message, within limits on how much text is read.

    The limits hold for a message together with one that is signed inside it.
    """

    def __init__(self) -> None:
        # Bytes yet to be read of each kind, so that none crowds another out.
        self._room = {
            HTML: MAX_HTML_BYTES,
            PLAIN: MAX_TEXT_BYTES,
            ATTACHED: 2 * MAX_ATTACHMENT_BYTES,
        }
        self._has_opened_signed = False
        self._pdfs = 0

    def parts_of(self, message: bytes, fields: Fields) -> tuple[list[Part], bool]:
        """Return a message's parts, and whether it is broken."""
        # Decoding encoded words takes quadratic time. One byte is much the quicker to count.
        if message.count(b"?") > MAX_ENCODED_WORDS and message.count(b"=?") > MAX_ENCODED_WORDS:
            *decoded, rest = message.split(b"=?", MAX_ENCODED_WORDS)
            message = b"=?".join([*decoded, rest.replace(b"=?", b"= ?")])
        if len(message) > _HARMLESS_BYTES:
            message = _within_the_parsers_means(message)
        message = encodedwords.defused(message)
        room, pdfs = dict(self._room), self._pdfs
        try:
            return self._leaves(message, fields), False
        except ParseError:
            self._room, self._pdfs = room, pdfs  # what the failed try read is not charged
        try:
            return self._leaves(_repair(message), None), True
        except ParseError:  # nested too deep, or no mail
            body = message[head_length(message) :]
            return [_as_plain_text(body)], True

    def _leaves(self, message: bytes, fields: Fields | None) -> list[Part]:
        """Return a message's leaves in order, or raise ParseError.

        Without `fields`, the message has been repaired.
        """
        found: list[Part] = []
        root = _tree(message)
        pending = [root]
        while pending and len(found) < MAX_PARTS:
            part = pending.pop()
            media_type = _type_of(part)
            children = part.children
            if children:
                if media_type == "multipart/alternative":
                    children = _preferred(children)
                pending += reversed(children)
            elif media_type.startswith("multipart/") and fields is not None:
                raise DecodeError("the boundary never appears")
            elif part is root:
                whole = _Whole(message, fields or fields_of(message, _CONTENT_FIELDS))
                found += self._leaf(part, media_type, whole)
            else:
                found += self._leaf(part, media_type, None)
        return found

    def _leaf(self, part: PyLazyMimePart, media_type: str, whole: _Whole | None) -> list[Part]:
        """Read a part that has no children. Signed S/MIME also gives the parts inside it.

        `whole` is the message, if this is its only part.
        """
        name = part.filename
        is_signed = media_type in _SIGNED or name.lower() == "smime.p7m"
        if is_signed and not self._has_opened_signed:
            self._has_opened_signed = True
            signed, _ = _content(part, None)
            if inner := parts.signed_content(signed[:MAX_SIGNED_BYTES]):
                inner = inner.replace(b"\r\n", b"\n")
                inner_parts, _ = self.parts_of(inner, fields_of(inner, _CONTENT_FIELDS))
                return [Part(media_type), *inner_parts]

        claims_pdf = media_type in _PDF_TYPES or name.lower().endswith(".pdf")
        if claims_pdf and (pdf := self._pdf(part, whole)):
            return [Part(media_type, name, is_shown=False, pdf=pdf)]

        form = _FORMS.get(media_type) or _BY_NAME.get(name.rpartition(".")[2].lower())
        is_text = _is_text(media_type)
        is_inline = part.disposition != "attachment" or whole is not None
        is_shown = is_text and is_inline and form != CALENDAR
        is_html = media_type == "text/html" or (form == HTML and not is_shown)
        if is_shown:
            kind = HTML if is_html else PLAIN
            is_worth_reading = True
        else:
            kind = ATTACHED
            is_small = (part.encoded_size or 0) <= MAX_ATTACHMENT_BYTES
            is_worth_reading = is_small and (is_text or form is not None)
        room = self._room[kind]
        if room <= 0 or not is_worth_reading:
            return [Part(media_type, name)]

        content, content_type = _content(part, whole)
        self._room[kind] -= min(len(content), room)
        text = parts.text(content, content_type, is_html=is_html, most_bytes=room)
        if form == CALENDAR:
            text = parts.of_calendar(text)
        return [Part(media_type, name, text, is_html, is_shown)]

    def _pdf(self, part: PyLazyMimePart, whole: _Whole | None) -> bytes:
        """Return the bytes of a part that claims to be a PDF, if it is one within the limits."""
        self._pdfs += 1
        if self._pdfs > MAX_PDFS or (part.encoded_size or 0) > MAX_PDF_BYTES:
            return b""
        content, _ = _content(part, whole)
        return content if b"%PDF-" in content[:1024] else b""


def _content(part: PyLazyMimePart, whole: _Whole | None) -> tuple[bytes, str]:
    """Return a part's decoded bytes, and its Content-Type.

    The parser knows only the exact names of encodings, so other spellings are decoded here.
    """
    if whole:  # the parser would decode every field for each look at them
        fields = {
            name: whole.fields[name][0].decode("latin-1")
            for name in _CONTENT_FIELDS
            if name in whole.fields
        }
    else:
        fields = {
            name.lower(): values[0] for name, values in part.headers.items() if name[:1] in "Cc"
        }
    spelt = fields.get("content-transfer-encoding", "").lower()
    encoding = parts.bare(spelt).removeprefix("x-lenient-") if spelt else ""
    is_exact = spelt == encoding
    if whole and encoding == "base64":  # the parser would decode a list's footer too
        content = parts.from_base64(whole.raw[head_length(whole.raw) :])
    elif encoding == "base64" and not is_exact:
        content = parts.from_base64(part.content or b"")
    elif encoding == "quoted-printable" and not is_exact:
        content = binascii.a2b_qp(part.content or b"")
    else:
        content = part.content or b""
    return content, fields.get("content-type", "")


def _within_the_parsers_means(message: bytes) -> bytes:
    """Cut off surplus parts, and reduce a huge head to its type and encoding.

    The parser needs hundreds of bytes for each part, and for each word of a header.
    """
    if message.count(b"\n--") > _MOST_DELIMITERS:
        message = b"\n--".join(message.split(b"\n--", _MOST_DELIMITERS)[:-1])
    end = head_length(message)
    if end > _HARMLESS_BYTES:
        fields = fields_of(message, _CONTENT_FIELDS)
        lines = [b"%b: %b\n" % (name.encode(), values[0]) for name, values in fields.items()]
        message = b"".join(lines) + message[end:]
    return message


def _as_plain_text(content: bytes) -> Part:
    return Part("text/plain", "", parts.text(content, "", is_html=False, most_bytes=MAX_TEXT_BYTES))


def _type_of(part: PyLazyMimePart) -> str:
    """Return a part's media type, without comments or spaces."""
    spelt = part.content_type
    if "(" in spelt or " " in spelt:
        return "".join(parts.bare(spelt).split())
    return spelt


def _is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or "/" not in media_type


def _preferred(alternatives: list[PyLazyMimePart]) -> list[PyLazyMimePart]:
    """Choose among alternatives: the last rich one and any invitations, or else all of them.

    Clients show the HTML, so an innocent plain twin must earn no credit.
    """
    rich = [part for part in alternatives if _has_text(part, only_html=not part.children)]
    invitations = [part for part in alternatives if _FORMS.get(_type_of(part)) == CALENDAR]
    return rich[-1:] + invitations if rich else alternatives


def _has_text(top: PyLazyMimePart, *, only_html: bool) -> bool:
    """Say whether a part is, or holds, a text that is neither empty nor an attachment."""
    pending = [top]
    for part in islice(pending, _MOST_SEARCHED):  # which grows as we go
        if children := part.children:
            pending += children[:_MOST_SEARCHED]
            continue
        media_type = _type_of(part)
        is_wanted = media_type == "text/html" or (media_type == "text/plain" and not only_html)
        if is_wanted and (part.encoded_size or 0) > 2 and part.disposition != "attachment":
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
