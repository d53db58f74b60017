"""Laplace smoothing in log space, shared by the filter and the estimators."""

import numpy as np

from spamnb.bayes import Floats, Numbers


def multinomial(counts: Numbers, totals: Numbers, outcomes: int, alpha: float) -> Floats:
    """Return log p(token | label) when each draw is one of `outcomes` tokens.

    >>> np.exp(multinomial(np.array([[3, 0]]), np.array([3]), 2, alpha=1))
    array([[0.8, 0.2]])
    """
    logs: Floats = np.log(counts + alpha) - np.log(totals + alpha * outcomes)[:, None]
    return logs


def bernoulli_absent(counts: Numbers, messages: Numbers, alpha: float) -> Floats:
    """Return log p(a message lacks the token | label)."""
    return multinomial(messages[:, None] - counts, messages, 2, alpha)


def bernoulli_odds(counts: Numbers, messages: Numbers, alpha: float) -> Floats:
    """Return what a token's presence adds to the score of a message that lacks every token."""
    return multinomial(counts, messages, 2, alpha) - bernoulli_absent(counts, messages, alpha)


def bernoulli_all_absent(
    counts: Numbers, tokens: Numbers, messages: int, vocabulary: int, alpha: float
) -> float:
    """Return log p(a message lacks every token | label) without a pass over the vocabulary.

    `tokens` says how many tokens have each of the non-zero `counts`.
    """
    counts = np.append(counts, 0)
    tokens = np.append(tokens, vocabulary - tokens.sum())
    return float(bernoulli_absent(counts[None], np.array([messages]), alpha)[0] @ tokens)
