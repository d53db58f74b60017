"""Tell spam that is padded with good words. No I/O.

Padding can win the average, but cannot dilute a message's own strongest spam tokens. A message's
*alarm* totals those. It looks padded if its alarm is higher than that of nearly all good mail.
"""

import numpy as np

from spamnb import tuning
from spamnb.bayes import Batch, Floats
from spamnb.senders.signs import Sign, Signs, looks_like_a_notice


def leads(terms: Floats, label: int) -> Floats:
    """Return how far a label's row is ahead of the best other, in each column."""
    others = [row for row in range(len(terms)) if row != label]
    ahead: Floats = terms[label] - terms.take(others, axis=0).max(axis=0)
    return ahead


def alarms(batch: Batch, token_leads: Floats, message_leads: Floats) -> list[float]:
    """Return each message's alarm, from the lead that spam has in each token and each message.

    Strong spam tokens are the more alarming, the better the message scores all the same. One that
    is short, or whose words lean to spam, has not been helped by padding, and gets 0.
    """
    found = []
    for columns, lead in zip(batch.rows(), message_leads.tolist(), strict=True):
        if len(columns) < tuning.FEWEST_PADDED or lead > 0:
            found.append(0.0)
            continue
        strongest = np.sort(token_leads[columns])[-tuning.STRONGEST_TOKENS :]
        found.append(
            sum(max(each, 0) for each in strongest.tolist()) * (1 - tuning.LEAD_ALARM * lead)
        )
    return found


def is_exempt(signs: Signs) -> bool:
    """Say whether a message's signs outweigh any alarm. Real notices share spam's words too."""
    return Sign.FAMILIAR in signs or looks_like_a_notice(signs)
