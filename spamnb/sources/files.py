"""Find the files under a path, and the messages or texts in them."""

import codecs
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import count
from typing import Any, NamedTuple

import webencodings
import zstandard

from spamnb.errors import ConfigError, InputError
from spamnb.sources import Item, LeftOut, mbox
from spamnb.text import compression, mime, standins, transport
from spamnb.text.document import Content
from spamnb.text.transport import BOM, MAX_MESSAGE_BYTES

STDIN = "-"
_LINES_AT_ONCE = 1000
_NOT_MAIL = re.compile(
    r"\..*|dovecot[-.].*|courierimap.*|maildirfolder|maildirsize|subscriptions|cyrus\.\w+|cmds"
    r"|thumbs\.db|desktop\.ini|__MACOSX|msgFilterRules\.dat|popstate\.dat|filterlog\.html|[,#]\d+"
    r"|table_of_contents|.*(?:\.(?:msf|index|index\.ids|cmeta|ev-summary|lock|mozmsgs)|~)",
    re.I | re.S,
)
_MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}(?=From (?![ \t]*:))")
_DATE = re.compile(r"(?:19|20)\d\d(?:[01]\d)?")
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_READ_ERRORS = (OSError, EOFError, zlib.error, zstandard.ZstdError)


class File(NamedTuple):
    path: str
    is_one_message: bool = False  # its folder's format says so, whatever lines it holds
    error: InputError | None = None
    is_named: bool = False  # given by itself, and not found in a folder


def find(path: str, skips: Callable[[str], bool] | None = None) -> Iterator[File]:
    """List a Maildir without its subfolders, and any other folder with those not in `skips`."""
    if path == STDIN or not os.path.isdir(path):
        folder = os.path.basename(os.path.dirname(os.path.abspath(path)))
        yield File(path, is_one_message=path != STDIN and folder in ("cur", "new"), is_named=True)
        return
    try:
        with os.scandir(path) as listing:
            found = sorted(
                listing,
                key=lambda entry: entry.name.zfill(9) if entry.name.isdigit() else entry.name,
            )
    except OSError as error:
        yield File(path, error=_unreadable(error))
        return
    folders = {entry.name for entry in found if entry.is_dir()}
    is_maildir = len(folders & {"cur", "new", "tmp"}) > 1 or (
        folders in ({"cur"}, {"new"}) and len(found) == 1
    )
    in_maildir = os.path.basename(os.path.abspath(path)) in ("cur", "new")
    names = {entry.name for entry in found}
    # Numbered files are MH messages, unless they are all mboxes named for a year or a month.
    is_mh = ".mh_sequences" in names or not all(map(_DATE.fullmatch, filter(str.isdigit, names)))
    for entry in found:
        if is_maildir:
            if entry.name in ("cur", "new"):
                yield from find(entry.path)
        elif _NOT_MAIL.fullmatch(entry.name) or (skips and skips(entry.path)):
            continue
        elif entry.name in folders:
            if not _leads_back(entry):
                yield from find(entry.path, skips)
        elif entry.is_file():
            yield File(entry.path, is_one_message=in_maildir or (is_mh and entry.name.isdigit()))
        else:
            yield File(entry.path, error=InputError("not a regular file"))


def _leads_back(folder: os.DirEntry[str]) -> bool:
    if not folder.is_symlink():
        return False
    above = os.path.abspath(folder.path)
    while above != (above := os.path.dirname(above)):
        if os.path.samefile(above, folder.path):
            return True
    return False


def messages(file: File) -> Iterator[Item]:
    """An mbox's messages are named PATH:1, PATH:2 and so on, unless it holds only one."""
    if file.error or file.is_one_message:
        yield Item(file.path, file.error)
        return
    held = None
    try:
        with _open(file.path) as stream:
            for number, raw in enumerate(_split(stream), 1):
                if held is not None:
                    yield Item(f"{file.path}:{number - 1}", held)
                held = raw
        if held is not None:
            yield Item(file.path if number == 1 else f"{file.path}:{number}", held)
    except _READ_ERRORS as error:
        if held is not None:
            yield Item(f"{file.path}:{number}", held)
        yield Item(file.path, _unreadable(error))


def live_messages(file: File) -> Iterator[Item]:
    """As `messages`, but what an mbox's owner would not see in it is LeftOut."""
    for item in messages(file):
        raw, is_singled_out = item.content, file.is_named and item.source == file.path
        if isinstance(raw, bytes) and raw.startswith(b"From "):
            if standins.is_folder_data(raw):
                item = item._replace(content=LeftOut("holding the folder's internal data"))
            elif not is_singled_out and standins.is_deleted(raw):
                item = item._replace(content=LeftOut("flagged as deleted"))
        yield item


