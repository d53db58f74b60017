"""Text to runs of tokens. They are UTF-8 bytes, because `translate` beats any regex severalfold."""

import re
import string
from itertools import compress, count, pairwise
from operator import not_

from spamnb.text.bag import Run

MAX_TEXT_CHARS = 1 << 16
_OPENING_WORDS = 30
_OPENING_CHARS = 300

_LETTERS = string.ascii_letters.encode() + bytes(range(128, 256))
_DIGITS = string.digits.encode()


def _keeping(wanted: bytes, *, zero_digits: bool = False) -> bytes:
    """Make a table for `translate` that lower-cases `wanted`, and turns all else into spaces."""
    table = bytes(byte if byte in wanted else 32 for byte in range(256)).lower()
    return table.translate(bytes.maketrans(_DIGITS, b"0" * 10)) if zero_digits else table


_WORDS = _keeping(_LETTERS + _DIGITS, zero_digits=True)
_HOSTS = _keeping(string.ascii_letters.encode() + _DIGITS + b".-")
_NUMBERS = _keeping(_DIGITS)
_PUNCTUATION = _keeping(string.punctuation.encode())
_SHAPE = bytes.maketrans(
    string.ascii_letters.encode() + _DIGITS + bytes(range(128, 256)) + bytes(range(32)),
    b"a" * 26 + b"A" * 26 + b"0" * 10 + b"a" * 128 + b" " * 32,
)
_LONG_LOWER = re.compile(b"aaaa*+")
_LONG_CAPITALS = re.compile(b"AAAA*+")
_ZEROS = bytes.maketrans(_DIGITS, b"0" * 10)
_ZERO_RUN = re.compile(rb"000000*+")


def plain(text: str, tricks: list[str]) -> bytes:
    """Return `text` with its disguises undone, noting each in `tricks`. ASCII keeps its case."""
    if not text.isascii():
        text = text.replace("\xa0", " ").replace("\u2019", "'")
    if text.isascii():
        return text.encode()
    from spamnb.text.unicode import simplify  # slow to import, and most mail is ASCII

    chunks = text.split(" ")
    # Only the chunks outside ASCII are simplified, in one call. These are their positions, found
    # with no loop in Python.
    foreign = list(compress(count(), map(not_, map(str.isascii, chunks))))
    simplified, found = simplify("\0".join(chunks[number].replace("\0", " ") for number in foreign))
    for number, chunk in zip(foreign, simplified.split("\0"), strict=True):
        chunks[number] = chunk
    tricks += found
    return " ".join(chunks).encode(errors="replace")


def words(text: bytes) -> bytes:
    """Return the words in lower case. Digits become 0, so no account or phone number is kept."""
    return text.translate(_WORDS)


def hosts(text: bytes) -> bytes:
    """Return host names and IP addresses, each as one word."""
    return _short_numbers(text).translate(_HOSTS)


def punctuation(text: bytes) -> bytes:
    return text.translate(_PUNCTUATION)


def shapes(text: bytes) -> bytes:
    """Return how the chunks of `text` are written: `FREE!` is `AA!`, and `Call` is `Aaa`."""
    return _LONG_CAPITALS.sub(b"AA", _LONG_LOWER.sub(b"aa", text.translate(_SHAPE)))


def _short_numbers(text: bytes) -> bytes:
    """Blank out runs of five digits or more."""
    blanked = bytearray(text)
    for found in _ZERO_RUN.finditer(text.translate(_ZEROS)):
        blanked[found.start() : found.end()] = b" " * len(found[0])
    return bytes(blanked)


def prose(text: bytes) -> list[Run]:
    """Tokenize what a person would read."""
    found = words(text)
    # Pairs, stems and shapes sharpen short texts and openings. Over a whole text they
    # multiply the vocabulary and gain nothing more.
    opening = found.split(None, 2 * _OPENING_WORDS)[: 2 * _OPENING_WORDS]
    if not opening:
        return [(b"", punctuation(text))]
    start = b" ".join(text[: 2 * _OPENING_CHARS].split())[:_OPENING_CHARS]
    word_bytes = len(found) - found.count(b" ")
    return [
        (b"length:", b"%d" % (word_bytes**2).bit_length()),  # two steps to each doubling
        (b"pair:", b" ".join(map(b"+".join, pairwise(opening[: _OPENING_WORDS + 1])))),
        (b"stem:", b" ".join([word[:5] for word in opening if len(word) > 5 and word.isascii()])),
        (b"shape:", shapes(start)),
        (b"", found),
        (b"", punctuation(text)),
        (b"num:", _short_numbers(text).translate(_NUMBERS)),
    ]
