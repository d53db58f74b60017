"""The second connection, which only waits in IDLE for news of the inbox."""

import logging
import random
import select
import socket
import time
from contextlib import suppress

from spamnb.mailbox import LoginRefused, MailboxError
from spamnb.mailbox.imap.connection import Connection
from spamnb.mailbox.imap.tree import INBOX

RENEW_SECONDS = (
    240  # providers and routers cut a quiet connection long before RFC 2177's 29 minutes
)
_FIRST_REST_SECONDS = 2
_LONGEST_REST_SECONDS = 900
_MOST_LINES = 10_000  # at one go, so that endless chatter cannot hold us here

log = logging.getLogger("spamnb")


class Idler:
    """Its failures only slow us down, as the inbox is then polled."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self.is_idling = False
        self._since = self._not_before = 0.0
        self._rest: float = _FIRST_REST_SECONDS

    def keep_up(self) -> bool:
        """Start or renew the IDLE, if that is due. Return whether news may have been missed."""
        now = time.monotonic()
        if now < (self._since + RENEW_SECONDS if self.is_idling else self._not_before):
            return False
        try:
            if self.is_idling:
                with self._connection.talking() as client:
                    client.idle_done()
                self._rest = _FIRST_REST_SECONDS
            self._connection.selected(INBOX)
            with self._connection.talking() as client:
                client.idle()
            self.is_idling = True
            self._since = now
        except MailboxError as error:
            self._fail(error)
        return True

    def wait(self, seconds: float) -> bool | None:
        """Return whether the inbox has changed, or None if `wake` was called."""
        wire = self._connection.connect().wire if self.is_idling else None
        sockets = [self._alarm, *([wire.sock] if wire else [])]
        ready = _readable(sockets, 0 if wire and wire.has_input() else seconds)
        if self._alarm in ready:
            self._alarm.recv(4096)
            return None
        has_news = False
        try:
            for _ in range(_MOST_LINES):
                if not (wire and (wire.has_input() or _readable([wire.sock], 0))):
                    break
                with self._connection.talking():
                    line = wire._get_response() or b""
                    if not line.startswith(b"* ") or line.upper().startswith(b"* BYE"):
                        raise wire.abort("it ended the IDLE")
                has_news |= not line.upper().startswith(b"* OK")  # "Still here"
        except MailboxError as error:
            self._fail(error)
            return True
        return has_news

    def wake(self) -> None:
        with suppress(OSError):
            self._bell.send(b"!")

    def drop(self) -> None:
        self._connection.drop()
        self.is_idling = False

    def close(self) -> None:
        self.drop()
        self._alarm.close()
        self._bell.close()

    def _fail(self, error: MailboxError) -> None:
        self.drop()
        if isinstance(error, LoginRefused):
            self._rest = _LONGEST_REST_SECONDS
        if self._rest > _FIRST_REST_SECONDS:  # to be cut off once in a while is usual
            log.warning("%s (the inbox is polled until IDLE works again)", error)
        self._not_before = time.monotonic() + self._rest * random.uniform(0.8, 1.2)
        self._rest = min(self._rest * 3, _LONGEST_REST_SECONDS)


def _readable(sockets: list[socket.socket], seconds: float) -> list[socket.socket]:
    poller = select.poll()
    for each in sockets:
        poller.register(each, select.POLLIN)
    ready = {descriptor for descriptor, _ in poller.poll(1000 * max(seconds, 0))}
    return [each for each in sockets if each.fileno() in ready]
