"""Show where two versions of spamnb differ in their tokens, scores and output.

usage: compare.py OTHER_SPAMNB CORPUS...    each a folder with an `index`

Both versions run the same commands on the same mail, each in a home of its own. A change that
should only rearrange the code must leave every line the same. It exits with 1 if any differs.
"""

import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import SPAMNB, corpus, maildir

SAMPLED, CORRECTED, STREAMED, SHOWN_LINES = 12, 20, 1000, 6
TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?(\+00:00)?")
# Of an export's entries. The rest hold the time, or belong to one version of the format.
LEDGER_FIELDS = ("identity", "label", "bag", "weight", "rival", "firm", "doubted", "corrected")


class Transcript:
    """Runs one version's commands, and keeps what each printed under a title."""

    def __init__(self, spamnb, home):
        self.spamnb = spamnb
        self.home = home
        self.lines = {}

    def run(self, title, *arguments, stdin=b""):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("XDG_")}
        done = subprocess.run(
            [self.spamnb, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            cwd=self.home,
            env=environment | {"HOME": str(self.home), "TZ": "UTC"},
        )
        printed = (done.stdout + done.stderr).decode(errors="replace")
        printed = TIME.sub("TIME", printed.replace(str(self.home), "HOME"))
        lines = [line for line in printed.splitlines() if not line.startswith("TIME reading")]
        self.lines.setdefault(title, []).extend([*lines, f"exit {done.returncode}"])

    def ledger(self, title, *options):
        self.run(title, "export", *options)
        rows = [json.loads(line) for line in self.lines[title][1:-2]]
        self.lines[title] = [str([row.get(name) for name in LEDGER_FIELDS]) for row in rows]


def by_hand(transcript, past, coming):
    """Train on the past, then score what comes, before and after some corrections."""
    run, home = transcript.run, transcript.home
    for label in ("ham", "spam"):
        maildir(home / label, (raw for each, raw in past if each == label))
    maildir(home / "coming", (raw for _, raw in coming))
    run("train", "train", "--ham", "ham", "--spam", "spam")
    transcript.ledger("tokens and weights")
    run("classify", "classify", "--json", "coming")
    for model in ("multinomial", "bernoulli"):
        run("textbook models", "classify", "--json", "--model", model, "coming")
    for _, raw in coming[:: len(coming) // SAMPLED]:
        run("tokens", "tokens", stdin=raw)
        run("explain", "explain", stdin=raw)
        run("filter", "filter", stdin=raw)

    verdicts = [json.loads(line)["verdict"] for line in transcript.lines["classify"][: len(coming)]]
    mistakes = [mail for mail, verdict in zip(coming, verdicts, strict=True) if mail[0] != verdict]
    over_site = ("--db", "user.db", "--site-db", "site.db")
    run("train", "train", "--db", "site.db", "--ham", "ham", "--spam", "spam")
    for label, raw in mistakes[:CORRECTED]:
        run("corrections", "train", f"--{label}", stdin=raw)
        run("corrections", "train", f"--{label}", *over_site, stdin=raw)
    run("refit", "refit")
    run("classify after corrections", "classify", "--json", "coming")
    run("classify over a site", "classify", "--json", *over_site, "coming")
    run("explain", "explain", *over_site, stdin=coming[0][1])
    for command in (["status"], ["status", "--json"], ["review"], ["check"]):
        run("status, review and check", *command)


def by_the_daemon(transcript, past, coming):
    """A first start, new mail, and then the owner drags every missed spam to Junk."""
    run, inbox = transcript.run, transcript.home / "Maildir"
    options = ("--db", "daemon.db")
    maildir(inbox, (raw for label, raw in past if label == "ham"))
    maildir(inbox / ".Junk", (raw for label, raw in past if label == "spam"))
    run("watch", "watch", "--once", *options, inbox)
    maildir(inbox, (raw for _, raw in coming), part="new")
    run("watch", "watch", "--once", *options, inbox)
    missed = [p for p in sorted((inbox / "new").iterdir()) if coming[int(p.stem)][0] == "spam"]
    for path in missed[:CORRECTED]:
        path.rename(inbox / ".Junk" / "cur" / f"dragged{path.name}:2,S")
    run("watch", "watch", "--once", *options, inbox)
    for command in (["status"], ["review"], ["digest"], ["undo", "--since", "1h", "--dry-run"]):
        run("after watch", *command, *options)
    transcript.ledger("the daemon's ledger", *options)


def streamed(transcript, mail):
    maildir(transcript.home / "stream", (raw for _, raw in mail))
    lines = (f"{label} stream/cur/{n:07}.bench:2,S\n" for n, (label, _) in enumerate(mail))
    (transcript.home / "index").write_text("".join(lines))
    for feedback in ("all", "mistakes"):
        transcript.run("evaluate", "evaluate", "--json", "--index", "index", "--feedback", feedback)


def transcript_of(spamnb, mail):
    with tempfile.TemporaryDirectory() as home:
        transcript = Transcript(spamnb, Path(home))
        half = len(mail) // 2
        by_hand(transcript, mail[:half], mail[half:])
        by_the_daemon(transcript, mail[:half], mail[half:])
        streamed(transcript, mail[:STREAMED])
        return transcript.lines


def main(other, folders):
    differing = 0
    for folder in folders:
        print(Path(folder).name)
        with ThreadPoolExecutor(2) as pool:
            theirs, ours = pool.map(transcript_of, (other, SPAMNB), [corpus(folder)] * 2)
        for title in theirs:
            difference = difflib.unified_diff(theirs[title], ours[title], n=0, lineterm="")
            changed = [line for line in list(difference)[2:] if line[0] in "+-"]
            count = max(sum(line[0] == sign for line in changed) for sign in "+-")
            print(f"  {title}: {count} of {len(theirs[title])} lines differ")
            for line in changed[:SHOWN_LINES]:
                print(f"    {line[:200]}")
            differing += count
    sys.exit(bool(differing))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(os.path.abspath(sys.argv[1]), sys.argv[2:])
