"""Bags and their counts to scores, probabilities and verdicts. No I/O."""

from typing import NamedTuple

import numpy as np

from spamnb.bayes import Floats, margin, softmax, textbook
from spamnb.config import Scoring
from spamnb.errors import ConfigError
from spamnb.model.summary import HAM, SPAM, UNSURE
from spamnb.model.table import MESSAGES, OCCURRENCES, Table
from spamnb.text.bag import Bag

# Good mail leaves the inbox for another label's folder only when that label is this likely.
_LABEL_CUTOFF = 0.8


class Judgement(NamedTuple):
    verdict: str
    probability: float  # of spam if there is such a label, else of the best label
    score: float  # that label's lead over the best other, before calibration
    chances: dict[str, float]
    ready: bool  # whether enough is learned to judge mail
    padded: bool = False  # unsure only because of its strongest tokens


class Scorer:
    """Scores any bag whose tokens are all in `table`."""

    def __init__(self, table: Table, settings: Scoring, only: Bag | None = None) -> None:
        self._table, self._settings, self._only = table, settings, only
        summary, learned = table.summary, table.summary.learned()
        self.labels, self._ready = list(learned), not summary.missing()
        self._spam = self.labels.index(SPAM) if SPAM in learned else None
        if len(learned) < 2:
            return
        rates = np.array(list(learned.values())) / sum(learned.values())
        if settings.model != "margin":
            self._slope, self._bias = 1.0, np.zeros(len(learned))
            self._prepare_textbook(np.log(self._prior(rates)))
            return
        if settings.alpha not in (None, summary.alpha):
            raise ConfigError(
                f"the margin model was fitted with alpha {summary.alpha}; "
                f"to change that, run: spamnb refit --alpha {settings.alpha}"
            )
        self._evidence = table.evidence(table.columns(only.keys) if only else None)
        self._slope = summary.slope
        self._bias = np.array([summary.bias.get(label, 0.0) for label in learned])
        if settings.prior:
            assumed = np.array(
                [summary.base_rate.get(label, 1 / len(learned)) for label in learned]
            )
            self._bias += np.log(self._prior(assumed) / assumed)

    def judge(self, bag: Bag, *, is_text: bool) -> Judgement:
        if len(self.labels) < 2:
            return Judgement(UNSURE, 0.5, 0.0, {}, ready=False)
        if self._settings.model == "margin":
            evidence = self.evidence(bag)
            scores, known = evidence.scores(), evidence.known.any()
        else:
            evidence, known = None, self._known[self._table.columns(bag.keys)].any()
            scores = self._textbook_shares(bag).sum(axis=1) + sum(self._fixed.values())
        chances = softmax(self._slope * scores + self._bias)
        label, rival = self._contest(scores, chances)
        named = dict(zip(self.labels, chances.tolist(), strict=True))
        verdict = self._verdict(named, is_text) if known else UNSURE
        limit = self._table.summary.alarm
        padded = (
            verdict not in (SPAM, UNSURE)
            and self._ready
            and self._spam is not None
            and evidence is not None
            and limit is not None
            and margin.alarm(evidence, label, rival) > limit
        )
        lead = float(scores[label] - scores[rival])
        verdict = UNSURE if padded else verdict
        return Judgement(verdict, float(chances[label]), lead, named, self._ready, padded)

    def explain(self, bag: Bag) -> tuple[Floats, dict[str, float]]:
        """Split the score into a share for each token and the terms that belong to none."""
        if len(self.labels) < 2:
            return np.zeros(len(bag.keys)), {}
        if self._settings.model == "margin":
            shares, fixed = self.evidence(bag).shares(), {}
        else:
            shares, fixed = self._textbook_shares(bag), self._fixed
        scores = shares.sum(axis=1) + sum(fixed.values())
        label, rival = self._contest(scores, self._slope * scores + self._bias)
        others = {name: float(term[label] - term[rival]) for name, term in fixed.items()}
        return shares[label] - shares[rival], others

    def evidence(self, bag: Bag) -> margin.Evidence:
        if bag is self._only or len(bag.keys) == len(self._table.keys):
            return self._evidence
        return self._evidence.of(self._table.columns(bag.keys))

    def _contest(self, scores: Floats, chances: Floats) -> tuple[int, int]:
        label = int(chances.argmax()) if self._spam is None else self._spam
        return label, margin.rival_of(scores, label)

    def _verdict(self, chances: dict[str, float], is_text: bool) -> str:
        best = max(chances, key=chances.__getitem__)
        if not self._ready:
            return best if is_text else UNSURE
        if SPAM not in chances:
            return best
        if chances[SPAM] >= self._settings.spam_cutoff:
            return SPAM
        if chances[SPAM] >= self._settings.ham_cutoff:
            return UNSURE
        best = max(chances, key=lambda label: -1 if label == SPAM else chances[label])
        return HAM if HAM in chances and not is_text and chances[best] < _LABEL_CUTOFF else best

    def _prior(self, rates: Floats) -> Floats:
        """Give the named labels the user's prior, and share the rest as `rates` does."""
        given = self._settings.prior or {}
        if unknown := sorted(set(given) - set(self.labels)):
            raise ConfigError(
                f"the prior names {unknown[0]}; name one of: {', '.join(self.labels)}"
            )
        prior = np.array([given.get(label, 0.0) for label in self.labels])
        free = prior == 0
        prior[free] = rates[free] * max(1 - prior.sum(), 1e-9) / (rates[free].sum() or 1)
        normalised: Floats = prior / prior.sum()
        return normalised

    def _prepare_textbook(self, log_prior: Floats) -> None:
        table, summary, rows = self._table, self._table.summary, self._table.rows()
        alpha = self._settings.alpha or 1.0
        self._known = table.counts[MESSAGES].any(axis=0)
        self._fixed = {"(prior)": log_prior}
        if self._settings.model == "multinomial":
            counts, totals = table.counts[OCCURRENCES, rows], np.take(summary.occurrences, rows)
            self._logs = textbook.multinomial(counts, totals, max(summary.vocabulary, 1), alpha)
        else:
            counts, totals = table.counts[MESSAGES, rows], np.take(summary.messages, rows)
            self._logs = textbook.bernoulli_odds(counts, totals, alpha)
            self._fixed["(absent words)"] = np.array(
                [
                    textbook.bernoulli_all_absent(
                        table.stored_histogram[row],
                        summary.messages[row],
                        summary.vocabulary,
                        alpha,
                    )
                    for row in rows
                ]
            )
        self._logs *= self._known

    def _textbook_shares(self, bag: Bag) -> Floats:
        logs = self._logs.take(self._table.columns(bag.keys), axis=1)
        return logs * bag.repeats if self._settings.model == "multinomial" else logs
