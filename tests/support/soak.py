"""Kill the daemon with SIGKILL at random points in bursts, then verify the mail and the model.

usage: PYTHONPATH=corpora python tests/support/soak.py [KILLS]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from helpers import SPAMNB, Daemon, Mailbox, learned, run
from synthetic import message


def soak(folder, kills, burst=150):
    box, chance, log = Mailbox(folder / "Maildir"), random.Random(kills), folder / "log"
    db, sent, ham, spam = ("--db", folder / "model.db", "--config", os.devnull), Counter(), [], []

    def put(raw, *where):
        sent[raw] += 1
        return box.put(raw, *where)

    for number in range(220):
        put(message("ham", number), "", "S")
        put(message("spam", number), ".Junk", "S")
    run(*db, "watch", box.root, "--once")
    for round_ in range(kills):
        with open(log, "wb") as output:
            command = [SPAMNB, *db, "watch", box.root]
            daemon = Daemon(subprocess.Popen(command, stderr=output, start_new_session=True), log)
        try:
            daemon.wait_for("watching" if chance.random() < 0.7 else "folder")
            for number in range(1000 + round_ * burst, 1000 + (round_ + 1) * burst):
                spam.append(put(message("spam", number)))
                if number % 10 == 0:
                    ham.append(put(message("ham", number)))
                if number % 50 == 0:  # an archived message is a lesson to interrupt
                    put(message("receipts", number), ".Archive", "S")
            time.sleep(chance.random() * 0.06)
        finally:
            os.killpg(daemon.process.pid, 9)
            daemon.kill()
        assert box.contents() == sent
    run(*db, "watch", box.root, "--once")
    run(*db, "check")
    assert box.contents() == sent and all(path.exists() for path in ham)
    assert box.count(".Junk") == 220 + len(spam)
    # No interrupted move was mistaken for the user's, and no lesson was lost.
    assert learned(*db) == {"ham": 220 + box.count(".Archive"), "spam": 220}
    return sent.total()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{count} kills: all {soak(Path(scratch), count)} messages exist once, unchanged")
