"""Keep the MIME parser from spending seconds on the encoded words of a header. No I/O.

For each `=?` on a line it tries each later `?=`, and each try reads the line from its start.
"""

import re

MOST_WORK = 100_000_000  # bytes read, which take under a tenth of a second

_OPENING = b"=?"
# An opening that the parser does not know. The tokenizer takes its control character for a space.
_DEFUSED = b"=\x1f?"
_FROM_AN_OPENING = re.compile(rb"=\?.*+")


def work(message: bytes) -> int:
    """Return the most that the parser could read, if every line were in a header.

    >>> work(b"To: a\\nCc: =?b?= =?c?=")
    90
    """
    total = 0
    for rest in _FROM_AN_OPENING.finditer(message):
        length = rest.end() - message.rfind(b"\n", 0, rest.start()) - 1
        total += rest[0].count(_OPENING) * (rest[0].count(b"?=") + 1) * length
    return total


def defused(message: bytes) -> bytes:
    """If its encoded words are too much work, leave the parser none to find."""
    return message.replace(_OPENING, _DEFUSED) if work(message) > MOST_WORK else message


def restored(content: bytes) -> bytes:
    """Return a part of a defused message as it was sent."""
    return content.replace(_DEFUSED, _OPENING)
