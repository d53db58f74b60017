"""Add verdict headers to a message, and change nothing else. No I/O."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from spamnb.labels import SPAM_FLAG_ONLY
from spamnb.text.transport import PREAMBLE, is_wrapped

if TYPE_CHECKING:
    from spamnb.model.score.verdict import Judgement

REQUIRED_POINTS = 5.0

_HEAD_END = re.compile(rb"\n\r?\n")
_CONTINUATIONS = re.compile(rb"(?:[ \t].*\n)*+")
_OURS = re.compile(rb"^x-spam(?:nb|-status|-flag)[ \t]*:.*\n?(?:[ \t].*\n?)*+", re.I | re.M)
_FLAG = re.compile(rb"^x-spam-flag[ \t]*:[ \t]*yes", re.I | re.M)
_VERDICT = re.compile(rb"^x-spamnb[ \t]*:[ \t]*(.{1,400}); probability=", re.I | re.M)


class Stamp(NamedTuple):
    """What the added headers say. As a string, it is the value of X-Spamnb."""

    verdict: str
    probability: float
    points: float  # on SpamAssassin's scale
    remarks: str = ""  # of the sender, if that had a part in it

    def __str__(self) -> str:
        return f"{self.verdict}; probability={self.probability:.4f}{self.remarks}"


def stamp_of(judged: "Judgement", cutoff: float) -> Stamp:
    """Return the stamp for a judgement, with any remarks on the sender."""
    stamp = stamp_for(judged.verdict, judged.probability, judged.chances.get("spam", 0), cutoff)
    reason = f"; reason={judged.reason}" if judged.of_the_sender() else ""
    flags = f"; flags={','.join(judged.flags)}" if judged.flags else ""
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
    """Return the message in pieces, with our headers in place of any that it came with."""
    start, end = _head(message)
    line_end = message.find(b"\n", start)
    # With no LF, it may be indented, and so continue our header, or end its lines by bare CRs.
    is_odd_line = line_end < 0 and (
        message[start : start + 1].isspace() or b"\r" in message[start:]
    )
    if not message or is_wrapped(message) or is_odd_line:
        return [message]  # a header line would damage it
    is_spam = stamp.verdict == "spam"
    headers = [
        f"X-Spamnb: {stamp}",
        f"X-Spam-Status: {'Yes' if is_spam else 'No'}, score={stamp.points:.1f} required=5.0",
    ]
    if is_spam:
        headers.append("X-Spam-Flag: YES")
    if line_end < 0:  # only a line above the head can show how lines end
        line_end = message.find(b"\n")
    newline = "\r\n" if line_end > 0 and message[line_end - 1] == ord("\r") else "\n"
    ours = "".join(header + newline for header in headers).encode()
    return [message[:start], ours, _OURS.sub(b"", message[start:end]), memoryview(message)[end:]]


def verdict_in(message: bytes) -> str | None:
    """Return the verdict that `filter` gave it, or SPAM_FLAG_ONLY for a bare X-Spam-Flag."""
    start, end = _head(message)
    head = message[start:end]
    if b"x-spam" not in head.lower():  # far quicker than the patterns
        return None
    if found := _VERDICT.search(head):
        return found[1].decode(errors="replace")
    return SPAM_FLAG_ONLY if _FLAG.search(head) else None


def _head(message: bytes) -> tuple[int, int]:
    """Return where the header fields start and end. Ours go in at the start.

    Leading indented lines stay above our headers, which they would otherwise continue.
    """
    preamble = PREAMBLE.match(message)
    assert preamble
    indented = _CONTINUATIONS.match(message, preamble.end())
    assert indented
    start = indented.end()
    if message.startswith((b"\n", b"\r\n"), start):
        return start, start
    blank = _HEAD_END.search(message, start)
    return start, blank.start() + 1 if blank else len(message)
