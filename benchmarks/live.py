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
notices  --notices PATTERN names, by path, the good mail that machines send, which is counted apart
       too. With --deletes-notices the owner reads and deletes it all, and opens half of the spam
       that they delete. The past's notices then lie read in Trash, with one spam for each five.
       With --ignores-notices they stay unread in the inbox, and so does the spam not dragged.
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
from functools import cache
from itertools import islice, product, repeat
from pathlib import Path
from typing import NamedTuple

DAY, PURGE_DAYS = 86400, 30
SPAMNB = os.environ.get("SPAMNB") or str(Path(sys.executable).with_name("spamnb"))
STARTS = ("young", "settled", "dirty")
KINDS = ("ham", "ham in week 1", "spam", "spam in week 1", "notice")
COUNTS = [kind + suffix for kind in KINDS for suffix in ("", " junked")]
CLOCK = """
import os, time
shift, now, now_ns = int(os.environ["CLOCK_SHIFT"]), time.time, time.time_ns
time.time, time.time_ns = lambda: now() + shift, lambda: now_ns() + shift * 10**9
"""

Mail = tuple[str, bytes]  # "spam", "ham" or "notice", and the message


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


Filter = Callable[[Mailbox, Path | None], Callable[[int], None]]
FILTERS = {"spamnb": spamnb, "bogofilter": bogofilter}


