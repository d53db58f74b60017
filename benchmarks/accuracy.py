"""Measure the default model on every corpus in a folder.

usage: accuracy.py FOLDER [PART...]

A subfolder with an `index` is replayed as a stream; one with `index.train` and `index.test` is a
split. The parts are: stream, flipped, mistakes, padded, imbalance, order, corrections, split.
FLIP_SEEDS="1 2 3" flips labels with more seeds than the first, and TUNING="WEAR=3 STEP=1" tries
other constants.
"""

import os
import random
import re
import sys
from collections import Counter
from functools import cache
from multiprocessing import Pool
from pathlib import Path
from statistics import geometric_mean

from common import tune

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
tune(os.environ.get("TUNING", ""))  # before any module reads a constant

from spamnb.config import Scoring
from spamnb.evaluation import metrics, replay
from spamnb.model.learn.lessons import lesson_of
from spamnb.reading.document import tokens_of
from spamnb.sources import bulk, files, index

SCARCE_HAM = 200
FLIP_SEEDS = [int(seed) for seed in os.environ.get("FLIP_SEEDS", "1").split()]
FLIPPED, SEEDS, PADDING_WORDS, IMBALANCE, TESTED_SPAM = 0.03, (1, 2, 3), 200, 20, 200


@cache
def examples(path):
    items = list(index.read(str(path), as_text=False))
    pairs = zip(items, bulk.documents(items), strict=True)
    return [replay.Example(item, item.label, document) for item, document in pairs]


def distinct(mail):
    return list({example.document.identity: example for example in mail}.values())


def outcomes(tested, judgements):
    return metrics.outcomes([example.label for example in tested], judgements)


def streamed(taught, **options):
    return replay.stream(replay.scratch_model(Scoring()), taught, **options)


