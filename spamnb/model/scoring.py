"""Bags and their counts to scores, probabilities and verdicts. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Floats, margin, softmax, textbook
from spamnb.config import Scoring
from spamnb.errors import ConfigError
from spamnb.model.summary import HAM, SPAM, UNSURE
from spamnb.model.table import CORRECTIONS, MESSAGES, OCCURRENCES, Table
from spamnb.text.bag import Bag, is_form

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

    def __init__(self, table: Table, settings: Scoring) -> None:
        self._table, self._settings = table, settings
        summary, learned = table.summary, table.summary.learned()
        self.labels, self._ready = list(learned), not summary.missing()
        self._spam = self.labels.index(SPAM) if SPAM in learned else None
        if len(learned) < 2:
            return
        self._known = np.sign(table.counts[MESSAGES].sum(axis=0, dtype=float))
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
        self._evidence = table.evidence()
        self._slope = summary.slope
        self._bias = np.array([summary.bias.get(label, 0.0) for label in learned])
        if settings.prior:
            assumed = np.array(
                [summary.base_rate.get(label, 1 / len(learned)) for label in learned]
            )
            self._bias += np.log(self._prior(assumed) / assumed)

    def judge(self, bags: Sequence[Bag], *, is_text: bool) -> list[Judgement]:
        if len(self.labels) < 2 or not bags:
            return [Judgement(UNSURE, 0.5, 0.0, {}, ready=False) for _ in bags]
        batch, limit, pull = self._table.batch(bags), self._table.summary.alarm, None
        if self._settings.model == "margin":
            scores = self._evidence.scores(batch)
            if self._ready and self._spam is not None and limit is not None:
                corrections = self._table.counts[CORRECTIONS, self._table.rows()]
                pull = self._evidence.pull(self._spam, corrections)
        else:
            is_counted = self._settings.model == "multinomial"
            repeats = np.concatenate([bag.repeats for bag in bags]) if is_counted else None
            scores = batch.sums(self._logs, repeats) + sum(self._fixed.values())
        judgements = []
        for own, chances, known, columns in zip(
            scores.tolist(),
            softmax(self._slope * scores + self._bias).tolist(),
            batch.sums((self._known * ~is_form(self._table.keys))[None]).ravel().tolist(),
            batch.rows(),
            strict=True,
        ):
            label, rival = self._contest(own, chances)
            named = dict(zip(self.labels, chances, strict=True))
            verdict, padded = self._verdict(named, is_text) if known else UNSURE, False
            if pull is not None and limit is not None and verdict not in (SPAM, UNSURE):
                padded = margin.alarm(pull[columns]) > limit
            verdict, lead = UNSURE if padded else verdict, own[label] - own[rival]
            judgements.append(Judgement(verdict, chances[label], lead, named, self._ready, padded))
        return judgements

    def explain(self, bag: Bag) -> tuple[Floats, dict[str, float]]:
        """Split the score of the table's only message: a share for each token, and the rest."""
        if len(self.labels) < 2:
            return np.zeros(len(bag.keys)), {}
        if self._settings.model == "margin":
            shares, fixed = self._evidence.shares(), {}
        else:
            is_counted = self._settings.model == "multinomial"
            shares, fixed = self._logs * bag.repeats if is_counted else self._logs, self._fixed
        scores = shares.sum(axis=1) + sum(fixed.values())
        label, rival = self._contest(scores.tolist(), (self._slope * scores + self._bias).tolist())
        others = {name: float(term[label] - term[rival]) for name, term in fixed.items()}
        return shares[label] - shares[rival], others

    def _contest(self, scores: list[float], chances: list[float]) -> tuple[int, int]:
        label = chances.index(max(chances)) if self._spam is None else self._spam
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
        self._fixed = {"(prior)": log_prior}
        if self._settings.model == "multinomial":
            counts, totals = table.counts[OCCURRENCES, rows], np.take(summary.occurrences, rows)
            self._logs = textbook.multinomial(counts, totals, max(summary.vocabulary, 1), alpha)
        else:
            counts, totals = table.counts[MESSAGES, rows], np.take(summary.messages, rows)
            self._logs = textbook.bernoulli_odds(counts, totals, alpha)
            absent, histogram = [], table.stored_histogram
            for row, total in zip(rows, totals, strict=True):
                _, counts, tokens = histogram[histogram[:, 0] == row].T
                absent.append(
                    textbook.bernoulli_all_absent(counts, tokens, total, summary.vocabulary, alpha)
                )
            self._fixed["(absent words)"] = np.array(absent)
        self._logs *= self._known
