"""Add verdict headers to a message, and change nothing else. No I/O."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from spamnb.labels import FLAGGED
from spamnb.text.compression import is_compressed
from spamnb.text.transport import PREAMBLE, UTF16_BOMS

if TYPE_CHECKING:
    from spamnb.model.score.verdict import Judgement

REQUIRED_POINTS = 5.0

_HEAD_END = re.compile(rb"\n\r?\n")
_CONTINUATIONS = re.compile(rb"(?:[ \t].*\n)*+")
_OURS = re.compile(rb"^x-spam(?:nb|-status|-flag)[ \t]*:.*\n?(?:[ \t].*\n?)*+", re.I | re.M)
_FLAG = re.compile(rb"^x-spam-flag[ \t]*:[ \t]*yes", re.I | re.M)
_MARK = re.compile(rb"^x-spamnb[ \t]*:[ \t]*(.{1,400}); probability=", re.I | re.M)


class Stamp(NamedTuple):
    verdict: str
    probability: float
    points: float  # on SpamAssassin's scale
    remarks: str = ""  # of the sender, if that had a part in it

    def __str__(self) -> str:
        return f"{self.verdict}; probability={self.probability:.4f}{self.remarks}"


def stamp_of(judged: "Judgement", cutoff: float) -> Stamp:
    stamp = stamp_for(judged.verdict, judged.probability, judged.chances.get("spam", 0), cutoff)
    reason = f"; reason={judged.reason}" if judged.of_the_sender() else ""
    flags = f"; flags={','.join(judged.signs)}" if judged.signs else ""
    return stamp._replace(remarks=reason + flags)


def stamp_for(verdict: str, probability: float, spam_chance: float, cutoff: float) -> Stamp:
    """Put the odds of spam on SpamAssassin's scale, where only spam reaches 5.0.

    >>> stamp_for("unsure", 0.9499, 0.9499, cutoff=0.95).points
    4.9
    """
    points = math.floor(10 * (REQUIRED_POINTS + _logit(spam_chance) - _logit(cutoff))) / 10
    points = max(points, REQUIRED_POINTS) if verdict == "spam" else min(points, 4.9)
    return Stamp(verdict, probability, points)


def _logit(probability: float) -> float:
    return math.log(max(probability, 1e-7) / max(1 - probability, 1e-7))


def stamped(message: bytes, stamp: Stamp) -> list[bytes | memoryview]:
    """Return the message in pieces, with our headers in place of any incoming copies."""
    start, end = _head(message)
    line_end = message.find(b"\n", start)
    if (
        not message
        or is_compressed(message)
        or message.startswith(UTF16_BOMS)
        or (line_end < 0 and (message[start : start + 1].isspace() or b"\r" in message[start:]))
    ):
        return [message]  # a header line would damage it
    is_spam = stamp.verdict == "spam"
    headers = [
        f"X-Spamnb: {stamp}",
        f"X-Spam-Status: {'Yes' if is_spam else 'No'}, score={stamp.points:.1f} required=5.0",
        *["X-Spam-Flag: YES"] * is_spam,
    ]
    first = message.find(b"\n") if line_end < 0 else line_end
    newline = "\r\n" if first > 0 and message[first - 1] == 13 else "\n"
    ours = "".join(header + newline for header in headers).encode()
    return [message[:start], ours, _OURS.sub(b"", message[start:end]), memoryview(message)[end:]]


def verdict_in(message: bytes) -> str | None:
    """Return the verdict that `filter` gave this message, or FLAGGED for a bare X-Spam-Flag."""
    start, end = _head(message)
    head = message[start:end]
    if b"x-spam" not in head.lower():  # far quicker than the patterns
        return None
    if mark := _MARK.search(head):
        return mark[1].decode(errors="replace")
    return FLAGGED if _FLAG.search(head) else None


def _head(message: bytes) -> tuple[int, int]:
    """Leading indented lines stay above our headers, which they would otherwise continue."""
    preamble = PREAMBLE.match(message)
    indented = preamble and _CONTINUATIONS.match(message, preamble.end())
    assert indented
    start = indented.end()
    if message.startswith((b"\n", b"\r\n"), start):
        return start, start
    blank = _HEAD_END.search(message, start)
    return start, blank.start() + 1 if blank else len(message)
