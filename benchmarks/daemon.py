"""Measure `watch`: latency, a burst, memory, accounts, idling, and restart on a large Maildir.

usage: daemon.py CORPUS    a folder with an `index`
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import quantiles

from common import SPAMNB, corpus, maildir, memory, run, running, trained, variations, wait_for

SINGLES, BURST, KNOWN, IDLE_SECONDS = 500, 10_000, 200_000, 60
ACCOUNTS, SORTED_EACH = 11, 300


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def footprint(pid):
    return f"{memory(pid):.0f} MB resident, {len(os.listdir(f'/proc/{pid}/fd'))} descriptors"


def staged(root, name, raw):
    """Write a uniquely marked message to tmp/, and return the rename that delivers it."""
    (root / "tmp" / name).write_bytes(b"%b\n%b\n" % (raw, name.encode()))
    return root / "tmp" / name, root / "new" / name


def latency(root, spam):
    times = []
    for number in range(SINGLES):
        source, target = staged(root, f"single{number}", spam[number % len(spam)])
        start = time.perf_counter()
        source.rename(target)
        while target.exists() and time.perf_counter() < start + 1:
            time.sleep(0.0002)
        if not target.exists():
            times.append(1000 * (time.perf_counter() - start))
        time.sleep(0.03)
    cuts = quantiles(times, n=100)
    print(f"delivery to move: median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, of {len(times)}")


def burst(root, name, messages, spam):
    mail = [raw for _, raw in variations(messages, BURST - 1)] + spam[:1]
    renames = [staged(root, f"{name}{number:05}", raw) for number, raw in enumerate(mail)]
    os.sync()  # a delivery agent has synced each file before it appears
    start = time.perf_counter()
    for source, target in renames:
        source.rename(target)
    wait_for(lambda: not target.exists())
    return BURST / (time.perf_counter() - start)


def further_accounts(command, work, spam, log):
    """Compare one account with several, each of which has sorted some mail and is now idle."""
    sizes = []
    for count in (1, ACCOUNTS):
        roots = [maildir(work / f"account{count}-{number}") for number in range(count)]
        with running(*command, *roots, log=log) as daemon:
            wait_for(lambda count=count: log.read_bytes().count(b"watching") == count)
            for root in roots:
                for number, raw in enumerate(spam[:SORTED_EACH]):
                    os.rename(*staged(root, f"m{number:04}", raw))
                wait_for(lambda root=root: len(os.listdir(root / "new")) < SORTED_EACH / 10)
            time.sleep(5)
            sizes.append(memory(daemon.pid))
    print(
        f"one account {sizes[0]:.0f} MB; each further {(sizes[1] - sizes[0]) / (count - 1):.1f} MB"
    )


def main(messages, work):
    root, log = maildir(work / "Maildir"), work / "log"
    command = (SPAMNB, "--db", trained(work, messages), "watch")
    spam = [raw for label, raw in messages if label == "spam"]
    with running(*command, root, log=log) as daemon:
        wait_for(lambda: b"watching" in log.read_bytes())
        latency(root, spam)
        for name in "abcdefgh":  # enough to fill SQLite's page caches
            print(
                f"burst: {burst(root, name, messages, spam):.0f} a second; {footprint(daemon.pid)}"
            )
        print(f"peak {memory(daemon.pid, 'VmHWM'):.0f} MB")
    further_accounts(command, work, spam, log)

    notes = (b"Message-ID: <%d@bench.example>\n\nnote %d\n" % (n, n) for n in range(KNOWN))
    large = maildir(work / "large", notes)
    print(f"first start on {KNOWN} messages: {run(*command, large, '--once'):.0f} s")
    start = time.perf_counter()
    with running(*command, large, log=log) as daemon:
        wait_for(lambda: b"watching" in log.read_bytes())
        seconds, peak = time.perf_counter() - start, memory(daemon.pid, "VmHWM")
        print(f"restart: {seconds:.1f} s; peak {peak:.0f} MB")
        before = cpu_seconds(daemon.pid)
        time.sleep(IDLE_SECONDS + 5)
        print(f"idle: {(cpu_seconds(daemon.pid) - before) / (IDLE_SECONDS + 5):.2%} of a core")


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(corpus(folder), Path(scratch))
