"""Start the dispatcher and its listeners, and run until told to stop."""

import asyncio
import logging
import signal
import socket
import threading
from contextlib import suppress

from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.server.connections import Connections, Options
from spamnb.server.dispatcher import Dispatcher
from spamnb.service import systemd

_MAINTENANCE_SECONDS = 0.2

log = logging.getLogger("spamnb")


async def run(
    dispatcher: Dispatcher,
    options: Options,
    spamd: list[socket.socket],
    http: socket.socket | None,
    token: str,
) -> None:
    """Serve until a signal comes or a thread of the dispatcher dies, then finish what began."""
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, lambda: None)
    dispatcher.start()
    connections = Connections(dispatcher, options)
    servers = [await connections.listen(listener) for listener in spamd]
    addresses = [str(each.getsockname()) for each in spamd]
    if http:
        from spamnb.server import api

        http_server = api.server(dispatcher, options, http, token)
        threading.Thread(target=http_server.run, daemon=True).start()
        addresses.append("http://{}:{}".format(*http.getsockname()))
    await dispatcher.warm_up()
    log.info("listening on %s", ", ".join(addresses))
    systemd.notify("READY=1")
    while not stopping.is_set() and dispatcher.is_alive():
        systemd.notify("WATCHDOG=1")
        dispatcher.refits.start_next()
        pause = min(systemd.heartbeat_seconds(), _MAINTENANCE_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), pause)
    systemd.notify("STOPPING=1")
    dispatcher.prepare_to_stop()
    for server in servers:
        server.close()
    await connections.finish()
    if requests := asyncio.all_tasks() - {asyncio.current_task()}:  # those of HTTP
        await asyncio.wait(requests, timeout=DEFAULT_DEADLINE)
    dispatcher.stop()
