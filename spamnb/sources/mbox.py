"""Split an mbox of any size, holding one message at a time."""

import re
from collections.abc import Iterator
from io import BufferedIOBase

from spamnb.limits import MAX_MESSAGE_BYTES

_BLOCK = 1 << 20
_LOOKAHEAD = 2000
# Not every writer quotes "From " in a body, so a separator must also look like one: it has a
# sender and a whole date, or only a sender, and a header follows it.
_DATE = (
    rb"(?:\S{3,9} +\d\d? +\d\d?:\d\d(?::\d\d +\d\d\b|(?::\d\d)?(?: +\S{1,6}){0,2}? +\d{4})"
    rb"|(?:\d\d?[ -]\w{3}[ -]|\w{3} \d\d?,? )\d{4} \d\d:\d\d:\d\d"
    rb"|\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)"
)
_SEPARATOR = re.compile(
    rb"\nFrom (?=[^\n]{0,1000}+\n(?:>?From |[!-9;-~]{1,200}+[ \t]*+:))"
    rb"(?:[^\n]{0,900}? %b[^\n]{0,80}+|(?:-|MAILER-DAEMON|[^\s@]{1,300}+@\S{1,300}+)? *+\r?)\n"
    % _DATE
)
_HEAD_END = re.compile(rb"\n(?:(\r?\n)|From )")
_CONTENT_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,9})\s*\n", re.I)
_NEWLINES = re.compile(rb"(?:\r?\n){0,2}")


def split(stream: BufferedIOBase, start: bytes = b"") -> Iterator[bytes]:
    """Yield each message with its From_ line. One past the size limit is cut just beyond it."""
    buffer = bytearray(start)

    def fill(size: int) -> bool:
        """Read until the buffer has `size` bytes. Return False if the stream ends first."""
        while len(buffer) < size:
            block = stream.read1(_BLOCK)
            if not block:
                return False
            buffer.extend(block)
        return True

    while fill(1):
        fill(_BLOCK)
        searched = 0
        declared = _declared_end(buffer)
        if 0 < declared <= MAX_MESSAGE_BYTES:
            fill(declared + _LOOKAHEAD)
            if _ends_a_message(buffer, declared):
                searched = declared - 1
        while not (found := _SEPARATOR.search(buffer, searched)):
            del buffer[MAX_MESSAGE_BYTES + 1 : -_LOOKAHEAD]
            searched = max(searched, len(buffer) - _LOOKAHEAD)
            searched = min(searched, MAX_MESSAGE_BYTES)
            if not fill(len(buffer) + 1):
                break
        end = found.start() + 1 if found else len(buffer)
        del found
        yield bytes(buffer[:end])
        del buffer[:end]


def _declared_end(buffer: bytearray) -> int:
    """Return where the first message ends by its Content-Length, or 0 if it has none."""
    head_end = _HEAD_END.search(buffer, 0, _BLOCK)
    if not head_end or not head_end[1]:  # no blank line comes before the next From_ line
        return 0
    length = _CONTENT_LENGTH.search(buffer, 0, head_end.end())
    return head_end.end() + int(length[1]) if length else 0


def _ends_a_message(buffer: bytearray, position: int) -> bool:
    """Say whether a separator, or the end of the data, follows `position`.

    A Content-Length is often stale, so it is believed only then.
    """
    if position > len(buffer):
        return False
    gap = _NEWLINES.match(buffer, position)
    assert gap
    return gap.end() == len(buffer) or bool(_SEPARATOR.match(buffer, gap.end() - 1))
