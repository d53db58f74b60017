"""Run the real daemon on a scratch Maildir: it learns, sorts the sample, and takes a correction."""

import mailbox
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from synthetic import message

SAMPLE = Path(__file__).with_name("sample")


def show(daemon: subprocess.Popen, until: str, times: int = 1) -> None:
    for line in daemon.stderr:
        print("  spamnb:", line.split(" ", 2)[-1], end="", flush=True)
        if not (times := times - (until in line)):
            return
    sys.exit(f"the daemon never said {until!r}")


def fill(root: Path) -> mailbox.Maildir:
    inbox = mailbox.Maildir(root)
    inbox.add_folder("Junk")
    for label, folder, count in (("ham", root, 240), ("spam", root / ".Junk", 80)):
        for number in range(count):
            (folder / "cur" / f"{number}.demo:2,S").write_bytes(message(label, number))
    return inbox


def play(root: Path, inbox: mailbox.Maildir, daemon: subprocess.Popen) -> None:
    show(daemon, until="watching")
    files = sorted(SAMPLE.glob("*/*.eml"))
    print(f"\n{len(files)} new messages arrive:")
    keys = {inbox.add(file.read_bytes()): file for file in files}
    show(daemon, until="moved", times=sum(file.parent.name == "spam" for file in files))
    print()
    for key, file in keys.items():
        folder = "INBOX" if (root / "new" / key).exists() else "Junk"
        print(f"  {folder:6} {file.relative_to(SAMPLE)}")
        if (folder == "Junk") != (file.parent.name == "spam"):
            sys.exit("that one is in the wrong folder")
    print("\nYou drag one back out of Junk:")
    rescued = min((root / ".Junk/new").iterdir())
    rescued.rename(root / "cur" / f"{rescued.name}:2,S")
    show(daemon, until="learned")


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch, "Maildir")
    inbox = fill(root)
    print("A scratch Maildir holds synthetic mail. Starting: spamnb watch Maildir")
    options = ["--db", f"{scratch}/model.db", "--config", os.devnull]
    command = [sys.executable, "-m", "spamnb", *options, "watch", root]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        alarm = threading.Timer(60, daemon.terminate)
        alarm.start()
        try:
            play(root, inbox, daemon)
        finally:
            alarm.cancel()
            daemon.terminate()
print("\nFor your own mail: spamnb watch ~/Maildir")
