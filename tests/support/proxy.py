"""Stand between spamnb and a server, to listen in, delay, rewrite or cut."""

import re
import select
import socket
import ssl
import threading
import time
from collections import deque
from contextlib import suppress


class Cut(Exception):
    """A hook raises it to break the connection."""


def unchanged(_, line):
    return line


def cut_once(proxy, word, *, after):
    """Cut before the server has a command, or before its answer can come back."""

    def cut(link, line):
        proxy.on_command = proxy.on_reply = unchanged
        raise Cut

    def hook(link, line):
        if word in line and after:
            proxy.on_reply = lambda own, reply: cut(own, reply) if own is link else reply
        elif word in line:
            cut(link, line)
        return line

    proxy.on_command = hook


def _is_command(pattern, line):
    return re.match(rb"\S+ " + pattern, line, re.I)


class Proxy:
    """It ends the TLS, and speaks plain text to the server. A hook returns the bytes to pass on."""

    def __init__(self, provider, delay=0.0):
        self._port, self._delay = provider.port, delay / 2
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(provider.cert, provider.folder / "key.pem")
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"imaps://you@localhost:{self._listener.getsockname()[1]}"
        self.on_command = self.on_reply = unchanged
        self.commands, self.links, self.most_links, self.bodies = [], set(), 0, 0
        self._timed = []
        threading.Thread(target=self._accept, daemon=True).start()

    def sent(self, pattern):
        return [line for line in self.commands if _is_command(pattern, line)]

    def times(self, pattern):
        return [when for when, line in self._timed if _is_command(pattern, line)]

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in list(self.links):
            link.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            time.sleep(4 * self._delay)  # the handshakes of TCP and TLS
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with (
                self._tls.wrap_socket(client, server_side=True) as secure,
                socket.create_connection(("127.0.0.1", self._port)) as server,
            ):
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.links.add(link := Link(secure, server))
                self.most_links = max(self.most_links, len(self.links))
                try:
                    link.run(self._command, self._reply, self._delay)
                finally:
                    self.links.discard(link)

    def _command(self, link, line):
        self._timed.append((time.monotonic(), line))
        self.commands.append(line)
        link.command = line
        return self.on_command(link, line)

    def _reply(self, link, line):
        self.bodies += b" BODY[] {" in line
        if words := link.answers.pop(tag := line.partition(b" ")[0], None):
            line = b"%b %b\r\n" % (tag, words)
        return self.on_reply(link, line)


class Link:
    """One thread serves both directions, as a TLS socket cannot be shared."""

    def __init__(self, client, server):
        self.client, self.server, self.command = client, server, b""
        self.is_dead = False  # it stays open, and passes nothing on
        self.answers = {}  # by tag: what to say in place of the server's last line
        self.memory = {}  # for hooks

    def cut(self):
        with suppress(OSError):
            self.server.shutdown(socket.SHUT_RDWR)

    def run(self, on_command, on_reply, delay):
        routes = {self.client: (self.server, on_command), self.server: (self.client, on_reply)}
        partial, underway, is_open = dict.fromkeys(routes, b""), deque(), True
        while is_open or underway:
            wait = max(underway[0][0] - time.monotonic(), 0) if underway else None
            for source in select.select(list(routes) if is_open else [], [], [], wait)[0]:
                is_open = bool(chunk := source.recv(1 << 20))
                *lines, partial[source] = (partial[source] + chunk).split(b"\n")
                target, hook = routes[source]
                passed = []
                try:
                    for line in lines:
                        passed.append(b"" if self.is_dead else hook(self, line + b"\n"))
                except Cut:
                    is_open = False
                underway.append((time.monotonic() + delay, target, b"".join(passed)))
                if not is_open:
                    break
            while underway and underway[0][0] <= time.monotonic():
                _, target, data = underway.popleft()
                target.sendall(data)
