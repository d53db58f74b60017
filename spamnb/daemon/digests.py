"""Put the digest into the inbox when it is due, and only once."""

import json
import logging
import time
from email.parser import BytesHeaderParser
from typing import NamedTuple

from spamnb.daemon.account import Account
from spamnb.daemon.context import DAY, Context
from spamnb.journal.records import Record
from spamnb.mailbox import WriteRefused
from spamnb.mailbox.places import INBOX
from spamnb.reading.message import identity_of
from spamnb.review import digest

_PERIODS = {"daily": DAY, "weekly": 7 * DAY}
_DAYS_COUNTED = 7  # also in a daily one, as the figures go by calendar days
_SCHEDULE = "digest"  # in the journal
_AFTER_REFUSAL_SECONDS = 3600
_MOST_SEARCHED = 500  # of the inbox's newest messages

log = logging.getLogger("spamnb")


class _Schedule(NamedTuple):
    last_due: float | None = None  # of the digest that was delivered last
    # Of the next one, from just before its delivery until we know that it has arrived
    message_id: str = ""
    identity: str = ""


class DigestSender:
    """The first digest comes at once. A stop of many periods is followed by a single one."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._not_before = 0.0

    def deliver_if_due(self, context: Context) -> None:
        account = self._account
        journal = account.journal
        is_resting = time.monotonic() < self._not_before
        if not account.config.digest or journal.is_scratch or is_resting:
            return
        with journal.reading():
            schedule = _Schedule(*json.loads(journal.get(_SCHEDULE) or "[]"))
        due = latest_due(schedule.last_due, context.now, _PERIODS[account.config.digest])
        if due is None or not account.failures.may_use_model():
            return
        inbox = next(key for key, place in context.plan.places.items() if place == INBOX)
        try:
            with account.failures.of_storage("the digest is put off"):
                if not account.model.name():  # by which it is to be known as ours
                    return
                if not self._has_arrived(schedule, inbox):
                    self._deliver(schedule, inbox)
                with journal.transaction():
                    journal.put(_SCHEDULE, json.dumps(_Schedule(due)))
        except WriteRefused as error:
            log.warning("%s (the digest is put off for an hour)", error)
            self._not_before = time.monotonic() + _AFTER_REFUSAL_SECONDS

    def _deliver(self, schedule: _Schedule, inbox: str) -> None:
        account = self._account
        config = account.config._replace(accounts=(account.config,))
        title, body = digest.text(
            account.model, config, _DAYS_COUNTED, for_mail_app=True, account=config.name
        )
        raw = digest.message(account.model, title, body, None)
        schedule = schedule._replace(message_id=_message_id(raw), identity=identity_of(raw))
        with account.journal.transaction(is_durable=True):
            account.journal.put(_SCHEDULE, json.dumps(schedule))
            account.journal.save([Record(schedule.identity, pinned=True, infers_nothing=True)])
        account.mailbox.deliver(inbox, raw)
        log.info('put the digest into the inbox: "%s"', title)

    def _has_arrived(self, schedule: _Schedule, inbox: str) -> bool:
        """Say whether a delivery that was cut off got through.

        The journal knows if it was filed since. But a server may rewrite it, so we also look.
        """
        if not schedule.message_id:
            return False
        account = self._account
        with account.journal.reading():
            record = account.journal.records([schedule.identity])[schedule.identity]
        if record.places or record.gone:
            return True
        newest = list(account.mailbox.changes(inbox, None).present)[-_MOST_SEARCHED:]
        account.half_read.add(inbox)  # that listing may have used up news of other mail
        account.failures.must_list_folders = True
        heads = account.mailbox.heads(inbox, newest, ["message-id"])
        return any(_message_id(head) == schedule.message_id for _, head in heads)


def latest_due(last_due: float | None, now: float, period: float) -> float | None:
    """Return when the digest that is now owed fell due, if one is. So its hour does not drift.

    >>> latest_due(100, 105, 10), latest_due(100, 137, 10), latest_due(None, 5, 10)
    (None, 130, 5)
    """
    if last_due is None or now < last_due - period:  # the clock was far ahead
        return now
    periods = (now - last_due) // period
    return last_due + periods * period if periods > 0 else None


def _message_id(raw: bytes) -> str:
    return str(BytesHeaderParser().parsebytes(raw).get("Message-ID", "")).strip()
