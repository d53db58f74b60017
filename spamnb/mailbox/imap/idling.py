"""The second connection, which only waits in IDLE for news of the inbox."""

import logging
import random
import select
import socket
import time
from contextlib import suppress

from spamnb.mailbox import LoginRefused, MailboxError, Throttled
from spamnb.mailbox.imap.connection import Connection
from spamnb.mailbox.imap.tree import INBOX
from spamnb.mailbox.imap.wire import Wire

# Providers and routers cut a quiet connection long before RFC 2177's 29 minutes.
RENEW_SECONDS = 240
_FIRST_BACKOFF_SECONDS = 2
_LONGEST_BACKOFF_SECONDS = 900
_MOST_LINES = 10_000  # at one go, so that endless chatter cannot hold us here

log = logging.getLogger("spamnb")


class Idler:
    """Keeps an IDLE open on the inbox. A failure only slows us, as the inbox is then polled."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self.is_idling = False
        self._wire: Wire | None = None
        self._idling_since = 0.0
        self._not_before = 0.0  # when to try again after a failure
        self._backoff: float = _FIRST_BACKOFF_SECONDS

    def renew_if_due(self) -> bool:
        """Start or renew the IDLE, if that is due. Return whether news may have been missed."""
        now = time.monotonic()
        due = self._idling_since + RENEW_SECONDS if self.is_idling else self._not_before
        if now < due:
            return False
        try:
            if self.is_idling:
                with self._connection.talking() as client:
                    client.idle_done()
                self._backoff = _FIRST_BACKOFF_SECONDS
            self._connection.selected(INBOX)
            with self._connection.talking() as client:
                client.idle()
            self._wire = client.wire
            self.is_idling = True
            self._idling_since = now
        except MailboxError as error:
            self._fail(error)
        return True

    def wait(self, seconds: float) -> bool | None:
        """Wait for news. Return whether the inbox has changed, or None if `wake` was called."""
        wire = self._wire if self.is_idling else None
        sockets = [self._wake_reader]
        if wire:
            sockets.append(wire.sock)
            if wire.has_input():
                seconds = 0
        if self._wake_reader in _readable(sockets, seconds):
            self._wake_reader.recv(4096)
            return None
        if not wire:
            return False
        try:
            return self._read_news(wire)
        except MailboxError as error:
            self._fail(error)
            return True

    def wake(self) -> None:
        """End a wait early. Any thread may call it."""
        with suppress(OSError):
            self._wake_writer.send(b"!")

    def drop(self) -> None:
        self._connection.drop()
        self.is_idling = False

    def close(self) -> None:
        self.drop()
        self._wake_reader.close()
        self._wake_writer.close()

    def _read_news(self, wire: Wire) -> bool:
        """Read the lines that have come, and say whether any tells of a change."""
        has_news = False
        for _ in range(_MOST_LINES):
            if not (wire.has_input() or _readable([wire.sock], 0)):
                break
            with self._connection.talking():
                said = wire.next_response() or b""
                line = said.upper()
                if not line.startswith(b"* ") or line.startswith(b"* BYE"):
                    raise wire.abort(f"it ended the IDLE: {said.decode(errors='replace')}")
            if not line.startswith(b"* OK"):  # "Still here"
                has_news = True
        return has_news

    def _fail(self, error: MailboxError) -> None:
        """Hang up, and put off the next try for longer each time."""
        self.drop()
        if isinstance(error, Throttled) and error.seconds:  # that holds for the whole account
            raise error
        if isinstance(error, LoginRefused):
            self._backoff = _LONGEST_BACKOFF_SECONDS
        if self._backoff > _FIRST_BACKOFF_SECONDS:  # to be cut off once in a while is usual
            log.warning("%s (the inbox is polled until IDLE works again)", error)
        self._not_before = time.monotonic() + self._backoff * random.uniform(0.8, 1.2)
        self._backoff = min(self._backoff * 3, _LONGEST_BACKOFF_SECONDS)


def _readable(sockets: list[socket.socket], seconds: float) -> list[socket.socket]:
    """Return the sockets that have input, waiting up to `seconds` for any."""
    poller = select.poll()
    for each in sockets:
        poller.register(each, select.POLLIN)
    ready = {descriptor for descriptor, _ in poller.poll(1000 * max(seconds, 0))}
    return [each for each in sockets if each.fileno() in ready]
