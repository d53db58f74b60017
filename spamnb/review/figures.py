"""How well the filter is doing, and whether it is running."""

import math
from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from spamnb.config import Config
from spamnb.journal import health, queries
from spamnb.journal.events import Outcome
from spamnb.journal.health import Health
from spamnb.mailbox.accounts import mailbox_name
from spamnb.model.model import Model
from spamnb.review import journals


class Day(NamedTuple):
    """What became of one day's mail."""

    date: date
    counts: Counter[str]  # by Outcome


def days(model: Model, config: Config, count: int) -> list[Day]:
    """Count the outcomes of each of the last days by the local calendar, with today last."""
    found = [Day(date.today() - timedelta(ago), Counter()) for ago in reversed(range(count))]
    starts = [datetime.combine(day.date, time()).timestamp() for day in found]
    ends = [*starts[1:], math.inf]
    for journal, _ in journals.each(model, config):
        with journal.reading():
            for day, start, end in zip(found, starts, ends, strict=True):
                day.counts.update(queries.outcomes(journal, start, end))
    return found


def totals(found: list[Day]) -> dict[str, int]:
    """Add up each outcome over some days."""
    return {str(outcome): sum(day.counts[outcome] for day in found) for outcome in Outcome}


def in_words(counts: dict[str, int]) -> str:
    """Write counts as in "3 caught, 1 missed"."""
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def accounts(model: Model, config: Config) -> dict[str, Health]:
    """Return the health of each account that uses this model, by the config or a journal."""
    listed = [each for each in config.accounts if each.db == config.db]
    listed += [account for _, account in journals.each(model, config) if account]
    return {each.name: health.read(model.location, mailbox_name(each)) for each in listed}
