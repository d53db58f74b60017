"""The ways in which the bare margin recipe fails in real use, each mended."""

import random

import numpy as np
import pytest
from helpers import documents, teach
from overlapping import WORDS, mails, share, surprising, trained
from synthetic import message

from spamnb import Classifier, SpamnbError, tuning
from spamnb.bayes import calibration, softmax
from spamnb.model.learn import fitting, weights
from spamnb.model.learn.lessons import lesson_of
from spamnb.model.model import Model
from spamnb.model.table import Table
from spamnb.review.explaining import reasons
from spamnb.senders import signs
from spamnb.senders.signs import Sign


@pytest.mark.parametrize("order", [("ham", "spam"), ("spam", "ham")])
def test_one_label_after_the_other_serves_as_well_as_mixed(order):
    model, ham, spam = Model(":memory:"), mails("ham", 500, 5000), mails("spam", 500, 5000)
    for label in order:
        for raw in mails(label, 200 if label == "ham" else 100):
            teach(model, label, [raw], firm=True)
            model.refit_if_due()
    assert share(model, ham, "spam") <= 0.002
    assert share(model, spam, "spam") >= share(trained(200, 100), spam, "spam") - 0.05 > 0.5


@pytest.mark.parametrize(("ham", "spam"), [(200, 4000), (1000, 50)])
def test_imbalance_loses_no_ham(ham, spam):
    model = trained(ham, spam)
    assert share(model, mails("ham", 1000, 5000), "spam") <= 0.002
    assert share(model, mails("spam", 200, 5000), "spam") > 0.3


def test_the_mix_that_was_taught_does_not_move_the_cutoff():
    assumed = [trained(200, spam).summary().base_rate["spam"] for spam in (20, 1000)]
    assert assumed == pytest.approx([tuning.ASSUMED_SPAM_SHARE] * 2)


def test_nothing_is_junked_before_enough_is_learned():
    assert share(trained(79, 200), mails("spam", 50, 5000), "unsure") == 1
    assert share(trained(400, 9), mails("spam", 50, 5000), "unsure") == 1


@pytest.mark.parametrize(("looks", "label"), [("ham", "spam"), ("spam", "ham")])
@pytest.mark.parametrize("is_known", [False, True])
def test_a_correction_takes_for_near_copies_and_survives_a_refit(looks, label, is_known):
    model, chance, [raw] = trained(length=150), random.Random(0), mails(looks, 1, 5000, 150)
    if is_known:
        teach(model, label, [raw])
    assert share(model, [raw], label) == 0
    teach(model, label, [raw], firm=True)
    copies = [
        b" ".join(
            chance.choice(WORDS).encode() if n > 1 and chance.random() < 0.1 else word
            for n, word in enumerate(raw.split(b" "))
        )
        for _ in range(100)
    ]
    for _ in range(2):
        assert share(model, [raw], label) == 1 and share(model, copies, label) >= 0.95
        model.refit()


@pytest.mark.parametrize("kind", ["blank", "contradictory"])
def test_corrections_that_cannot_take_spoil_no_other_verdict(kind):
    model, ham, spam = trained(), mails("ham", 300, 5000), mails("spam", 300, 5000)
    caught, [raw] = share(model, spam, "spam"), mails("ham", 1, 9000)
    corrections = {
        "blank": [("spam", b"\n\n")],
        # The same words, in messages that differ only in their spacing.
        "contradictory": [("spam", raw), ("ham", raw.replace(b" ", b"  "))],
    }[kind]
    for _ in range(5):
        for label, content in corrections:
            teach(model, label, [content], firm=True)
        assert share(model, ham, "ham") > 0.95 and share(model, ham, "spam") == 0
        assert share(model, spam, "spam") > caught - 0.05
        model.refit()
    assert sum(model.summary().messages) == 600 + len(corrections)


def test_wrong_labels_in_bulk_are_doubted():
    model = trained()
    teach(model, "spam", mails("ham", 15, 900))
    teach(model, "ham", mails("spam", 15, 900))
    model.refit()
    assert share(model, mails("ham", 15, 900), "spam") < 0.2
    assert share(model, mails("ham", 500, 5000), "ham") > 0.95


def test_one_ordinary_word_is_not_junked_and_no_known_word_is_unsure():
    model = trained()
    assert (
        share(model, [f"To: you@home.example\n\n{w}".encode() for w in WORDS[1:1000:5]], "spam")
        == 0
    )
    assert model.judge_one("").verdict == "unsure"


