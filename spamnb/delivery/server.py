"""`spamnb serve`: one thread moves bytes, one scores whatever is waiting, and one learns."""

import asyncio
import logging
import queue
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from spamnb import service
from spamnb.config import Config
from spamnb.delivery import spamd
from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.delivery.spamd import Refusal, Request
from spamnb.delivery.stamp import Stamp, stamp_of
from spamnb.errors import InputError, SpamnbError
from spamnb.model import lessons
from spamnb.model.handle import Model
from spamnb.sources import Item, bulk, reader
from spamnb.text import standins
from spamnb.text.fields import fields_of
from spamnb.text.transport import canonical

MAX_CONNECTIONS = 512
MAX_BUFFERED_BYTES = 256 << 20
_BATCH = 64

_NAMED_BYTES = 1 << 16  # in which to look for the Message-ID of mail that cannot be read

log = logging.getLogger("spamnb")


class Options(NamedTuple):
    allow_tell: bool
    max_size: int
    timeout: float  # for a client to send its request, and again to take the reply


class _Connection(asyncio.Protocol):
    def __init__(self, server: "Server") -> None:
        self._server, self._loop = server, asyncio.get_running_loop()
        self._parser: spamd.RequestParser | None = spamd.RequestParser(server.options.max_size)
        self.request: Request | None = None  # while it awaits an answer
        self.size = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._timer = self._loop.call_later(self._server.options.timeout, self.drop)
        self._server.admit(self)

    def data_received(self, data: bytes) -> None:
        if not self._parser:
            return
        try:
            request = self._parser.feed(data)
        except Refusal as refusal:
            log.warning("refused a request: %s", refusal)
            self._refuse(refusal)
            return
        self._server.account(self, len(request.message) if request else self.size + len(data))
        if request and not self._transport.is_closing():
            self._parser, self.request = None, request
            self._timer.cancel()
            self._timer = self._loop.call_later(DEFAULT_DEADLINE, self._give_up)
            self._server.dispatch(self, request)

    def eof_received(self) -> bool:
        if self.size or not self._parser:
            self.data_received(b"")
        return self.request is not None

    def connection_lost(self, error: Exception | None) -> None:
        self.request = self._parser = None
        self._timer.cancel()
        self._server.release(self)

    def answer(self, reply: bytes) -> None:
        if self.request:
            self.request = None
            self._timer.cancel()
            self._timer = self._loop.call_later(self._server.options.timeout, self.drop)
            self._transport.write(reply)
            self._transport.close()

    def drop(self) -> None:
        self._transport.abort()
        self._server.release(self)

    def _refuse(self, refusal: Refusal) -> None:
        """Keep reading to the end: closing on unread data would reset the reply away."""
        self._parser = None
        self._server.account(self, 0)
        self._transport.write(refusal.reply)
        with suppress(OSError):
            self._transport.write_eof()

    def _give_up(self) -> None:
        assert self.request
        log.warning("no answer within %g s; the message passes unscored", DEFAULT_DEADLINE)
        if self.request.verb == "TELL":
            self.answer(Refusal("EX_TEMPFAIL", "the model is busy").reply)
        else:
            self.answer(spamd.verdict_reply(self.request, None))


