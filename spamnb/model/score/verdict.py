"""The one place where a verdict is decided: by the first of RULES that applies. No I/O."""

import math
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

from spamnb import tuning
from spamnb.config import Scoring
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.senders import Past
from spamnb.senders.reputation import Reputation
from spamnb.senders.signs import FLAGS, Sign, Signs, in_words, looks_like_a_notice

LEAST_CHANCE = 1e-300  # stands for 0, which has no logarithm


class Reason(StrEnum):
    """Names the rule that gave a verdict. The values are public: `classify --json` prints them."""

    BLOCKED = "blocked"
    ALLOWED = "allowed"
    CORRESPONDENT = "correspondent"
    JUNKED_SENDER = "junked-sender"
    OWN_BOUNCE = "own-bounce"
    IMITATION = "imitation"
    NEAR_COPY = "near-copy"
    NOT_READY = "not-ready"
    NO_KNOWN_WORDS = "no-known-words"
    UNLIKELY = "unlikely"
    KEPT_SENDER = "kept-sender"
    FEW_NOTICES = "few-notices"
    SPAM_CUTOFF = "spam-cutoff"
    BETWEEN_CUTOFFS = "between-cutoffs"
    PADDING = "padding"
    LABEL_CUTOFF = "label-cutoff"
    BEST_LABEL = "best-label"


FORCED = (Reason.BLOCKED, Reason.ALLOWED, Reason.JUNKED_SENDER)  # whatever the owner does with it
BY_SENDER = (*FORCED, Reason.CORRESPONDENT, Reason.OWN_BOUNCE, Reason.IMITATION)


def spam_log_odds(chances: Mapping[str, float]) -> float:
    """Return the log odds of spam against all the other labels."""
    good = sum(chance for label, chance in chances.items() if label != SPAM)
    return math.log(chances.get(SPAM) or LEAST_CHANCE) - math.log(good or LEAST_CHANCE)


class ModelShare(NamedTuple):
    """What the site's model, or the user's own, adds to an opinion."""

    model: str  # "site" or "own"
    probability: float
    weight: float  # of its log odds, and of its score

    def in_words(self) -> str:
        name = "the site model" if self.model == "site" else "your own model"
        if not self.weight:
            return f"{name} has too little to add"
        return f"{name} gives {self.probability:.4f}, with a weight of {self.weight:.2f}"


class Opinion(NamedTuple):
    """What a model makes of a message's words and signs."""

    is_ready: bool  # enough is learned to judge mail
    learned: Mapping[str, int]  # how many messages each label has
    chances: Mapping[str, float] = {}  # of each label; empty until two are learned
    probability: float = 0.5  # of spam if there is such a label, else of the best label
    score: float = 0.0  # that label's lead over the best other, before calibration
    has_known_words: bool = True
    is_padded: bool = False  # its words look good only on average, and no sign speaks for it
    untaught_signs: frozenset[str] = frozenset()  # which too little good mail has shown
    parts: tuple[ModelShare, ...] = ()  # if there is a site model
    by_signs: float = 0.0  # what they added to the log odds of spam
    all_labels: tuple[str, ...] = ()  # of both models, if there is a site model

    @property
    def spam_chance(self) -> float:
        return self.chances.get(SPAM, 0)


class Evidence(NamedTuple):
    """All that bears on one message's verdict."""

    words: Opinion
    settings: Scoring
    is_text: bool = False
    sender: Reputation = Reputation()
    is_own_digest: bool = False
    copied_label: str | None = None  # that of a firm lesson which it nearly copies


class Rule(NamedTuple):
    reason: Reason
    applies: Callable[[Evidence], object]
    verdict: str | Callable[[Evidence], str]
    in_words: str


def _likeliest_label(evidence: Evidence) -> str:
    chances = evidence.words.chances
    return max(chances, key=chances.__getitem__)


def _likeliest_good_label(evidence: Evidence) -> str:
    chances = evidence.words.chances
    return max((label for label in chances if label != SPAM), key=chances.__getitem__)


def _is_short_of_label_cutoff(evidence: Evidence) -> bool:
    """Say whether another label leads ham, but is too new or unlikely to move mail for."""
    words = evidence.words
    best = _likeliest_good_label(evidence)
    if best == HAM or HAM not in words.chances or evidence.is_text:
        return False
    return (
        words.learned[best] < tuning.FEWEST_OF_LABEL
        or words.learned[HAM] < tuning.FEWEST_GOOD
        or words.chances[best] < tuning.LABEL_CUTOFF
    )


