"""Waitress, made to give way to new clients, to keep lessons apart, and to refuse in JSON.

This is the one place that builds on its inner classes.
"""

import json
import logging
import socket
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import waitress
from flask import Flask
from waitress.channel import HTTPChannel
from waitress.task import ErrorTask, ThreadedTaskDispatcher

MAX_CONNECTIONS = 200
_THREADS_A_CORE = 8
_TOO_LARGE = 413


def server(
    application: Flask,
    listener: socket.socket,
    *,
    cores: int,
    waiting_paths: Collection[str],
    most_waiting: int,
    max_size: int,
    size_limits: str,
    timeout: float,
) -> Any:
    """Return a server that is ready to run.

    Requests to `waiting_paths` may wait for a lock, so they have threads of their own: enough
    for the `most_waiting` that the application lets wait, and some more to refuse the rest.
    `size_limits` is the error for a body of over `max_size` bytes.
    """
    made = waitress.create_server(
        application,
        sockets=[listener],
        ident="",
        threads=_THREADS_A_CORE * cores,
        max_request_body_size=max_size + 1,
        recv_bytes=1 << 18,
        channel_timeout=max(round(timeout), 1),
        cleanup_interval=1,
        connection_limit=MAX_CONNECTIONS + 10,  # it counts a few descriptors of its own
        asyncore_use_poll=True,
    )
    waiting = ThreadedTaskDispatcher()
    waiting.set_thread_count(most_waiting + _THREADS_A_CORE)

    def add_task(channel: _Channel) -> None:
        may_wait = getattr(channel.requests[0], "path", "") in waiting_paths
        (waiting if may_wait else made.task_dispatcher).add_task(channel)

    made.add_task = add_task
    made.channel_class = _Channel
    made.size_limits = size_limits
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    return made


class _JsonError(ErrorTask):  # type: ignore[misc]
    """Answers a malformed or oversized request, which waitress refuses by itself."""

    def execute(self) -> None:
        error = self.request.error
        is_too_large = error.code == _TOO_LARGE
        cause = self.channel.server.size_limits if is_too_large else f"{error.reason}: {error.body}"
        body = json.dumps({"error": cause}).encode()
        self.status = f"{error.code} {error.reason}"
        self.content_length = len(body)
        self.response_headers.append(("Content-Type", "application/json"))
        self.set_close_on_finish()
        self.channel.is_refused = True
        self.write(body)


class _Channel(HTTPChannel):  # type: ignore[misc]
    """One client's connection."""

    error_task_class = _JsonError
    is_refused = False  # the client may still be sending
    _is_draining = False

    def __init__(self, server: Any, *arguments: Any, **options: Any) -> None:
        """When the server is full, drop the connection that has been idle longest."""
        others = server.active_channels.values()
        if len(others) >= MAX_CONNECTIONS:
            idle = [each for each in others if not (each.requests or each.writable())]
            if idle:
                min(idle, key=lambda each: each.last_activity).will_close = True
        super().__init__(server, *arguments, **options)

    def send_continue(self) -> None:
        """Invite the body, unless it is refused already."""
        if not self.request.error:
            super().send_continue()

    def handle_read(self) -> None:
        """Read a request, or discard the rest of a refused one until the timeout."""
        if self._is_draining:
            with suppress(OSError):
                self.recv(self.adj.recv_bytes)  # which closes at the end of the data
        else:
            super().handle_read()

    def handle_close(self) -> None:
        """Close, but after a refusal only for writing: unread data would reset the reply away."""
        if self.is_refused and not self._is_draining and not self.total_outbufs_len:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)
                self._is_draining = True
                self.will_close = False
                return
        super().handle_close()
