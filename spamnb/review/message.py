"""Find one message again, to show or explain it. Reading it sets no flag."""

from contextlib import closing
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.journal import health
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy, Record, undeleted
from spamnb.mailbox import Fetched, Mailbox
from spamnb.mailbox.accounts import open_mailbox
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.review import journals
from spamnb.review.moving import present_copies

VANISHED = "it has been deleted, or moved to a folder that is new or not watched"


class Found(NamedTuple):
    """What is known of a message, with the message itself if a mailbox still has it."""

    record: Record
    model: Model  # with the settings of the account that has the message
    account: str = ""
    folder: str = ""
    raw: bytes | None = None
    problem: str = "no mailbox that spamnb watches holds it"  # why there is no `raw`
    is_deleted: bool = False
    accounts: tuple[str, ...] = ()  # all that have it, or had it


def find(model: Model, config: Config, identity: str, account: str = "") -> Found:
    """Look for a message in one account, or else in each, until one has the message itself."""
    best = Found(Record(identity), model)
    accounts = []
    for journal, settings in journals.each(model, config):
        with journal.reading():
            record = journal.records([identity])[identity]
        if record == Record(identity):  # this journal knows nothing of it
            continue
        if not settings:
            best = best if best.account else Found(record, model)
            continue
        accounts.append(settings.name)
        if account in ("", settings.name) and (best.is_deleted or not best.raw):
            found = Found(record, model.with_settings(settings.scoring), settings.name)
            found = _fetched(found, settings, journal)
            best = found if found.raw or not best.raw else best
    return best._replace(accounts=tuple(accounts))


def _fetched(found: Found, account: Config, journal: Journal) -> Found:
    """Add the message and its folder. One that is deleted is still shown, if it can be read."""
    identity = found.record.identity
    with journal.reading():
        folders = journal.folders()
        known = journal.copies([identity], journal.places())[identity]
    try:
        with closing(open_mailbox(account)) as mailbox:
            present = undeleted(known)
            # A running daemon keeps the journal true. Without one, any folder may have changed.
            is_watched = health.read(found.model.location, mailbox.name).is_connected
            read = _read(mailbox, identity, present) if is_watched else None
            if not read:
                present = present_copies(mailbox, journal, [identity], is_noted=False)[identity]
                existing = {folder.id for folder in mailbox.folders()}
                read = _read(
                    mailbox, identity, present or [c for c in known if c.folder in existing]
                )
    except SpamnbError as error:
        return found._replace(problem=f"{found.account} is out of reach ({error})")
    if not read:
        return found._replace(problem=VANISHED, is_deleted=True)
    copy, raw = read
    return found._replace(folder=folders[copy.folder].name, raw=raw, is_deleted=not present)


def _read(mailbox: Mailbox, identity: str, copies: list[Copy]) -> tuple[Copy, bytes] | None:
    """Return the first of the copies that still holds the message, with its bytes."""
    for copy in copies:
        for _, mail in mailbox.fetch(copy.folder, [copy.key]):
            if isinstance(mail, Fetched) and identity_of(mail.raw) == identity:
                return copy, mail.raw
    return None
