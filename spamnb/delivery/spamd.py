"""SpamAssassin's spamd protocol, as bytes in and bytes out. No I/O."""

import re
import zlib
from typing import NamedTuple

from spamnb.delivery.stamp import Stamp, head_of, stamped
from spamnb.errors import printable

MAX_HEAD_BYTES = 8192
PONG = b"SPAMD/1.5 0 PONG\r\n"
VERBS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "PING", "TELL")
_CODES = {"EX_DATAERR": 65, "EX_UNAVAILABLE": 69, "EX_TEMPFAIL": 75, "EX_PROTOCOL": 76}
_REQUEST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})")
_HEAD_END = re.compile(rb"\n\r?\n")
_PING = re.compile(rb"PING SPAMC/\d+\.\d+\r?\n")


class Refusal(Exception):
    """A request that cannot be served. Clients then deliver the original mail."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.reply = f"SPAMD/1.1 {_CODES[code]} {code} ({cause})\r\n".encode()


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    fields: dict[str, str]
    message: bytes = b""


class RequestParser:
    """Gathers one request from however many pieces it arrives in."""

    def __init__(self, max_size: int) -> None:
        self._max_size, self._buffer = max_size, bytearray()
        self._head: Request | None = None
        self._length: int | None = None

    def feed(self, data: bytes) -> Request | None:
        """Return the request once it is whole. Empty `data` says that the client sent all."""
        self._buffer += data
        if _PING.match(self._buffer) and not self._head:
            return Request("PING", (1, 5), {})
        if not self._head:
            if not (end := _HEAD_END.search(self._buffer, 0, MAX_HEAD_BYTES)):
                if data and len(self._buffer) < MAX_HEAD_BYTES:
                    return None
                raise Refusal("EX_PROTOCOL", "the request's headers never end")
            size = end.end()
            self._read_head(self._buffer[:size].decode("latin-1"))
            del end, self._buffer[:size]
        assert self._head
        self._require_size(max(len(self._buffer), self._length or 0))
        if data and (self._length is None or len(self._buffer) < self._length):
            return None
        length = len(self._buffer) if self._length is None else self._length
        if len(self._buffer) < length or self._buffer[length:].strip():
            raise Refusal("EX_PROTOCOL", "Content-length does not match the message")
        message, self._buffer = bytes(memoryview(self._buffer)[:length]), bytearray()
        if "compress" in self._head.fields:
            message = self._inflated(message)
        if not message:
            raise Refusal("EX_DATAERR", "the message is empty")
        return self._head._replace(message=message)

    def _read_head(self, head: str) -> None:
        first, *lines = head.strip().split("\n")
        line = _REQUEST_LINE.fullmatch(first.strip())
        if not line or line[1] not in VERBS:
            raise Refusal("EX_PROTOCOL", "unknown request")
        pairs = (field.partition(":") for field in lines)
        fields = {name.strip().lower(): value.strip().lower() for name, _, value in pairs}
        if "content-length" in fields:
            if not re.fullmatch("[0-9]{1,12}", fields["content-length"]):
                raise Refusal("EX_PROTOCOL", "Content-length is not a number")
            self._length = int(fields["content-length"])
        self._head = Request(line[1], (int(line[2]), int(line[3])), fields)

    def _inflated(self, packed: bytes) -> bytes:
        inflater = zlib.decompressobj()
        try:
            message = inflater.decompress(packed, self._max_size + 1)
        except zlib.error as error:
            raise Refusal("EX_DATAERR", "the message is not zlib data") from error
        self._require_size(len(message))
        if not inflater.eof:
            raise Refusal("EX_DATAERR", "the zlib data is cut short")
        return message

    def _require_size(self, size: int) -> None:
        if size > self._max_size:
            raise Refusal("EX_DATAERR", f"the message is larger than {self._max_size} bytes")


def verdict_reply(request: Request, stamp: Stamp | None) -> bytes:
    """Without a stamp, as after a failure, the mail passes as it came with a score of 0."""
    is_spam, body = bool(stamp and stamp.verdict == "spam"), b""
    if request.verb in ("PROCESS", "HEADERS"):
        body = b"".join(stamped(request.message, stamp)) if stamp else request.message
        body = head_of(body) if request.verb == "HEADERS" else body
    elif request.verb == "SYMBOLS":
        name = re.sub(r"[^A-Z0-9]", "_", stamp.verdict.upper()) if stamp else "ERROR"
        body = f"SPAMNB_{name}".encode()
    elif request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and is_spam):
        found = stamp and printable(stamp)
        body = f"spamnb: {found or 'not scored; see the server log'}\n".encode()
    lines = [f"Spam: {is_spam} ; {stamp.points if stamp else 0:.1f} / 5.0"]
    # Exim speaks 1.2, and defers mail unless Spam: directly follows the status line.
    if request.version >= (1, 3) and request.verb != "CHECK":
        lines.insert(0, f"Content-length: {len(body)}")
    return _reply(lines) + body


def label_told(request: Request) -> str | None:
    """Return the label that a TELL teaches, or None if it forgets."""
    sets, removes = ("local" in request.fields.get(name, "") for name in ("set", "remove"))
    label = request.fields.get("message-class")
    if sets == removes or (sets and label not in ("spam", "ham")):
        raise Refusal("EX_PROTOCOL", "TELL needs Set: local and a Message-class, or Remove: local")
    return label if sets else None


def told_reply(label: str | None, *, changed: bool) -> bytes:
    return _reply(["DidSet: local" if label else "DidRemove: local"] * changed)


def _reply(lines: list[str]) -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *lines, "", ""]).encode()
