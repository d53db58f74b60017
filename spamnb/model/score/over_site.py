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
from spamnb.model.score.scorers import Scorer, Shares, scorer_for
from spamnb.model.score.verdict import LEAST_CHANCE, ModelShare, Opinion, spam_log_odds
from spamnb.model.table import DOUBTED, MESSAGES, Table
from spamnb.senders.signs import Signs
from spamnb.text.bag import Bag


class SiteScorer:
    """Joins the opinions of a user's model and the site's. Both tables hold the same tokens."""

    def __init__(self, own: Table, site: Table, settings: Scoring) -> None:
        self.own = scorer_for(own, settings)
        self._site = scorer_for(site, settings, _belief(own, site))
        self._own_weight, self._site_weight = _weights(self.own, self._site)
        has_own_labels = self.own.is_ready and bool(set(self.own.labels) - {SPAM, HAM})
        self._own_divides = has_own_labels or not self._site_weight  # the good mail among labels

    def opinions(self, bags: Sequence[Bag], signs: Sequence[Signs] = ()) -> list[Opinion]:
        """As a Scorer's. The signs count once: in the user's model if that has a say."""
        if self._own_weight or self._own_divides:
            owns = self.own.opinions(bags, signs)
        else:
            owns = [Opinion(self.own.is_ready, self.own.learned)] * len(bags)
        sites = self._site.opinions(bags, () if self._own_weight else signs)
        return list(map(self._joined, owns, sites))

    def shares(self, bag: Bag, signs: Signs = (), label: str | None = None) -> Shares:
        """As a Scorer's. The user's model alone tells one good label from another."""
        is_for_own = self._own_divides or label not in self._site.labels
        if label not in (None, SPAM) and is_for_own and label in self.own.labels:
            return self.own.shares(bag, signs, label)
        shares = self.site_shares(bag, () if self._own_weight else signs, label)
        for key, share in _shares_of(self.own, bag, signs, label).items():
            shares[key] = self._own_weight * share + shares.get(key, 0)
        return shares

    def site_shares(self, bag: Bag, signs: Signs = (), label: str | None = None) -> Shares:
        """Return the site's part of `shares`."""
        shares = _shares_of(self._site, bag, signs, label)
        return {key: self._site_weight * share for key, share in shares.items()}

    def _joined(self, own: Opinion, site: Opinion) -> Opinion:
        weighted = [(self._own_weight, own), (self._site_weight, site)]
        divider = own if self._own_divides else site
        # What is not joined below, such as `is_padded`, is the user's once their model has a say.
        joined = (own if self._own_weight else site)._replace(
            is_ready=own.is_ready or site.is_ready,
            learned=divider.learned,
            all_labels=tuple(sorted({*own.learned, *site.learned})),
            untaught_signs=frozenset.intersection(*[x.untaught_signs for w, x in weighted if w]),
            parts=(
                ModelShare("site", site.probability, self._site_weight),
                ModelShare("own", own.probability, self._own_weight),
            ),
        )
        speaks_alone = not self._site_weight or not (self._own_weight or self._own_divides)
        if speaks_alone:
            return joined
        log_odds = sum(weight * spam_log_odds(each.chances) for weight, each in weighted if weight)
        chances = _chances(log_odds, divider.chances)
        return joined._replace(
            chances=chances,
            probability=chances[SPAM],
            score=sum(weight * each.score for weight, each in weighted),
            has_known_words=own.has_known_words or site.has_known_words,
        )


def _shares_of(scorer: Scorer, bag: Bag, signs: Signs, label: str | None) -> Shares:
    """Return one model's shares, of which it has none for a label that it lacks."""
    return scorer.shares(bag, signs, label) if label in (None, *scorer.labels) else {}


def _weights(own: Scorer, site: Scorer) -> tuple[float, float]:
    """Return the weights of the user's model and of the site's.

    Where their odds of spam cannot be added, the one that knows more speaks alone.
    """
    if not (site.is_ready and SPAM in site.labels):
        site_knows_more = site.is_ready or len(site.labels) > max(len(own.labels), 1)
        return (0.0, 1.0) if site_knows_more and not own.is_ready else (1.0, 0.0)
    if not (own.is_ready and SPAM in own.labels):
        return 0.0, 1.0
    return 1.0, tuning.SITE_HALVED_AT / (tuning.SITE_HALVED_AT + own.learned[SPAM])


def _belief(own: Table, site: Table) -> Floats | None:
    """Return what is left of each token's chance of spam, by the user's good mail."""
    if SPAM not in site.summary.labels or not own.summary.learned().keys() - {SPAM}:
        return None
    spam = tuning.ASSUMED_SPAM_SHARE * _frequency(site, is_spam=True, pseudocount=0.5)
    theirs = _frequency(site, is_spam=False, pseudocount=0.5)
    belief: Floats = np.minimum(1, (theirs + spam) / (_frequency(own, is_spam=False) + spam))
    return belief


def _frequency(table: Table, *, is_spam: bool, pseudocount: float = 0) -> Floats:
    """Return the share of spam, or of good mail, with each token. Few messages count as more."""
    summary = table.summary
    rows = [row for row, label in enumerate(summary.labels) if (label == SPAM) == is_spam]
    having = sum(table.counts[MESSAGES, row] - table.counts[DOUBTED, row] for row in rows)
    total = sum(summary.messages[row] - summary.doubted[row] for row in rows)
    return np.asarray((having + pseudocount) / max(total, tuning.FEWEST_GOOD))


def _chances(log_odds: float, dividing: Mapping[str, float]) -> dict[str, float]:
    """Give spam these log odds, and share the rest among the good labels as `dividing` does.

    >>> _chances(0, {"bills": 0.375, "ham": 0.125, "spam": 0.5})
    {'bills': 0.375, 'ham': 0.125, 'spam': 0.5}
    """
    odds = math.exp(min(log_odds, 600))
    good = {label: max(p, LEAST_CHANCE) for label, p in dividing.items() if label != SPAM}
    total = sum(good.values())
    chances = {label: p / total / (1 + odds) for label, p in good.items()}
    return dict(sorted((chances | {SPAM: odds / (1 + odds)}).items()))
