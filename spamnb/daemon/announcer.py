"""The log's line for each move and lesson."""

import logging
from collections.abc import Iterable

from spamnb.journal.events import LEARNED, MOVED, Event
from spamnb.journal.records import Record

log = logging.getLogger("spamnb")


class Announcer:
    """Holds the log's verbs. A dry run does the same work, and differs only in those."""

    def __init__(self, *, is_dry_run: bool = False) -> None:
        self.moved = "would move" if is_dry_run else MOVED
        self.learned = "would learn" if is_dry_run else LEARNED
        self.withdrew = "would withdraw" if is_dry_run else "withdrew"
        self.creating = "would create" if is_dry_run else "creating"

    def remark(self, record: Record) -> None:
        """Say what its sender had to do with the verdict on mail that stays where it is."""
        shown = record.identity[:12], record.remarks, record.subject
        log.info('left %s where it is (%s): "%s"', *shown)

    def announce(self, events: Iterable[Event]) -> None:
        """Log some events. Commit them first, or a retry would say them twice."""
        for event in events:
            verb, link = (self.learned, "as") if event.action == LEARNED else (self.moved, "to")
            shown = event.identity[:12], link, event.object, event.reason, event.subject
            log.info('%s %s %s %s (%s): "%s"', verb, *shown)
