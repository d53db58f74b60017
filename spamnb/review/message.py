"""Find one message again, to show or explain it. Reading it sets no flag."""

from contextlib import closing
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.journal.journal import Journal
from spamnb.journal.records import Record
from spamnb.mailbox import Fetched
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


def find(model: Model, config: Config, identity: str) -> Found:
    """Look for a message in each account, until one can show the message itself."""
    best = Found(Record(identity), model)
    for journal, account in journals.each(model, config):
        with journal.reading():
            record = journal.records([identity])[identity]
        if record == Record(identity):  # this journal knows nothing of it
            continue
        if account:
            found = Found(record, model.with_settings(account.scoring), account.name)
            best = _fetched(found, account, journal)
        elif not best.account:
            best = Found(record, model)
        if best.raw:
            break
    return best


def _fetched(found: Found, account: Config, journal: Journal) -> Found:
    """Add the message and its folder: from where the journal has it, or else from where it went."""
    identity = found.record.identity
    with journal.reading():
        folders = journal.folders()
        copies = journal.copies([identity], journal.places())
    try:
        with closing(open_mailbox(account)) as mailbox:
            for looks_around in (False, True):
                if looks_around:
                    copies = present_copies(mailbox, journal, [identity], is_noted=False)
                for copy in copies[identity]:
                    for _, mail in mailbox.fetch(copy.folder, [copy.key]):
                        if isinstance(mail, Fetched) and identity_of(mail.raw) == identity:
                            return found._replace(folder=folders[copy.folder].name, raw=mail.raw)
    except SpamnbError as error:
        return found._replace(problem=f"{found.account} is out of reach ({error})")
    return found._replace(problem=VANISHED)
