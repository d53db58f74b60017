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
from email.utils import formatdate
from pathlib import Path
from unittest import mock

from synthetic import message

from spamnb import config
from spamnb.daemon.account import Account
from spamnb.daemon.sync import FIRST, Syncer
from spamnb.journal import journal
from spamnb.mailbox.accounts import open_mailbox
from spamnb.model.model import Model

CHANCE = random.Random(1)
FLORIST = "Bloom & Stem <hello@flowers.example>"
# Today's good mail from strangers, in words that this owner has so far had only from spammers.
WANTED = [
    (
        "The landlord <flat4@post.example>",
        "Your deposit: please send your bank details",
        "Dear tenant, the flat was spotless. Send your bank details today, and I will transfer\n"
        "the money to your account. Urgent only because my offer to the new people expires soon.",
    ),
    (
        "Town Library <accounts@council.example>",
        "Confirm your new password",
        "Click here to confirm your password and verify your account.\n"
        "The link expires today. Your loan is free of charge.",
    ),
    *(
        (
            FLORIST,
            subject,
            "Claim your free reward now: an exclusive offer, for a limited time only.",
        )
        for subject in (
            "Your loyalty reward is ready",
            "Your free delivery expires today",
            "An exclusive offer on tulips",
        )
    ),
    (
        "Allotment Society <raffle@allotments.example>",
        "You have won the raffle",
        "The garden committee drew your ticket at the meeting. Claim your prize on Monday.",
    ),
    (
        "The Surgery <desk@surgery.example>",
        "Your prescription is ready",
        "Your prescription is approved. Let me know when you can fetch the pills this week.",
    ),
]


def letter(number: int, sender: str, subject: str, body: str) -> bytes:
    head = f"From: {sender}\nTo: you@home.example\nSubject: {subject}\nDate: {formatdate()}\n"
    return f"{head}Message-ID: <{number}@demo.example>\n\n{body}\n".encode()


def fill(root: Path) -> None:
    for label, folder, count in (
        ("ham", root, 240),
        ("spam", root / ".Junk", 80),
        ("receipts", root / ".Receipts", 5),
    ):
        for part in ("cur", "new", "tmp"):
            (folder / part).mkdir(parents=True)
        for number in range(count):
            (folder / "cur" / f"{number}.demo:2,S").write_bytes(message(label, number))


def live_a_day(root: Path, day: int, account: Account) -> None:
    """Deliver a day's mail. The owner files each receipt, and junks any spam that is left."""
    numbers = iter(range(1000 + 100 * day, 1100 + 100 * day))
    kinds = CHANCE.choices(["ham", "ham", "spam"], k=CHANCE.randint(8, 24)) + ["receipts"] * (
        day % 2
    )
    mail = [(kind, message(kind, next(numbers))) for kind in kinds]
    if day == 29:
        mail += [("wanted", letter(next(numbers), *each)) for each in WANTED]
    elif day % 9 == 4:  # spam that is dressed as good mail, and gets through
        _, _, rest = message("ham", next(numbers)).partition(b"\n")
        mail.append(("disguised", b"From: promo@mailer%d.test\n%b" % (day, rest)))
    for number, (kind, raw) in enumerate(mail):
        (path := root / "new" / f"{day}-{number}.{kind}").write_bytes(raw)
        os.utime(path, (time.time(),) * 2)
    Syncer(account).sync(FIRST)
    for kind, folder in (("receipts", ".Receipts"), ("disguised", ".Junk")):
        for path in (root / "new").glob(f"*.{kind}"):
            path.rename(root / folder / "cur" / f"{path.name}:2,S")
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
