"""Measure what 100,000 correspondents, each at a domain of their own, cost in scoring.

usage: book.py CORPUS    a folder with an `index`
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common import SPAMNB, corpus, run, trained

from spamnb import Classifier

CORRESPONDENTS, ROUNDS, SINGLES = 100_000, 7, 600


def one_by_one(db, mails):
    with Classifier(db) as classifier:
        start = time.perf_counter()
        for raw in mails:
            classifier.classify(raw)
        return time.perf_counter() - start


def main(messages, work):
    plain = trained(work, messages)
    full = shutil.copy(plain, work / "full.db")
    with open(work / "sent", "w") as mbox:
        for n in range(CORRESPONDENTS):
            name = "".join(chr(97 + int(digit)) for digit in str(n))
            mbox.write(f"From me@home.example\nFrom: me@home.example\nMessage-ID: <{n}@home>\n")
            mbox.write(f"To: Pat {name} <{name}@{name[::-1]}mail.example>\n\nHello\n\n")
    print(f"train --sent: {run(SPAMNB, '--db', full, 'train', '--sent', work / 'sent'):.0f} s")
    print(f"the book: {(full.stat().st_size - plain.stat().st_size) / 1e6:.0f} MB")
    mails = [raw for _, raw in messages[:: len(messages) // SINGLES]]
    for name, seconds in (
        ("one by one", lambda db: one_by_one(db, mails)),
        ("in bulk", lambda db: run(SPAMNB, "--db", db, "classify", work / "ham", work / "spam")),
    ):
        ratio = median(seconds(full) / seconds(plain) for _ in range(ROUNDS))
        print(f"{name}: {ratio:.2f} times the time without a book")


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(corpus(folder), Path(scratch))
