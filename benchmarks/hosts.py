"""Four processes teach overlapping mail to one Redis model; one is killed and restarted.

Then measure what a user's model costs.

usage: hosts.py CORPUS    a folder with an `index`. Needs redis-server.
"""

import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import redis
from common import SPAMNB, corpus, maildir, running, trained, wait_for

from spamnb import Classifier
from spamnb.model.learn.lessons import lesson_of
from spamnb.model.model import Model
from spamnb.reading.document import read
from spamnb.reading.message import identity_of, unwrap


def teach_at_once(url, messages, work, server):
    commands = []
    for host in range(4):  # each has half of the mail
        own = [message for n, message in enumerate(messages) if (n - host) % 4 < 2]
        ham, spam = (
            maildir(work / f"{k}{host}", (m for j, m in own if j == k)) for k in ("ham", "spam")
        )
        commands.append([SPAMNB, "--db", url, "train", "--ham", ham, "--spam", spam])
    start = time.perf_counter()
    hosts = [subprocess.Popen(command) for command in commands]
    wait_for(lambda: server.keys("*:draft:*"))
    hosts[0].kill()
    assert hosts[0].wait() < 0
    hosts[0] = subprocess.Popen(commands[0])
    assert not any(host.wait() for host in hosts)
    print(f"taught in {time.perf_counter() - start:.0f} s")
    subprocess.run([SPAMNB, "--db", url, "check"], check=True, stderr=subprocess.DEVNULL)
    status = json.loads(subprocess.check_output([SPAMNB, "--db", url, "status", "--json"]))
    distinct = len({identity_of(raw) for _, raw in messages})
    print(f"{sum(status['messages'].values())} learned of {distinct} distinct")
    return distinct


def measure_users(url, messages, server):
    """Teach as `serve` does: a firm lesson at a time, with a refit when one is due."""
    chance = random.Random(0)
    for lessons, users in ((10, 20), (100, 5), (1000, 1)):
        server.flushall()
        for user in range(users):
            with Model(f"{url}?model=user.{user}") as model:
                for label, raw in chance.sample(messages, lessons):
                    model.teach([lesson_of(read([unwrap(raw)])[0], label)._replace(firm=True)])
                    model.refit_if_due()
        used = sum(server.memory_usage(key, samples=0) for key in server.keys("*"))
        print(f"a user with {lessons} lessons: {used / users / 1e6:.2f} MB")


def main(messages, work):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, options = f"redis://127.0.0.1:{port}", ("--bind", "127.0.0.1", "--save", "", "--dir", work)
    with running("redis-server", "--port", str(port), *options, log=work / "log"):
        wait_for(lambda: b"Ready to accept" in (work / "log").read_bytes())
        server = redis.Redis.from_url(url)
        empty = server.info()["used_memory"]
        distinct = teach_at_once(url, messages, work, server)
        used = (server.info()["used_memory"] - empty) / 1e6
        print(f"{used:.0f} MB, or {used / distinct * 10_000:.0f} MB for 10,000 messages")
        longest = max((row["duration"] for row in server.slowlog_get(128)), default=0)
        print(f"longest command: {longest / 1000:.0f} ms")
        models, times = [Classifier(url), Classifier(trained(work, messages))], []
        for _, raw in messages[::10]:
            for model in models:
                start = time.perf_counter()
                model.classify(raw)
                times.append(1000 * (time.perf_counter() - start))
        measure_users(url, messages, server)
    shared, local = median(times[::2]), median(times[1::2])
    print(f"score one: Redis {shared:.2f} ms, SQLite {local:.2f} ms; ratio {shared / local:.2f}")


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(corpus(folder), Path(scratch))
