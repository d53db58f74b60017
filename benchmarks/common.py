"""What the benchmarks share."""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

SPAMNB = str(Path(sys.executable).with_name("spamnb"))
os.environ["SPAMNB_CONFIG"] = os.devnull
for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):  # as an installed copy runs
    os.environ.pop(name, None)


def tune(assignments):
    """Change constants of spamnb/tuning.py in this process, as in "WEAR=3 STEP=1"."""
    from spamnb import tuning

    for name, _, value in (each.partition("=") for each in assignments.split()):
        if not hasattr(tuning, name):
            sys.exit(f"tuning.py has no {name}")
        setattr(tuning, name, json.loads(value))


def corpus(folder):
    """Return (label, message) pairs from a folder's `index`."""
    lines = (Path(folder) / "index").read_text().splitlines()
    return [(label, (Path(folder) / path).read_bytes()) for label, path in map(str.split, lines)]


def variations(messages, count):
    """Yield distinct messages. Each lap after the first respells a twentieth of the long words,
    so that the vocabulary grows as it would with more mail."""
    chance = random.Random(0)
    for number, (label, raw) in zip(range(count), itertools.cycle(messages)):
        if lap := number // len(messages):
            head, _, body = raw.partition(b"\n\n")
            suffix = bytes([97 + lap % 26, 97 + lap // 26 % 26])
            body = re.sub(
                rb"(?<= )[a-z]{5,}(?= )",
                lambda word, suffix=suffix: word[0] + suffix * (chance.random() < 0.05),
                body,
            )
            raw = b"%b\n\n%b\n%d\n" % (head, body, number)
        yield label, raw


def maildir(path, messages=(), part="cur"):
    for name in ("cur", "new", "tmp"):
        (path / name).mkdir(parents=True, exist_ok=True)
    for number, raw in enumerate(messages):
        (path / part / (f"{number:07}.bench" + ":2,S" * (part == "cur"))).write_bytes(raw)
    return path


def trained(work, messages):
    """Lay out ham and spam Maildirs, train on them, and return the model."""
    for label in ("ham", "spam"):
        maildir(work / label, (raw for each, raw in messages if each == label))
    run(SPAMNB, "--db", work / "model.db", "train", "--ham", work / "ham", "--spam", work / "spam")
    return work / "model.db"


def run(*command, stdin=os.devnull, allowed=(0,)):
    """Return a whole process's wall time in seconds."""
    with open(stdin, "rb") as source:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.DEVNULL)
        process.wait()
        elapsed = time.perf_counter() - start
    if process.returncode not in allowed:
        sys.exit(f"{command} exited with {process.returncode}")
    return elapsed


@contextmanager
def running(*command, log):
    with open(log, "wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def wait_for(condition, seconds=600, pause=0.01):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("timed out")
        time.sleep(pause)


def memory(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def tree_memory(pid):
    """Return the megabytes of a process and its children. Pages that they share count once."""
    try:
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for each in lists for child in each.read_text().split()]
        maps = [Path(f"/proc/{p}/smaps_rollup").read_text() for p in [pid, *children]]
    except OSError:
        return 0
    return sum(map(int, re.findall(r"^Pss:\s+(\d+)", "".join(maps), re.M))) / 1024


def peak_memory(*command, stdin=os.devnull):
    """Return wall seconds, and the peak of `tree_memory`, sampled 20 times a second."""
    with open(stdin, "rb") as source:
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.DEVNULL)
    start, peak = time.perf_counter(), 0
    while process.poll() is None:
        peak = max(peak, tree_memory(process.pid))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - start, peak