def _would_junk_unknown_notice(evidence: Evidence) -> bool:
    """Say whether the words call it spam, although no good mail of its kind has taught them."""
    words = evidence.words
    shown = evidence.sender.signs
    speaks_against_it = not {Sign.ONLY_SPAM, Sign.DMARC_FAIL, Sign.FORGED}.isdisjoint(shown)
    if words.spam_chance < evidence.settings.spam_cutoff or speaks_against_it:
        return False
    return looks_like_a_notice(words.untaught_signs.intersection(shown))


def _is_imitation_short_of_spam(evidence: Evidence) -> bool:
    is_likely_spam = evidence.words.spam_chance >= evidence.settings.spam_cutoff
    return bool(evidence.sender.imitated) and not (is_likely_spam or evidence.copied_label == SPAM)


def _would_site_junk_kept_sender(evidence: Evidence) -> bool:
    """Say whether only a site model makes it spam, and the user has kept this sender's mail.

    A rescue is boosted until the user's own model agrees, but nothing can boost the site's.
    """
    cutoff = evidence.settings.spam_cutoff
    past = evidence.sender.past
    if evidence.words.spam_chance < cutoff or past.kept < max(past.spam, 1):
        return False
    own = [part for part in evidence.words.parts if part.model == "own"]
    return any(not part.weight or part.probability < cutoff for part in own)


def _good_label(evidence: Evidence) -> str:
    """Return the label for mail that is known not to be spam."""
    if evidence.words.is_ready and evidence.words.chances:
        return HAM if _is_short_of_label_cutoff(evidence) else _likeliest_good_label(evidence)
    return HAM


def _at_worst_unsure(evidence: Evidence) -> str:
    is_doubtful = evidence.words.spam_chance >= evidence.settings.ham_cutoff
    return UNSURE if is_doubtful else _good_label(evidence)


RULES = (
    # Who sent it
    Rule(Reason.BLOCKED, lambda e: e.sender.is_blocked, SPAM, "you blocked this sender"),
    Rule(Reason.ALLOWED, lambda e: e.sender.is_allowed, _good_label, "you allowed this sender"),
    Rule(Reason.ALLOWED, lambda e: e.is_own_digest, _good_label, "it is spamnb's own digest"),
    Rule(
        Reason.CORRESPONDENT,
        lambda e: e.sender.is_correspondent,
        _good_label,
        "you wrote to this address",
    ),
    Rule(
        Reason.OWN_BOUNCE,
        lambda e: e.sender.is_own_bounce,
        _at_worst_unsure,
        "it reports on a message that you sent",
    ),
    Rule(
        Reason.JUNKED_SENDER,
        lambda e: e.sender.is_repeat_spammer,
        SPAM,
        "you junked this sender twice, and kept none of their mail",
    ),
    Rule(
        Reason.IMITATION,
        lambda e: e.sender.is_repeat_imitation,
        SPAM,
        "it poses as a sender that you know, and you junked an earlier imitation of them",
    ),
    Rule(
        Reason.IMITATION,
        _is_imitation_short_of_spam,
        UNSURE,
        "it looks like mail of a sender that you know, but may not be theirs",
    ),
    # What a person said of mail like it
    Rule(
        Reason.NEAR_COPY,
        lambda e: e.copied_label,
        lambda e: str(e.copied_label),
        "it is, or nearly copies, a message that you taught by hand",
    ),
    # Whether its words can be judged at all
    Rule(
        Reason.NOT_READY,
        lambda e: not e.words.chances or not (e.words.is_ready or e.is_text),
        UNSURE,
        "the model has learned too little",
    ),
    Rule(
        Reason.NO_KNOWN_WORDS,
        lambda e: not e.words.has_known_words,
        UNSURE,
        "the model knows none of its words",
    ),
    Rule(
        Reason.UNLIKELY,
        lambda e: max(e.words.chances.values()) < (e.settings.unsure_below or 0),
        UNSURE,
        "the probability of every label is below unsure_below",
    ),
    # Nothing is moved by a text's verdict, so for a text even a young model names its best label.
    Rule(
        Reason.BEST_LABEL,
        lambda e: e.is_text and not e.words.is_ready,
        _likeliest_label,
        "it is the likeliest label",
    ),
    Rule(
        Reason.FEW_NOTICES,
        _would_junk_unknown_notice,
        UNSURE,
        "it is built like a real receipt or alert, and the model has learned too few to junk one",
    ),
    Rule(
        Reason.KEPT_SENDER,
        _would_site_junk_kept_sender,
        UNSURE,
        "the site's model calls it spam, but you have kept mail from this sender",
    ),
    # What its words and signs say
    Rule(
        Reason.SPAM_CUTOFF,
        lambda e: e.words.spam_chance >= e.settings.spam_cutoff,
        SPAM,
        "the probability of spam reaches spam_cutoff",
    ),
    Rule(
        Reason.BETWEEN_CUTOFFS,
        lambda e: e.words.spam_chance >= e.settings.ham_cutoff,
        UNSURE,
        "the probability of spam lies between ham_cutoff and spam_cutoff",
    ),
    Rule(
        Reason.PADDING,
        lambda e: e.words.is_padded,
        UNSURE,
        "it may be spam padded with good words: its strongest spam words are rare in good mail",
    ),
    Rule(
        Reason.LABEL_CUTOFF,
        _is_short_of_label_cutoff,
        HAM,
        "no other label is likely enough, or known well enough, to replace ham",
    ),
    Rule(Reason.BEST_LABEL, lambda e: True, _likeliest_good_label, "it is the likeliest label"),
)


