"""Read a file as one plain text, or as a text on each line."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import IO

import webencodings

from spamnb.errors import ConfigError, InputError
from spamnb.slicing import sliced
from spamnb.sources import Item
from spamnb.sources.files import STDIN, File, opened, read_bytes, unreadable
from spamnb.text import compression
from spamnb.text.transport import MAX_TEXT_BYTES

_LINES_AT_ONCE = 1000
_BLOCK_BYTES = 1 << 16  # read at once, where lines are passed on as they arrive


class WrongEncoding(InputError):
    """A file is not in the encoding given. The cure names --encoding, which some commands lack."""


def read_text(path: str, encoding: str, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a whole file as text, or raise InputError."""
    return "".join(_checked([read_bytes(path, limit)], encoding))


def spooled(path: str, encoding: str, limit: int) -> IO[str]:
    """Return a text of any size as a temporary file, which unlike a pipe can be read twice."""
    spool = tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogatepass", newline="")  # noqa: SIM115
    try:
        with opened(path) as stream:
            if path != STDIN and os.fstat(stream.fileno()).st_size > limit:
                raise InputError(f"larger than the limit of {limit >> 20} MiB")
            blocks = islice(iter(lambda: stream.read(1 << 20), b""), limit >> 20)
            spool.writelines(_checked(blocks, encoding))
            if stream.read(1):
                raise InputError(f"larger than the limit of {limit >> 20} MiB")
    except OSError as error:
        raise unreadable(error) from error
    return spool


def _checked(blocks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Decode blocks strictly, refusing what is plainly no text."""
    blocks = iter(blocks)
    raw = next(blocks, b"")
    if raw.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF")) or compression.is_compressed(raw):
        raise InputError("an office document or an archive; save or unpack it as plain text or CSV")
    for text in _decoded(chain([raw], blocks), encoding, "strict"):
        if text.count("\0") > len(text) / 4:
            raise InputError("not plain text; if it is UTF-16, pass --encoding utf-16-le")
        yield text


def whole(file: File, encoding: str) -> Iterator[Item]:
    """Yield a file as one item, which holds its text or the reason why it has none."""
    try:
        yield Item(file.path, file.error or read_text(file.path, encoding))
    except InputError as error:
        yield Item(file.path, error)


def lines(file: File, encoding: str) -> Iterator[list[Item]]:
    """Yield whatever whole lines have arrived, without waiting for more."""
    numbers = count(1)
    try:
        with opened(file.path) as stream:
            blocks = iter(lambda: stream.read1(_BLOCK_BYTES), b"")
            for batch in _whole_lines(_decoded(blocks, encoding, "surrogateescape")):
                yield [_line(f"{file.path}:{next(numbers)}", line, encoding) for line in batch]
    except InputError as error:
        yield [Item(file.path, error)]
    except OSError as error:
        yield [Item(file.path, unreadable(error))]


def _whole_lines(pieces: Iterable[str]) -> Iterator[Sequence[str]]:
    """Regroup pieces of text into batches of whole lines.

    A bare CR ends lines only where there is no LF, so that it cannot forge a line.
    """
    unfinished: list[str] = []
    has_lf = False
    for piece in pieces:
        *whole, rest = piece.split("\n")
        if whole:
            whole[0] = "".join([*unfinished, whole[0]])
            unfinished = []
            has_lf = True
            yield whole
        unfinished.append(rest)
        may_be_too_long = len(unfinished) * _BLOCK_BYTES > MAX_TEXT_BYTES  # quicker than the sum
        if may_be_too_long and sum(map(len, unfinished)) > MAX_TEXT_BYTES:
            raise InputError(f"a line is longer than {MAX_TEXT_BYTES >> 20} MiB")
    if rest := "".join(unfinished):
        last = [rest] if has_lf else rest.removesuffix("\r").split("\r")
        yield from sliced(last, _LINES_AT_ONCE)


def _line(source: str, line: str, encoding: str) -> Item:
    """Return a line as an item, or as an error if any of its bytes could not be decoded."""
    is_garbled = not line.isascii() and re.search("[\udc80-\udcff]", line)
    return Item(source, _wrong_encoding(encoding) if is_garbled else line)


def _decoded(blocks: Iterable[bytes], encoding: str, errors: str) -> Iterator[str]:
    """Decode blocks as they come. A byte order mark outranks `encoding`."""
    try:
        "".encode(encoding)
    except LookupError as error:
        raise ConfigError(f"unknown --encoding {encoding}; try utf-8, cp1252 or utf-16") from error
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    try:
        pieces, _ = webencodings.iter_decode(blocks, codec, errors)
        yield from pieces
    except UnicodeError as error:
        raise _wrong_encoding(encoding) from error


def _wrong_encoding(encoding: str) -> InputError:
    return WrongEncoding(f"not {encoding} text; name its encoding, as in --encoding cp1252")
