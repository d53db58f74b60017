"""Measure a message's MIME depth without recursion. No I/O.

The native parser checks its depth limit only after it has recursed, so a deep enough message
overflows the stack and kills the process. This walk cuts a message where that parser does. It
leaves the reading of fields and encodings to the parser, in pieces that cannot nest, since any
disagreement between the two would be a way past the limit.

The walk also sees what a transfer encoding hides, so it refuses encoded words that nobody could
defuse from outside.
"""

import re
from typing import NamedTuple

from fast_mail_parser import ParseError, parse_email_tree

from spamnb.text.mime import encodedwords

MAX_DEPTH = 255

# Each level reads, and may copy, all that lies inside it. This bounds the sum.
_SPARE_BYTES = 100 << 20
_FREE_READINGS = 4
# Either allows so few levels that the parser's own check comes in time. A level takes 25 bytes
# or more, and no transfer encoding expands.
_SMALL_BYTES = 4096
_FEW_MULTIPARTS = 32

# Matches a type unless it is plainly spelt and holds no parts. Group 1 is a plain multipart.
_CONTAINER_FIELD = re.compile(
    rb"\ncontent-type:\s*+(?:(multipart/(?!digest)[\w-]++[ \t]*+;)"
    rb"|(?!(?!multipart/|message/rfc822)[\w.+/-]++[ \t]*+(?:;|\r?\n(?![ \t])|\Z)))",
    re.I,
)
# A part's head ends at a blank line. A message's also ends at a line that is no field.
_PART_HEAD = re.compile(rb"(?:[^\r\n].*+\n?)*+")
_MESSAGE_HEAD = re.compile(rb"(?:(?!\r)(?:[ \t]|From |[^:\n]*+:).*+\n?)*+")
_TYPE_FIELD = re.compile(rb"^content-type:.*+(?:\n[ \t].*+)*+", re.I | re.M)
_ENCODING_FIELD = re.compile(rb"^content-transfer-encoding:.*+(?:\n[ \t].*+)*+", re.I | re.M)
_BOUNDARY = re.compile(r';\s*+boundary[*\d]*+\s*+=\s*+(?:"([^";\n]*+)"|([^;\n]*+))', re.I)


class _Entity(NamedTuple):
    """A message or a part that has yet to be walked."""

    raw: bytes
    depth: int
    is_message: bool = False
    default_type: str = "text/plain"
    was_encoded: bool = False


def check(message: bytes) -> None:
    """Raise ParseError unless the message is safe to hand to the parser."""
    if len(message) < _SMALL_BYTES or _is_plainly_shallow(message):
        return
    allowance = _SPARE_BYTES + _FREE_READINGS * len(message)
    pending = [_Entity(message, 0, is_message=True)]
    hidden_work = 0
    while pending:
        entity = pending.pop()
        allowance -= len(entity.raw)
        if entity.depth > MAX_DEPTH or allowance < 0:
            raise ParseError("nested past the limit")
        if entity.was_encoded:
            hidden_work += encodedwords.work(entity.raw)
        if hidden_work > encodedwords.MOST_WORK:
            raise ParseError("too many encoded words in an attached message")
        pending += _children(entity)


def _is_plainly_shallow(raw: bytes) -> bool:
    """Say whether the Content-Type fields alone rule out deep nesting.

    Most mail has few multiparts, and no attached message whose encoding could hide more.
    """
    fields = _CONTAINER_FIELD.finditer(b"\n" + raw)
    return all(field[1] and number < _FEW_MULTIPARTS for number, field in enumerate(fields))


def _children(entity: _Entity) -> list[_Entity]:
    """Return an entity's parts, or the message that it holds.

    Those too small to nest deeply are left out, unless an encoding may hide something there.
    """
    head_pattern = _MESSAGE_HEAD if entity.is_message else _PART_HEAD
    found = head_pattern.match(entity.raw)
    assert found
    head = found[0]
    body = entity.raw[found.end() :]
    body = body[2:] if body.startswith(b"\r\n") else body.removeprefix(b"\n")
    if len(body) < _SMALL_BYTES and not _ENCODING_FIELD.search(entity.raw):
        return []
    media_type = entity.default_type
    delimiter = None
    if field := _TYPE_FIELD.search(head):
        media_type, delimiter = _type_and_delimiter(field[0] + b"\n\n")
    if media_type == "message/rfc822":
        if encoding := _ENCODING_FIELD.search(head):
            body = parse_email_tree(encoding[0] + b"\n\n" + body, mode="lazy").content or b""
        return [_Entity(body, entity.depth + 1, is_message=True, was_encoded=bool(encoding))]
    if delimiter:
        default = "message/rfc822" if media_type == "multipart/digest" else "text/plain"
        return [
            _Entity(part, entity.depth + 1, default_type=default)
            for part in _split(body, delimiter)
            if len(part) >= _SMALL_BYTES or _ENCODING_FIELD.search(part)
        ]
    if media_type == "multipart/digest" or (
        media_type.startswith("multipart/") and not _is_plainly_shallow(body)
    ):
        raise ParseError("the boundary is unclear, so the depth is unknown")
    return []


def _type_and_delimiter(head: bytes) -> tuple[str, bytes | None]:
    """Return the media type that the parser reads in `head`, and any delimiter.

    A multipart's delimiter is returned only if the parser cuts at it, and at nothing shorter.
    """
    part = parse_email_tree(head, mode="lazy")
    if not part.content_type.startswith("multipart/"):
        return part.content_type, None
    [[value]] = part.headers.values()
    boundary = "".join(quoted or bare.strip() for quoted, bare in _BOUNDARY.findall(value))
    delimiter = b"--" + boundary.encode()

    def cuts_at(line: bytes) -> bool:
        return bool(parse_email_tree(head + line + b"\n\n", mode="lazy").children)

    is_exact = cuts_at(delimiter) and not cuts_at(delimiter[:-1])
    return part.content_type, delimiter if is_exact else None


def _split(body: bytes, delimiter: bytes) -> list[bytes]:
    """Cut a multipart's body into its parts.

    Any line that starts with the delimiter is one. The first never closes the multipart.
    """
    parts: list[bytes] = []
    for piece in (b"\n" + body).split(b"\n" + delimiter)[1:]:
        if parts and piece.startswith(b"--"):
            break
        parts.append(piece.partition(b"\n")[2])
    return parts
