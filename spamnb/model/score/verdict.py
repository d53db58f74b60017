"""The one place where a verdict is decided. No I/O.

The first rule that applies wins:

    blocked         the sender is on the block list: spam
    allowed         or on the allow list: good
    correspondent   the owner has written to the sender: good
    junked-sender   the owner has junked the sender twice, and kept nothing of theirs: spam
    near-copy       it is nearly a copy of a message that a person singled out: that one's label
    not-ready       too little is learned: mail is unsure
    no-known-words  nothing in it was ever seen: unsure
    spam-cutoff     spam is likely enough: spam
    between-cutoffs spam is neither likely nor unlikely: unsure
    padding         it looks good only on average: unsure
    label-cutoff    another label leads ham, but is too new or not likely enough: ham
    best-label      the likeliest label other than spam

Nothing is moved by a text's verdict, so for a text even a young model names its best label.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from spamnb import labels, tuning
from spamnb.config import Scoring
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.senders.reputation import SIGNS_IN_WORDS, Reputation, Sign


class Reason(StrEnum):
    """The values are public: `classify --json` prints them."""

    BLOCKED = labels.BLOCKED
    ALLOWED = labels.ALLOWED
    CORRESPONDENT = "correspondent"
    JUNKED_SENDER = labels.JUNKED_SENDER
    NEAR_COPY = "near-copy"
    NOT_READY = "not-ready"
    NO_KNOWN_WORDS = "no-known-words"
    SPAM_CUTOFF = "spam-cutoff"
    BETWEEN_CUTOFFS = "between-cutoffs"
    PADDING = "padding"
    LABEL_CUTOFF = "label-cutoff"
    BEST_LABEL = "best-label"


BY_SENDER = (Reason.BLOCKED, Reason.ALLOWED, Reason.CORRESPONDENT, Reason.JUNKED_SENDER)
IN_WORDS = {
    Reason.BLOCKED: "you blocked this sender",
    Reason.ALLOWED: "you allowed this sender",
    Reason.CORRESPONDENT: "you wrote to this address",
    Reason.JUNKED_SENDER: "you junked this sender twice, and kept none of their mail",
    Reason.NEAR_COPY: "it is, or nearly copies, a message that you taught by hand",
    Reason.NOT_READY: "the model has learned too little",
    Reason.NO_KNOWN_WORDS: "the model knows none of its words",
    Reason.SPAM_CUTOFF: "the probability of spam reaches spam_cutoff",
    Reason.BETWEEN_CUTOFFS: "the probability of spam lies between ham_cutoff and spam_cutoff",
    Reason.PADDING: "it is not called ham because its strongest spam words are rare in good mail",
    Reason.LABEL_CUTOFF: "no other label is likely enough, or known well enough, to replace ham",
    Reason.BEST_LABEL: "it is the likeliest label",
}


class Case(NamedTuple):
    """All that is known of one message."""

    chances: Mapping[str, float]  # empty while fewer than two labels are learned
    is_text: bool = False
    has_known_words: bool = True
    is_padded: bool = False
    copied_label: str | None = None  # that of a firm lesson which it nearly copies
    standing: Reputation = Reputation()


class ModelShare(NamedTuple):
    """What one of two models said."""

    model: str  # "site" or "own"
    probability: float
    weight: float  # of its log odds, and of its score

    def in_words(self) -> str:
        name = "the site model" if self.model == "site" else "your own model"
        if not self.weight:
            return f"{name} has too little to add"
        return f"{name} gives {self.probability:.4f}, with a weight of {self.weight:.2f}"


class Judgement(NamedTuple):
    verdict: str
    probability: float  # of spam if there is such a label, else of the best label
    score: float  # that label's lead over the best other, before calibration
    chances: dict[str, float]
    ready: bool  # whether enough is learned to judge mail
    reason: Reason
    signs: tuple[Sign, ...] = ()
    ignores_hidden_text: bool = False  # text that may be invisible would have spoken for it
    parts: tuple[ModelShare, ...] = ()  # if there is a site model

    @property
    def severity(self) -> tuple[bool, bool, float]:
        return self.verdict == SPAM, self.verdict == UNSURE, self.probability

    def public(self, **more: object) -> dict[str, object]:
        """Return the fields that programs are given as JSON."""
        opening = {"verdict": self.verdict, "probability": self.probability}
        flags = {"flags": self.signs} if self.signs else {}
        return opening | more | {"score": self.score, "reason": self.reason} | flags

    def of_the_sender(self) -> list[str]:
        """Say in plain words what the sender had to do with it."""
        rule = [IN_WORDS[self.reason]] if self.reason in BY_SENDER else []
        return rule + [SIGNS_IN_WORDS[sign] for sign in self.signs]


def decide(
    case: Case, learned: Mapping[str, int], settings: Scoring, *, is_ready: bool
) -> tuple[str, Reason]:
    """Return the verdict, and the rule that gave it. `learned` counts each label's messages.

    >>> decide(Case({"ham": 0.1, "spam": 0.9}), {"ham": 90, "spam": 20}, Scoring(), is_ready=True)
    ('unsure', <Reason.BETWEEN_CUTOFFS: 'between-cutoffs'>)
    """
    chances = case.chances
    standing = case.standing
    if standing.is_blocked:
        return SPAM, Reason.BLOCKED
    if standing.is_allowed or standing.is_correspondent:
        label = _good_label(case, learned)[0] if is_ready and chances else HAM
        return label, Reason.ALLOWED if standing.is_allowed else Reason.CORRESPONDENT
    if standing.is_repeat_spammer:
        return SPAM, Reason.JUNKED_SENDER
    if case.copied_label:
        return case.copied_label, Reason.NEAR_COPY
    if not chances or not (is_ready or case.is_text):
        return UNSURE, Reason.NOT_READY
    if not case.has_known_words:
        return UNSURE, Reason.NO_KNOWN_WORDS
    if not is_ready:
        return max(chances, key=chances.__getitem__), Reason.BEST_LABEL
    if chances.get(SPAM, 0) >= settings.spam_cutoff:
        return SPAM, Reason.SPAM_CUTOFF
    if chances.get(SPAM, 0) >= settings.ham_cutoff:
        return UNSURE, Reason.BETWEEN_CUTOFFS
    if case.is_padded:
        return UNSURE, Reason.PADDING
    return _good_label(case, learned)


def _good_label(case: Case, learned: Mapping[str, int]) -> tuple[str, Reason]:
    chances = case.chances
    best = max((label for label in chances if label != SPAM), key=chances.__getitem__)
    if best != HAM and HAM in chances and not case.is_text:
        is_known = learned[best] >= tuning.FEWEST_OF_LABEL and learned[HAM] >= tuning.FEWEST_GOOD
        if not is_known or chances[best] < tuning.LABEL_CUTOFF:
            return HAM, Reason.LABEL_CUTOFF
    return best, Reason.BEST_LABEL
