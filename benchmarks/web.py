"""Measure each page of `web` beside 100,000 events.

usage: web.py CORPUS    a folder with an `index`
"""

import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing
from itertools import cycle
from pathlib import Path
from statistics import median

from common import SPAMNB, corpus, maildir, run, running, trained, wait_for

from spamnb.journal.journal import path_for
from spamnb.journal.schema import IN_JUNK, LEFT_UNSURE
from spamnb.reading.message import identity_of
from spamnb.review.queue import MOST

EVENTS, ROUNDS = 100_000, 9


def multiply(journal):
    """Repeat the real events and their records under other identities, over 60 days."""
    with closing(sqlite3.connect(journal)) as db, db:
        for table, moments in (("events", ["time"]), ("messages", ["since", "sorted_at"])):
            names = [f'"{row[1]}"' for row in db.execute(f"PRAGMA table_info({table})")]
            changed = {f'"{each}"': f"{each} - abs(random() % 5184000)" for each in moments}
            changed['"identity"'] = "lower(hex(randomblob(16)))"
            values = ", ".join(changed.get(name, name) for name in names)
            while lacking := EVENTS - db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]:
                db.execute(f"INSERT INTO {table} SELECT {values} FROM {table} LIMIT {lacking}")
        # Give the mail under review real documents, so that there is as much to judge as can be.
        documents = cycle(db.execute("SELECT * FROM documents").fetchall())
        for condition in (IN_JUNK, LEFT_UNSURE):
            latest = f"SELECT identity FROM messages WHERE {condition} ORDER BY since DESC LIMIT ?"
            for [identity], [_, *rest] in zip(
                db.execute(latest, [MOST]).fetchall(), documents, strict=False
            ):
                db.execute("REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?)", [identity, *rest])


def main(messages, work):
    command = (SPAMNB, "--db", trained(work, messages[::2]))
    root = maildir(work / "Maildir", [raw for _, raw in messages[1::2]], "new")
    subprocess.run([*command, "watch", root, "--once"], capture_output=True, check=True)
    multiply(path_for(str(work / "model.db"), str(root.resolve())))
    with running(*command, "web", "--listen", "127.0.0.1:0", log=(log := work / "log")):
        wait_for(lambda: b"token=" in log.read_bytes())
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        address = log.read_text().split()[-1]
        browser.open(address).read()
        time.sleep(10)  # the estimate and today's verdicts are worked out in the background
        site = address.partition("/?")[0]
        older = re.search(
            r'href="([^"]*before=[^"]*)', browser.open(site + "/history").read().decode()
        )
        pages = [
            "/",
            "/review",
            "/review?rest=1",
            "/history",
            older[1].replace("&amp;", "&"),
            "/history?q=nowhere+found",
        ]
        pages += [
            "/history?verdict=unsure",
            "/senders",
            "/try",
            f"/message/{identity_of(messages[1][1])}",
        ]
        for page in pages:
            show(page, [milliseconds(browser, site + page) for _ in range(ROUNDS)])
        times = []
        for label, raw in messages[1 : 2 * ROUNDS : 2]:  # each has the mail judged again
            run(*command, "mark", label, identity_of(raw))
            times.append(milliseconds(browser, site + "/review"))
        show("/review, just after a mark", times)


def milliseconds(browser, address):
    start = time.perf_counter()
    browser.open(address).read()
    return 1000 * (time.perf_counter() - start)


def show(page, times):
    print(f"{page[:28]:28} median {median(times):4.0f} ms, most {max(times):4.0f}")


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(corpus(folder), Path(scratch))