def _split(stream: Any) -> Iterator[bytes]:
    stream = compression.unpacking(stream, stream.peek(compression.SIGNATURE_BYTES))
    head = stream.read(1 << 16)
    if opening := _MBOX_START.match(head):
        return mbox.split(stream, head[opening.end() :])
    return iter([head if len(head) < 1 << 16 else head + stream.read(MAX_MESSAGE_BYTES)])


def attached(item: Item) -> Iterator[Item]:
    """Replace a forward by the messages attached to it."""
    try:
        wrapper = load(item)
        assert isinstance(wrapper, bytes)
        if not (inner := mime.attached_messages(transport.canonical(wrapper))):
            raise InputError(
                "no message is attached; forward it as an attachment, or drop --attached"
            )
    except InputError as error:
        yield item._replace(content=error)
    else:
        for number, raw in enumerate(inner, 1):
            yield item._replace(source=f"{item.source}#{number}", content=raw)


def load(item: Item) -> Content:
    """Return an item's text or its uncompressed mail, or raise InputError."""
    content = read_bytes(item.source) if item.content is None else item.content
    if isinstance(content, InputError):
        raise content
    if isinstance(content, str):
        return content
    raw = transport.decompress(content)
    if raw.startswith(_UTF16_BOMS):  # as some Windows editors save mail
        raw = raw.decode("utf-16", "replace").encode()
    if not raw.removeprefix(BOM)[:4096].strip() and not raw.removeprefix(BOM).strip():
        raise InputError("empty")
    if b"\0" in raw[:1000] and not transport.head_length(transport.canonical(raw[:1000])):
        raise InputError("binary data, not mail; export the message as .eml or mbox")
    return raw


def read_bytes(path: str, limit: int = MAX_MESSAGE_BYTES) -> bytes:
    try:
        with _open(path) as stream:
            size = os.fstat(stream.fileno()).st_size if path != STDIN else 0
            raw: bytes = stream.read((size or limit) + 1) if size <= limit else b""
    except OSError as error:
        raise _unreadable(error) from error
    if max(size, len(raw)) > limit:
        raise InputError(f"larger than the limit of {limit >> 20} MiB")
    return raw


def read_text(path: str, encoding: str, limit: int = MAX_MESSAGE_BYTES) -> str:
    raw = read_bytes(path, limit)
    if raw.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF")) or compression.is_compressed(raw):
        raise InputError("an office document or an archive; save or unpack it as plain text or CSV")
    text = "".join(_decoded([raw], encoding, "strict"))
    if text.count("\0") > len(text) / 4:
        raise InputError("not plain text; if it is UTF-16, pass --encoding utf-16-le")
    return text


def texts(file: File, encoding: str) -> Iterator[Item]:
    try:
        yield Item(file.path, file.error or read_text(file.path, encoding))
    except InputError as error:
        yield Item(file.path, error)


def lines(file: File, encoding: str) -> Iterator[list[Item]]:
    """Yield whatever whole lines have arrived, without waiting for more."""
    numbers = count(1)
    try:
        with _open(file.path) as stream:
            blocks = iter(lambda: stream.read1(1 << 16), b"")
            for batch in _whole_lines(_decoded(blocks, encoding, "surrogateescape")):
                yield [_line(f"{file.path}:{next(numbers)}", line, encoding) for line in batch]
    except (OSError, InputError) as error:
        yield [Item(file.path, error if isinstance(error, InputError) else _unreadable(error))]


def _whole_lines(pieces: Iterable[str]) -> Iterator[list[str]]:
    """A bare CR ends lines only where there is no LF, so that it cannot forge a line."""
    unfinished: list[str] = []
    has_lf = False
    for piece in pieces:
        *whole, rest = piece.split("\n")
        if whole:
            whole[0], unfinished, has_lf = "".join([*unfinished, whole[0]]), [], True
            yield whole
        unfinished.append(rest)
        if len(unfinished) << 16 > MAX_MESSAGE_BYTES < sum(map(len, unfinished)):
            raise InputError(f"a line is longer than {MAX_MESSAGE_BYTES >> 20} MiB")
    if rest := "".join(unfinished):
        last = [rest] if has_lf else rest.removesuffix("\r").split("\r")
        for start in range(0, len(last), _LINES_AT_ONCE):
            yield last[start : start + _LINES_AT_ONCE]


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
    return InputError(f"not {encoding} text; name its encoding, as in --encoding cp1252")


def _open(path: str) -> Any:
    return nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb")


def _unreadable(error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or f"damaged compressed data ({error})"
    return InputError(f"cannot be read: {cause}")
