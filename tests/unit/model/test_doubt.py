"""A label is evidence: a weak one can be set aside, and a person's single lesson never is."""

import random

import numpy as np
import pytest
from helpers import documents, teach
from overlapping import mails, share
from samples import OLD_SPAM
from synthetic import message

from spamnb.bayes import calibration
from spamnb.config import Scoring
from spamnb.labels import FOLDER
from spamnb.model.admin.check import check
from spamnb.model.admin.exchange import scratch_copy
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.store import Commit


def doubted(model):
    return {entry.identity for entry in model.all_entries() if entry.doubted}


@pytest.fixture
def untidy(location):
    with Model(location) as model:
        teach(model, "ham", [message("ham", n) for n in range(200)] + OLD_SPAM, source=FOLDER)
        teach(model, "spam", [message("spam", n) for n in range(60)], source=FOLDER)
        model.refit()
        yield model


def test_old_spam_among_good_mail_costs_little_catch():
    caught = []
    for old_spam in (0, 25):
        model = Model(":memory:")
        teach(model, "ham", mails("ham", 700, length=100) + mails("spam", old_spam, 900, 100))
        teach(model, "spam", mails("spam", 150, length=100))
        model.refit()
        caught.append(share(model, mails("spam", 300, 5000, 100), "spam"))
        assert share(model, mails("ham", 500, 5000, 100), "spam") == 0
    assert caught[1] > caught[0] - 0.05 > 0.8
    assert len(doubted(model) & set(map(identity_of, mails("spam", 25, 900, 100)))) >= 23


def test_just_the_wrong_labels_are_set_aside_and_stay_in_the_ledger(untidy):
    assert doubted(untidy) == set(map(identity_of, OLD_SPAM))
    assert untidy.summary().learned() == {"ham": 212, "spam": 60}
    assert not check(untidy, repair=False).faults


def test_a_person_ends_a_doubt_for_good(untidy):
    assert teach(untidy, "ham", OLD_SPAM[:1], firm=True) == ["corrected"]
    teach(untidy, "ham", OLD_SPAM[:1])  # in bulk again, which takes nothing from it
    for _ in range(2):
        assert identity_of(OLD_SPAM[0]) not in doubted(untidy)
        assert untidy.judge_one(OLD_SPAM[0]).verdict == "ham"
        assert not check(untidy, repair=False).faults
        untidy.refit()


@pytest.mark.parametrize("kind", ["multinomial", "bernoulli"])
def test_the_textbook_models_count_every_label_as_given(untidy, kind):
    with Model(":memory:", Scoring(kind)) as never_fitted:
        teach(never_fitted, "ham", [message("ham", n) for n in range(200)] + OLD_SPAM)
        teach(never_fitted, "spam", [message("spam", n) for n in range(60)])
        untidy.scoring, probes = Scoring(kind), documents(OLD_SPAM)
        assert untidy.judge(probes) == never_fitted.judge(probes)


def test_forgetting_doubted_mail_is_exact(untidy):
    teach(untidy, None, OLD_SPAM)
    assert untidy.summary().doubted == [0, 0] and not check(untidy, repair=False).faults
    with Model(":memory:") as tidy:
        teach(tidy, "ham", [message("ham", n) for n in range(200)])
        teach(tidy, "spam", [message("spam", n) for n in range(60)])
        tidy.refit()
        untidy.refit()
        assert untidy.judge(documents(OLD_SPAM)) == tidy.judge(documents(OLD_SPAM))


@pytest.mark.parametrize("damage", [{"doubted": False}, {"firm": True}])
def test_check_covers_doubts(untidy, damage):
    entry = untidy.entries([identity_of(OLD_SPAM[0])])[identity_of(OLD_SPAM[0])]
    summary, histogram, _, _ = untidy.store.snapshot(np.array([0]), histogram=True)
    with untidy.store.writing():
        untidy.store.commit(Commit(summary, histogram, (), [entry._replace(**damage)]))
    assert check(untidy, repair=True).faults and not check(untidy, repair=False).faults


