"""Find one message again, to show or explain it. Reading it sets no flag."""

from contextlib import closing
from typing import NamedTuple

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.journal.records import Record
from spamnb.mailbox import Fetched
from spamnb.mailbox.accounts import open_mailbox
from spamnb.model.model import Model
from spamnb.reading.message import identity_of
from spamnb.review import journals
from spamnb.review.moving import present_copies

VANISHED = "it has been deleted, or moved to a folder that is new or not watched"


class Found(NamedTuple):
    record: Record
    account: str = ""
    folder: str = ""
    raw: bytes | None = None
    problem: str = "no mailbox that spamnb watches holds it"  # why there is no `raw`


def find(model: Model, config: Config, identity: str) -> Found:
    best = Found(Record(identity))
    for kept in journals.each(model, config):
        with kept.journal.reading():
            record = kept.journal.records([identity])[identity]
        if record != Record(identity) and not (best.account and not kept.account):
            best = _fetched(kept, record) if kept.account else Found(record)
        if best.raw:
            break
    return best


def _fetched(kept: journals.AccountJournal, record: Record) -> Found:
    assert kept.account
    found = Found(record, kept.name)
    journal = kept.journal
    with journal.reading():
        folders = journal.folders()
        copies = journal.copies([record.identity], journal.places())
    try:
        with closing(open_mailbox(kept.account)) as mailbox:
            for looks_around in (False, True):
                if looks_around:
                    copies = present_copies(mailbox, journal, [record.identity], is_noted=False)
                for copy in copies[record.identity]:
                    for _, mail in mailbox.fetch(copy.folder, [copy.key]):
                        if isinstance(mail, Fetched) and identity_of(mail.raw) == record.identity:
                            return found._replace(folder=folders[copy.folder].name, raw=mail.raw)
    except SpamnbError as error:
        return found._replace(problem=f"{kept.name} is out of reach ({error})")
    return found._replace(problem=VANISHED)
