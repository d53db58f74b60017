"""Fuzz one reader with the inputs of grammar.py, under caps on time and memory.

usage: fuzz.py READER SECONDS [FIRST_SEED]    READER is mail, html, pdf, mbox, table or spamd

It names the seed of each input that raises, takes over a second or needs over 250 MB.
`grammar.case(READER, SEED)` makes that input again.
"""

import itertools
import os
import resource
import signal
import sys
import time
import traceback

import grammar

MOST_SECONDS, MOST_MEGABYTES, SEEDS_A_CHILD = 1, 250, 2000


def try_seeds(reader, seeds, deadline, progress):
    """In a child, which a crash or the timer may kill."""
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
        os.pwrite(progress, b"%20d" % seed, 0)
        data = grammar.case(reader, seed)
        signal.setitimer(signal.ITIMER_PROF, 5 * MOST_SECONDS)
        started = time.process_time()
        try:
            grammar.try_case(reader, data)
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            print(f"{reader} {seed}: {error!r:.100} in {where.filename}:{where.lineno}")
        signal.setitimer(signal.ITIMER_PROF, 0)
        if (seconds := time.process_time() - started) > MOST_SECONDS:
            print(f"{reader} {seed}: {seconds:.1f} s for {len(data)} bytes")
        if (peak := resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10) > MOST_MEGABYTES:
            print(f"{reader} {seed}: {peak} MB")
            return


def main(reader, seconds, first="0"):
    sys.stdout.reconfigure(line_buffering=True)
    seed, deadline, progress = (
        int(first),
        time.monotonic() + float(seconds),
        os.memfd_create("seed"),
    )
    while time.monotonic() < deadline:
        if not os.fork():
            try_seeds(reader, range(seed, seed + SEEDS_A_CHILD), deadline, progress)
            os._exit(0)
        status = os.wait()[1]
        seed = int(os.pread(progress, 20, 0)) + 1
        if status:
            print(f"{reader} {seed - 1}: killed ({os.waitstatus_to_exitcode(status)})")
    print(f"{reader}: tried {seed - int(first)} inputs")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
