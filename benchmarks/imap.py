"""Measure `watch` on Dovecot, through a proxy that adds 50 ms to each round trip.

usage: imap.py CORPUS    a folder with an `index`
"""

import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from common import SPAMNB, corpus, memory, running, tree_memory, variations, wait_for
from daemon import cpu_seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import providers
from neighbours import give_away
from proxy import Proxy

DELETED_READ, DELETED_UNREAD = 500, 5000
KNOWN, SINGLES, BURST, IDLE_SECONDS, ROUND_TRIP = 10_000, 40, 1000, 120, 0.05


def marked(raw, name):
    return b"%b\n%b\n" % (raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw, name)


def until_watching(daemon, log):
    """Return the seconds, and the peak megabytes of the daemon and its children together."""
    start, peak = time.perf_counter(), 0
    while b"watching" not in log.read_bytes():
        assert daemon.poll() is None, log.read_text()
        peak = max(peak, tree_memory(daemon.pid))
        time.sleep(0.05)
    return time.perf_counter() - start, peak


def moves(log):
    return log.read_bytes().count(b" moved ")


def measure(provider, proxy, messages, log):
    provider.create("Junk", "Trash")
    for number, (_, raw) in enumerate(variations(messages, DELETED_READ + DELETED_UNREAD)):
        flags = "S" if number < DELETED_READ else ""
        path = provider.box.put(marked(raw, b"deleted"), ".Trash", flags)
        os.utime(path, (providers.LONG_AGO,) * 2)
    for label, raw in variations(messages, KNOWN):
        path = provider.box.put(marked(raw, b""), ".Junk" * (label == "spam"), "S")
        os.utime(path, (providers.LONG_AGO,) * 2)
    give_away(provider.box.root)
    spam = [raw for label, raw in messages if label == "spam"]
    with running(SPAMNB, "watch", proxy.url, log=log) as daemon:
        seconds, peak = until_watching(daemon, log)
        alone = memory(daemon.pid, "VmHWM")
        print(f"first start: {seconds:.0f} s; {peak:.0f} MB with its refits, {alone:.0f} MB alone")
    bodies = proxy.bodies
    print(f"first start: {bodies} bodies")
    with running(SPAMNB, "watch", proxy.url, log=log) as daemon:
        print(f"restart: {until_watching(daemon, log)[0]:.1f} s, {proxy.bodies - bodies} bodies")
        times = []
        for number, raw in enumerate(spam[-SINGLES:]):
            time.sleep(1.5)
            before = moves(log)
            provider.add([marked(raw, b"single%d" % number)])
            start = time.perf_counter()
            while moves(log) == before and time.perf_counter() < start + 5:
                time.sleep(0.005)
            times += [time.perf_counter() - start] * (moves(log) > before)
        print(f"delivery to move: median {median(times):.2f} s, of {len(times)}")
        staged = [
            provider.box.put(marked(raw, b"burst%d" % number), "staging")
            for number, raw in enumerate(spam[:BURST])
        ]
        give_away(provider.box.root / "staging")
        time.sleep(3)  # or the poll that follows the last move may catch all, part or none of it
        before, start = moves(log), time.perf_counter()
        for path in staged:
            path.rename(provider.box.root / "new" / path.name)
        wait_for(lambda: proxy.bodies >= bodies + SINGLES + BURST)
        count, ended = moves(log), time.perf_counter()
        while time.perf_counter() < ended + 5:  # the last move ends it
            if count < (count := moves(log)):
                ended = time.perf_counter()
            time.sleep(0.02)
        print(f"burst: {ended - start:.1f} s, in which {count - before} were moved")
        time.sleep(10)
        before = cpu_seconds(daemon.pid)
        time.sleep(IDLE_SECONDS)
        print(f"idle: {(cpu_seconds(daemon.pid) - before) / IDLE_SECONDS:.2%} of a core")


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    with (
        tempfile.TemporaryDirectory() as work,
        providers.dovecot() as server,
        closing(Proxy(server, ROUND_TRIP)) as slow,
    ):
        os.environ.update(
            XDG_DATA_HOME=work, SSL_CERT_FILE=str(server.cert), SPAMNB_PASSWORD=providers.PASSWORD
        )
        measure(server, slow, corpus(folder), Path(work, "log"))
