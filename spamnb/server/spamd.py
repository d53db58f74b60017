"""SpamAssassin's spamd protocol, as bytes in and bytes out. No I/O."""

import re
import zlib
from typing import NamedTuple

from spamnb.delivery.stamp import Stamp, stamped
from spamnb.errors import printable

MAX_HEAD_BYTES = 8192
FIXED_REPLIES = {"PING": b"SPAMD/1.5 0 PONG\r\n", "SKIP": b""}
VERBS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
_CODES = {
    "EX_DATAERR": 65,
    "EX_NOUSER": 67,
    "EX_UNAVAILABLE": 69,
    "EX_TEMPFAIL": 75,
    "EX_PROTOCOL": 76,
}
_REQUEST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})", re.A)
_HEAD_END = re.compile(rb"\n\r?\n")
_WITHOUT_MESSAGE = re.compile(rb"(PING|SKIP|HEALTH) SPAMC/\d+\.\d+\r?\n")  # HEALTH is our own
_BODY_TO_SPAMC = re.compile(rb"\r\n\r\n|\n\n")


class Refusal(Exception):
    """A request that cannot be served. Clients then deliver the original mail."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.reply = f"SPAMD/1.1 {_CODES[code]} {code} ({printable(cause)})\r\n".encode()


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    fields: dict[str, str]
    message: bytes = b""


class RequestParser:
    """Gathers one request from however many pieces it arrives in."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._buffer = bytearray()
        self._head: Request | None = None
        self._length: int | None = None

    def feed(self, data: bytes) -> Request | None:
        """Return the request once it is whole. Empty `data` says that the client sent all."""
        self._buffer += data
        if not self._head and (bare := _WITHOUT_MESSAGE.match(self._buffer)):
            return Request(bare[1].decode(), (1, 5), {})
        if not self._head:
            if not (end := _HEAD_END.search(self._buffer, 0, MAX_HEAD_BYTES)):
                if data and len(self._buffer) < MAX_HEAD_BYTES:
                    return None
                raise Refusal("EX_PROTOCOL", "the request's headers never end")
            size = end.end()
            self._read_head(self._buffer[:size].decode(errors="surrogateescape"))
            del end, self._buffer[:size]
        assert self._head
        self._require_size(max(len(self._buffer), self._length or 0))
        if data and (self._length is None or len(self._buffer) < self._length):
            return None
        length = len(self._buffer) if self._length is None else self._length
        if len(self._buffer) < length or self._buffer[length:].strip():
            raise Refusal("EX_PROTOCOL", "Content-length does not match the message")
        message = bytes(memoryview(self._buffer)[:length])
        self._buffer = bytearray()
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
        fields = {name.strip().lower(): value.strip() for name, _, value in pairs}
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
    is_spam = bool(stamp and stamp.verdict == "spam")
    body = b""
    if request.verb in ("PROCESS", "HEADERS"):
        body = _head_to_spamc(request.message) if request.verb == "HEADERS" else request.message
        body = b"".join(stamped(body, stamp)) if stamp else body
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
    if stamp and "settings" in request.fields:
        lines.append(f"Verdict: {stamp.verdict}")
    return reply(lines) + body


def _head_to_spamc(message: bytes) -> bytes:
    """It appends what it takes for the body, and a blank line of mixed endings is none to it."""
    end = _BODY_TO_SPAMC.search(message)
    return message[: end.end()] if end else message


def label_told(request: Request) -> str | None:
    """Return the label that a TELL teaches, or None if it forgets."""
    sets, removes = (_tells(request, name, "local") for name in ("set", "remove"))
    label = request.fields.get("message-class", "").lower()
    if sets == removes or (sets and label not in ("spam", "ham")):
        raise Refusal("EX_PROTOCOL", "TELL needs Set: local and a Message-class, or Remove: local")
    return label if sets else None


def told_reply(request: Request, *, changed: bool) -> bytes:
    """Nothing is reported anywhere, but `spamc -C` takes a reply without "remote" for a failure."""
    lines = []
    for name in ("Set", "Remove"):
        targets = ["local"] * changed + ["remote"]
        if done := [target for target in targets if _tells(request, name.lower(), target)]:
            lines.append(f"Did{name}: {','.join(done)}")
    return reply(lines)


def _tells(request: Request, field: str, target: str) -> bool:
    return target in request.fields.get(field, "").lower()


def reply(lines: list[str]) -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *lines, "", ""]).encode()
