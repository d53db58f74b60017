"""Bags and their counts to scores, probabilities and verdicts. No I/O."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spamnb.bayes import Batch, Floats, margin, softmax, textbook
from spamnb.config import Scoring
from spamnb.errors import ConfigError
from spamnb.labels import SPAM
from spamnb.model.score.verdict import Case, Judgement, decide
from spamnb.model.summary import Summary
from spamnb.model.table import CORRECTIONS, MESSAGES, OCCURRENCES, Table
from spamnb.senders.reputation import SHIFTS, Reputation
from spamnb.text.bag import Bag, is_form


def shortfall(summary: Summary, settings: Scoring) -> str:
    """Say what the model lacks before mail gets a verdict, or "" if it is ready."""
    is_textbook = settings.model != "margin"
    if missing := summary.missing(is_textbook=is_textbook):
        return " and ".join(f"{count} more {label}" for label, count in missing.items())
    return "a refit (run: spamnb refit)" if summary.awaits_calibration() and not is_textbook else ""


class Opinion(NamedTuple):
    case: Case
    probability: float = 0.5
    score: float = 0.0


def judgement_of(
    opinion: Opinion, learned: Mapping[str, int], settings: Scoring, *, is_ready: bool
) -> Judgement:
    case, probability, score = opinion
    verdict, reason = decide(case, learned, settings, is_ready=is_ready)
    signs = case.standing.signs
    return Judgement(verdict, probability, score, dict(case.chances), is_ready, reason, signs)


class Scorer:
    """Scores any bag whose tokens are all in `table`."""

    def __init__(self, table: Table, settings: Scoring, belief: Floats | None = None) -> None:
        """`belief` is the share to keep of each token's evidence for spam."""
        self._table = table
        self._settings = settings
        self._belief = belief
        summary = table.summary
        learned = table.summary.learned()
        self.labels = list(learned)
        self.is_ready = not shortfall(summary, settings)
        self.learned = learned
        self._spam = self.labels.index(SPAM) if SPAM in learned else None
        if len(learned) < 2:
            return
        self._known = np.sign(table.counts[MESSAGES].sum(axis=0, dtype=float))
        rates = np.array(list(learned.values())) / sum(learned.values())
        if settings.model != "margin":
            self._slope = 1.0
            self._bias = np.zeros(len(learned))
            self._prepare_textbook(np.log(self._prior(rates)))
            return
        if settings.alpha not in (None, summary.alpha):
            raise ConfigError(
                f"the margin model was fitted with alpha {summary.alpha}; "
                f"to change that, run: spamnb refit --alpha {settings.alpha}"
            )
        self._slope = summary.slope
        self._bias = np.array([summary.bias.get(label, 0.0) for label in learned])
        if settings.prior:
            assumed = np.array(
                [summary.base_rate.get(label, 1 / len(learned)) for label in learned]
            )
            self._bias += np.log(self._prior(assumed) / assumed)

    def judge(
        self,
        bags: Sequence[Bag],
        *,
        is_text: bool,
        standings: Sequence[Reputation] = (),
        copied: Mapping[int, str] = {},
    ) -> list[Judgement]:
        """`copied` gives, by position, the label of the firm lesson that a bag nearly copies."""
        standings = standings or [Reputation()] * len(bags)
        cases = [
            Case({}, is_text, copied_label=copied.get(number), standing=standing)
            for number, standing in enumerate(standings)
        ]
        return [
            judgement_of(each, self.learned, self._settings, is_ready=self.is_ready)
            for each in self.opinions(bags, cases)
        ]

    def opinions(self, bags: Sequence[Bag], cases: Sequence[Case]) -> list[Opinion]:
        """Add to each case what its words say."""
        if len(self.labels) < 2 or not bags:
            return list(map(Opinion, cases))
        batch = self._table.batch(bags)
        scores = self._scores(batch, bags)
        padded = self._padded(batch, scores)
        for number, case in enumerate(cases):
            if case.standing.signs and self._spam is not None:
                scores[number, self._spam] += sum(self.terms(case.standing).values())
        known = batch.sums((self._known * ~is_form(self._table.keys))[None]).ravel().tolist()
        opinions = []
        rows = zip(scores.tolist(), self.chances(scores).tolist(), strict=True)
        for number, (own, chances) in enumerate(rows):
            label, rival = self._contest(own, chances)
            case = cases[number]._replace(
                chances=dict(zip(self.labels, chances, strict=True)),
                has_known_words=known[number] > 0,
                is_padded=padded[number],
            )
            opinions.append(Opinion(case, chances[label], own[label] - own[rival]))
        return opinions

    def terms(self, standing: Reputation) -> dict[str, float]:
        """Return each sign's share of the score of spam."""
        if len(self.labels) < 2 or self._spam is None:
            return {}
        return {f"({sign})": SHIFTS[sign] / self._slope for sign in standing.signs}

    def chances(self, scores: Floats) -> Floats:
        return softmax(self._slope * scores + self._bias)

    def explain(self, bag: Bag) -> tuple[Floats, dict[str, float]]:
        """Split the score of the table's only message: a share for each token, and the rest."""
        if len(self.labels) < 2:
            return np.zeros(len(bag.keys)), {}
        if self._settings.model == "margin":
            shares = self._evidence.shares()
            fixed = {}
        else:
            is_counted = self._settings.model == "multinomial"
            shares = self._logs * bag.repeats if is_counted else self._logs
            fixed = self._fixed
        scores = shares.sum(axis=1) + sum(fixed.values())
        label, rival = self._contest(scores.tolist(), (self._slope * scores + self._bias).tolist())
        others = {name: float(term[label] - term[rival]) for name, term in fixed.items()}
        return shares[label] - shares[rival], others

    @cached_property
    def _evidence(self) -> margin.TokenEvidence:
        """Worked out late, as a young model over a site's is seldom asked."""
        evidence = self._table.evidence()
        if self._belief is None or self._spam is None:
            return evidence
        return evidence.tempered(self._spam, self._belief)

    def _contest(self, scores: list[float], chances: list[float]) -> tuple[int, int]:
        label = chances.index(max(chances)) if self._spam is None else self._spam
        return label, margin.rival_of(scores, label)

    def _scores(self, batch: Batch, bags: Sequence[Bag]) -> Floats:
        if self._settings.model == "margin":
            return self._evidence.scores(batch)
        is_counted = self._settings.model == "multinomial"
        repeats = np.concatenate([bag.repeats for bag in bags]) if is_counted else None
        return batch.sums(self._logs, repeats) + sum(self._fixed.values())

    def _padded(self, batch: Batch, scores: Floats) -> list[bool]:
        """Say of each message whether its strongest spam tokens outweigh those of good mail."""
        limit = self._table.summary.alarm
        if self._settings.model != "margin" or self._spam is None or limit is None:
            return [False] * len(batch.sizes)
        pull = self._evidence.pull(self._spam, self._table.counts[CORRECTIONS, self._table.rows()])
        # The first release's limit was for the pulls alone.
        leads = margin.leads_over(self._spam, scores * (not self._table.summary.is_from_format_1))
        pairs = zip(batch.rows(), leads, strict=True)
        return [margin.alarm(pull[columns], lead) > limit for columns, lead in pairs]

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
        table = self._table
        summary = self._table.summary
        rows = self._table.rows()
        alpha = self._settings.alpha or 1.0
        self._fixed = {"(prior)": log_prior}
        if self._settings.model == "multinomial":
            counts = table.counts[OCCURRENCES, rows]
            totals = np.take(summary.occurrences, rows)
            self._logs = textbook.multinomial(counts, totals, max(summary.vocabulary, 1), alpha)
        else:
            counts = table.counts[MESSAGES, rows]
            totals = np.take(summary.messages, rows)
            self._logs = textbook.bernoulli_odds(counts, totals, alpha)
            absent = []
            histogram = table.stored_histogram
            for row, total in zip(rows, totals, strict=True):
                _, counts, tokens = histogram[histogram[:, 0] == row].T
                absent.append(
                    textbook.bernoulli_all_absent(counts, tokens, total, summary.vocabulary, alpha)
                )
            self._fixed["(absent words)"] = np.array(absent)
        self._logs *= self._known
