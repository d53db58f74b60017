"""Offer the newsletters that pile up unread in the inbox to returning_senders.py."""

from spamnb.daemon.context import Context
from spamnb.journal.journal import Journal
from spamnb.journal.records import Condition, QueuedLesson
from spamnb.labels import HAM, INFERRED
from spamnb.mailbox.roles import Role
from spamnb.model.learn.lessons import Lesson

_OFFERED_UNTIL = "unread offered until"  # in the journal: the time of receipt that it has reached
_SECONDS_BETWEEN = 3600
_MOST_AT_ONCE = 1000


def queue_piled_up(journal: Journal, context: Context) -> None:
    """Queue a lesson, once, for each message that has lain untouched for the grace period."""
    if not context.infers:
        return
    until = context.now - context.grace_seconds
    with journal.reading():
        since = float(journal.get(_OFFERED_UNTIL) or 0)
    if until < since + _SECONDS_BETWEEN:
        return
    inboxes = [key for key, place in context.plan.watched.items() if place.role == Role.INBOX]
    with journal.transaction():
        for folder in inboxes:
            reason = f"left unread in {context.plan.name_of(folder)}"
            journal.queue(
                QueuedLesson(
                    Lesson(identity, HAM, None, INFERRED, reason, time=context.now),
                    Condition.IF_NEWSLETTER_RETURNS,
                    is_initial=not since,
                )
                for identity in journal.untouched_in(folder, since, until, _MOST_AT_ONCE)
            )
        journal.put(_OFFERED_UNTIL, str(until))
