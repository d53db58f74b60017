"""Read the messages in a file."""

import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import zstandard

from spamnb.errors import InputError
from spamnb.limits import MAX_MESSAGE_BYTES
from spamnb.reading.message import Message, require_mail, unwrap
from spamnb.sources import Item, LeftOut, mbox
from spamnb.text import compression, mime, placeholders, transport
from spamnb.text.transport import MBOX_START, UTF16_BOMS

STDIN = "-"
_USUAL_BYTES = 10_000  # of a message
_BLOCK = 1 << 16
_READ_ERRORS = (OSError, EOFError, zlib.error, zstandard.ZstdError)


class File(NamedTuple):
    """A file to read, and what finding it has told of it."""

    path: str
    is_one_message: bool = False  # its folder's format says so, whatever lines it holds
    error: InputError | None = None
    is_named: bool = False  # given by itself, and not found in a folder


def messages(file: File) -> Iterator[Item]:
    """Yield the messages in a file. If reading fails, an error follows those that were read.

    An mbox's messages are named PATH:1, PATH:2 and so on, unless it holds only one.
    """
    if file.error or file.is_one_message:
        yield Item(file.path, file.error)
        return
    held = None  # back by one, as its name depends on whether another follows
    try:
        with opened(file.path) as stream:
            for number, raw in enumerate(_split(stream), 1):
                if held is not None:
                    yield Item(f"{file.path}:{number - 1}", held)
                held = raw
        if held is not None:
            yield Item(file.path if number == 1 else f"{file.path}:{number}", held)
    except _READ_ERRORS as error:
        if held is not None:
            yield Item(f"{file.path}:{number}", held)
        yield Item(file.path, unreadable(error))


def likely_count(file: File) -> int:
    """Guess how many messages a file holds."""
    if file.is_one_message or not os.path.isfile(file.path):
        return 1
    return max(os.path.getsize(file.path) // _USUAL_BYTES, 1)


def live_messages(file: File) -> Iterator[Item]:
    """Yield as `messages` does, but what an mbox's owner would not see in it is LeftOut."""
    for item in messages(file):
        raw = item.content
        is_singled_out = file.is_named and item.source == file.path
        if isinstance(raw, bytes) and raw.startswith(b"From "):
            if placeholders.is_folder_data(raw):
                item = item._replace(content=LeftOut("holding the folder's internal data"))
            elif not is_singled_out and placeholders.is_deleted(raw):
                item = item._replace(content=LeftOut("flagged as deleted"))
        yield item


def _split(stream: Any) -> Iterator[bytes]:
    """Return the messages in a stream, which may be compressed, and an mbox or one message."""
    stream = compression.unpacking(stream, stream.peek(compression.SIGNATURE_BYTES))
    head = stream.read(_BLOCK)
    if head.startswith(UTF16_BOMS) or (head.startswith(b"From ") and _has_only_crs(head)):
        stream = _as_unix_text(head, stream)
        head = stream.read(_BLOCK)
    if opening := MBOX_START.match(head):
        return mbox.split(stream, head[opening.end() :])
    if len(head) < _BLOCK:
        return iter([head])
    return iter([head + stream.read(MAX_MESSAGE_BYTES)])


def _has_only_crs(head: bytes) -> bool:
    return head.count(b"\r") > 4 * head.count(b"\n")


def _as_unix_text(head: bytes, rest: Any) -> Any:
    """Turn a stream from UTF-16 or CR line ends, as Windows editors and old Macs save an mbox."""
    if head.startswith(UTF16_BOMS):
        source, target = "utf-16", "utf-8"
    else:
        source = target = "latin-1"  # which leaves every other byte as it is
    whole = compression.Chunks(chain([head], iter(lambda: rest.read(_BLOCK), b"")))
    text = io.TextIOWrapper(io.BufferedReader(whole), source, "replace")
    blocks = iter(lambda: text.read(_BLOCK).encode(target), b"")
    return io.BufferedReader(compression.Chunks(blocks))


def attached(item: Item) -> Iterator[Item]:
    """Replace a forward by the messages attached to it."""
    try:
        wrapper = load(item).content
        assert isinstance(wrapper, bytes)
        inner = mime.attached_messages(transport.canonical(wrapper))
        if not inner:
            raise InputError(
                "no message is attached; forward it as an attachment, or drop --attached"
            )
    except InputError as error:
        yield item._replace(content=error)
    else:
        for number, raw in enumerate(inner, 1):
            yield item._replace(source=f"{item.source}#{number}", content=raw)


def load(item: Item) -> Message:
    """Return an item's text or mail, reading its file if need be. Raises InputError."""
    content = read_bytes(item.source) if item.content is None else item.content
    if isinstance(content, InputError):
        raise content
    message = unwrap(content, item.repeat)
    if isinstance(message.content, bytes):
        require_mail(message.content)
    return message


def read_bytes(path: str, limit: int = MAX_MESSAGE_BYTES) -> bytes:
    """Read a whole file, or standard input. Raise InputError if it fails or is too large."""
    try:
        with opened(path) as stream:
            size = os.fstat(stream.fileno()).st_size if path != STDIN else 0
            most = size or limit  # a pipe has no size
            raw: bytes = stream.read(most + 1) if size <= limit else b""
    except OSError as error:
        raise unreadable(error) from error
    if max(size, len(raw)) > limit:
        raise InputError(f"larger than the limit of {limit >> 20} MiB")
    return raw


def opened(path: str) -> Any:
    """Open a file for a `with`, or for "-" standard input, which is then left open."""
    return nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb")


def unreadable(error: Exception) -> InputError:
    """Turn a failure of the system or of a decompressor into an InputError."""
    cause = getattr(error, "strerror", None) or f"damaged compressed data ({error})"
    return InputError(f"cannot be read: {cause}")