@cache
def read(index: Path, notices: str | None = None) -> list[Mail]:
    mail = []
    for number, line in enumerate(index.read_text().splitlines()):
        label, name = line.split(maxsplit=1)
        message = (index.parent / name).read_bytes()
        if not re.search(rb"(?mi)^Message-ID:", message):  # or repeats would be one message
            message = b"Message-ID: <%d@live.invalid>\n" % number + message
        is_notice = label == "ham" and notices and re.search(notices, name)
        mail.append(("notice" if is_notice else label, message))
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
    """Return what the mailbox holds on the first day, labelled by folder, and what is to come."""
    if start == "young":
        first = [n for n, (kind, _) in enumerate(mail) if kind != "spam"][:100]
        return [mail[n] for n in first], [m for n, m in enumerate(mail) if n not in first]
    past, coming = mail[: len(mail) // 3], mail[len(mail) // 3 :]
    good = [each for each in past if each[0] != "spam"]
    spam = [each for each in past if each[0] == "spam"]
    if start == "settled":
        return good + spam[-100:], coming
    left = [("ham", message) for _, message in spam[:-100][: len(good) // 40]]
    return left + good[2:] + [("spam", message) for _, message in good[:2]] + spam[-100:], coming


def fill(
    box: Mailbox, present: list[Mail], options: argparse.Namespace, chance: random.Random
) -> None:
    """Lay out the mail of the 25 days before the first start."""
    deletes_notices = options.deletes_notices
    if deletes_notices or options.ignores_notices:
        opened = sum(kind == "notice" for kind, _ in present) // 5
        for number in [n for n, (kind, _) in enumerate(present) if kind == "spam"][:opened]:
            present[number] = "notice", present[number][1]
        chance.shuffle(present)
    folders = {"spam": box.junk, "notice": box.trash if deletes_notices else box.inbox}
    for number, (kind, message) in enumerate(present):
        age = 25 * (1 - number / len(present)) + 2
        box.write(folders.get(kind, box.inbox), message, -age, is_read=True)
        if kind == "notice" and options.ignores_notices:
            [path] = (box.inbox / "cur").glob(f"*.M{box.names}.live:2,S")
            path.rename(str(path).removesuffix("S"))


def react(
    box: Mailbox,
    path: Path,
    kind: str,
    day: int,
    options: argparse.Namespace,
    chance: random.Random,
) -> None:
    """Do what the owner does with one of today's messages."""
    owner, luck = OWNERS[options.owner], chance.random()
    is_spam = kind == "spam"
    if path.parents[1] == box.junk:
        if not is_spam and luck < owner.rescues_ham:
            box.drag(path, box.inbox, day, "S")
    elif kind == "notice" and options.deletes_notices:
        box.drag(path, box.trash, day, "S")
    elif is_spam and luck < owner.drags_spam:
        box.drag(path, box.junk, day, "S")
    elif kind != "ham" and options.ignores_notices:
        pass
    elif luck < (owner.drags_spam + owner.leaves_spam_opened if is_spam else owner.keeps_ham):
        box.open(path)
    else:
        is_read = not is_spam or (options.deletes_notices and chance.random() < 0.5)
        box.drag(path, box.trash, day, "S" if is_read else "")


def live(job: Job, options: argparse.Namespace, home: Path, start_filter: Filter) -> Counter[str]:
    """Live one life, and count the mail of each of KINDS, and how much of it was junked."""
    chance, mail = random.Random(job.seed), list(read(job.corpus, options.notices))
    if not options.in_order:
        chance.shuffle(mail)
    if options.spam_heavy:
        spam = [m for m in mail if m[0] == "spam"]
        mail = spam + [m for m in mail if m[0] != "spam"][: len(spam) // 3 + 100]
        chance.shuffle(mail)
    present, coming = starting(mail, job.start)
    box, counts = Mailbox(home), Counter[str]()
    fill(box, present, options, chance)
    sort = start_filter(box, job.site)
    sort(0)
    for day, first in enumerate(range(0, len(coming), options.per_day)[: options.days], 1):
        today = [(k, box.write(box.inbox, m, day)) for k, m in coming[first:][: options.per_day]]
        sort(day)
        inbox, junk = box.listing(box.inbox), box.listing(box.junk)
        for kind, inode in today:
            if inode not in junk and inode not in inbox:
                raise SystemExit(f"day {day}: a message is in neither the inbox nor Junk")
            label = "spam" if kind == "spam" else "ham"
            for key in {kind, label, f"{label} in week 1" if day <= 7 else label}:
                counts.update({key: 1, f"{key} junked": inode in junk})
            react(box, junk.get(inode) or inbox[inode], kind, day, options, chance)
        for path in box.listing(box.junk).values():
            if path.stat().st_mtime < box.epoch + (day - PURGE_DAYS) * DAY:
                path.unlink()
    return counts


def run_job(job: Job, options: argparse.Namespace) -> Counter[str]:
    with tempfile.TemporaryDirectory() as scratch:
        return live(job, options, Path(scratch), FILTERS[options.filter])


def show(name: str, counts: Counter[str]) -> None:
    def junked(key: str) -> float:
        return counts[f"{key} junked"] / max(counts[key], 1)

    notices = f" notices {counts['notice junked']}/{counts['notice']}," if counts["notice"] else ""
    print(
        f"{name}: ham lost {counts['ham junked']}/{counts['ham']} ({junked('ham'):.2%}),{notices}"
        f" spam caught {junked('spam'):.1%} ({junked('spam in week 1'):.1%} in week 1)",
        flush=True,
    )


def parser_for(description: str) -> argparse.ArgumentParser:
    """Return the options that describe some lives."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("indexes", nargs="+", type=Path)
    parser.add_argument("--start", nargs="+", action="extend", choices=STARTS, help="[settled]")
    parser.add_argument("--seed", nargs="+", action="extend", type=int, help="[0]")
    parser.add_argument("--owner", choices=OWNERS, default="ordinary")
    parser.add_argument("--notices", metavar="PATTERN")
    parser.add_argument("--deletes-notices", action="store_true")
    parser.add_argument("--ignores-notices", action="store_true")
    parser.add_argument("--per-day", type=int, default=100)
    parser.add_argument("--days", type=int, help="stop after so many [when the mail runs out]")
    parser.add_argument("--site", nargs="+", type=Path, default=[], metavar="INDEX")
    parser.add_argument("--in-order", action="store_true")
    parser.add_argument("--spam-heavy", action="store_true", help="drop ham until 3 in 4 are spam")
    parser.add_argument("--jobs", type=int, help="runs at once [one for each core]")
    return parser


def jobs_for(options: argparse.Namespace, scratch: Path) -> list[Job]:
    """List the lives, by start, corpus and seed, and train any site models that they need."""
    sites = {
        index: site_model([i for i in options.site if not i.samefile(index)], scratch / str(n))
        for n, index in enumerate(options.indexes)
    }
    lives = product(options.start or ["settled"], options.indexes, options.seed or [0])
    return [Job(start, index, seed, sites[index]) for start, index, seed in lives]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--filter", choices=FILTERS, default="spamnb")
    parser.add_argument("--json", action="store_true", help="print only the pooled counts")
    options, overall = parser.parse_args(), Counter[str]()
    starts, seeds = options.start or ["settled"], options.seed or [0]
    report = (lambda *_: None) if options.json else show
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(run_job, jobs_for(options, Path(scratch)), repeat(options))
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
