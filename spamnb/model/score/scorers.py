"""From bags and their counts to scores and probabilities, by either kind of model. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from spamnb import tuning
from spamnb.bayes import Batch, Floats, margin, softmax, textbook
from spamnb.config import Scoring
from spamnb.errors import ConfigError
from spamnb.labels import SPAM
from spamnb.model.score import padding
from spamnb.model.score.verdict import Opinion
from spamnb.model.summary import Summary
from spamnb.model.table import CORRECTIONS, MESSAGES, OCCURRENCES, Table
from spamnb.senders.signs import FLAGS, Signs
from spamnb.text.bag import Bag, is_form

Shares = dict[int | str, float]  # of a score, by a token's key or the name of another term


def shortfall(summary: Summary, settings: Scoring) -> str:
    """Say what the model lacks before mail gets a verdict, or "" if it is ready."""
    is_textbook = settings.model != "margin"
    if missing := summary.missing(is_textbook=is_textbook):
        return " and ".join(f"{count} more {label}" for label, count in missing.items())
    return "a refit (run: spamnb refit)" if summary.awaits_calibration() and not is_textbook else ""


def scorer_for(table: Table, settings: Scoring, belief: Floats | None = None) -> "Scorer":
    """Return the kind of scorer that the settings name. For `belief`, see MarginScorer."""
    if settings.model == "margin":
        return MarginScorer(table, settings, belief)
    return TextbookScorer(table, settings)


class Scorer(ABC):
    """Scores any bag whose tokens are all in `table`. With under two labels it has no opinion."""

    def __init__(self, table: Table, settings: Scoring) -> None:
        self.table = table
        self.learned = table.summary.learned()
        self.labels = list(self.learned)
        self.is_ready = not shortfall(table.summary, settings)
        self._settings = settings
        self._spam = self.labels.index(SPAM) if SPAM in self.learned else None
        # The calibration. As it is here, only the flags change a score.
        self._slope = 1.0
        self._bias = np.zeros(len(self.labels))
        self._sign_weights = {str(sign): tuning.SIGN_WEIGHTS[sign] for sign in FLAGS}
        self._untaught_signs: frozenset[str] = frozenset()

    def opinions(self, bags: Sequence[Bag], signs: Sequence[Signs] = ()) -> list[Opinion]:
        """Score some bags, each shifted by its message's signs."""
        if len(self.labels) < 2 or not bags:
            return [Opinion(self.is_ready, self.learned)] * len(bags)
        batch = self.table.zoned_batch(bags)
        known_words = batch.sums((self._known * ~is_form(self.table.keys))[None]).ravel().tolist()
        scores = self._scores(batch, bags)
        are_padded = [
            is_alarming and not (signs and padding.is_exempt(signs[number]))
            for number, is_alarming in enumerate(self._are_alarming(batch, scores))
        ]
        return self.opinions_from(scores, signs, known_words, are_padded)

    def opinions_from(
        self,
        scores: Floats,
        signs: Sequence[Signs],
        known_words: Sequence[float] = (),
        are_padded: Sequence[bool] = (),
    ) -> list[Opinion]:
        """Add the signs to rows of the words' scores, and calibrate them."""
        shifts = [sum(self.sign_shares(own).values()) for own in signs] or [0.0] * len(scores)
        if self._spam is not None:
            scores[:, self._spam] += shifts

        opinions = []
        rows = zip(scores.tolist(), self.chances(scores).tolist(), strict=True)
        for number, (own_scores, chances) in enumerate(rows):
            label, rival = self._label_and_rival(own_scores, chances)
            opinion = Opinion(
                self.is_ready,
                self.learned,
                chances=dict(zip(self.labels, chances, strict=True)),
                probability=chances[label],
                score=own_scores[label] - own_scores[rival],
                has_known_words=not known_words or known_words[number] > 0,
                is_padded=bool(are_padded) and are_padded[number],
                untaught_signs=self._untaught_signs,
                by_signs=self._slope * shifts[number],
            )
            opinions.append(opinion)
        return opinions

    def chances(self, scores: Floats) -> Floats:
        """Turn rows of scores into rows of probabilities."""
        return softmax(self._slope * scores + self._bias)

    def shares(self, bag: Bag, signs: Signs = (), label: str | None = None) -> Shares:
        """Split the score of the table's only message among its tokens, signs and fixed terms.

        With a `label`, split that label's lead over the best other.
        """
        if len(self.labels) < 2:
            return {}
        tokens, fixed = self._terms(bag)
        is_spam = np.array(self.labels) == SPAM
        fixed = fixed | {str(name): n * is_spam for name, n in self.sign_shares(signs).items()}
        scores = tokens.sum(axis=1) + sum(fixed.values())
        calibrated = self._slope * scores + self._bias
        own, rival = self._label_and_rival(scores.tolist(), calibrated.tolist())
        if label:
            own = self.labels.index(label)
            rival = margin.rival_of(scores.tolist(), own)
        leads = (tokens[own] - tokens[rival]).tolist()
        shares: Shares = dict(zip(bag.keys.tolist(), leads, strict=True))
        return shares | {name: float(term[own] - term[rival]) for name, term in fixed.items()}

    def sign_shares(self, signs: Signs) -> Shares:
        """Return what each sign adds to the score of spam."""
        if len(self.labels) < 2 or self._spam is None:
            return {}
        weights = self._sign_weights
        return {f"({sign})": weights[sign] / self._slope for sign in signs if weights.get(sign)}

    @abstractmethod
    def _scores(self, batch: Batch, bags: Sequence[Bag]) -> Floats:
        """Return a row of scores for each message, with a column for each label."""

    @abstractmethod
    def _terms(self, bag: Bag) -> tuple[Floats, dict[str, Floats]]:
        """Return what each token adds to each label's score, and what fixed terms add."""

    def _are_alarming(self, batch: Batch, scores: Floats) -> list[bool]:
        """Say of each message whether its words look padded, if this kind of model can tell."""
        return []

    @cached_property
    def _known(self) -> Floats:
        """1 for each token that some learned message has, else 0."""
        return np.asarray(np.sign(self.table.counts[MESSAGES].sum(axis=0, dtype=float)))

    def _label_and_rival(self, scores: list[float], chances: list[float]) -> tuple[int, int]:
        """Return the label whose score is reported, and the best of the others."""
        label = chances.index(max(chances)) if self._spam is None else self._spam
        return label, margin.rival_of(scores, label)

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


