"""IMAPClient over a socket with limits, since a server may answer slowly or endlessly.

What we need of the private parts of IMAPClient and imaplib is gathered here.
"""

import imaplib
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from imapclient import IMAPClient

from spamnb.imapurl import ImapUrl
from spamnb.mailbox.imap.replies import Reply, quoted

_SLOWEST_BYTES_A_SECOND = 4000
_CHUNK = 1 << 16


class Wire(imaplib.IMAP4):
    """An imaplib connection that limits the size of each answer, and the wait for it.

    imaplib's own reader waits for as long as bytes trickle in, and takes any amount.
    """

    def __init__(self, url: ImapUrl, tls: ssl.SSLContext, timeout: float) -> None:
        self._tls = tls if url.scheme == "imaps" else None
        self._buffer = bytearray()
        self._source: socket.socket | None = None  # the socket that filled the buffer
        self.heartbeat: Callable[[], None] = lambda: None  # called every second of a wait
        self.allow(_CHUNK, timeout)
        super().__init__(url.host, url.port, timeout)

    def allow(self, size: int, timeout: float) -> None:
        """Set the limits for the next answer."""
        self._left = size
        self._timeout = timeout
        self._deadline = time.monotonic() + 2 * timeout

    def has_input(self) -> bool:
        """Say whether bytes were read ahead. Those do not show on the socket."""
        if self._buffer:
            return True
        return isinstance(self.sock, ssl.SSLSocket) and self.sock.pending() > 0

    def start_command(self, name: str, *arguments: bytes | str) -> bytes:
        """Send a command without waiting for its answer, and return its tag."""
        tag: bytes = self._command(name, *arguments)
        return tag

    def exchange(self, commands: Sequence[str]) -> Iterator[Reply]:
        """Send commands all at once, and yield the reply to each."""
        tags = [self._new_tag() for _ in commands]
        lines = [each.encode(errors="surrogateescape") for each in commands]
        self.send(b"".join(b"%b %b\r\n" % pair for pair in zip(tags, lines, strict=True)))
        for tag in tags:
            answer, [text] = self._get_tagged_response(tag)
            untagged = dict(self.untagged_responses)
            self.untagged_responses = {"BYE": untagged["BYE"]} if "BYE" in untagged else {}
            yield Reply(answer == "OK", text.decode(errors="replace"), untagged)

    def next_response(self) -> bytes | None:
        """Read one response and return its first line, or None for a "+" that asks for more."""
        line: bytes | None = self._get_response()
        return line

    def forget_untagged(self) -> None:
        self.untagged_responses.clear()

    def has_said_bye(self) -> bool:
        return "BYE" in self.untagged_responses

    def read(self, size: int) -> bytes:
        if size > self._left + len(self._buffer):
            raise self.abort("its answer is far longer than it should be")
        while len(self._buffer) < size:
            self._receive()
        return self._take(size)

    def readline(self) -> bytes:
        if self._source is not self.sock:  # what came before STARTTLS must not pass for secure
            self._buffer = bytearray()
            self._source = self.sock
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            self._receive()
        return self._take(end + 1)

    def _create_socket(self, timeout: float) -> socket.socket:
        plain = socket.create_connection((self.host, self.port), timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._tls.wrap_socket(plain, server_hostname=self.host) if self._tls else plain

    def _take(self, size: int) -> bytes:
        with memoryview(self._buffer) as view:
            taken = bytes(view[:size])
        del self._buffer[:size]
        return taken

    def _receive(self) -> None:
        """Add the next chunk to the buffer, within the limits that `allow` set."""
        deadline = min(self._deadline, time.monotonic() + self._timeout)
        chunk = None
        while chunk is None:
            self.heartbeat()
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            self.sock.settimeout(1)
            try:
                chunk = self.sock.recv(_CHUNK)
            except TimeoutError:
                continue
            finally:
                self.sock.settimeout(self._timeout)
        if not chunk:
            raise self.abort("it closed the connection")
        self._left -= len(chunk)
        if self._left < 0:
            raise self.abort("its answer is far longer than it should be")
        self._deadline += len(chunk) / _SLOWEST_BYTES_A_SECOND
        self._buffer += chunk


class Client(IMAPClient):  # type: ignore[misc]
    """IMAPClient over a Wire. Folders keep the server's spelling."""

    def __init__(self, url: ImapUrl, tls: ssl.SSLContext, timeout: float) -> None:
        self.wire: Any = Wire(url, tls, timeout)
        super().__init__(url.host, url.port, ssl=url.scheme == "imaps", timeout=timeout)
        self.wire.debug = 0  # or it formats every message for a log that nobody reads
        self.folder_encode = False

    def quoted(self, text: str) -> bytes:
        """Return text as an IMAP quoted string."""
        return quoted(text).encode(errors="surrogateescape")

    def idle(self) -> None:
        """Start an IDLE.

        IMAPClient's own takes news that comes before the server's "+" for an error.
        """
        self._idle_tag = self.wire.start_command("IDLE")
        while self.wire.next_response():
            if ended := self.wire.tagged_commands[self._idle_tag]:  # so it was refused
                _, [words] = ended
                raise self.wire.error(f"IDLE: {words.decode(errors='replace')}")

    def _create_IMAP4(self) -> Any:
        return self.wire

    _normalise_folder = quoted
