"""A small model of three labels, and probes by which to compare two of them."""

from helpers import documents, teach
from synthetic import message

LABELS = ("ham", "receipts", "spam")
PROBES = [message(label, 999) + b"unheard of words" for label in LABELS]


def fill(model, count=12):
    for number in range(count):
        for label in LABELS:
            teach(model, label, [message(label, number)])


def scores(model):
    return [judgement.chances for judgement in model.judge(documents(PROBES))]
