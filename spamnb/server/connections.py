"""The connections of spamd's clients, within bounds on their number, size and time."""

import asyncio
import logging
import socket
from contextlib import suppress
from typing import NamedTuple

from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.errors import Busy
from spamnb.server import spamd, verbs
from spamnb.server.dispatcher import Dispatcher
from spamnb.server.spamd import Refusal, Request
from spamnb.service.log import FailureLog

MAX_CONNECTIONS = 512
MAX_BUFFERED_BYTES = 256 << 20

log = logging.getLogger("spamnb")


class Options(NamedTuple):
    """What the server allows its clients."""

    allow_tell: bool
    max_size: int
    timeout: float  # for a client to send its request, and again to take the reply


class _SpamdProtocol(asyncio.Protocol):
    """One client's connection: it reads a request, sends the reply, and closes."""

    def __init__(self, server: "Connections") -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._parser: spamd.RequestParser | None = spamd.RequestParser(server.options.max_size)
        self.request: Request | None = None  # while it awaits an answer
        self.size = 0  # of what is buffered for it
        self._answering: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._timer = self._loop.call_later(self._server.options.timeout, self.drop)
        self._server.admit(self)

    def data_received(self, data: bytes) -> None:
        """Feed the parser, and start on the answer once the request is whole."""
        if not self._parser:
            return
        try:
            request = self._parser.feed(data)
        except Refusal as refusal:
            log.warning("refused a request: %s", refusal)
            self._refuse(refusal)
            return
        size = len(request.message) if request else self.size + len(data)
        self._server.set_size(self, size)
        if request and not self._transport.is_closing():
            self._parser = None
            self.request = request
            self._timer.cancel()
            self._answering = self._loop.create_task(self._answer(request))

    def eof_received(self) -> bool:
        """End the request, and return whether to stay open for its reply."""
        if self.size or not self._parser:
            self.data_received(b"")
        return self.request is not None

    def connection_lost(self, error: Exception | None) -> None:
        self.request = self._parser = None
        self._timer.cancel()
        if self._answering:
            self._answering.cancel()
        self._server.release(self)

    async def _answer(self, request: Request) -> None:
        """Send the reply or the refusal, which the client has the timeout to take."""
        dispatcher = self._server.dispatcher
        peer = self._transport.get_extra_info("socket")
        try:
            reply = await verbs.reply_to(
                request, dispatcher, peer, may_teach=self._server.options.allow_tell
            )
        except Refusal as refusal:
            reply = refusal.reply
        self.request = self._answering = None
        self._timer = self._loop.call_later(self._server.options.timeout, self.drop)
        self._transport.write(reply)
        self._transport.close()

    def drop(self) -> None:
        self._transport.abort()
        self._server.release(self)

    def _refuse(self, refusal: Refusal) -> None:
        """Send a refusal, but keep reading: closing on unread data would reset the reply away."""
        self._parser = None
        self._server.set_size(self, 0)
        self._transport.write(refusal.reply)
        with suppress(OSError):
            self._transport.write_eof()


class Connections:
    """All the open connections. It drops one when they are too many, or hold too much."""

    def __init__(self, dispatcher: Dispatcher, options: Options) -> None:
        self.dispatcher = dispatcher
        self.options = options
        self._connections: dict[_SpamdProtocol, None] = {}  # oldest first
        self._buffered = 0
        self._failure_log = FailureLog()

    async def listen(self, listener: socket.socket) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: _SpamdProtocol(self), sock=listener, backlog=256)

    async def finish(self) -> None:
        """Wait a little for the requests that have begun."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DEFAULT_DEADLINE):
                while self._buffered:
                    await asyncio.sleep(0.01)

    def admit(self, connection: _SpamdProtocol) -> None:
        """Take in a connection. When full, drop the oldest that awaits no answer.

        In that way idle clients shut no one out.
        """
        self._connections[connection] = None
        if len(self._connections) > MAX_CONNECTIONS:
            oldest = next(each for each in self._connections if not each.request)
            self._drop(oldest, f"over {MAX_CONNECTIONS} clients are connected")

    def set_size(self, connection: _SpamdProtocol, size: int) -> None:
        """Note the bytes that a connection holds. If all hold too many, drop the largest.

        One that awaits an answer is dropped only if they all do.
        """
        if connection not in self._connections:
            return
        self._buffered += size - connection.size
        connection.size = size
        if self._buffered > MAX_BUFFERED_BYTES:
            not_awaiting = [each for each in self._connections if not each.request]
            largest = max(not_awaiting or self._connections, key=lambda each: each.size)
            self._drop(largest, f"the clients' mail is over {MAX_BUFFERED_BYTES >> 20} MiB")

    def _drop(self, connection: _SpamdProtocol, cause: str) -> None:
        self._failure_log.report(Busy(cause), "some are dropped")
        connection.drop()

    def release(self, connection: _SpamdProtocol) -> None:
        if connection in self._connections:
            del self._connections[connection]
            self._buffered -= connection.size