def test_calibration_recovers_known_odds():
    random = np.random.default_rng(0)
    scores = random.normal(size=(20_000, 3))
    chances = softmax(2 * scores + [1, 0, -1])
    labels = (random.random((20_000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    fitted = calibration.fit(scores, labels)
    bias = fitted.bias + np.log(np.bincount(labels))
    assert [fitted.slope, *(bias - bias.mean())] == pytest.approx([2, 1, 0, -1], abs=0.1)


@pytest.mark.parametrize("model", ["margin", "multinomial", "bernoulli"])
def test_shares_add_up_to_the_score(db, model):
    with Classifier(db, model=model) as classifier:
        raw = message("spam", 500) + message("ham", 500)
        shares = [share for _, share in classifier.explain(raw)]
        assert sum(shares) == pytest.approx(classifier.classify(raw).score, abs=1e-9)
        assert shares[0] > 0 > shares[-1]


def test_the_cutoff_and_the_prior_set_the_caution(db):
    raw = message("spam", 500)
    usual = Classifier(db).classify(raw)
    assert usual.verdict == "spam"
    assert Classifier(db, spam_cutoff=(1 + usual.probability) / 2).classify(raw).verdict == "unsure"
    rare = Classifier(db, prior=0.001).classify(raw)
    assert rare.probability < usual.probability and rare.score == usual.score


def test_the_margin_alpha_changes_only_through_a_refit(db):
    with pytest.raises(SpamnbError, match="refit --alpha"):
        Classifier(db, alpha=2).classify(message("ham", 0))


def test_padding_with_good_words_does_not_make_spam_ham():
    model = trained(length=150)
    good = " ".join(word for rank, word in enumerate(WORDS) if rank % 20 in (0, 2))[:1200].encode()
    padded = [raw + b" " + good for raw in mails("spam", 100, 5000, 150)]
    judgements = model.judge(documents(padded))
    assert np.mean([j.probability < 0.3 for j in judgements]) > 0.5  # the score alone is fooled
    assert np.mean([j.verdict == "ham" for j in judgements]) <= 0.15
    assert share(model, mails("ham", 200, 5000, 150), "ham") > 0.9


def held_as_padded(model):
    good = " ".join(word for rank, word in enumerate(WORDS) if rank % 20 in (0, 2))[:1200].encode()
    padded = (raw + b" " + good for raw in mails("spam", 20, 5000, 150))
    return next(raw for raw in padded if model.judge_one(raw).reason == "padding")


def test_padding_is_explained_by_the_words_of_spam():
    model = trained(length=150)
    judgement = model.judge_one(held_as_padded(model))
    shares = [("cheap", 0.2), ("lunch", -0.1)]
    assert "for spam include “cheap”" in reasons(judgement, shares).wording


def test_a_correction_lifts_the_doubt_of_padding():
    model = trained(length=150)
    held = held_as_padded(model)
    teach(model, "ham", [held], firm=True)
    assert model.judge_one(held).verdict == "ham"
    model.refit()
    assert model.judge_one(held).verdict == "ham"


@pytest.mark.parametrize(
    ("shown", "is_held"),
    [
        ([Sign.FAMILIAR], False),
        ([Sign.OWN_LINKS], False),
        ([Sign.MANY_LINKS, Sign.MANY_IMAGES], True),
        ([Sign.MANY_LINKS], True),
        ([], True),
    ],
)
def test_neither_familiar_mail_nor_a_notice_is_held_or_corrected_as_padded(shown, is_held):
    model = trained(length=150)
    [document] = documents([held_as_padded(model)])
    table = Table.load(model.store, document.bag.keys)
    entry = lesson_of(document, "ham")._replace(signs=signs.pack(shown)).entry(0)
    assert weights.is_misjudged(table, entry, document.bag) == is_held


@pytest.mark.parametrize(("looks", "label"), [("ham", "spam"), ("spam", "ham")])
def test_a_run_of_surprising_lessons_brings_on_a_refit_and_ordinary_ones_do_not(looks, label):
    model = trained(400, 400)
    teach(model, "ham", mails("ham", 5, 5000))
    teach(model, "spam", mails("spam", 5, 5000))
    assert not model.summary().refit_is_due()
    teach(model, label, surprising(looks, label))
    assert max(model.summary().changes) < tuning.REFIT_SHARE * 400
    assert model.refit_if_due() and not model.summary().refit_is_due()


def test_a_large_model_leaves_a_tilt_to_upkeep():
    model = trained(600, 600)
    teach(model, "spam", surprising("ham", "spam"))
    assert not model.refit_if_due()
    assert model.refit_if_due(is_upkeep=True) and not model.summary().upkeep_is_due()


def test_surprising_lessons_given_during_a_refit_bring_on_the_next(monkeypatch):
    model = trained(400, 400)
    fit = fitting.fit

    def interrupted(*arguments):
        teach(model, "spam", surprising("ham", "spam"))
        fit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "fit", interrupted)
        model.refit()
    assert max(model.summary().changes) < tuning.REFIT_SHARE * 400
    assert model.refit_if_due() and not model.summary().refit_is_due()