class Judgement(NamedTuple):
    """A verdict, with what its owner and programs are told of it."""

    verdict: str
    probability: float  # as in an Opinion
    score: float
    chances: dict[str, float]
    ready: bool
    reason: Reason
    why: str = ""  # the rule, in words
    signs: Signs = ()
    past: Past = Past()  # of its sender
    parts: tuple[ModelShare, ...] = ()
    imitated: str = ""  # the domain or address of the sender that it poses as
    by_signs: float = 0.0
    all_labels: tuple[str, ...] = ()  # as in an Opinion

    def probabilities(self) -> dict[str, float]:
        """Return the chances of all the labels: one that has no say gets 0."""
        return dict.fromkeys(self.all_labels, 0.0) | self.chances if self.chances else {}

    def log_odds_without_signs(self) -> float:
        """Return the log odds of spam that the tokens alone give."""
        return spam_log_odds(self.chances) - self.by_signs

    @property
    def flags(self) -> Signs:
        return tuple(sign for sign in self.signs if sign in FLAGS)

    def public(self, **more: object) -> dict[str, object]:
        """Return the fields that programs are given as JSON."""
        opening = {"verdict": self.verdict, "probability": self.probability}
        flags = {"flags": self.flags} if self.flags else {}
        imitates = {"imitates": self.imitated} if self.imitated else {}
        return opening | more | {"score": self.score, "reason": self.reason} | flags | imitates

    def of_the_sender(self) -> list[str]:
        """Say in plain words what the sender had to do with it."""
        rule = [self.why] if self.reason in BY_SENDER else []
        said = self.signs_in_words()
        return rule + [said[sign] for sign in said if sign in (*FLAGS, Sign.IMITATION)]

    def signs_in_words(self) -> dict[Sign, str]:
        return {sign: in_words(sign, sum(self.past), self.imitated) for sign in self.signs}


def decide(evidence: Evidence) -> Judgement:
    """Give the verdict of the first rule that applies.

    >>> words = Opinion(True, {"ham": 90, "spam": 20}, chances={"ham": 0.1, "spam": 0.9})
    >>> judgement = decide(Evidence(words, Scoring()))
    >>> judgement.verdict, judgement.reason.value
    ('unsure', 'between-cutoffs')
    """
    rule, verdict = _first_rule(evidence)
    words = evidence.words
    return Judgement(
        verdict,
        words.probability,
        words.score,
        dict(words.chances),
        words.is_ready,
        rule.reason,
        rule.in_words,
        evidence.sender.signs,
        evidence.sender.past,
        words.parts,
        evidence.sender.imitated,
        words.by_signs,
        words.all_labels,
    )


def leaning(words: Opinion, settings: Scoring, *, is_text: bool = False) -> str:
    """Return the label that the words alone point to, or UNSURE."""
    return _first_rule(Evidence(words, settings, is_text))[1]


def _first_rule(evidence: Evidence) -> tuple[Rule, str]:
    rule = next(rule for rule in RULES if rule.applies(evidence))
    return rule, rule.verdict if isinstance(rule.verdict, str) else rule.verdict(evidence)
