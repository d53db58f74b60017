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
    """A client's request. The names of its fields are in lower case."""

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
        if not self._head:
            if bare := _WITHOUT_MESSAGE.match(self._buffer):
                return Request(bare[1].decode(), (1, 5), {})
            end = _HEAD_END.search(self._buffer, 0, MAX_HEAD_BYTES)
            if not end:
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
        return self._head._replace(message=self._take_message("compress" in self._head.fields))

    def _take_message(self, is_compressed: bool) -> bytes:
        """Empty the buffer, and return the message that it held."""
        length = len(self._buffer) if self._length is None else self._length
        if len(self._buffer) < length or self._buffer[length:].strip():
            raise Refusal("EX_PROTOCOL", "Content-length does not match the message")
        message = bytes(memoryview(self._buffer)[:length])
        self._buffer = bytearray()
        if is_compressed:
            message = self._inflated(message)
        if not message:
            raise Refusal("EX_DATAERR", "the message is empty")
        return message

    def _read_head(self, head: str) -> None:
        """Parse the request line and the fields, and note the length of the message."""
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
        verb, major, minor = line.groups()
        self._head = Request(verb, (int(major), int(minor)), fields)

    def _inflated(self, packed: bytes) -> bytes:
        """Decompress a message, stopping as soon as it is too large."""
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
    """Return the reply to a request for a verdict.

    Without a stamp, as after a failure, the mail passes as it came with a score of 0.
    """
    is_spam = stamp is not None and stamp.verdict == "spam"
    points = stamp.points if stamp else 0
    body = _verdict_body(request, stamp, is_spam)
    lines = []
    # Exim speaks 1.2, and defers mail unless Spam: directly follows the status line.
    if request.version >= (1, 3) and request.verb != "CHECK":
        lines.append(f"Content-length: {len(body)}")
    lines.append(f"Spam: {is_spam} ; {points:.1f} / 5.0")
    if stamp and "settings" in request.fields:
        lines.append(f"Verdict: {stamp.verdict}")
    return reply(lines) + body


def _verdict_body(request: Request, stamp: Stamp | None, is_spam: bool) -> bytes:
    """Return what the verb asks for: the stamped mail, a symbol, a report or nothing."""
    if request.verb in ("PROCESS", "HEADERS"):
        mail = _head_to_spamc(request.message) if request.verb == "HEADERS" else request.message
        return b"".join(stamped(mail, stamp)) if stamp else mail
    if request.verb == "SYMBOLS":
        name = re.sub(r"[^A-Z0-9]", "_", stamp.verdict.upper()) if stamp else "ERROR"
        return f"SPAMNB_{name}".encode()
    if request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and is_spam):
        report = printable(stamp) if stamp else "not scored; see the server log"
        return f"spamnb: {report}\n".encode()
    return b""


def _head_to_spamc(message: bytes) -> bytes:
    """Return as much of a message as spamc takes for its header.

    It appends what it takes for the body, and a blank line of mixed endings is none to it.
    """
    end = _BODY_TO_SPAMC.search(message)
    return message[: end.end()] if end else message


def label_told(request: Request) -> str | None:
    """Return the label that a TELL teaches, or None if it forgets."""
    sets = _tells(request, "set", "local")
    removes = _tells(request, "remove", "local")
    label = request.fields.get("message-class", "").lower()
    if sets == removes or (sets and label not in ("spam", "ham")):
        raise Refusal("EX_PROTOCOL", "TELL needs Set: local and a Message-class, or Remove: local")
    return label if sets else None


def told_reply(request: Request, *, changed: bool) -> bytes:
    """Return the reply to a TELL, which names "local" only if the model has changed.

    Nothing is reported anywhere, but `spamc -C` takes a reply without "remote" for a failure.
    """
    lines = []
    targets = ["local", "remote"] if changed else ["remote"]
    for name in ("Set", "Remove"):
        if done := [target for target in targets if _tells(request, name.lower(), target)]:
            lines.append(f"Did{name}: {','.join(done)}")
    return reply(lines)


def _tells(request: Request, field: str, target: str) -> bool:
    return target in request.fields.get(field, "").lower()


def reply(lines: list[str]) -> bytes:
    """Return the head of a successful reply, with these lines as its fields."""
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *lines, "", ""]).encode()
