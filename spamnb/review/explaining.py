"""Say why a message got its verdict, in its owner's words. No I/O."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spamnb import tuning
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.model.score.verdict import Judgement, Reason

if TYPE_CHECKING:  # slow to import
    from spamnb.journal.records import Record

Shares = Sequence[tuple[str, float]]  # of the score, for each token; the largest first

# These rules only compare the probability with a setting, which the verdict shows well enough.
_SELF_EVIDENT = (Reason.SPAM_CUTOFF, Reason.BETWEEN_CUTOFFS, Reason.LABEL_CUTOFF, Reason.BEST_LABEL)
# By the log odds of spam from which each applies: those of 95%, 73%, 27% and 5%.
_LIKENESS = (
    (3.0, "much like the spam that you get"),
    (1.0, "more like your spam than your good mail"),
    (-1.0, "as much like your good mail as your spam"),
    (-3.0, "more like your good mail than your spam"),
    (-float("inf"), "much like your good mail"),
)
_MOST_WORDS = 4


class Reasons(NamedTuple):
    """A sentence or two on each thing that bears on a verdict. Any may be empty."""

    rule: str = ""  # the one that settled it, unless the probability did
    sender: str = ""
    wording: str = ""
    make_up: str = ""

    def titled(self) -> list[tuple[str, str]]:
        titles = "What settled it", "The sender", "The wording", "The make-up"
        return [(title, text) for title, text in zip(titles, self, strict=True) if text]

    def pack(self) -> str:
        return "\n".join(self)

    @classmethod
    def unpack(cls, packed: str) -> "Reasons":
        return cls(*packed.split("\n"))


def reasons(judgement: Judgement, shares: Shares = (), *, is_text: bool = False) -> Reasons:
    """Explain a verdict. With the tokens' `shares`, it also quotes the words that tell most."""
    rule = "" if judgement.reason in _SELF_EVIDENT else _sentence([judgement.why])
    wording = _wording(judgement, shares, is_text)
    if is_text:
        return Reasons(rule, wording=wording)
    signs = judgement.signs_in_words()
    of_the_sender = [words for sign, words in signs.items() if sign not in tuning.BUILD_WEIGHTS]
    of_the_build = [words for sign, words in signs.items() if sign in tuning.BUILD_WEIGHTS]
    sender = _sentence(of_the_sender or [_past_in_words(judgement)])
    make_up = _sentence(of_the_build or ["it has none of the marks of a shop's or service's mail"])
    return Reasons(rule, sender, wording, make_up)


def verdict_in_words(verdict: str, probability: float | None, scored: str = SPAM) -> str:
    """Give a verdict, and the probability that it is the `scored` label.

    >>> verdict_in_words("ham", 0.001)
    'Not spam. The chance of spam was put at <1%.'
    """
    opening = {HAM: "Not spam", UNSURE: "Unsure"}.get(verdict, verdict.capitalize())
    if probability is None:
        return f"{opening}."
    return f"{opening}. The chance of {scored} was put at {percent(probability)}."


def headline(judgement: Judgement) -> str:
    """Give a verdict. If a rule settled it, the probability would only seem to contradict that."""
    has_say = judgement.chances and judgement.reason in _SELF_EVIDENT
    probability = judgement.probability if has_say else None
    return verdict_in_words(judgement.verdict, probability, scored_label(judgement))


def headline_on_arrival(record: "Record") -> str:
    """Give the verdict that a message had, in the same way."""
    has_say = not record.reason or record.reason in _SELF_EVIDENT  # earlier releases kept no rule
    return verdict_in_words(record.shown_verdict, record.probability if has_say else None)


def scored_label(judgement: Judgement) -> str:
    """Return the label that the score is of: spam if the model has it, else the likeliest."""
    chances = judgement.chances
    if SPAM in chances or not chances:
        return SPAM
    return max(chances, key=chances.__getitem__)


def percent(probability: float) -> str:
    """Format a probability, never rounding it to a certainty."""
    if probability > 0.994:
        return ">99%"
    if probability < 0.005:
        return "<1%"
    return f"{probability:.0%}"


def _past_in_words(judgement: Judgement) -> str:
    """Describe a sender whose past is no sign either way."""
    past = judgement.past
    if not any(past):
        return "nothing has been learned of this sender's earlier mail"
    return f"of this sender's mail, {past.kept} counted as good and {past.spam} as spam"


def _wording(judgement: Judgement, shares: Shares, is_text: bool) -> str:
    if not judgement.chances or judgement.reason in (Reason.NOT_READY, Reason.NO_KNOWN_WORDS):
        return ""
    label = scored_label(judgement)
    if label == SPAM:
        log_odds = judgement.log_odds_without_signs()
        likeness = next(words for least, words in _LIKENESS if log_odds >= least)
        points_to_label = log_odds > 0 or judgement.reason == Reason.PADDING
    else:
        likeness = f"most like those that were taught as {label}"
        points_to_label = True
    opening = f"Its words {'are' if is_text else 'and headers are'} {likeness}."
    ranked = shares if points_to_label else [(token, -share) for token, share in reversed(shares)]
    words = [token for token, share in ranked if share > 0 and _is_worth_quoting(token)]
    if not words:
        return opening
    side = "for" if points_to_label else "against"
    quoted = _listed([f"“{word}”" for word in words[:_MOST_WORDS]])
    return f"{opening} Words that speak {side} {label} include {quoted}."


def _is_worth_quoting(token: str) -> bool:
    """Tell a word of the text from other tokens, and from such words as "an"."""
    return token.isalpha() and len(token.encode()) > 3


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def _sentence(clauses: Iterable[str]) -> str:
    text = " ".join("; ".join(clauses).split())
    return f"{text[:1].upper()}{text[1:]}."
