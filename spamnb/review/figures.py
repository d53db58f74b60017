"""How well the filter is doing, and whether it is running."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from spamnb.config import Config
from spamnb.journal import health, queries
from spamnb.journal.events import Outcome
from spamnb.journal.health import Health
from spamnb.mailbox.accounts import mailbox_name
from spamnb.model.model import Model
from spamnb.review import journals


class Day(NamedTuple):
    date: date
    counts: Counter[str]  # by Outcome


def days(model: Model, config: Config, count: int) -> list[Day]:
    """The last days by the local calendar, with today last."""
    found = [Day(date.today() - timedelta(ago), Counter()) for ago in reversed(range(count))]
    starts = [datetime.combine(day.date, time()).timestamp() for day in found]
    for kept in journals.each(model, config):
        with kept.journal.reading():
            for day, (start, end) in zip(found, pairwise([*starts, float("inf")]), strict=True):
                day.counts.update(queries.outcomes(kept.journal, start, end))
    return found


def totals(found: list[Day]) -> dict[str, int]:
    return {str(outcome): sum(day.counts[outcome] for day in found) for outcome in Outcome}


def in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def accounts(model: Model, config: Config) -> dict[str, Health]:
    """Cover the config's accounts that use this model, and any other that has a journal."""
    listed = [each for each in config.accounts if each.db == config.db]
    listed += [kept.account for kept in journals.each(model, config) if kept.account]
    return {each.name: health.read(model.location, mailbox_name(each)) for each in listed}