def halves(folder):
    """Return a model that has learned the first half of a stream, and both halves."""
    mail, model = examples(folder / "index"), replay.scratch_model(Scoring())
    first, second = mail[: len(mail) // 2], mail[len(mail) // 2 :]
    return model, first, second, replay.split(model, first, second)


def stream(folder):
    return outcomes(mail := examples(folder / "index"), streamed(mail))


def mistakes(folder):
    return outcomes(mail := examples(folder / "index"), streamed(mail, mistakes_only=True))


def flipped(folder):
    mail, errors = examples(folder / "index"), []
    for chance in map(random.Random, FLIP_SEEDS):
        wrong = {"ham": "spam", "spam": "ham"}
        taught = [
            e._replace(label=wrong[e.label]) if chance.random() < FLIPPED else e for e in mail
        ]
        errors.append(metrics.summarise(outcomes(mail, streamed(taught)))["one_minus_roca_percent"])
    return errors


def padded(folder):
    """Pad with words drawn as often as ham uses them, and with the words most typical of ham."""
    model, first, second, unpadded = halves(folder)
    used = {"ham": Counter(), "spam": Counter()}
    for item, label, _ in first:
        body = b" ".join(words for prefix, words in tokens_of(files.load(item)) if not prefix)
        used[label].update(sorted(set(re.findall(rb"\b[a-z]{3,}\b", body))))
    ham, chance = used["ham"], random.Random(0)
    typical = sorted(ham, key=lambda word: -ham[word] / (used["spam"][word] + 1))[:PADDING_WORDS]

    def drawn():
        return list(dict.fromkeys(chance.choices(list(ham), list(ham.values()), k=2000)))

    spam, found = [files.load(e.item).content for e in second if e.label == "spam"], Counter()
    for raw in spam:
        for kind, words in (("drawn", drawn()[:PADDING_WORDS]), ("typical", typical)):
            verdict = model.judge_one(b"%b\n%b\n" % (raw, b" ".join(words))).verdict
            found[f"{kind}: {verdict}"] += 1
    found.update(f"{e.label}: {j.verdict}" for e, j in zip(second, unpadded, strict=True))
    return dict(sorted(found.items()))


def imbalance(folder):
    """Learn at 20:1 either way, and test on half of the ham and some unlearned spam.

    The scarce ham are 200, so a corpus with under 4,000 spam borrows the rest from the others.
    """
    streams = [path for path in sorted(folder.parent.glob("*/index")) if path.parent != folder]
    own, found = distinct(examples(folder / "index")), Counter()
    known = {e.document.identity for e in own}  # some mail is in two corpora, and may be tested
    others = (e for path in streams for e in examples(path))
    spare = [e for e in others if e.label == "spam" and e.document.identity not in known]
    for chance in map(random.Random, SEEDS):
        chance.shuffle(own)
        chance.shuffle(spare)
        ham, spam = ([e for e in own if e.label == label] for label in ("ham", "spam"))
        tested, spam = spam[:TESTED_SPAM], spam[TESTED_SPAM:]
        half, all_spam = len(ham) // 2, distinct(spam + spare)[: IMBALANCE * SCARCE_HAM]
        found.update(ham=len(ham) - half, spam=len(tested))
        for name, few, many in (
            ("spam-heavy", ham[:SCARCE_HAM], all_spam),
            ("ham-heavy", spam[: half // IMBALANCE], ham[:half]),
        ):
            model = replay.scratch_model(Scoring())
            judged = replay.split(model, few + many, ham[half:] + tested)
            # A model that is not ready loses nothing, which would prove nothing.
            if model.summary().missing() or len(many) < IMBALANCE * len(few):
                found[f"too little mail, {name}"] += 1
                continue
            junked = [judgement.verdict == "spam" for judgement in judged]
            found[f"lost, {name}"] += sum(junked[: -len(tested)])
            found[f"caught, {name}"] += sum(junked[-len(tested) :])
    return found


def order(folder):
    """Teach the first half one message at a time, in three orders, and test on the second."""
    mail, found = examples(folder / "index"), Counter()
    first, second = mail[: len(mail) // 2], mail[len(mail) // 2 :]
    for name, last in (("mixed", None), ("spam last", "spam"), ("ham last", "ham")):
        model = replay.scratch_model(Scoring())
        for _, label, document in sorted(first, key=lambda e: e.label == last):
            model.teach([lesson_of(document, label)._replace(firm=True)])
            model.refit_if_due()
        for outcome in outcomes(second, model.judge([e.document for e in second])):
            if outcome.verdict == "spam":
                found[f"{name}: {'caught' if outcome.label == 'spam' else 'lost'}"] += 1
    return Counter(example.label for example in second) + found


def corrections(folder):
    """Correct each mistake, then score copies with a tenth of their words changed."""
    model, first, second, _ = halves(folder)
    word, chance, found = re.compile(rb"(?<=\s)[A-Za-z]{2,}\b"), random.Random(0), Counter()
    others = [
        w
        for e in first[:500]
        for w in word.findall(files.load(e.item).content.partition(b"\n\n")[2])
    ]
    for item, label, document in second:
        if model.judge([document])[0].verdict != label:
            model.teach([lesson_of(document, label)._replace(firm=True)])
            found.update(corrected=1, took=model.judge([document])[0].verdict == label)
            head, gap, body = files.load(item).content.partition(b"\n\n")
            for _ in range(10):
                copy = word.sub(
                    lambda w: chance.choice(others) if chance.random() < 0.1 else w[0], body
                )
                verdict = model.judge_one(head + gap + copy).verdict
                found.update(copies=1, followed=verdict == label)
    return found


def split(folder):
    training, testing = examples(folder / "index.train"), examples(folder / "index.test")
    judged = replay.split(replay.scratch_model(Scoring()), training, testing)
    return {"accuracy": round(metrics.summarise(outcomes(testing, judged))["accuracy"], 4)}


def show_streams(names, runs):
    errors = []
    for name, run in zip(names, runs, strict=True):
        errors.append(metrics.summarise(run)["one_minus_roca_percent"])
        late = metrics.summarise(run[len(run) // 2 :])
        print(f"  {name:14} 1-ROCA% {errors[-1]:.3f}; second half ECE {late['ece']:.4f}")
    print(f"  geometric mean 1-ROCA% {geometric_mean(errors):.4f}")
    for title, share in (("second halves", 0.5), ("whole streams", 0)):
        pooled = metrics.summarise([o for run in runs for o in run[int(share * len(run)) :]])
        print(
            f"  {title}: ham lost {pooled['ham_lost']:.3%},"
            f" spam caught {pooled['spam_caught']:.1%}, {pooled['confusion']}"
        )


def show_flipped(names, errors):
    for seed, row in zip(FLIP_SEEDS, zip(*errors, strict=True), strict=True):
        each = ", ".join(f"{name} {error:.3f}" for name, error in zip(names, row, strict=True))
        print(f"  seed {seed}: geometric mean {geometric_mean(row):.4f} ({each})")


def show_counts(names, rows):
    for name, row in zip(names, rows, strict=True):
        print(f"  {name:14} {dict(row)}")
    if len(rows) > 1:
        print(f"  {'pooled':14} {dict(sum(map(Counter, rows), Counter()))}")


PARTS = {
    stream: show_streams,
    flipped: show_flipped,
    mistakes: show_streams,
    **dict.fromkeys([padded, imbalance, order, corrections, split], show_counts),
}

if __name__ == "__main__":
    root, *wanted = sys.argv[1:] or sys.exit(__doc__)
    with Pool() as pool:
        for part, show in PARTS.items():
            indexes = Path(root).glob("*/index.train" if part is split else "*/index")
            folders = sorted(path.parent for path in indexes)
            if part is not split:
                folders = [folder for folder in folders if not (folder / "index.train").exists()]
            if folders and (part.__name__ in wanted or not wanted):
                print(part.__name__)
                show([folder.name for folder in folders], pool.map(part, folders, 1))
                sys.stdout.flush()
