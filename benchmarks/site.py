"""Measure `serve` for 1,000 users beside its peers, and a drag through the Dovecot recipe.

usage: site.py CORPUS...    each a folder with an `index`

It needs spamc, bogofilter, Dovecot, and SpamAssassin's spamd and sa-learn. The site model and the
peers learn a half of the corpus. Each user has 20 lessons from the third quarter, and the last
quarter is sent, each message for a user chosen at random. The servers take turns, round by round.
"""

import os
import random
import selectors
import shutil
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import SPAMNB, corpus, run, running, trained, tree_memory, wait_for

from spamnb import Classifier

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from neighbours import OWNER, give_away, open_folder, sieve_site

USERS, DISTINCT, LESSONS, CLIENTS, REQUESTS, DRAGGED = 1000, 50, 20, 32, 4000, 30
ROUNDS, CALLS = 3, 200
SPAMD_PLUGINS = """
loadplugin Mail::SpamAssassin::Plugin::Check
loadplugin Mail::SpamAssassin::Plugin::Bayes
"""
SPAMD_RULES = """
bayes_path {home}/bayes
bayes_min_ham_num 1
bayes_min_spam_num 1
bayes_auto_learn 0
bayes_auto_expire 0
lock_method flock
util_rb_tld com net org
report_safe 0
add_header all Status tests=_TESTS_
body BAYES_HAM eval:check_bayes('0.00', '0.95')
body BAYES_SPAM eval:check_bayes('0.95', '1.00')
score BAYES_HAM -1
score BAYES_SPAM 5
"""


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
    """Return the processor time of a process and its children."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    family = [pid, *(child for each in lists for child in each.read_text().split())]
    stats = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family]
    return sum(int(ticks) for each in stats for ticks in each[11:13]) / os.sysconf("SC_CLK_TCK")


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


class Server(NamedTuple):
    name: str
    pid: int
    socket: Path
    proof: bytes  # that a reply has a verdict
    requests: int  # in a round


@contextmanager
def spamnb(work, site, workers):
    path, log = work / f"socket{workers}", work / f"log{workers}"
    options = "--users", work / "users", "--site-db", site, "--socket", path
    with running(SPAMNB, "serve", *options, f"--workers={workers}", log=log) as process:
        wait_for(lambda: b"listening" in log.read_bytes())
        yield Server(f"--workers {workers}", process.pid, path, b"X-Spamnb: ", REQUESTS)


@contextmanager
def spamd(work):
    """Start SpamAssassin with only Bayes, two children, and one database for all users."""
    home = work / "spamd"
    (rules := home / "rules").mkdir(parents=True)
    (rules / "plugins.pre").write_text(SPAMD_PLUGINS)
    (rules / "local.cf").write_text(SPAMD_RULES.format(home=home))
    options = "--local", f"--configpath={rules}", f"--siteconfigpath={rules}"
    for label in ("ham", "spam"):
        run("sa-learn", *options, f"--prefspath={home}/prefs", f"--{label}", work / label / "cur")
    give_away(home)
    serving = f"--socketpath={home}/socket", "--nouser-config", f"--username={OWNER.pw_name}"
    children = "--max-children=2", "--round-robin", "--max-conn-per-child=1000000"
    with running(
        "spamd", *options, *serving, *children, "-s", "stderr", log=home / "log"
    ) as server:
        wait_for(lambda: b"server started" in (home / "log").read_bytes(), seconds=60)
        yield Server("spamd", server.pid, home / "socket", b"tests=BAYES", REQUESTS // 10)


def throughput(server, requests):
    """Return the rate, the processor's milliseconds for each message, and the peak memory."""
    requests = requests[: server.requests]
    with sampled_memory(server.pid) as samples:
        before, start = cpu_seconds(server.pid), time.perf_counter()
        replies = ask_all(server.socket, requests)
        seconds, spent = time.perf_counter() - start, cpu_seconds(server.pid) - before
    if server.name != "spamd":  # which has no opinion on some mail, and dates its replies
        assert all(server.proof in reply for reply in replies), "a reply lacks a verdict"
        assert replies[:50] == [ask_all(server.socket, [each])[0] for each in requests[:50]]
    assert sum(server.proof in reply for reply in replies) > 0.9 * len(replies)
    return len(requests) / seconds, 1000 * spent / len(requests), max(samples)


def one_call(work, server, mail, users):
    """Return the milliseconds of one spamc call, and its ratio to `bogofilter -p`."""
    pairs = []
    for raw in random.choices(mail, k=CALLS):
        (path := work / "message").write_bytes(raw)
        user = f"user{random.randrange(users)}"
        ours = run("spamc", "-x", "-s", "50000000", "-U", server.socket, "-u", user, stdin=path)
        theirs = run("bogofilter", "-C", "-d", work / "b", "-p", stdin=path, allowed=(0, 1, 2))
        pairs.append((ours, ours / theirs))
    seconds, ratio = map(median, zip(*pairs, strict=True))
    return 1000 * seconds, ratio


def compare(work, site, mail):
    for label, option in (("ham", "-n"), ("spam", "-s")):
        run("bogofilter", "-C", "-d", work / "b", option, "-B", work / label)
    with spamnb(work, site, 1) as one, spamnb(work, site, 2) as two, spamd(work) as peer:
        rounds = {server: [] for server in (one, two, peer)}
        for _ in range(ROUNDS):
            requests = [
                (f"user{random.randrange(USERS)}", random.choice(mail)) for _ in range(REQUESTS)
            ]
            for server, results in rounds.items():
                results.append(throughput(server, requests))
                time.sleep(2)  # in which it closes its models
        for server, results in rounds.items():
            rates, costs, memory = zip(*results, strict=True)
            ratio = median(a / b for a, (b, _, _) in zip(rates, rounds[one], strict=True))
            calls = [*one_call(work, server, mail, USERS), *one_call(work, server, mail, 1)]
            print(
                f"  {server.name:12} {median(rates):5.0f} a second, {ratio:.2f} times one worker's;"
                f" {median(costs):.2f} ms of processor each; {max(memory):.0f} MB;"
                " one spamc call, and times bogofilter -p: {:.1f} ms and {:.2f} for any user,"
                " {:.1f} ms and {:.2f} for one whose model is open".format(*calls),
                flush=True,
            )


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
    print(f"  dragging {DRAGGED} messages into Junk: {seconds:.2f} s, {told} lessons")


def measure(messages, work):
    random.seed(0)
    random.shuffle(messages)
    quarter = len(messages) // 4
    unseen = messages[3 * quarter :]
    site = trained(work, messages[: 2 * quarter])
    make_users(work / "users", site, messages[2 * quarter : 3 * quarter])
    compare(work, site, [raw for _, raw in unseen])
    drag(work, site, [raw for label, raw in unseen if label == "spam"])


if __name__ == "__main__":
    for folder in sys.argv[1:] or sys.exit(__doc__):
        print(f"{Path(folder).name}, from a load of {os.getloadavg()[0]:.1f}")
        with open_folder() as work:
            measure(corpus(folder), work)
