"""The forms in which Dovecot and archivers compress mail. Each library is imported when needed."""

import io
import re
from collections.abc import Iterator
from typing import Any

_GZIP = b"\x1f\x8b"
_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
# bzip2's signature is printable, so text could start with it. After the first block's checksum
# comes a byte that text lacks. The alternative is the end signature of an empty file.
_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY.{4}[\0-\7]|\x17rE8P\x90)", re.S)
# pzstd begins with a skippable frame.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_ZSTD_PIECE = 256  # bytes, which can unpack to 8 MiB
_LARGEST_LZ4_CHUNK = 1 << 20  # Dovecot reads none larger

SIGNATURE_BYTES = len(_LZ4)


def is_compressed(start: bytes) -> bool:
    """Say whether data begins with the signature of gzip, Dovecot's LZ4, zstd or bzip2."""
    return start.startswith((_GZIP, _LZ4)) or bool(_ZSTD.match(start) or _BZIP2.match(start))


def unpacking(stream: Any, start: bytes) -> Any:
    """Wrap a stream that begins with `start`, so that it yields plain bytes as they are read."""
    if start.startswith(_GZIP):
        import gzip

        return gzip.GzipFile(fileobj=stream)
    if _ZSTD.match(start):
        return io.BufferedReader(Chunks(_zstd_chunks(stream)))
    if start.startswith(_LZ4):
        return io.BufferedReader(Chunks(_lz4_chunks(stream)))
    if _BZIP2.match(start):
        import bz2

        return bz2.BZ2File(stream)
    return stream


def _zstd_chunks(stream: Any) -> Iterator[bytes]:
    """Yield the plain bytes of each zstd frame, and raise EOFError if the last is unfinished.

    zstandard's own reader takes a file that is cut short for a whole one.
    """
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame = None
    for piece in iter(lambda: stream.read(_ZSTD_PIECE), b""):
        while piece:
            frame = frame or decompressor.decompressobj()
            yield frame.decompress(piece)
            if not frame.eof:
                break
            piece = frame.unused_data  # the start of the next frame
            frame = None
    if frame:
        raise EOFError("it is cut short")


def _lz4_chunks(stream: Any) -> Iterator[bytes]:
    """Yield the plain bytes of Dovecot's own LZ4 container.

    It holds the largest plain size, and then each LZ4 block after its length.
    """
    import lz4.block

    def exactly(size: int) -> bytes:
        data = stream.read(size) if size <= 2 * _LARGEST_LZ4_CHUNK else b""
        if len(data) < size:
            raise EOFError("an lz4 block is cut short")
        return bytes(data)

    header = exactly(len(_LZ4) + 4)
    largest = min(int.from_bytes(header[-4:]), _LARGEST_LZ4_CHUNK)
    while first := stream.read(1):
        block = exactly(int.from_bytes(first + exactly(3)))
        try:
            yield lz4.block.decompress(block, uncompressed_size=largest)
        except lz4.block.LZ4BlockError as error:
            raise OSError("an lz4 block is invalid") from error


class Chunks(io.RawIOBase):
    """A readable stream over an iterator of bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._current.readinto(buffer):
            return count
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(buffer)
