"""The table of rules: each case adds one thing that outranks all before it."""

import re

import pytest
from helpers import ROOT

from spamnb.config import Scoring
from spamnb.model.score.verdict import RULES, Evidence, Opinion, decide
from spamnb.senders.reputation import Reputation
from spamnb.senders.signs import Sign

LEARNED = {"bills": 50, "ham": 100, "spam": 50}


def chances(bills, spam):
    return {"chances": {"bills": bills, "ham": 1 - bills - spam, "spam": spam}}


LADDER = [
    (chances(0.9, 0.01), "bills", "best-label"),
    (chances(0.7, 0.01), "ham", "label-cutoff"),
    ({"is_padded": True}, "unsure", "padding"),
    (chances(0, 0.3), "unsure", "between-cutoffs"),
    (chances(0, 0.95), "spam", "spam-cutoff"),
    (
        {"untaught_signs": frozenset({"own-links"}), "signs": (Sign.OWN_LINKS,)},
        "unsure",
        "few-notices",
    ),
    ({"has_known_words": False}, "unsure", "no-known-words"),
    ({"is_ready": False}, "unsure", "not-ready"),
    ({"copied_label": "bills"}, "bills", "near-copy"),
    ({"is_repeat_spammer": True}, "spam", "junked-sender"),
    ({"is_correspondent": True}, "ham", "correspondent"),
    ({"is_own_digest": True}, "ham", "allowed"),
    ({"is_allowed": True}, "ham", "allowed"),
    ({"is_blocked": True}, "spam", "blocked"),
]


def evidence_of(facts):
    def fields_of(kind):
        return {name: value for name, value in facts.items() if name in kind._fields}

    words = Opinion(True, LEARNED)._replace(**fields_of(Opinion))
    sender = Reputation(**fields_of(Reputation))
    return Evidence(words, Scoring(), sender=sender, **fields_of(Evidence))


@pytest.mark.parametrize("rung", range(len(LADDER)))
def test_each_rule_outranks_those_below_it(rung):
    facts = {name: value for step, _, _ in LADDER[: rung + 1] for name, value in step.items()}
    judgement = decide(evidence_of(facts))
    assert (judgement.verdict, judgement.reason) == LADDER[rung][1:]


def test_a_young_model_names_a_texts_best_label():
    judgement = decide(evidence_of(chances(0, 0.6) | {"is_ready": False, "is_text": True}))
    assert (judgement.verdict, judgement.reason) == ("spam", "best-label")


def test_the_manual_lists_every_reason():
    page = (ROOT / "docs/model.md").read_text().partition("## Labels")[0]
    assert set(re.findall(r"^\| `([\w-]+)` \|", page, re.M)) == {rule.reason for rule in RULES}
