"""The journals of all the accounts that use one model."""

import glob
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import InputError
from spamnb.journal import journal as storage
from spamnb.journal.journal import Journal
from spamnb.journal.records import Record
from spamnb.mailbox import Mailbox
from spamnb.mailbox.accounts import account_named, open_mailbox
from spamnb.model.model import Model

_BY_HAND = ""  # the mailbox of a journal for the mail that `train` was given
MOST_DESCRIBED = 100_000


class AccountJournal(NamedTuple):
    """A journal, and the settings of the account that it belongs to."""

    journal: Journal
    account: Config | None  # None for what `train` was given

    @property
    def name(self) -> str:
        return self.account.name if self.account else ""


def each(model: Model, config: Config, only: str = "") -> Iterator[AccountJournal]:
    """Yield the model's journals, or `only` one account's. Each is open until the next is due."""
    folder = glob.escape(storage.folder_for(model.location))
    for path in sorted(glob.glob(os.path.join(folder, "*.db"))):
        with closing(Journal.for_reading(path)) as journal:
            with journal.reading():
                name = journal.get("mailbox")
            found = AccountJournal(journal, account_named(name, config) if name else None)
            if only in ("", found.name):
                yield found


@contextmanager
def opened(account_journal: AccountJournal) -> Iterator[tuple[Mailbox, Journal]]:
    """Open an account's mailbox and journal for changes."""
    for_reading, account = account_journal
    assert account
    with closing(open_mailbox(account)) as mailbox:
        # Converting an old journal would pull it from under an old daemon.
        with mailbox.exclusive() if for_reading.is_scratch else nullcontext():
            journal = Journal(for_reading.path)
        with closing(journal):
            yield mailbox, journal


def by_hand(model: Model) -> closing[Journal]:
    """Open the journal of the mail that `train` was given, which has no mailbox."""
    return closing(Journal(storage.path_for(model.location, _BY_HAND)))


def describe(model: Model, records: list[Record]) -> None:
    """Keep senders and subjects for the history, as the model itself holds only hashes."""
    with by_hand(model) as journal, journal.transaction():
        journal.save(records)
        journal.keep_newest_records(MOST_DESCRIBED)


def subjects(model: Model, config: Config, identities: list[str]) -> list[str]:
    """Return each message's subject, or "" if no journal has one."""
    found = dict.fromkeys(identities, "")
    for journal, _ in each(model, config):
        with journal.reading():
            records = journal.records(identities).values()
        found |= {record.identity: record.subject for record in records if record.subject}
    return list(found.values())


def identity_starting(prefix: str, model: Model, config: Config) -> str:
    """Complete an id from the journals, or else the ledger. Raise InputError unless one fits."""
    prefix = prefix.strip().lower()
    found = set[str]()
    for journal, _ in each(model, config):
        with journal.reading():
            found.update(journal.identities_starting(prefix))
    if not found:
        found = {
            entry.identity for entry in model.all_entries() if entry.identity.startswith(prefix)
        }
    if len(found) != 1 or len(prefix) < 4:
        problem = "is too short" if found else "names no message"
        raise InputError(
            f"the id {prefix} {problem}; copy one from spamnb review or spamnb history"
        )
    return found.pop()
