"""Open the web page on a scratch Maildir in which the daemon has sorted a month of sample mail.

usage: demo_web.py [--no-browser]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from unittest import mock

from synthetic import PHRASES, message

from spamnb import config
from spamnb.daemon.account import Account
from spamnb.daemon.sync import FIRST, Syncer
from spamnb.journal import journal
from spamnb.mailbox.accounts import open_mailbox
from spamnb.model.model import Model

SAMPLE = Path(__file__).with_name("sample")
CHANCE = random.Random(1)


def mixed(number: int) -> bytes:
    """Mail with something of both kinds, such as a filter is unsure of."""
    own, other = CHANCE.sample(["ham", "spam"], 2)
    borrowed = CHANCE.sample(PHRASES[other].splitlines(), CHANCE.randint(5, 12))
    return message(own, number) + ".\n".join(borrowed).encode() + b".\n"


def fill(root: Path) -> None:
    for label, folder, count in (("ham", root, 240), ("spam", root / ".Junk", 80)):
        for part in ("cur", "new", "tmp"):
            (folder / part).mkdir(parents=True)
        for number in range(count):
            (folder / "cur" / f"{number}.demo:2,S").write_bytes(message(label, number))


def live_a_day(root: Path, day: int, account: Account) -> None:
    """The owner drags a mistake now and then, and reads what is more than two days old."""
    numbers = iter(range(1000 + 100 * day, 1100 + 100 * day))
    mail = [
        message(CHANCE.choice(["ham", "ham", "spam"]), next(numbers))
        for _ in range(CHANCE.randint(8, 24))
    ]
    mail += [mixed(next(numbers)) for _ in range(CHANCE.randint(1, 2) if day < 28 else 5)]
    mail += [file.read_bytes() for file in sorted(SAMPLE.glob("*/*.eml"))] * (day == 29)
    for number, raw in enumerate(mail):
        (path := root / "new" / f"{day}-{number}.demo").write_bytes(raw)
        os.utime(path, (time.time(),) * 2)
    Syncer(account).sync(FIRST)
    for source, target in ((root, root / ".Junk"), (root / ".Junk", root)):
        if day < 28 and CHANCE.random() < 0.25 and (last := source / "new" / path.name).exists():
            last.rename(target / "cur" / f"{last.name}:2,S")
    Syncer(account).sync(FIRST)


def live_a_month(settings: config.Config) -> None:
    fill(root := Path(settings.maildir or ""))
    today, clock = time.time(), [0.0]
    with (
        mock.patch("time.time", lambda: clock[0]),
        closing(open_mailbox(settings)) as mailbox,
        Model(settings.db) as model,
        closing(journal.Journal(journal.path_for(model.location, mailbox.name))) as memory,
    ):
        for day in range(30):
            clock[0] = today - (29 - day) * 86400 - 60
            account = Account(settings, mailbox, memory, model, lambda *_: model.refit_if_due())
            Syncer(account).sync(FIRST)
            live_a_day(root, day, account)


with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack, suppress(KeyboardInterrupt):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    path = Path(scratch, "config.toml")
    path.write_text('db = "model.db"\n[[accounts]]\nname = "sample"\nmaildir = "Maildir"\n')
    os.environ.pop("SPAMNB_DB", None)
    live_a_month(config.load(str(path), "sample"))
    for command in ("watch", "web"):
        arguments = [sys.executable, "-m", "spamnb", "--config", path, command]
        process = stack.enter_context(
            subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(process.terminate)
    address = process.stdout.readline().strip()
    print(
        f"{address}\nThe mail is synthetic, and is thrown away when you press Ctrl-C.", flush=True
    )
    if "--no-browser" not in sys.argv:
        webbrowser.open(address)
    process.wait()
