"""Lessons, refits, merges and expiry, in one suite for both back ends."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from helpers import cells, documents, teach, tokens
from models import LABELS, PROBES, fill, scores
from sklearn import naive_bayes
from sklearn.feature_extraction import DictVectorizer
from synthetic import message

from spamnb.config import Scoring
from spamnb.errors import InputError
from spamnb.labels import FOLDER, INFERRED, PERSON
from spamnb.model.admin.check import check
from spamnb.model.admin.exchange import export, import_lines
from spamnb.model.admin.expiry import expire
from spamnb.model.learn import fitting, lessons
from spamnb.model.model import Model
from spamnb.store import Conflict


def test_teaching_twice_counts_once_and_another_label_moves(model):
    mail = [message("ham", 0)]
    assert teach(model, "ham", mail * 2) == ["new", "known"]
    before = cells(model)
    assert teach(model, "ham", mail) == ["known"] and cells(model) == before
    assert teach(model, "spam", mail) == ["relabelled"]
    assert model.summary().learned() == {"spam": 1}


@pytest.mark.parametrize("seed", range(3))
def test_learning_then_forgetting_restores_the_counts(model, seed):
    fill(model)
    chance, before, vocabulary = random.Random(seed), cells(model), model.summary().vocabulary
    extras = [message(chance.choice(LABELS), 100 + n) + chance.randbytes(99) for n in range(8)]
    for _ in range(25):
        chosen = chance.choices(extras, k=chance.randint(1, 3))
        teach(model, chance.choice([*LABELS, None]), chosen, firm=chance.random() < 0.5)
    assert cells(model) != before and not check(model, repair=False).faults
    teach(model, None, extras)
    assert cells(model) == before and model.summary().vocabulary == vocabulary


@pytest.mark.parametrize("kind", ["multinomial", "bernoulli"])
def test_textbook_scores_equal_scikit_learns(model, kind):
    fill(model)
    teach(model, None, [message("spam", 3)])
    kept = [(y, n) for y in LABELS for n in range(12) if (y, n) != ("spam", 3)]
    vectorizer = DictVectorizer(sparse=False)
    X = vectorizer.fit_transform([tokens(message(y, n)) for y, n in kept])
    reference = getattr(naive_bayes, kind.title() + "NB")(alpha=0.7).fit(X, [y for y, _ in kept])
    expected = reference.predict_log_proba(vectorizer.transform([tokens(p) for p in PROBES]))
    model.scoring = Scoring(kind, alpha=0.7)
    assert np.log([list(row.values()) for row in scores(model)]) == pytest.approx(
        expected, abs=1e-9
    )


def test_equal_ledgers_give_equal_scores_after_a_refit(model):
    fill(model)
    with Model(":memory:") as other:
        for label in reversed(LABELS):
            teach(other, label, [message(label, n) for n in range(12)])
        model.refit()
        other.refit()
        assert scores(model) == scores(other) and cells(model) == cells(other)


def test_the_same_lessons_give_identical_scores_on_every_back_end(model):
    with Model(":memory:") as other:
        fill(model)
        fill(other)
        assert scores(model) == scores(other)


def test_sources_rank_and_only_a_person_overrides_a_tombstone(model):
    mail = [message("ham", 0)]
    steps = [
        ("ham", INFERRED, "new"),
        ("spam", FOLDER, "relabelled"),
        ("ham", INFERRED, "outranked"),
        ("spam", PERSON, "known"),
        ("ham", FOLDER, "outranked"),
        (None, PERSON, "forgotten"),
        ("ham", FOLDER, "outranked"),
        ("ham", PERSON, "new"),
    ]
    for label, source, outcome in steps:
        assert teach(model, label, mail, source=source) == [outcome]
    assert teach(model, "spam", mail, time=1.0) == ["outranked"]


def test_lessons_given_during_a_refit_survive_it(model, location, monkeypatch):
    fill(model)
    fit = fitting.fit

    def interrupted(*arguments):
        with Model(location) as other:
            before = scores(other)
            teach(other, "late", [message("ham", 50), message("ham", 1)])
            teach(other, None, [message("spam", 2)])
            assert scores(other) != before
        fit(*arguments)

    monkeypatch.setattr(fitting, "fit", interrupted)
    model.refit()
    assert model.summary().learned() == {"ham": 11, "late": 2, "receipts": 12, "spam": 11}
    assert not check(model, repair=False).faults


def bulk(label, numbers, kind=None):
    read = documents([message(kind or label, number) for number in numbers])
    return [lessons.lesson_of(each, label, "train") for each in read]


def test_an_intake_ends_as_lessons_one_by_one_and_a_refit_would(model):
    given = [
        *bulk("ham", range(lessons.BULK)),
        *bulk("spam", range(30)),
        *bulk("ham", range(20, 25)),
        *bulk("receipts", range(1, 8), "ham"),
    ]
    with Model(":memory:") as other:
        fill(model, 3)
        fill(other, 3)
        intake = model.teach_in_bulk(given)
        assert intake == (Counter(other.teach(given)), True)
        other.refit()
        assert cells(model) == cells(other) and scores(model) == scores(other)
        ours, theirs = ([e._replace(time=0) for e in m.all_entries()] for m in (model, other))
    assert ours == theirs and not check(model, repair=False).faults


@pytest.mark.parametrize("count", [5, 200])
def test_an_intake_leaves_a_correction_of_mail_that_it_has_yet_to_reach(model, location, count):
    def interrupted():
        yield from bulk("ham", range(count - 1))
        with Model(location) as other:
            teach(other, "spam", [message("ham", count - 1)], firm=True)
        yield from bulk("ham", [count - 1])

    assert model.teach_in_bulk(interrupted()).outcomes == {"new": count - 1, "outranked": 1}
    assert model.summary().learned() == {"ham": count - 1, "spam": 1}


def test_an_intake_gives_way_to_what_was_taught_meanwhile(model, location):
    def interrupted():
        yield from bulk("ham", range(model.batch_size + lessons.BULK))
        with Model(location) as other:
            teach(other, "ham", [message("ham", 0)])
            teach(other, "spam", [message("ham", 1)], firm=True)
            teach(other, "spam", [message("spam", 0)])

    model.store.batch_size = model.batch_size = 20
    outcomes = model.teach_in_bulk(interrupted()).outcomes
    assert outcomes == {"new": lessons.BULK + 18, "known": 1, "outranked": 1}
    assert model.summary().learned() == {"ham": lessons.BULK + 19, "spam": 2}
    assert not check(model, repair=False).faults


@pytest.mark.parametrize("kind", ["margin", "multinomial", "bernoulli"])
def test_preloaded_counts_give_the_same_scores(model, monkeypatch, kind):
    fill(model)
    model.scoring = Scoring(kind)
    expected = scores(model)
    model.preload(1000)
    monkeypatch.setattr(model.store, "snapshot", None)
    assert scores(model) == expected


def test_an_import_that_is_tried_again_counts_once(model):
    def commit(change):
        monkeypatch.undo()
        raise Conflict

    with Model(":memory:") as other, pytest.MonkeyPatch.context() as monkeypatch:
        fill(other, 2)
        monkeypatch.setattr(model.store, "commit", commit)
        assert import_lines(model, export(other), "-") == {"new": 6}
        assert scores(model) == scores(other) and not check(model, repair=False).faults


def test_an_endless_number_in_an_export_is_refused(model):
    with Model(":memory:") as other, pytest.raises(InputError, match="line 1"):
        fill(other, 1)
        header, *rest = export(other)
        endless = json.loads(header) | {"changes": {"ham": float("inf")}}
        import_lines(model, [json.dumps(endless), *rest], "-")


def test_import_merges_without_counting_twice(model):
    fill(model, 6)
    with Model(":memory:") as other:
        fill(other, 9)
        other.refit()
        outcomes = import_lines(model, export(other), "-")
        assert outcomes == {"known": 18, "new": 9} and scores(model) == scores(other)


def test_a_cut_export_imports_nothing(model):
    with Model(":memory:") as other, pytest.raises(InputError, match="cut short"):
        fill(other)
        import_lines(model, list(export(other))[:-3], "-")
    assert not model.summary().learned()


def test_expiry_takes_the_oldest_of_the_commonest_label_for_good(model):
    ham = [message("ham", n) for n in range(260)]
    teach(model, "spam", [message("spam", n) for n in range(10)])
    teach(model, "ham", ham)
    assert expire(model, keep=None, age=3600) == 0
    assert expire(model, keep=None, age=0) == 60
    expire(model, keep=40, age=None)
    assert model.summary().learned() == {"ham": 30, "spam": 10}
    assert teach(model, "ham", ham, source=FOLDER) == ["outranked"] * 230 + ["known"] * 30


def test_a_merge_ranks_by_source_and_carries_what_was_forgotten_but_not_what_expired(model):
    expired, forgotten, disputed = ([message("ham", n)] for n in range(3))
    teach(model, "ham", expired)
    with Model(":memory:") as other:
        teach(other, "ham", expired + forgotten + disputed)
        expire(other, keep=2, age=None)
        teach(other, None, forgotten)
        teach(model, "spam", disputed, source=INFERRED)
        import_lines(model, export(other), "-")
    assert model.summary().learned() == {"ham": 2}
    assert teach(model, "ham", forgotten, source=FOLDER) == ["outranked"]


def test_the_index_of_firm_lessons_follows_the_ledger(model):
    mails = [message("spam", number) for number in range(6)]
    for raw in mails[:5]:
        teach(model, "spam", [raw], firm=True)
    teach(model, "spam", mails[5:])
    teach(model, "ham", mails[1:2], firm=True)
    teach(model, None, mails[3:4])
    names = [document.identity for document in documents(mails)]
    for _ in ("before a refit", "after"):
        assert model.store.latest_firm("spam", 9) == [names[4], names[2], names[0]]
        assert model.store.latest_firm("spam", 1) == [names[4]]
        assert model.store.latest_firm("ham", 9) == [names[1]]
        model.refit()


def test_a_near_copy_is_found_without_reading_the_ledger(model, monkeypatch):
    raw = message("spam", 0)
    teach(model, "spam", [raw], firm=True)
    monkeypatch.setattr(model.store, "all_entries", None)
    assert model.judge_one(raw + b"again").reason == "near-copy"
