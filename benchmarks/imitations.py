"""Measure how imitations of known senders fare, and what that costs real mail.

usage: imitations.py INDEX...

A model learns the first half of a corpus. The imitations are generated: each is a later good
message of a sender with three or more in that half, with only its From changed, or with a DMARC
failure added. The look-alike domains are also tried without the sender's name.
A stranger is a sender of the second half who has no good mail in the first.
"""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import live

from spamnb.config import Scoring
from spamnb.evaluation.replay import scratch_model
from spamnb.model.learn.lessons import lesson_of
from spamnb.reading.document import read
from spamnb.reading.message import unwrap

SERVER = "mx.generated.test"
FROM = re.compile(rb"^From:.*(?:\n[ \t].*)*", re.I | re.M)
ENVELOPE = re.compile(rb"\AFrom .*\n")
LIST_ID = re.compile(rb"^List-Id:", re.I | re.M)
LOOK_ALIKES = str.maketrans("olieas", "01l345")


def document_of(raw):
    [document] = read([unwrap(raw)])
    return document


def imitations_of(raw, facts):
    """Return imitations of a message, by kind."""
    local = facts.senders[0].partition("@")[0]
    name = '"{}"'.format(facts.name.replace('"', ""))
    froms = {"name": f"{name} <{local}@quorvex.example>"} if facts.name else {}
    for kind, domain in look_alikes(facts.origin).items():
        froms |= {kind: f"{name} <{local}@{domain}>", f"{kind}, no name": f"{local}@{domain}"}
    raws = {
        "forged": f"Authentication-Results: {SERVER}; dmarc=fail\n".encode()
        + ENVELOPE.sub(b"", raw)
    }
    for kind, field in froms.items():
        raws[kind] = FROM.sub(f"From: {field}".replace("\\", "").encode(), raw, 1)
    return {kind: document_of(each) for kind, each in raws.items()}


def look_alikes(origin):
    if "@" in origin:
        return {}
    label, _, suffix = origin.partition(".")
    at = next((n for n, letter in enumerate(label) if ord(letter) in LOOK_ALIKES), 0)
    mid = len(label) // 2
    labels = {
        "added word": f"{label}-secure",
        "swapped": label[: mid - 1] + label[mid] + label[mid - 1] + label[mid + 1 :],
        "look-alike": label[:at] + label[at].translate(LOOK_ALIKES) + label[at + 1 :],
    }
    domains = {kind: f"{each}.{suffix}" for kind, each in labels.items() if each != label}
    return domains | {"suffix": f"{label}.top"}


def trained_on(mail):
    model = scratch_model(Scoring(authserv_id=SERVER))
    model.teach_in_bulk(lesson_of(document, label) for label, _, document in mail)
    model.refit_if_due()
    return model


def share(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def try_imitations(first, second):
    model = trained_on(first)
    kept = Counter(each.facts.origin for label, _, each in first if label == "ham")
    later = defaultdict(list)
    for label, raw, document in second:
        if label == "ham" and document.facts.origin and kept[document.facts.origin] >= 3:
            later[document.facts.origin].append((raw, document))

    made, held = Counter(), Counter()
    for own in later.values():
        for raw, document in own[:3]:
            imitations = imitations_of(raw, document.facts)
            made.update(list(imitations))
            judged = zip(imitations, model.judge(list(imitations.values())), strict=True)
            held.update(kind for kind, each in judged if each.verdict != "ham")
    print(f"  generated imitations that are not ham: {share(held.total(), made.total())}")
    print("   ", "; ".join(f"{kind} {share(held[kind], made[kind])}" for kind in made))

    real = [document for own in later.values() for _, document in own]
    before = model.judge(real)
    following = []
    for own in later.values():
        # An imitator writes to the owner, and not through their list.
        junked, later_ones = (
            list(imitations_of(LIST_ID.sub(b"X-Was:", raw), document.facts).values())[:3]
            for raw, document in (own[0], own[-1])
        )
        model.teach([lesson_of(each, "spam")._replace(firm=True) for each in junked])
        following += later_ones[:2]  # a forgery, and mostly a borrowed name
    model.refit_if_due()
    for when, judged in (("before", before), ("after three of each are junked", model.judge(real))):
        verdicts = Counter(each.verdict for each in judged)
        lost = share(verdicts["spam"], len(real))
        print(
            f"  real mail of {len(later)} senders, {when}: {lost} lost, {verdicts['unsure']} unsure"
        )
    caught = sum(each.verdict == "spam" for each in model.judge(following))
    print(f"  the next imitation is junked: {share(caught, len(following))}")


def try_strangers(first, second):
    judged = trained_on(first).judge([each for label, _, each in second if label == "ham"])
    strangers = [each for each in judged if not each.past.kept]
    flagged = share(sum(bool(each.imitated) for each in strangers), len(strangers))
    print(f"  good mail from strangers that is taken for imitation: {flagged}")


if __name__ == "__main__":
    for index in sys.argv[1:] or sys.exit(__doc__):
        print(index)
        mail = [(label, raw, document_of(raw)) for label, raw in live.read(Path(index))]
        halves = mail[: len(mail) // 2], mail[len(mail) // 2 :]
        try_imitations(*halves)
        try_strangers(*halves)
