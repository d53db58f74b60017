"""One `serve` for a whole file of tests, each of which uses users of its own."""

import http.client
import json
import os
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from helpers import SPAMNB, Daemon
from neighbours import free_port

from spamnb.delivery import client

TOKEN = "a token for the tests"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)


class Server(Daemon):
    def __init__(self, process, folder, port):
        super().__init__(process, folder / "log")
        self.folder, self.port, self.socket = folder, port, folder / "spamnb.sock"

    def spamd(self, verb, raw, user=None, **fields):
        fields |= {"User": user} if user is not None else {}
        return client.ask(str(self.socket), verb, fields, raw, 30)

    def verdict(self, raw, user=None):
        return self.spamd("SYMBOLS", raw, user)[1].decode().removeprefix("SPAMNB_").lower()

    def teach(self, label, raw, user):
        return self.spamd("TELL", raw, user, **{"Message-class": label, "Set": "local"})[0]

    def http(self, method, path, body=None, **headers):
        """Bytes go as mail, and a dict as JSON. A header of None is left out."""
        kind = "message/rfc822" if isinstance(body, bytes) else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content_Type": kind} | headers
        headers = {k.replace("_", "-"): v for k, v in headers.items() if v is not None}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as web:
            web.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            reply = web.getresponse()
            return Reply(reply.status, reply.headers, reply.read())


def workers_of(server):
    """List the ids of its worker processes, which are its children but for any upkeep."""
    found = []
    for listing in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
        with suppress(OSError):  # it has just ended
            for pid in listing.read_text().split():
                command = Path(f"/proc/{pid}/cmdline").read_bytes()
                found += [int(pid)] if b"serve" in command else []
    return found


@contextmanager
def served(folder, *options, **popen):
    """`folder` is its home, its working folder and its XDG_RUNTIME_DIR."""
    foreign = ("SPAMNB_", "XDG_", "NOTIFY_", "LISTEN_", "WATCHDOG_")
    environment = {name: v for name, v in os.environ.items() if not name.startswith(foreign)}
    environment |= {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "SPAMNB_TOKEN": TOKEN}
    listeners = "--socket", "spamnb.sock", "--http", f"127.0.0.1:{(port := free_port())}"
    with open(folder / "log", "wb") as log:
        command = [SPAMNB, "serve", *listeners, *map(str, options)]
        process = subprocess.Popen(command, stderr=log, cwd=folder, env=environment, **popen)
    server = Server(process, folder, port)
    try:
        server.wait_for("listening")
        yield server
        if process.returncode is None:  # or else the test has killed it
            server.stop()
    finally:
        server.kill()