class MarginScorer(Scorer):
    """The default model: naive Bayes and learned weights, with a fitted calibration."""

    def __init__(self, table: Table, settings: Scoring, belief: Floats | None = None) -> None:
        """`belief` is the share to keep of each token's evidence for spam."""
        super().__init__(table, settings)
        self._belief = belief
        if len(self.labels) < 2:
            return
        summary = table.summary
        if settings.alpha not in (None, summary.alpha):
            raise ConfigError(
                f"the margin model was fitted with alpha {summary.alpha}; "
                f"to change that, run: spamnb refit --alpha {settings.alpha}"
            )
        self._slope = summary.slope
        if summary.may_junk:  # until then the words' scores are on no scale to weigh signs against
            self._sign_weights = summary.sign_weights
        self._untaught_signs = summary.untaught_signs()
        self._bias = np.array([summary.bias.get(label, 0.0) for label in self.labels])
        if settings.prior:
            even = 1 / len(self.labels)
            assumed = np.array([summary.base_rate.get(label, even) for label in self.labels])
            self._bias += np.log(self._prior(assumed) / assumed)

    @cached_property
    def _evidence(self) -> margin.TokenEvidence:
        """What each token says. Worked out late, as a young model over a site's is seldom asked."""
        evidence = self.table.evidence()
        if self._belief is None or self._spam is None:
            return evidence
        return evidence.tempered(self._spam, self._belief)

    def _scores(self, batch: Batch, bags: Sequence[Bag]) -> Floats:
        return self._evidence.scores(batch)

    def _terms(self, bag: Bag) -> tuple[Floats, dict[str, Floats]]:
        return self._evidence.shares(self.table.emphasis([bag])), {}

    def _are_alarming(self, batch: Batch, scores: Floats) -> list[bool]:
        limit = self.table.summary.alarm_limit
        if self._spam is None or limit is None:
            return []
        corrections = self.table.counts[CORRECTIONS, self.table.rows()]
        # No token of a message that a person corrected to a good label may hold it back.
        may_alarm = corrections.sum(axis=0) == corrections[self._spam]
        token_leads = padding.leads(self._evidence.naive, self._spam) * may_alarm
        alarms = padding.alarms(batch, token_leads, padding.leads(scores.T, self._spam))
        return [alarm > limit for alarm in alarms]


class TextbookScorer(Scorer):
    """Multinomial or Bernoulli naive Bayes, with Laplace smoothing and nothing more."""

    def __init__(self, table: Table, settings: Scoring) -> None:
        super().__init__(table, settings)
        self._counts_repeats = settings.model == "multinomial"
        if len(self.labels) < 2:
            return
        summary = table.summary
        rows = table.rows()
        alpha = settings.alpha or 1.0
        rates = np.array(list(self.learned.values())) / sum(self.learned.values())
        self._fixed = {"(prior)": np.log(self._prior(rates))}
        if self._counts_repeats:
            counts = table.counts[OCCURRENCES, rows]
            totals = np.take(summary.occurrences, rows)
            self._logs = textbook.multinomial(counts, totals, max(summary.vocabulary, 1), alpha)
        else:
            totals = np.take(summary.messages, rows)
            self._logs = textbook.bernoulli_odds(table.counts[MESSAGES, rows], totals, alpha)
            self._fixed["(absent words)"] = np.array([self._all_absent(r, alpha) for r in rows])
        self._logs *= self._known

    def _scores(self, batch: Batch, bags: Sequence[Bag]) -> Floats:
        repeats = np.concatenate([bag.repeats for bag in bags]) if self._counts_repeats else None
        return batch.sums(self._logs, repeats) + sum(self._fixed.values())

    def _terms(self, bag: Bag) -> tuple[Floats, dict[str, Floats]]:
        return self._logs * bag.repeats if self._counts_repeats else self._logs, self._fixed

    def _all_absent(self, row: int, alpha: float) -> float:
        """Return the log probability that a message of one label lacks every token."""
        summary = self.table.summary
        histogram = self.table.stored_histogram
        _, counts, tokens = histogram[histogram[:, 0] == row].T
        messages = summary.messages[row]
        return textbook.bernoulli_all_absent(counts, tokens, messages, summary.vocabulary, alpha)
