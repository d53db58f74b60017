"""Judge notices with a model that was taught none, as that of an owner who keeps only letters.

usage: notices.py INDEX PATTERN [INDEX PATTERN]...

Each PATTERN names, by path, the notices among the good mail of its corpus. The model learns the
rest of the first half. It then judges every notice, and the second half's spam. TUNING="WEAR=3"
tries other constants.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import live
from common import tune

tune(os.environ.get("TUNING", ""))  # before any module reads a constant

from spamnb.config import Scoring
from spamnb.evaluation.replay import scratch_model
from spamnb.model.admin.estimate import estimate
from spamnb.model.learn.lessons import lesson_of
from spamnb.reading.document import read
from spamnb.reading.message import unwrap


def main(index, pattern):
    mail = [(kind, *read([unwrap(raw)])) for kind, raw in live.read(Path(index), pattern)]
    first, second = mail[: len(mail) // 2], mail[len(mail) // 2 :]
    model = scratch_model(Scoring())
    model.teach_in_bulk(lesson_of(document, kind) for kind, document in first if kind != "notice")
    model.refit_if_due()
    print(f"{index}: it expects {estimate(model).in_words()}")
    for wanted, tested in (("notice", mail), ("spam", second)):
        judged = model.judge([document for kind, document in tested if kind == wanted])
        verdicts = Counter(judgement.verdict for judgement in judged)
        print(f"  {wanted}: {verdicts['spam'] / len(judged):.1%} junked, {dict(verdicts)}")


if __name__ == "__main__":
    arguments = sys.argv[1:] or sys.exit(__doc__)
    for pair in zip(arguments[::2], arguments[1::2], strict=True):
        main(*pair)
