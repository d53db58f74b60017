"""Running commands, and the mailboxes, daemons and waits that most tests need."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from spamnb.model.learn.lessons import Lesson
from spamnb.model.model import Model
from spamnb.reading.document import read, tokens_of
from spamnb.reading.message import identity_of, unwrap
from spamnb.text.bag import counted

SPAMNB = str(Path(sys.executable).with_name("spamnb"))
ROOT = Path(__file__).parents[2]
_NAMES = itertools.count()
warm = None  # under `pytest --warm`, the process whose forks run the commands


def run(*arguments, stdin=b"", status=0, cold=False, **options):
    """`status` may be a tuple of those that will do. `cold` insists on a real start."""
    command = [SPAMNB, *map(str, arguments)]
    if warm and warm.is_fit() and not cold and not options:
        result = warm.run(command, stdin, timeout=120)
    else:
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=120, **options)
    result.out, result.err = (s.decode(errors="replace") for s in (result.stdout, result.stderr))
    assert "Traceback" not in result.err and "internal error" not in result.err, result.err
    allowed = status if isinstance(status, tuple) else (status,)
    assert result.returncode in allowed, result.err[-2000:]
    return result


def learned(*options):
    return json.loads(run("status", "--json", *options).out)["messages"]


def entry(raw, db=None):
    """Return (label, source) of a message in the ledger, or None."""
    with Model(str(db or Path.home() / ".local/share/spamnb/model.db")) as model:
        found = model.entries([identity_of(raw)]).get(identity_of(raw))
    return found and (found.label, found.source)


def documents(contents):
    return read(list(map(unwrap, contents)))


def document_of(content):
    return documents([content])[0]


def teach(model, label, contents, **fields):
    return model.teach([Lesson(d.identity, label, d.bag, **fields) for d in documents(contents)])


def cells(model):
    """Return every stored count, as (token, layer, label, count)."""
    found = []
    for chunk in model.store.all_cells():
        layers, labels, places, counts = chunk.listed()
        found += zip(
            *(a.tolist() for a in (chunk.keys[places], layers, labels, counts)), strict=True
        )
    return sorted(found)


def tokens(content):
    return counted(tokens_of(unwrap(content)))


def configure(text):
    path = Path.home() / ".config/spamnb/config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def folder_of(name, contents):
    Path(name).mkdir(parents=True, exist_ok=True)
    for number, raw in enumerate(contents):
        Path(name, f"{number:04}.eml").write_bytes(raw)
    return name


def unstamped(raw):
    return re.sub(rb"(?m)^X-Spam(nb|-Status|-Flag): .*\n", b"", raw)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") or lacking(f"needs {name}")


def recipe(title, replacements=(), page="setups"):
    """Return the block of a page in docs/ that begins with a comment, fitted to this test."""
    page = (ROOT / f"docs/{page}.md").read_text()
    text = re.search(rf"```\n(# {re.escape(title)}.*?)```", page, re.S)[1]
    for old, new in {"/usr/local/bin/spamnb": SPAMNB, **dict(replacements)}.items():
        text = text.replace(old, str(new))
    return text


class Daemon:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, text, times=1):
        try:
            eventually(lambda: self.log.count(text) >= times or self.process.poll() is not None)
        finally:
            assert self.log.count(text) >= times, self.log[-2000:]

    def catch_up(self, box):
        """Wait until `watch` has dealt with all that has happened in a Maildir."""
        for _ in range(2):  # events come in order, and a batch ends before the next begins
            marker = box.put(b"\0 unreadable, so it is logged and nothing more")
            self.wait_for(marker.name)
            marker.unlink()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log and "internal error" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Mailbox:
    def __init__(self, root, inbox=""):
        self.root, self.inbox = Path(root), inbox
        self.folder(inbox)

    def folder(self, name):
        for part in ("cur", "new", "tmp"):
            (self.root / name / part).mkdir(parents=True, exist_ok=True)
        return self.root / name

    def put(self, raw, folder=None, flags=None, name=None):
        """Deliver to new/, or with flags to cur/."""
        directory = self.folder(self.inbox if folder is None else folder)
        name = name or f"{next(_NAMES):06}.test"
        (directory / "tmp" / name).write_bytes(raw)
        target = f"new/{name}" if flags is None else f"cur/{name}:2,{flags}"
        return (directory / "tmp" / name).rename(directory / target)

    def files(self):
        return [
            p for p in self.root.glob("**/*") if p.parent.name in ("cur", "new") and p.is_file()
        ]

    def paths(self, raw):
        while True:
            try:
                return [
                    path
                    for path in self.files()
                    if identity_of(path.read_bytes()) == identity_of(raw)
                ]
            except FileNotFoundError:
                continue

    def where(self, raw):
        folders = (str(path.parents[1].relative_to(self.root)) for path in self.paths(raw))
        return sorted("" if folder == "." else folder for folder in folders)

    def drag(self, raw, folder, flags="S"):
        """As Dovecot does it: link under a new name, then unlink."""
        [path] = self.paths(raw)
        os.link(path, self.folder(folder) / f"cur/{next(_NAMES):06}.moved:2,{flags}")
        path.unlink()

    def flag(self, path, flags):
        return path.rename(path.parents[1] / f"cur/{path.name.partition(':')[0]}:2,{flags}")

    def contents(self):
        return Counter(path.read_bytes() for path in self.files())

    def count(self, folder):
        return sum(len(os.listdir(self.root / folder / part)) for part in ("new", "cur"))


def short(raw):
    return identity_of(raw)[:12]


def once(box, *options, status=0):
    return run("watch", box.root, "--once", *options, status=status).err
