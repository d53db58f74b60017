"""Kill `serve` with SIGKILL while clients score and teach, and models are refitted. Then verify.

usage: PYTHONPATH=corpora python tests/support/site_soak.py [KILLS [SEED]]

A kill takes all of the server, or its first process, or one worker. Whenever the server answers, it
must give a verdict or store the lesson. At the end each message must have the label of its last
acknowledged lesson, or of a later one whose answer was cut off, and must be counted once.
"""

import http.client
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from helpers import SPAMNB, eventually, teach
from neighbours import free_port
from served import TOKEN, Server, workers_of
from synthetic import message

from spamnb.errors import SpamnbError
from spamnb.model.admin.check import check
from spamnb.model.model import Model
from spamnb.reading.message import identity_of

REFITS = """
import glob, random, time
from spamnb.model.model import Model
while True:
    for path in random.sample(found := glob.glob("users/*/model.db"), min(len(found), 1)):
        with Model(path) as model:
            model.refit()
        print(flush=True)
    time.sleep(0.05)
"""


class Cut(Exception):
    """The server died before it answered."""


class Client:
    """Teaches messages that no other client does, so it knows what each label may be."""

    def __init__(self, number, server, users, seed):
        self.number, self.server, self.users = number, server, users
        self.chance = random.Random(f"{seed} {number}")
        self.possible = {}  # for each (user, message): its labels; None if it is not learned
        self.counts = Counter()

    def run(self, done):
        while not done.is_set():
            try:
                self.lesson() if self.chance.random() < 0.5 else self.score()
            except Cut:
                self.counts["cut off"] += 1
                time.sleep(0.05)

    def score(self):
        user = f"user{self.chance.randrange(self.users)}"
        raw = message(self.chance.choice(["ham", "spam"]), self.chance.randrange(500, 900))
        if self.number % 2:
            self.by_http(f"classify?user={user}", raw)
        else:
            assert self.by_spamd("SYMBOLS", raw, user)[1] != b"SPAMNB_ERROR", "passed unscored"
        self.counts["verdicts"] += 1

    def lesson(self):
        """Teach a new message; or repeat, relabel or forget one of the last few."""
        label = self.chance.choice(["ham", "spam"])
        if self.possible and self.chance.random() < 0.4:
            user, raw = self.chance.choice(list(self.possible)[-5:])
            label = self.chance.choice([label, label, None])
        else:
            user = f"user{self.chance.randrange(self.users)}"
            raw = message(label, 100_000 * (1 + self.number) + len(self.possible))
        before = self.possible.get((user, raw), {None})
        self.possible[user, raw] = before | {label}
        try:
            if self.number % 2:
                path = f"learn?label={label}&" if label else "forget?"
                self.by_http(f"{path}user={user}", raw)
            else:
                fields = {"Message-class": label, "Set": "local"} if label else {"Remove": "local"}
                self.by_spamd("TELL", raw, user, **fields)
        except Cut as cut:
            if "refused" in str(cut):  # it never arrived
                self.possible[user, raw] = before
            raise
        self.possible[user, raw] = {label}
        self.counts["acknowledged lessons"] += 1

    def by_http(self, path, raw):
        try:
            reply = self.server.http("POST", f"/v1/{path}", raw)
        except (ConnectionError, http.client.HTTPException) as error:
            raise Cut(error) from None
        assert reply.status == 200, reply.body

    def by_spamd(self, *request, **fields):
        try:
            return self.server.spamd(*request, **fields)
        except SpamnbError as error:
            assert "EX_" not in str(error) and "timed out" not in str(error), error
            raise Cut(error) from None


def started(folder, port):
    """Start the server in a process group of its own."""
    listeners = "--socket", "spamnb.sock", "--http", f"127.0.0.1:{port}"
    options = "--users", "users", "--site-db", "site.db", "--allow-tell", "--workers", "2"
    environment = os.environ | {"SPAMNB_TOKEN": TOKEN, "SPAMNB_CONFIG": os.devnull}
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            [SPAMNB, "serve", "--db", "model.db", *listeners, *options],
            stderr=log,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    server = Server(process, folder, port)
    server.wait_for("listening")
    return server


def end(server, with_children=True):
    with suppress(ProcessLookupError):
        (os.killpg if with_children else os.kill)(server.process.pid, signal.SIGKILL)
    server.process.wait()
    assert "Traceback" not in server.log and "internal error" not in server.log, server.log


def soak(folder, kills, *, clients=32, users=200, seed=0, lessons_a_kill=150):
    with Model(str(folder / "site.db")) as site:
        teach(site, "ham", [message("ham", n) for n in range(100)])
        teach(site, "spam", [message("spam", n) for n in range(30)])
        site.refit()
    chance, done, port = random.Random(seed), threading.Event(), free_port()
    server = started(folder, port)
    crowd = [Client(number, server, users, seed) for number in range(clients)]

    def wait_for_lessons():
        def taught():
            return sum(each.counts["acknowledged lessons"] for each in crowd)

        wanted = taught() + chance.randrange(lessons_a_kill // 2, lessons_a_kill * 3 // 2)
        eventually(lambda: taught() >= wanted or any(each.done() for each in running), 120)

    with open(folder / "refits", "wb") as output, ThreadPoolExecutor(clients) as threads:
        refits = subprocess.Popen([sys.executable, "-c", REFITS], cwd=folder, stdout=output)
        running = [threads.submit(each.run, done) for each in crowd]
        try:
            for number in range(kills):
                wait_for_lessons()
                if number % 3 == 0:  # besides the kill that is counted
                    os.kill(chance.choice(workers_of(server)), signal.SIGKILL)
                    wait_for_lessons()
                end(server, with_children=number % 2 == 0)
                server = started(folder, port)
            wait_for_lessons()
            assert refits.poll() is None, "a refit failed"
        finally:
            done.set()
            end(server)
            refits.kill()
            refits.wait()
    for each in running:
        each.result()

    possible = {key: labels for each in crowd for key, labels in each.possible.items()}
    for user in {user for user, _ in possible}:
        own = {identity_of(raw): labels for (name, raw), labels in possible.items() if name == user}
        with Model(str(folder / "users" / user / "model.db")) as model:
            stored = {entry.identity: entry.label for entry in model.all_entries()}
            assert all(stored.get(key) in labels for key, labels in own.items()), "a lesson is lost"
            assert stored.keys() <= own.keys(), "a lesson went to another user"
            assert model.summary().learned() == Counter(filter(None, stored.values()))
            assert not (stored and check(model, repair=False)[1]), "a lesson is counted twice"
    counts = sum((each.counts for each in crowd), Counter())
    return counts + Counter(refits=(folder / "refits").stat().st_size)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50
    with tempfile.TemporaryDirectory() as scratch:
        counts = soak(Path(scratch), count, seed=int(sys.argv[2]) if sys.argv[2:] else 0)
    print(f"{count} kills:", ", ".join(f"{n} {name}" for name, n in sorted(counts.items())))
    print("no verdict or lesson was refused, and no lesson was lost or counted twice")
