"""How well the filter is doing, and whether it is running."""

import math
from collections import Counter
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import NamedTuple

from spamnb.config import Config
from spamnb.journal import health, queries
from spamnb.journal.health import Health
from spamnb.mailbox.accounts import account_named, mailbox_name
from spamnb.model.model import Model
from spamnb.review import journals, queue

WEEK = 7
MONTH = 30


class Outcome(StrEnum):
    """Where a message ended. Each has one. The values are public: `status --json` prints them."""

    GOOD = "good"  # we let it through, and it was not junked since
    CAUGHT = "caught"  # we junked it, and there it stayed
    UNSURE = "unsure"  # it still waits in `review`
    MISSED = "missed"  # we let it through, and it ended in Junk
    RESCUED = "rescued"  # we junked it, and it ended elsewhere


UNWATCHED = (
    "What became of the mail is not known, as no watched mailbox uses this model. "
    "Only the log of serve has its verdicts, and filter keeps none."
)


class Day(NamedTuple):
    """What became of the mail that one account got on one day."""

    date: date
    account: str
    counts: Counter[str]  # by Outcome


def dates(count: int) -> list[date]:
    """List the last days by the local calendar, with today last."""
    return [date.today() - timedelta(ago) for ago in reversed(range(count))]


def days(model: Model, config: Config, count: int) -> list[Day]:
    """Count the outcomes of each account's mail, for each of the last days."""
    starts = [datetime.combine(day, time()).timestamp() for day in dates(count)]
    spans = list(zip(dates(count), starts, [*starts[1:], math.inf], strict=True))
    found = []
    for journal, account in journals.each(model, config):
        if not account:
            continue
        with journal.reading():
            unsure = queries.left_unsure(journal, queue.MOST)
        settled = list(queue.settled(model, unsure))
        with journal.reading():
            for day, start, end in spans:
                counts = queries.outcomes(journal, start, end, settled)
                found.append(Day(day, account.name, Counter(counts)))
    return found


def totals(found: list[Day], *, last: int | None = None, account: str = "") -> dict[str, int]:
    """Add up each outcome: over all the days or the `last` few, and all accounts or one."""
    first = dates(last)[0] if last else date.min
    own = [day for day in found if day.date >= first and account in ("", day.account)]
    return {str(outcome): sum(day.counts[outcome] for day in own) for outcome in Outcome}


def by_date(found: list[Day], count: int, account: str = "") -> list[Day]:
    """Return one Day for each of the last days: an account's own, or the sum of them all."""
    sums = {day: Day(day, account, Counter()) for day in dates(count)}
    for day in found:
        if day.date in sums and account in ("", day.account):
            sums[day.date].counts.update(day.counts)
    return list(sums.values())


def in_words(counts: dict[str, int]) -> str:
    """Write counts as in "3 caught, 1 missed"."""
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def accounts(model: Model, config: Config) -> dict[str, Health]:
    """Return the health of each account that uses this model, whoever knows of it.

    One that a daemon has never reached, such as a mistyped one, has no journal.
    """
    listed = [each for each in config.accounts if each.db == config.db]
    listed += [account for _, account in journals.each(model, config) if account]
    listed += [account_named(name, config) for name in health.watched(model.location)]
    return {each.name: health.read(model.location, mailbox_name(each)) for each in listed}
