"""Send PROCESS requests to `serve` from 32 clients, and verify every reply.

usage: serve.py CORPUS    a folder with an `index`
"""

import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from common import SPAMNB, corpus, running, trained, tree_memory, wait_for

CLIENTS = 32


def ask(path, raw):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
        return b"".join(iter(lambda: client.recv(1 << 20), b""))


[folder] = sys.argv[1:] or sys.exit(__doc__)
with tempfile.TemporaryDirectory() as scratch:
    work, messages = Path(scratch), corpus(folder)
    mail, send = [raw for _, raw in messages], partial(ask, work / "socket")
    command = (SPAMNB, "--db", trained(work, messages), "serve", "--socket", work / "socket")
    with running(*command, log=work / "log") as server, ThreadPoolExecutor(CLIENTS) as pool:
        wait_for(lambda: b"listening" in (work / "log").read_bytes())
        expected, start = list(map(send, mail)), time.perf_counter()
        replies = list(pool.map(send, mail * 2))
        rate, size = len(replies) / (time.perf_counter() - start), tree_memory(server.pid)
wrong = sum(a != b or b"X-Spamnb: " not in a for a, b in zip(replies, expected * 2, strict=True))
print(f"{rate:.0f} messages a second, {size:.0f} MB with its workers")
print(f"{wrong} of {len(replies)} replies lack a verdict or differ from a lone client's")