def test_an_export_keeps_doubts(untidy):
    with scratch_copy(untidy) as copy:
        assert doubted(copy) == doubted(untidy)
        assert copy.judge(documents(OLD_SPAM)) == untidy.judge(documents(OLD_SPAM))


def test_any_number_of_labels_is_doubted():
    model, labels = Model(":memory:"), ["ham", "receipts", "spam"]
    wrong = {y: [message(labels[n - 1], 900 + k) for k in range(3)] for n, y in enumerate(labels)}
    for label in labels:
        teach(model, label, [message(label, n) for n in range(100)] + wrong[label])
    model.refit()
    assert doubted(model) == {identity_of(raw) for own in wrong.values() for raw in own}


def test_calibration_finds_how_many_labels_are_wrong():
    chance = np.random.default_rng(0)
    truth = (chance.random(8000) < 0.3).astype(int)
    lead = chance.normal(2 * truth - 1, 0.5)  # so the true slope is 2 / 0.5²
    labels = truth * (chance.random(8000) > 0.1)
    fitted = calibration.fit(np.column_stack([-lead / 2, lead / 2]), labels)
    assert fitted.slope == pytest.approx(8, rel=0.2)
    assert fitted.wrongness[labels == 0].sum() == pytest.approx((truth != labels).sum(), rel=0.1)


def test_a_model_helps_from_80_ham_and_10_spam():
    model = Model(":memory:")
    teach(model, "ham", [message("ham", n) for n in range(80)])
    teach(model, "spam", [message("spam", n) for n in range(10)])
    assert "refit" in model.shortfall() and model.refit_if_due() and not model.shortfall()
    assert share(model, [message("spam", n) for n in range(500, 600)], "spam") > 0.5
    assert share(model, [message("ham", n) for n in range(500, 600)], "spam") == 0
    model.scoring = Scoring("multinomial")
    assert model.shortfall() == "120 more ham and 10 more spam"


@pytest.mark.parametrize("ham", [0, 30])
def test_a_near_copy_of_junked_spam_is_spam_at_once(ham):
    model, [junked, found] = Model(":memory:"), mails("spam", 2, length=100)
    teach(model, "ham", mails("ham", ham, length=100))
    teach(model, "spam", [junked], firm=True)
    teach(model, "spam", [found], source=FOLDER)
    chance = random.Random(0)
    copy = b" ".join(b"other" if chance.random() < 0.1 else w for w in junked.split(b" "))
    judged = model.judge_one(copy)
    assert (judged.verdict, judged.reason, judged.ready) == ("spam", "near-copy", False)
    others = [found, *mails("spam", 50, 5000, 100), *mails("ham", 50, 5000, 100)]
    assert share(model, others, "unsure") == 1


def test_shared_headers_make_no_near_copy():
    model = Model(":memory:")
    head = b"List-Id: " + b" ".join(b"word%c%c" % (97 + n // 26, 97 + n % 26) for n in range(150))
    teach(model, "ham", [head + b"\n" + raw for raw in mails("ham", 3, length=20)])
    teach(model, "spam", [head + b"\n" + mails("spam", 1, length=20)[0]], firm=True)
    assert share(model, [head + b"\n" + m for m in mails("ham", 50, 500, 20)], "unsure") == 1


def test_every_label_needs_readiness_and_its_cutoff():
    model, receipt = Model(":memory:"), message("receipts", 500)
    verdicts = []
    for ham, receipts in ((1, 3), (80, 9), (80, 10)):
        teach(model, "ham", [message("ham", n) for n in range(ham)])
        teach(model, "receipts", [message("receipts", n) for n in range(receipts)])
        model.refit()
        judgement = model.judge_one(receipt)
        verdicts.append((judgement.verdict, judgement.reason))
    assert verdicts == [
        ("unsure", "not-ready"),
        ("ham", "label-cutoff"),
        ("receipts", "best-label"),
    ]
