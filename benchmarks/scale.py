"""Compare a model with one ten times its size, and measure memory on very large input.

usage: scale.py CORPUS    a folder with an `index`. Needs 4 GB of scratch space.
"""

import base64
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common import SPAMNB, corpus, maildir, peak_memory, variations

from spamnb import Classifier

SAMPLE, MBOX_BYTES, ATTACHMENT_BYTES = 300, 2 << 30, 50 << 20


def train(work, messages):
    folders = [maildir(work / k, (m for j, m in messages if j == k)) for k in ("ham", "spam")]
    command = (
        SPAMNB,
        "--db",
        work / "model.db",
        "train",
        "--ham",
        folders[0],
        "--spam",
        folders[1],
    )
    seconds, peak = peak_memory(*command)
    size = (work / "model.db").stat().st_size / 1e6
    print(f"train {len(messages)}: {seconds:.1f} s, {peak:.0f} MB of memory, {size:.0f} MB on disk")
    return Classifier(work / "model.db")


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - start)


def main(messages, work):
    more = list(variations(messages, 11 * len(messages)))
    models = train(work / "1", messages), train(work / "10", more[: 10 * len(messages)])
    unseen = more[10 * len(messages) :: len(messages) // SAMPLE]
    for name, measure in (
        ("score", lambda model, label, raw: timed(model.classify, raw)),
        ("learn", lambda model, label, raw: timed(model.learn, raw, label)),
    ):
        times = [[measure(model, *message) for model in models] for message in unseen]
        small, large = map(median, zip(*times, strict=True))
        print(f"{name} one message: {small:.2f} ms, then {large:.2f} ms; ratio {large / small:.2f}")

    with open(work / "big.eml", "wb") as file:
        file.write(
            b"Subject: big\nContent-Type: application/zip\nContent-Transfer-Encoding: base64\n\n"
        )
        file.write(base64.encodebytes(os.urandom(ATTACHMENT_BYTES)))
    command = (SPAMNB, "--db", work / "1/model.db", "filter", "--on-error=defer")
    print(
        "filter a 50 MB attachment: {:.1f} s, {:.0f} MB".format(
            *peak_memory(*command, stdin=work / "big.eml")
        )
    )

    with open(work / "mbox", "wb") as file:
        for count, (_, raw) in enumerate(variations(messages, sys.maxsize), 1):  # noqa: B007
            file.write(
                b"From - Mon Mar  2 10:00:00 2026\n%b\n" % raw.replace(b"\nFrom ", b"\n>From ")
            )
            if file.tell() > MBOX_BYTES:
                break
    command = (SPAMNB, "--db", work / "1/model.db", "train", "--ham", work / "mbox")
    print(
        "train a 2 GB mbox of {} messages: {:.0f} s, {:.0f} MB".format(
            count, *peak_memory(*command)
        )
    )


if __name__ == "__main__":
    [folder] = sys.argv[1:] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(corpus(folder), Path(scratch))