class Server:
    def __init__(self, config: Config, options: Options) -> None:
        self.options, self._config = options, config
        self._connections: dict[_Connection, None] = {}  # oldest first
        self._buffered = 0
        self._waiting: queue.SimpleQueue[_Connection] = queue.SimpleQueue()
        self._teacher = ThreadPoolExecutor(1)
        self._pupil = Model(config.db, config.scoring, patience=DEFAULT_DEADLINE - 1)
        self._upkeep = service.Upkeep(config)

    async def run(self, listeners: list[socket.socket]) -> None:
        self._loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, stopping.set)
        self._loop.add_signal_handler(signal.SIGHUP, lambda: None)
        reader.start()
        scorer = threading.Thread(target=self._score_forever, daemon=True)
        scorer.start()
        servers = [
            await self._loop.create_server(lambda: _Connection(self), sock=listener, backlog=256)
            for listener in listeners
        ]
        log.info("listening on %s", ", ".join(str(each.getsockname()) for each in listeners))
        service.notify("READY=1")
        while not stopping.is_set() and scorer.is_alive():
            service.notify("WATCHDOG=1")
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), service.heartbeat_seconds())
        service.notify("STOPPING=1")
        for server in servers:
            server.close()
        deadline = time.monotonic() + DEFAULT_DEADLINE
        while any(c.size for c in self._connections) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self._teacher.shutdown(cancel_futures=True)
        self._upkeep.stop()

    def admit(self, connection: _Connection) -> None:
        """When full, drop the client that has dawdled longest, so that idlers shut no one out."""
        self._connections[connection] = None
        if len(self._connections) > MAX_CONNECTIONS:
            next(each for each in self._connections if not each.request).drop()

    def account(self, connection: _Connection, size: int) -> None:
        if connection in self._connections:
            self._buffered += size - connection.size
            connection.size = size
            if self._buffered > MAX_BUFFERED_BYTES:
                max(self._connections, key=lambda each: (not each.request, each.size)).drop()

    def release(self, connection: _Connection) -> None:
        if connection in self._connections:
            del self._connections[connection]
            self._buffered -= connection.size

    def dispatch(self, connection: _Connection, request: Request) -> None:
        if request.verb == "PING":
            connection.answer(spamd.PONG)
        elif request.verb != "TELL":
            self._waiting.put(connection)
        elif self.options.allow_tell:
            self._teacher.submit(self._tell, connection)
        else:
            connection.answer(Refusal("EX_UNAVAILABLE", "start the server with --allow-tell").reply)

    def _score_forever(self) -> None:
        model, complaints = Model(self._config.db, self._config.scoring), service.Complaints()
        while True:
            try:
                waiting = [self._waiting.get(timeout=1)]
            except queue.Empty:
                model.release()
                waiting = [self._waiting.get()]
            while len(waiting) < _BATCH and not self._waiting.empty():
                waiting.append(self._waiting.get())
            batch = {each: request for each in waiting if (request := each.request)}
            try:
                stamps = self._stamps(model, list(batch.values()))
                complaints.clear()
            except Exception as error:
                complaints.report(error, "mail passes unscored")
                stamps = [None] * len(batch)
            replies = list(map(spamd.verdict_reply, batch.values(), stamps))
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(_answer_all, list(batch), replies)
            del batch, replies

    def _stamps(self, model: Model, requests: list[Request]) -> list[Stamp | None]:
        stamps: list[Stamp | None] = []
        items = [Item("", request.message) for request in requests]
        for request, judged in zip(requests, bulk.judge(model, items), strict=True):
            if isinstance(judged, InputError):
                log.warning("%s passes unscored: %s", _name_of(request.message), judged)
                stamps.append(None)
            else:
                stamps.append(stamp_of(judged, model.scoring.spam_cutoff))
        return stamps

    def _tell(self, connection: _Connection) -> None:
        if not (request := connection.request):
            return
        try:
            label, [document] = (
                spamd.label_told(request),
                bulk.documents([Item("", request.message)]),
            )
            if isinstance(document, InputError):
                raise Refusal("EX_DATAERR", str(document))
            if label and standins.is_stub(request.message):
                raise Refusal("EX_DATAERR", "this is only mbsync's placeholder for a message")
            identity = document.identity
            lesson = lessons.lesson_of(document, label, "TELL")._replace(firm=True)
            [outcome] = self._pupil.teach([lesson])
            log.info("told %s is %s: %s", identity[:12], label or "to be forgotten", outcome)
            reply = spamd.told_reply(label, changed=outcome not in (lessons.KNOWN, lessons.UNKNOWN))
            self._upkeep.start_if_due(self._pupil.summary())
        except Refusal as refusal:
            reply = refusal.reply
        except Exception as error:
            log.error("cannot learn: %s", error if isinstance(error, SpamnbError) else repr(error))
            reply = Refusal("EX_TEMPFAIL", "the lesson was not stored").reply
        self._loop.call_soon_threadsafe(connection.answer, reply)
        self._pupil.release()


def _name_of(message: bytes) -> str:
    fields = fields_of(canonical(message[:_NAMED_BYTES]), ("message-id",))
    return fields.get("message-id", [b"a message"])[0][:200].decode(errors="replace")


def _answer_all(connections: list[_Connection], replies: list[bytes]) -> None:
    for connection, reply in zip(connections, replies, strict=True):
        connection.answer(reply)
