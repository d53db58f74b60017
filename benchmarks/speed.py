"""Run spamnb and bogofilter in turn on the same mail, as whole processes, and print ratios.

usage: speed.py CORPUS...    each a folder with an `index`. Needs bogofilter and spamc.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import SPAMNB, corpus, maildir, run, running, wait_for

ROUNDS, SINGLE_MESSAGES = 5, 40
VERDICTS = (0, 1, 2)  # bogofilter's exit statuses
# The floor under `train` and `classify`: start, and make every bag.
READ_ONLY = """
import sys
from spamnb.cli import inputs
from spamnb.sources import bulk, parallel
items = inputs.Reading().items(inputs.unlabelled(sys.argv[1:]))
for _ in parallel.mapped(lambda chunk: [None for _ in bulk.documents(chunk)], items): pass
"""


def report(work, pairs, peer):
    ours, theirs = (median(times) for times in zip(*pairs, strict=True))
    ratio = median(a / b for a, b in pairs)
    print(
        f"  {work:22} {1000 * ours:8.1f} ms; {peer:16} {1000 * theirs:8.1f} ms;"
        f" time ratio {ratio:.2f}, speed ratio {1 / ratio:.2f}",
        flush=True,
    )


def measure(messages, work):
    ham, spam = (maildir(work / k, (m for j, m in messages if j == k)) for k in ("ham", "spam"))
    inbox = maildir(work / "all", (raw for _, raw in messages))
    spamnb, bogofilter = (
        (SPAMNB, "--db", work / "s/model.db"),
        ("bogofilter", "-C", "-d", work / "b"),
    )

    def train():
        for folder in ("s", "b"):
            shutil.rmtree(work / folder, ignore_errors=True)
        ours = run(*spamnb, "train", "--ham", ham, "--spam", spam)
        return ours, run(*bogofilter, "-n", "-B", ham) + run(*bogofilter, "-s", "-B", spam)

    def classify():
        return run(*spamnb, "classify", inbox), run(
            *bogofilter, "-T", "-B", inbox, allowed=VERDICTS
        )

    report("train", [train() for _ in range(ROUNDS)], "bogofilter -s/-n")
    report("classify", [classify() for _ in range(ROUNDS)], "bogofilter -B")
    reading = (sys.executable, "-c", READ_ONLY, inbox)
    peer = (*bogofilter, "-T", "-B", inbox)
    pairs = [(run(*reading), run(*peer, allowed=VERDICTS)) for _ in range(ROUNDS)]
    report("reading alone", pairs, "bogofilter -B")
    sample = sorted((inbox / "cur").iterdir())[:: len(messages) // SINGLE_MESSAGES]
    os.environ["XDG_RUNTIME_DIR"] = str(work)  # where `serve` listens and `filter` looks

    def filter_against_bare_python():
        bare = (sys.executable, "-c", "pass")
        return [(run(*spamnb, "filter", "--on-error=defer", stdin=p), run(*bare)) for p in sample]

    with running(*spamnb, "serve", log=work / "log"):
        wait_for(lambda: b"listening" in (work / "log").read_bytes())
        spamc = ("spamc", "-x", "-s", "50000000", "-U", work / "spamnb.sock")
        pairs = [
            (run(*spamc, stdin=path), run(*bogofilter, "-p", stdin=path, allowed=VERDICTS))
            for path in sample * ROUNDS
        ]
        report("spamc to serve", pairs, "bogofilter -p")
        report("filter beside serve", filter_against_bare_python(), "python -c pass")
    report("filter alone", filter_against_bare_python(), "python -c pass")


if __name__ == "__main__":
    for folder in sys.argv[1:] or sys.exit(__doc__):
        print(Path(folder).name)
        with tempfile.TemporaryDirectory() as scratch:
            measure(corpus(folder), Path(scratch))
