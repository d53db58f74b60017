"""The mail that deserves a look."""

from contextlib import closing, suppress
from enum import IntEnum
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.journal import queries
from spamnb.journal.cache import MessageCache
from spamnb.journal.records import Record
from spamnb.labels import SPAM, UNSURE
from spamnb.mailbox.accounts import open_mailbox
from spamnb.model.model import Model
from spamnb.reading.document import Document
from spamnb.review import journals
from spamnb.slicing import sliced

_CHUNK = 500


class Group(IntEnum):
    """Why a message deserves a look. The most urgent comes first."""

    IN_JUNK = 0
    UNSURE = 1
    DOUBTED = 2


TITLES = {
    Group.IN_JUNK: "Good mail that may be in Junk",
    Group.UNSURE: "Unsure mail",
    Group.DOUBTED: "Labels that look wrong",
}


class ReviewItem(NamedTuple):
    """A message that deserves a look. Its fields are those of `review --json`."""

    id: str
    label: str  # that it has, or that its folder would give it
    verdict: str
    probability: float | None  # the first release kept none
    reason: str
    sender: str = ""
    subject: str = ""
    folder: str = ""  # mail that no daemon has seen has no folder or account
    account: str = ""

    @property
    def group(self) -> Group:
        if self.label == SPAM and self.folder:
            return Group.IN_JUNK
        return Group.DOUBTED if self.label else Group.UNSURE


def items(model: Model, config: Config, most: int) -> list[ReviewItem]:
    """List up to `most` of each kind. In each group the likeliest mistakes come first."""
    found = _doubted(model, most)
    for account_journal in journals.each(model, config):
        journal = account_journal.journal
        with journal.reading():
            waiting = journal.records(queries.worth_a_look(journal, most))
        settled = {key for key, entry in model.entries(list(waiting)).items() if entry.firm}
        unsettled = {key: _item(record) for key, record in waiting.items() if key not in settled}
        found = unsettled | found  # a message that is listed already keeps its reason
        found |= _located(account_journal, found)
    return sorted(found.values(), key=_urgency)


def _urgency(item: ReviewItem) -> tuple[Group, float, str]:
    """Return an item's sort key: its group, then how far its probability is from its label."""
    chance = 0.5 if item.probability is None else item.probability
    return item.group, chance if item.label == SPAM else -chance, item.id


def _doubted(model: Model, most: int) -> dict[str, ReviewItem]:
    """List the labels that the model has set aside: those of spam first, and the newest first."""
    newest = sorted(model.doubted(), key=lambda entry: (entry.label != SPAM, -entry.time))[:most]
    labels = {entry.identity: entry.label or "" for entry in newest}
    found = {}
    for chunk in sliced(list(labels), _CHUNK):
        for key, judged in model.judge_learned(chunk).items():
            reason = f"doubted as {labels[key]}"
            found[key] = ReviewItem(key, labels[key], judged.verdict, judged.probability, reason)
    return found


def _item(record: Record) -> ReviewItem:
    """Make the item for a message that lies in Junk, or that was left as unsure."""
    if not any(place.label == SPAM for place in record.places):
        label = ""
        reason = UNSURE
    else:
        label = SPAM
        reason = "close call" if record.moving_to else "junked by another filter"
    return ReviewItem(record.identity, label, record.verdict or "", record.probability, reason)


def _located(
    account_journal: journals.AccountJournal, found: dict[str, ReviewItem]
) -> dict[str, ReviewItem]:
    """Add what one journal knows of the messages."""
    journal, account = account_journal
    with journal.reading():
        folders = journal.folders()
        copies = journal.copies(list(found), journal.places())
        records = journal.records([key for key in found if copies[key] or not found[key].sender])
    known: dict[str, Record | Document] = {
        key: record
        for key, record in records.items()
        if copies[key] or record.sender or record.subject
    }
    # The first release's journals kept no senders.
    unnamed = {key: copies[key] for key in known if copies[key] and not known[key].sender}
    if unnamed and account and account.maildir:
        with suppress(SpamnbError), closing(open_mailbox(account)) as mailbox:
            known |= MessageCache(mailbox).documents(unnamed)
    return {
        key: found[key]._replace(
            sender=each.sender,
            subject=each.subject,
            folder=folders[copies[key][0].folder].name if copies[key] else "",
            account=account_journal.name,
        )
        for key, each in known.items()
    }
