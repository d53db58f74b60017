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


class WrongEncoding(InputError):
    """Its cure names --encoding, which not every command has."""


def read_text(path: str, encoding: str, limit: int = MAX_TEXT_BYTES) -> str:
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
    blocks = iter(blocks)
    raw = next(blocks, b"")
    if raw.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF")) or compression.is_compressed(raw):
        raise InputError("an office document or an archive; save or unpack it as plain text or CSV")
    for text in _decoded(chain([raw], blocks), encoding, "strict"):
        if text.count("\0") > len(text) / 4:
            raise InputError("not plain text; if it is UTF-16, pass --encoding utf-16-le")
        yield text


def whole(file: File, encoding: str) -> Iterator[Item]:
    try:
        yield Item(file.path, file.error or read_text(file.path, encoding))
    except InputError as error:
        yield Item(file.path, error)


def lines(file: File, encoding: str) -> Iterator[list[Item]]:
    """Yield whatever whole lines have arrived, without waiting for more."""
    numbers = count(1)
    try:
        with opened(file.path) as stream:
            blocks = iter(lambda: stream.read1(1 << 16), b"")
            for batch in _whole_lines(_decoded(blocks, encoding, "surrogateescape")):
                yield [_line(f"{file.path}:{next(numbers)}", line, encoding) for line in batch]
    except (OSError, InputError) as error:
        yield [Item(file.path, error if isinstance(error, InputError) else unreadable(error))]


def _whole_lines(pieces: Iterable[str]) -> Iterator[Sequence[str]]:
    """A bare CR ends lines only where there is no LF, so that it cannot forge a line."""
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
        if len(unfinished) << 16 > MAX_TEXT_BYTES < sum(map(len, unfinished)):
            raise InputError(f"a line is longer than {MAX_TEXT_BYTES >> 20} MiB")
    if rest := "".join(unfinished):
        last = [rest] if has_lf else rest.removesuffix("\r").split("\r")
        yield from sliced(last, _LINES_AT_ONCE)


def _line(source: str, line: str, encoding: str) -> Item:
    is_garbled = not line.isascii() and re.search("[\udc80-\udcff]", line)
    return Item(source, _wrong_encoding(encoding) if is_garbled else line)


def _decoded(blocks: Iterable[bytes], encoding: str, errors: str) -> Iterator[str]:
    """A byte order mark outranks `encoding`."""
    try:
        "".encode(encoding)
    except LookupError as error:
        raise ConfigError(f"unknown --encoding {encoding}; try utf-8, cp1252 or utf-16") from error
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    try:
        yield from webencodings.iter_decode(blocks, codec, errors)[0]
    except UnicodeError as error:
        raise _wrong_encoding(encoding) from error


def _wrong_encoding(encoding: str) -> InputError:
    return WrongEncoding(f"not {encoding} text; name its encoding, as in --encoding cp1252")
