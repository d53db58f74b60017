"""Live with a filter for some weeks, and count what its owner would notice.

    python benchmarks/live.py CORPUS/index... [--start young settled dirty] [--seed 0 1 2]

`evaluate` hands a filter every true label at once. A mailbox's owner does not. Here
`spamnb watch --once` sorts a real Maildir once a day, with `time.time` set forward, and knows only
what the owner does with the mail. It is the spamnb beside this Python, unless $SPAMNB names one.
The peer is bogofilter, with a nightly job that registers new mail in Junk as spam and read mail in
the inbox as ham.

start  young: 100 ham, and an empty Junk.
       settled: the first third's ham, and its last 100 spam.
       dirty: as settled, but the inbox has one old, read spam for each 40 ham, and Junk has 2 ham.
owner  careful: drags all missed spam, rescues all junked ham, reads and keeps all ham.
       ordinary: drags half of the missed spam, opens and leaves a tenth, and deletes the rest;
       rescues half of the junked ham; keeps half of the ham and deletes the rest after reading.
site   With --site, a model of those corpora, less the one being lived, lies under the owner's.

A hundred messages arrive each day, and Junk is purged after 30 days. The mail is shuffled by the
seed, unless --in-order is given, as the corpora's own order has weeks with one kind of mail only.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product, repeat
from pathlib import Path
from typing import NamedTuple

DAY, PER_DAY, PURGE_DAYS = 86400, 100, 30
SPAMNB = os.environ.get("SPAMNB") or str(Path(sys.executable).with_name("spamnb"))
STARTS = ("young", "settled", "dirty")
COUNTS = list(map("".join, product(("ham", "spam"), ("", " in week 1"), ("", " junked"))))
CLOCK = """
import os, time
shift, now, now_ns = int(os.environ["CLOCK_SHIFT"]), time.time, time.time_ns
time.time, time.time_ns = lambda: now() + shift, lambda: now_ns() + shift * 10**9
"""

Mail = tuple[str, bytes]  # the true label, and the message


class Owner(NamedTuple):
    """The chance of each habit."""

    drags_spam: float
    leaves_spam_opened: float
    rescues_ham: float
    keeps_ham: float


OWNERS = {"careful": Owner(1.0, 0.0, 1.0, 1.0), "ordinary": Owner(0.5, 0.1, 0.5, 0.5)}


class Job(NamedTuple):
    start: str
    corpus: Path
    seed: int
    site: Path | None


class Mailbox:
    def __init__(self, home: Path) -> None:
        self.home, self.epoch, self.names = home, time.time(), 0
        self.inbox = home / "Maildir"
        self.junk, self.trash = self.inbox / ".Junk", self.inbox / ".Trash"
        for folder in (self.inbox, self.junk, self.trash):
            for part in ("cur", "new", "tmp"):
                (folder / part).mkdir(parents=True)

    def _name(self, day: float) -> str:
        self.names += 1
        return f"{int(self.epoch + day * DAY)}.M{self.names}.live"

    def write(self, folder: Path, message: bytes, day: float, is_read: bool = False) -> int:
        name = self._name(day)
        path = folder / (f"cur/{name}:2,S" if is_read else f"new/{name}")
        path.write_bytes(message)
        os.utime(path, (self.epoch + day * DAY,) * 2)
        return path.stat().st_ino

    def drag(self, path: Path, folder: Path, day: float, flags: str) -> None:
        path.rename(folder / f"cur/{self._name(day)}:2,{flags}")

    def open(self, path: Path) -> None:
        path.rename(self.inbox / f"cur/{path.name.split(':')[0]}:2,S")

    def listing(self, folder: Path) -> dict[int, Path]:
        entries = (e for part in ("new", "cur") for e in os.scandir(folder / part))
        return {entry.inode(): Path(entry.path) for entry in entries}


def spamnb(box: Mailbox, site: Path | None) -> Callable[[int], None]:
    env = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "SPAMNB_"))}
    env |= {"HOME": str(box.home), "PYTHONPATH": str(box.home)}
    (box.home / "sitecustomize.py").write_text(CLOCK)

    def sort(day: int) -> None:
        command = [SPAMNB, "watch", "--once", str(box.inbox)]
        command += ["--site-db", str(site)] if site else []
        env["CLOCK_SHIFT"] = str(day * DAY + 60)
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"day {day}: {done.stderr[-300:]}")

    return sort


def bogofilter(box: Mailbox, site: Path | None) -> Callable[[int], None]:
    if site:
        raise SystemExit("--site is only for spamnb")
    registered: dict[str, str] = {}

    def run(options: str, paths: list[Path]) -> str:
        command = ["bogofilter", "-C", "-d", str(box.home), *options.split(), "-b"]
        names = "".join(f"{path}\n" for path in paths)
        return subprocess.run(command, input=names, capture_output=True, text=True).stdout

    def sort(day: int) -> None:
        read = {i: p for i, p in box.listing(box.inbox).items() if p.name.endswith("S")}
        for flag, found in (("n", read), ("s", box.listing(box.junk))):
            keyed = {f"{i}:{p.stat().st_mtime}": p for i, p in found.items()}
            changed = {k: p for k, p in keyed.items() if registered.get(k) != flag}
            if relabelled := [p for k, p in changed.items() if k in registered]:
                run("-S" if flag == "n" else "-N", relabelled)
            if changed:
                run(f"-{flag}", list(changed.values()))
            registered.update(dict.fromkeys(changed, flag))
        for line in run("-T", list((box.inbox / "new").iterdir())).splitlines():
            name, verdict, _ = line.rsplit(maxsplit=2)
            if verdict == "S":
                box.drag(Path(name), box.junk, day, "")

    return sort


FILTERS = {"spamnb": spamnb, "bogofilter": bogofilter}


def read(index: Path) -> list[Mail]:
    mail = []
    for number, line in enumerate(index.read_text().splitlines()):
        label, name = line.split(maxsplit=1)
        message = (index.parent / name).read_bytes()
        if not re.search(rb"(?mi)^Message-ID:", message):  # or repeats would be one message
            message = b"Message-ID: <%d@live.invalid>\n" % number + message
        mail.append((label, message))
    return mail


def site_model(indexes: list[Path], home: Path) -> Path | None:
    if not indexes:
        return None
    box = Mailbox(home)
    for label, message in (mail for index in indexes for mail in read(index)):
        box.write(box.junk if label == "spam" else box.inbox, message, 0, is_read=True)
    folders = "--ham", box.inbox / "cur", "--spam", box.junk
    command = [SPAMNB, "--db", home / "site.db", "--config", os.devnull, "train", *folders]
    subprocess.run(command, capture_output=True, check=True)
    return home / "site.db"


def starting(mail: list[Mail], start: str) -> tuple[list[Mail], list[Mail]]:
    """What the mailbox holds on the first day, labelled by folder, and what is still to come."""
    if start == "young":
        first = [n for n, (label, _) in enumerate(mail) if label == "ham"][:100]
        return [mail[n] for n in first], [m for n, m in enumerate(mail) if n not in first]
    past, coming = mail[: len(mail) // 3], mail[len(mail) // 3 :]
    ham, spam = ([m for m in past if m[0] == label] for label in ("ham", "spam"))
    if start == "settled":
        return ham + spam[-100:], coming
    left = [("ham", message) for _, message in spam[:-100][: len(ham) // 40]]
    return left + ham[2:] + [("spam", message) for _, message in ham[:2]] + spam[-100:], coming


def live(job: Job, options: argparse.Namespace, home: Path) -> Counter[str]:
    chance, mail = random.Random(job.seed), read(job.corpus)
    if not options.in_order:
        chance.shuffle(mail)
    if options.spam_heavy:
        spam = [m for m in mail if m[0] == "spam"]
        mail = spam + [m for m in mail if m[0] == "ham"][: len(spam) // 3 + 100]
        chance.shuffle(mail)
    present, coming = starting(mail, job.start)
    drags, leaves, rescues, keeps = OWNERS[options.owner]
    box, counts = Mailbox(home), Counter[str]()
    for number, (label, message) in enumerate(present):
        age = 25 * (1 - number / len(present)) + 2
        box.write(box.junk if label == "spam" else box.inbox, message, -age, is_read=True)
    sort = FILTERS[options.filter](box, job.site)
    sort(0)
    for day, first in enumerate(range(0, len(coming), PER_DAY), 1):
        today = [(c, box.write(box.inbox, m, day)) for c, m in coming[first : first + PER_DAY]]
        sort(day)
        inbox, junk = box.listing(box.inbox), box.listing(box.junk)
        for label, inode in today:
            luck, is_junked = chance.random(), inode in junk
            if not is_junked and inode not in inbox:
                raise SystemExit(f"day {day}: a message is in neither the inbox nor Junk")
            for key in (label, f"{label} in week 1")[: 1 + (day <= 7)]:
                counts.update({key: 1, f"{key} junked": is_junked})
            if is_junked:
                if label == "ham" and luck < rescues:
                    box.drag(junk[inode], box.inbox, day, "S")
            elif label == "spam" and luck < drags:
                box.drag(inbox[inode], box.junk, day, "S")
            elif luck < (keeps if label == "ham" else drags + leaves):
                box.open(inbox[inode])
            else:
                box.drag(inbox[inode], box.trash, day, "S" if label == "ham" else "")
        for path in box.listing(box.junk).values():
            if path.stat().st_mtime < box.epoch + (day - PURGE_DAYS) * DAY:
                path.unlink()
    return counts


def run_job(job: Job, options: argparse.Namespace) -> Counter[str]:
    with tempfile.TemporaryDirectory() as scratch:
        return live(job, options, Path(scratch))


def show(name: str, counts: Counter[str]) -> None:
    def junked(key: str) -> float:
        return counts[f"{key} junked"] / max(counts[key], 1)

    print(
        f"{name}: ham lost {counts['ham junked']}/{counts['ham']} ({junked('ham'):.2%}),"
        f" spam caught {junked('spam'):.1%} ({junked('spam in week 1'):.1%} in week 1)",
        flush=True,
    )


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("indexes", nargs="+", type=Path)
    parser.add_argument("--start", nargs="+", action="extend", choices=STARTS, help="[settled]")
    parser.add_argument("--seed", nargs="+", action="extend", type=int, help="[0]")
    parser.add_argument("--owner", choices=OWNERS, default="ordinary")
    parser.add_argument("--filter", choices=FILTERS, default="spamnb")
    parser.add_argument("--site", nargs="+", type=Path, default=[], metavar="INDEX")
    parser.add_argument("--in-order", action="store_true")
    parser.add_argument("--spam-heavy", action="store_true", help="drop ham until 3 in 4 are spam")
    parser.add_argument("--jobs", type=int, help="runs at once [one for each core]")
    parser.add_argument("--json", action="store_true", help="print only the pooled counts")
    return parser.parse_args()


def main() -> None:
    options, overall = arguments(), Counter[str]()
    starts, seeds = options.start or ["settled"], options.seed or [0]
    report = (lambda *_: None) if options.json else show
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(options.jobs) as pool:
        sites = {
            index: site_model(
                [i for i in options.site if not i.samefile(index)], Path(scratch, str(n))
            )
            for n, index in enumerate(options.indexes)
        }
        jobs = [Job(*each, sites[each[1]]) for each in product(starts, options.indexes, seeds)]
        results = pool.map(run_job, jobs, repeat(options))
        for start in starts:
            pooled = Counter[str]()
            for index in options.indexes:
                counts = sum(islice(results, len(seeds)), Counter[str]())
                report(f"{start}, {index.resolve().parent.name}", counts)
                pooled += counts
            report(f"{start}, pooled", pooled)
            overall += pooled
    if options.json:
        print(json.dumps({key: overall[key] for key in COUNTS}))
    elif len(starts) > 1:
        show("all starts, pooled", overall)


if __name__ == "__main__":
    main()
