"""Measure one `serve` for 1,000 users, and a drag of 30 messages through the Dovecot recipe.

usage: site.py CORPUS    a folder with an `index`

The site model learns a half of the corpus. Each user has 20 lessons from the third quarter, and the
last quarter is sent, each message for a user chosen at random.
"""

import os
import random
import selectors
import shutil
import socket
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from common import SPAMNB, corpus, running, trained, tree_memory, wait_for

from spamnb import Classifier

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from neighbours import open_folder, sieve_site

USERS, DISTINCT, LESSONS, CLIENTS, REQUESTS, DRAGGED = 1000, 50, 20, 32, 5000, 30


def make_users(folder, site, messages):
    """Copying a model is far quicker than teaching one, and is all the same to the server."""
    for number in range(USERS):
        if number >= DISTINCT:
            shutil.copytree(folder / f"user{number % DISTINCT}", folder / f"user{number}")
            continue
        labels, mail = zip(*random.sample(messages, LESSONS), strict=True)
        with Classifier(folder / f"user{number}/model.db", site_db=site) as classifier:
            classifier.learn_many(mail, labels, correct=True)


def ask_all(path, requests):
    """Keep CLIENTS requests open from one thread, which leaves the cores to the server."""
    replies, waiting = [b""] * len(requests), list(enumerate(requests))[::-1]
    with selectors.DefaultSelector() as selector:
        while waiting or selector.get_map():
            while waiting and len(selector.get_map()) < CLIENTS:
                number, (user, raw) = waiting.pop()
                client = socket.socket(socket.AF_UNIX)
                client.connect(str(path))
                head = f"PROCESS SPAMC/1.5\r\nUser: {user}\r\nContent-length: {len(raw)}\r\n\r\n"
                client.sendall(head.encode() + raw)
                selector.register(client, selectors.EVENT_READ, number)
            for key, _ in selector.select():
                replies[key.data] += (block := key.fileobj.recv(1 << 18))
                if not block:
                    selector.unregister(key.fileobj).fileobj.close()
    return replies


def cpu_seconds(pid):
    """Return the processor time of a process, and of its children."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    family = [pid, *(child for each in lists for child in each.read_text().split())]
    stats = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family]
    own, *children = (sum(map(int, s[11:13])) / os.sysconf("SC_CLK_TCK") for s in stats)
    return own, sum(children)


@contextmanager
def sampled_memory(pid):
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.5):
            samples.append(tree_memory(pid))

    threading.Thread(target=sample, daemon=True).start()
    yield samples
    done.set()
    samples.append(tree_memory(pid))


def throughput(work, site, mail):
    path, log = work / "socket", work / "log"
    requests = [(f"user{random.randrange(USERS)}", random.choice(mail)) for _ in range(REQUESTS)]
    options = ("--users", work / "users", "--site-db", site, "--socket", path)
    with running(SPAMNB, "serve", *options, log=log) as server:
        wait_for(lambda: b"listening" in log.read_bytes())
        with sampled_memory(server.pid) as samples:
            before, start = cpu_seconds(server.pid), time.perf_counter()
            replies = ask_all(path, requests)
            rate, after = REQUESTS / (time.perf_counter() - start), cpu_seconds(server.pid)
        alone = [ask_all(path, [each])[0] for each in requests[:500]]
    own, children = (1000 * (b - a) / REQUESTS for a, b in zip(before, after, strict=True))
    print(f"{USERS} users: {rate:.0f} messages a second, {max(samples):.0f} MB with its children")
    print(f"processor time a message: {own:.2f} ms in the server, {children:.2f} ms in its reader")
    unscored = sum(b"X-Spamnb: " not in reply for reply in replies)
    differing = sum(a != b for a, b in zip(alone, replies, strict=False))
    print(f"{unscored} replies lack a verdict; {differing} of 500 differ from a lone client's")


def drag(work, site, mail):
    with open_folder() as folder, sieve_site(folder) as (dovecot, arguments):
        shutil.copy(site, folder / "site.db")
        shutil.copytree(work / "users/user0", folder / "users/you")
        with running(SPAMNB, *arguments, log=(log := work / "log")), dovecot.client() as imap:
            wait_for(lambda: b"listening" in log.read_bytes())
            imap.create("Junk")
            for raw in mail[:DRAGGED]:
                imap.append("INBOX", None, None, raw)
            imap.select("INBOX")
            start = time.perf_counter()
            imap.uid("MOVE", "1:*", "Junk")
            seconds, told = time.perf_counter() - start, log.read_text().count("told user=you")
    print(f"dragging {DRAGGED} messages into Junk: {seconds:.2f} s, {told} lessons")


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    random.seed(0)
    random.shuffle(messages := corpus(folder))
    quarter = len(messages) // 4
    with tempfile.TemporaryDirectory() as scratch:
        work, unseen = Path(scratch), messages[3 * quarter :]
        site = trained(work, messages[: 2 * quarter])
        make_users(work / "users", site, messages[2 * quarter : 3 * quarter])
        throughput(work, site, [raw for _, raw in unseen])
        drag(work, site, [raw for label, raw in unseen if label == "spam"])
