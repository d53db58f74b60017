"""Text to tokens. Tokens are UTF-8 bytes: `translate` and `split` beat any regex severalfold."""

import re
import string
from collections.abc import Iterable

MAX_TEXT_CHARS = 1 << 16
_OPENING_WORDS = 30
_OPENING_CHARS = 300

_LETTERS = string.ascii_lowercase.encode() + bytes(range(128, 256))
_DIGITS = string.digits.encode()


def _keeping(wanted: bytes, *, zero_digits: bool = False) -> bytes:
    table = bytes(byte if byte in wanted else 32 for byte in range(256))
    return table.translate(bytes.maketrans(_DIGITS, b"0" * 10)) if zero_digits else table


_WORDS = _keeping(_LETTERS + _DIGITS, zero_digits=True)
_NUMBERS = _keeping(_DIGITS)
_PUNCTUATION = _keeping(string.punctuation.encode())
_SHAPE = bytes.maketrans(
    _LETTERS + string.ascii_uppercase.encode() + _DIGITS + bytes(range(32)),
    b"a" * len(_LETTERS) + b"A" * 26 + b"0" * 10 + b" " * 32,
)
_LONG_RUN = re.compile(rb"(?<=aa)a+|(?<=AA)A+")
LINK = re.compile(r"(?:https?://|www\.)[^\s<>\"']+", re.I)


def plain(text: str, tricks: list[str]) -> bytes:
    """Return `text` with its disguises undone, noting each in `tricks`. ASCII keeps its case."""
    if text.isascii():
        return text.encode()
    from spamnb.text.unicode import simplify  # slow to import, and most mail is ASCII

    lines = text.split("\n")
    foreign = [number for number, line in enumerate(lines) if not line.isascii()]
    simplified, found = simplify("\n".join(lines[number] for number in foreign))
    for number, line in zip(foreign, simplified.split("\n"), strict=True):
        lines[number] = line
    tricks += found
    return "\n".join(lines).encode(errors="replace")


def words(text: bytes) -> list[bytes]:
    """Lower-cased words. Digits become 0, so no account or telephone number is kept."""
    return text.lower().translate(_WORDS).split()


def punctuation(text: bytes) -> list[bytes]:
    return [run[:4] for run in text.translate(_PUNCTUATION).split()]


def shapes(text: bytes) -> list[bytes]:
    """How the chunks of `text` are written: `FREE!` is `AA!`, and `Call` is `Aaa`."""
    return _LONG_RUN.sub(b"", text.translate(_SHAPE)).split()


def prefixed(prefix: bytes, tokens: Iterable[bytes]) -> list[bytes]:
    return [prefix + token for token in tokens]


def prose(text: bytes) -> list[bytes]:
    """Tokenize what a person would read."""
    found = words(text)
    if not found:
        return punctuation(text)
    # Pairs, stems and shapes sharpen short texts and openings. Over a whole text they
    # multiply the vocabulary and gain nothing more.
    opening = found[: 2 * _OPENING_WORDS]
    return [
        *found,
        *punctuation(text),
        *[b"num:" + n for n in text.translate(_NUMBERS).split() if len(n) < 5],
        *map(b"pair:%b+%b".__mod__, zip(opening[:_OPENING_WORDS], opening[1:], strict=False)),
        *[b"stem:" + word[:5] for word in opening if len(word) > 5 and word.isascii()],
        *prefixed(
            b"shape:", shapes(b" ".join(text[: 4 * _OPENING_CHARS].split())[:_OPENING_CHARS])
        ),
        b"length:%d" % (len(found) ** 2).bit_length(),
    ]
