"""The public Python names, `Classifier`, and the worked example of docs/python.md."""

import gzip
import re

import pytest
from helpers import ROOT
from samples import STUB
from synthetic import message

import spamnb
from spamnb import Classifier, SpamnbError

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_a_batch_gets_what_each_would_alone(db):
    mixed = [SPAM, "cheap pills now", HAM, "", "lunch at noon"]
    with Classifier(db) as classifier:
        alone, together = (
            list(map(classifier.classify, mixed)),
            classifier.classify_many(mixed * 90),
        )
        assert classifier.classify_many([]) == classifier.learn_many([], []) == []
    for one, other in zip(alone * 90, together, strict=True):
        assert (one.verdict, one.reason) == (other.verdict, other.reason)
        assert one.probabilities == pytest.approx(other.probabilities)


def test_a_result_still_unpacks_as_three_and_says_more(db):
    with Classifier(db) as classifier:
        verdict, probability, score = result = classifier.classify(SPAM)
        assert classifier.ready and result.ready
    assert (verdict, result.reason) == ("spam", "spam-cutoff") and score > 0
    assert result.probabilities == pytest.approx({"spam": probability, "ham": 1 - probability})


def test_a_batch_is_learned_in_order():
    with Classifier(":memory:") as classifier:
        outcomes = classifier.learn_many(
            iter([SPAM, SPAM, SPAM, HAM]), ["ham"] * 2 + ["Spam", "ham"]
        )
        assert outcomes == ["new", "known", "relabelled", "new"]
        assert not classifier.ready and classifier.classify(HAM).reason == "not-ready"


@pytest.mark.parametrize(
    ("messages", "labels", "error"),
    [
        ([SPAM, HAM], ["spam"], ValueError),
        ([SPAM, HAM], ["spam", "unsure"], SpamnbError),
        ([SPAM, None], ["spam", "ham"], TypeError),
        ([SPAM, HAM, "x"], "ham", TypeError),
        ("ab", ["spam", "ham"], TypeError),
    ],
    ids=range(5),
)
def test_a_bad_batch_teaches_nothing(messages, labels, error):
    with Classifier(":memory:") as classifier:
        with pytest.raises(error):
            classifier.learn_many(messages, labels)
        assert not classifier.forget(SPAM)


def test_the_example_of_moderating_comments_prints_what_it_says(capsys):
    section = (ROOT / "docs/python.md").read_text().partition("### Moderating comments")[2]
    code, printed = re.findall(r"```\w*\n(.*?)```", section, re.S)[:2]
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_a_label_must_be_text():
    with Classifier(":memory:") as classifier, pytest.raises(TypeError, match="not int"):
        classifier.learn("Cheap pills", 1)


def test_python_cannot_teach_a_stub(db):
    with Classifier(db) as classifier, pytest.raises(SpamnbError, match="placeholder"):
        classifier.learn(STUB, "spam")


def test_the_public_names_are_the_documented_ones():
    page = (ROOT / "docs/python.md").read_text()
    assert all(getattr(spamnb, name).__name__ in page for name in spamnb.__all__)


PLIST = b'<?xml version="1.0"?>\n<plist version="1.0"><dict/></plist>\n'
WRAPPINGS = {
    "UTF-16": lambda raw: raw.decode().replace("\n", "\r\n").encode("utf-16"),
    "emlx": lambda raw: b"%d\n%b%b" % (len(raw), raw, PLIST),
    "gzip": gzip.compress,
    "gzip of UTF-16": lambda raw: gzip.compress(raw.decode().encode("utf-16")),
    "mbox": lambda raw: b"From a@b.example Mon Mar  2 00:00:00 2026\n" + raw,
    "mbox below a blank line": lambda raw: b"\nFrom a@b.example Mon Mar  2 00:00:00 2026\n" + raw,
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_message_is_the_same_however_it_is_wrapped(db, wrapping):
    wrapped = WRAPPINGS[wrapping](SPAM)
    with Classifier(db) as classifier:
        assert classifier.classify(wrapped) == classifier.classify(SPAM)
        assert classifier.classify_many([wrapped]) == [classifier.classify(SPAM)]
        assert classifier.explain(wrapped) == classifier.explain(SPAM)
        assert [classifier.learn(raw, "spam") for raw in (wrapped, SPAM)] == ["new", "known"]
        assert classifier.forget(wrapped)
        with pytest.raises(SpamnbError, match="placeholder"):
            classifier.learn(WRAPPINGS[wrapping](STUB), "ham")


TOPICS = {
    "the engine and the brakes": "cars",
    "a new engine oil": "cars",
    "the orbit of the moon": "space",
    "the goalkeeper saved it": "sport",
}


def test_it_lists_its_labels_and_explains_any_of_them():
    with Classifier(":memory:") as classifier:
        assert classifier.labels == {}
        classifier.learn_many(TOPICS, TOPICS.values())
        assert classifier.labels == {"cars": 2, "space": 1, "sport": 1}
        text = "engine oil in orbit"
        assert classifier.explain(text, "Cars") == classifier.explain(text)
        shares = dict(classifier.explain(text, "space"))
        assert shares["orbit"] > 0 > shares["engine"]
        assert sum(shares.values()) == pytest.approx(-classifier.classify(text).score)
        with pytest.raises(SpamnbError, match="one of: cars, space, sport"):
            classifier.explain(text, "car")


def test_a_caller_can_ask_for_unsure_below_a_probability():
    with Classifier("topics.db") as plain, Classifier("topics.db", unsure_below=0.6) as wary:
        plain.learn_many(TOPICS, TOPICS.values())
        vague, clear = wary.classify_many(["the", "a new engine oil and brakes"])
        assert (vague.verdict, vague.reason, clear.verdict) == ("unsure", "unlikely", "cars")
        assert plain.classify("the").verdict in TOPICS.values()
        assert plain.classify("the").probabilities == vague.probabilities


def test_labels_are_limited_and_a_refusal_changes_nothing(monkeypatch):
    monkeypatch.setattr("spamnb.model.model.MOST_LABELS", 3)
    with Classifier(":memory:") as classifier:
        classifier.learn_many(TOPICS, TOPICS.values())
        with pytest.raises(SpamnbError, match="at most 3 labels"):
            classifier.learn_many(["wheels", "bread"], ["cars", "food"])
        classifier.learn("pills", "spam")
        assert classifier.labels == {"cars": 2, "spam": 1, "space": 1, "sport": 1}
