"""A site model under each user's own, and rebuilding it from theirs."""

import shutil
from pathlib import Path

import pytest
from helpers import entry
from sites import correct, rebuilt, user
from synthetic import message

from spamnb import Classifier
from spamnb.model.model import Model

SPAM, HAM = message("spam", 500), message("ham", 500)
UNSEEN = [message(label, n) for label in ("spam", "ham") for n in range(510, 520)]


def sender_of(raw):
    return raw.partition(b"\n")[0]


def offer(number):
    """Mail of one sender, which the site takes for spam."""
    return b"From: news@outdoor.example\n" + message("spam", number).partition(b"\n")[2]


def test_a_new_user_gets_the_sites_verdicts(site):
    with Classifier(site) as alone, user("new", site) as new:
        results = new.classify_many(UNSEEN)
        assert new.ready and results == alone.classify_many(UNSEEN)
    assert [each.verdict for each in results] == ["spam"] * 10 + ["ham"] * 10
    assert not Path("users").exists()


@pytest.mark.parametrize(("raw", "label", "was"), [(SPAM, "ham", "spam"), (HAM, "spam", "ham")])
def test_one_correction_wins_for_that_user_only(site, raw, label, was):
    before, near_copy = site.read_bytes(), raw.replace(b"<500@", b"<again@") + b"Regards\n"
    with user("alice", site) as alice, user("bob", site) as bob:
        alice.learn(raw, label, correct=True)
        assert [r.verdict for r in alice.classify_many([raw, near_copy])] == [label] * 2
        assert [r.verdict for r in bob.classify_many([raw, near_copy])] == [was] * 2
        others = [mail for mail in UNSEEN if sender_of(mail) != sender_of(raw)]
        verdicts = [[r.verdict for r in each.classify_many(others)] for each in (alice, bob)]
        assert verdicts[0] == verdicts[1] and set(verdicts[0]) == {"spam", "ham"}
        assert alice.forget(raw) and alice.classify(raw).verdict == was
    assert site.read_bytes() == before


@pytest.mark.parametrize("junked", [[], [message("spam", 501)], [offer(501)]])
def test_a_rescue_spares_the_senders_next_mail_as_it_does_without_a_site(site, db, junked):
    later = [offer(number) for number in range(510, 516)]
    with Classifier(db) as alone, user("alice", site) as layered:
        for classifier in (alone, layered):
            classifier.learn_many(junked, ["spam"] * len(junked), correct=True)
            assert {r.verdict for r in classifier.classify_many(later)} == {"spam"}
            classifier.learn(offer(500), "ham", correct=True)
        spared = [
            sum(r.verdict != "spam" for r in classifier.classify_many(later))
            for classifier in (alone, layered)
        ]
        assert 0 < spared[0] <= spared[1] == len(later)
        layered.learn_many([offer(502), offer(503)], ["spam"] * 2, correct=True)
        assert {r.verdict for r in layered.classify_many(later)} == {"spam"}


def test_a_mature_model_outweighs_the_site(site):
    with user("contrary", site) as contrary:
        mail = [message("spam", n) for n in range(100)] + [message("ham", n) for n in range(100)]
        contrary.learn_many(mail, ["ham"] * 100 + ["spam"] * 100)
        assert [r.verdict for r in contrary.classify_many(UNSEEN)] == ["ham"] * 10 + ["spam"] * 10


def test_a_missing_site_model_leaves_the_users_own(db):
    with Classifier(db) as alone, Classifier(db, site_db="absent.db") as layered:
        assert layered.classify_many(UNSEEN) == alone.classify_many(UNSEEN)
    assert not Path("absent.db").exists()


def test_a_rebuild_leaves_out_disputes_and_keeps_the_admins_word(site):
    correct("alice", "ham", [0, 600], kind="spam")
    correct("bob", "spam", [600, 601])
    correct("carol", "bills", [600], kind="receipts")
    assert rebuilt(site).disputed == 1 and entry(message("spam", 600), site) is None
    assert entry(message("spam", 0), site) == ("spam", "person")
    assert entry(message("receipts", 600), site) == ("ham", "folder")


def test_a_rebuild_follows_what_users_now_say(site):
    correct("alice", "spam", [600])
    correct("leaver", "spam", [601, 602])
    assert rebuilt(site).taken == {"spam": 3} == rebuilt(site).taken
    correct("alice", "ham", [600], kind="spam")
    shutil.rmtree("users/leaver")
    assert rebuilt(site).withdrawn == 2 and entry(message("spam", 601), site) is None
    assert entry(message("spam", 600), site) == ("ham", "folder")
    with Model(str(site)) as model:
        assert model.summary().learned() == {"ham": 221, "spam": 60}
