"""Reproduce the textbook Bernoulli result on MNIST: pixel >= 128, alpha = 1.

usage: mnist.py FOLDER    which holds the four IDX files
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from spamnb import BernoulliNB
from spamnb.evaluation import metrics


def load(folder, part):
    def read(kind, header):
        [path] = Path(folder).glob(f"{part}-{kind}*")
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    return read("images", 16).reshape(-1, 784) >= 128, read("labels", 8).astype(str)


[folder] = sys.argv[1:] or sys.exit(__doc__)
model, (images, labels) = BernoulliNB(alpha=1).fit(*load(folder, "train")), load(folder, "t10k")
rows = zip(labels, model.predict(images), model.predict_proba(images).max(axis=1), strict=True)
found = metrics.summarise(
    [metrics.Outcome(str(y), str(best), str(best), p, 0) for y, best, p in rows]
)
wrong = [(n, a, b) for a, row in found["confusion"].items() for b, n in row.items() if a != b]
print(
    "accuracy {:.4f}, interval {:.3f} to {:.3f}".format(
        found["accuracy"], *found["accuracy_interval"]
    )
)
print("top confusions:", ", ".join(f"{a}→{b} {n}" for n, a, b in sorted(wrong, reverse=True)[:4]))
print(f"mean confidence {found['confidence']:.3f}")
