"""Score with a site's model under the user's own. No I/O.

Each was fitted without the other, so either can change, or go, at any time. They meet only here:

1. A token's evidence for spam at the site is tempered, if the user's good mail has it more often
   than the site's has. So good mail corrects the site before the user has taught any spam.
2. Once the user's model is ready, its log odds of spam are added. The site's then count the less,
   the more spam the user has taught.
3. The user's own labels, if there are any, divide the good mail.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from spamnb import tuning
from spamnb.bayes import Floats
from spamnb.config import Scoring
from spamnb.labels import HAM, SPAM
from spamnb.model.score.scorers import Opinion, Scorer, judgement_of
from spamnb.model.score.verdict import Case, Judgement, ModelShare
from spamnb.model.table import DOUBTED, MESSAGES, Table
from spamnb.senders.reputation import Reputation
from spamnb.text.bag import Bag

OWN = "own"
SITE = "site"
_LEAST_CHANCE = 1e-300


class SiteScorer:
    """Has a Scorer's methods. Both tables hold the same tokens."""

    def __init__(self, own: Table, site: Table, settings: Scoring) -> None:
        self._settings = settings
        self.own = Scorer(own, settings)
        self.site = Scorer(site, settings, _belief(own, site))
        self.weights = _weights(self.own, self.site)
        self.is_ready = self.own.is_ready or self.site.is_ready
        has_own_labels = self.own.is_ready and bool({*self.own.labels} - {SPAM, HAM})
        self._own_divides = has_own_labels or not self.weights[SITE]
        self._learned = (self.own if self._own_divides else self.site).learned

    def judge(
        self,
        bags: Sequence[Bag],
        *,
        is_text: bool,
        standings: Sequence[Reputation],
        copied: Mapping[int, str] = {},
    ) -> list[Judgement]:
        cases = [
            Case({}, is_text, copied_label=copied.get(number), standing=standing)
            for number, standing in enumerate(standings)
        ]
        # The sender's signs must count once.
        unsigned = [case._replace(standing=Reputation()) for case in cases]
        is_own_heard = self.weights[OWN] or self._own_divides
        owns = self.own.opinions(bags, cases) if is_own_heard else map(Opinion, cases)
        sites = self.site.opinions(bags, unsigned if self.weights[OWN] else cases)
        return list(map(self._judgement, owns, sites))

    def explain(self, bag: Bag) -> tuple[Floats, dict[str, float]]:
        own, site = (self.part_of(name, bag) for name in (OWN, SITE))
        return own[0] + site[0], {
            key: own[1].get(key, 0) + site[1].get(key, 0) for key in own[1] | site[1]
        }

    def part_of(self, name: str, bag: Bag) -> tuple[Floats, dict[str, float]]:
        """Return one model's part of `explain`."""
        weight = self.weights[name]
        (shares, terms) = (self.own if name == OWN else self.site).explain(bag)
        return weight * shares, {key: weight * term for key, term in terms.items()}

    def terms(self, standing: Reputation) -> dict[str, float]:
        return (self.own if self.weights[OWN] else self.site).terms(standing)

    def _judgement(self, own: Opinion, site: Opinion) -> Judgement:
        opinion = joined = own if self.weights[OWN] else site
        if all(self.weights.values()) or (self._own_divides and not self.weights[OWN]):
            weighed = [(self.weights[OWN], own), (self.weights[SITE], site)]
            odds = sum(weight * _log_odds(each) for weight, each in weighed if weight)
            chances = _chances(odds, (own if self._own_divides else site).case.chances)
            has_known_words = own.case.has_known_words or site.case.has_known_words
            joined = Opinion(
                opinion.case._replace(chances=chances, has_known_words=has_known_words),
                chances[SPAM],
                sum(weight * each.score for weight, each in weighed),
            )
        parts = (
            ModelShare(SITE, site.probability, self.weights[SITE]),
            ModelShare(OWN, own.probability, self.weights[OWN]),
        )
        judged = judgement_of(joined, self._learned, self._settings, is_ready=self.is_ready)
        return judged._replace(parts=parts)


def _weights(own: Scorer, site: Scorer) -> dict[str, float]:
    """Where they cannot be added, the one that knows more speaks alone."""
    if not (site.is_ready and SPAM in site.labels):
        is_own = own.is_ready or not (site.is_ready or len(site.labels) > max(len(own.labels), 1))
        return {OWN: float(is_own), SITE: float(not is_own)}
    if not (own.is_ready and SPAM in own.labels):
        return {OWN: 0.0, SITE: 1.0}
    return {OWN: 1.0, SITE: tuning.SITE_HALVED_AT / (tuning.SITE_HALVED_AT + own.learned[SPAM])}


def _belief(own: Table, site: Table) -> Floats | None:
    """What is left of each token's chance of spam if the user's good mail replaces the site's."""
    if SPAM not in site.summary.labels or not own.summary.learned().keys() - {SPAM}:
        return None
    spam = tuning.ASSUMED_SPAM_SHARE * _frequency(site, is_spam=True, pseudocount=0.5)
    theirs = _frequency(site, is_spam=False, pseudocount=0.5)
    belief: Floats = np.minimum(1, (theirs + spam) / (_frequency(own, is_spam=False) + spam))
    return belief


def _frequency(table: Table, *, is_spam: bool, pseudocount: float = 0) -> Floats:
    """The share of spam, or of good mail, with each token. A few messages are not taken for all."""
    summary = table.summary
    rows = [row for row, label in enumerate(summary.labels) if (label == SPAM) == is_spam]
    having = sum(table.counts[MESSAGES, row] - table.counts[DOUBTED, row] for row in rows)
    total = sum(summary.messages[row] - summary.doubted[row] for row in rows)
    return np.asarray((having + pseudocount) / max(total, tuning.FEWEST_GOOD))


def _log_odds(opinion: Opinion) -> float:
    chances = opinion.case.chances
    good = sum(chance for label, chance in chances.items() if label != SPAM)
    return math.log(max(chances[SPAM], _LEAST_CHANCE)) - math.log(max(good, _LEAST_CHANCE))


def _chances(log_odds: float, dividing: Mapping[str, float]) -> dict[str, float]:
    """
    >>> _chances(0, {"bills": 0.375, "ham": 0.125, "spam": 0.5})
    {'bills': 0.375, 'ham': 0.125, 'spam': 0.5}
    """
    odds = math.exp(min(log_odds, 600))
    good = {label: max(p, _LEAST_CHANCE) for label, p in dividing.items() if label != SPAM}
    total = sum(good.values())
    chances = {label: p / total / (1 + odds) for label, p in good.items()}
    return dict(sorted((chances | {SPAM: odds / (1 + odds)}).items()))
