"""Set the flags that the owner has asked for: mark what we junk as read, and flag unsure mail.

A flag is owed from the verdict on, and the journal keeps the debt until the mailbox has taken it.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from spamnb.config import Config
from spamnb.daemon.account import Account
from spamnb.daemon.policy import Decision
from spamnb.journal.journal import Journal
from spamnb.journal.records import Copy, Record, State, undeleted
from spamnb.labels import UNSURE
from spamnb.mailbox import Flag, NoSuchFolder, WriteRefused
from spamnb.mailbox.places import JUNK
from spamnb.mailbox.planning import Plan

_OWED = "owed flags"  # in the journal: the value of a flag, by identity

log = logging.getLogger("spamnb")


def note_owed(
    journal: Journal, config: Config, before: Mapping[str, Record], decisions: Iterable[Decision]
) -> None:
    """Record the flags that some decisions call for, in the transaction that saves those."""
    owed = {}
    for decision in decisions:
        record = decision.record
        was_scored = before[record.identity].state == State.UNSCORED != record.state
        if config.mark_junk_read and decision.to_move and record.moving_to == JUNK:
            owed[record.identity] = Flag.SEEN
        elif config.flag_unsure and was_scored and record.verdict == UNSURE:
            owed[record.identity] = Flag.UNSURE
    if owed:
        _save(journal, _load(journal) | owed)


def set_owed(account: Account, plan: Plan) -> None:
    """Set each flag that is owed, unless its message is still on its way."""
    journal = account.journal
    with journal.reading():
        if not (owed := _load(journal)):
            return
        records = journal.records(list(owed))
        copies = journal.copies(list(owed), plan.watched)
    waiting = {key: owed[key] for key in owed if _is_on_its_way(records[key], copies[key])}
    groups: dict[tuple[str, Flag], list[Copy]] = defaultdict(list)
    for identity, flag in owed.items():
        if identity not in waiting and not records[identity].pinned:
            for copy in undeleted(copies[identity]):
                belongs_in_junk = flag == Flag.SEEN
                if flag not in copy.flags and (copy.place == JUNK) == belongs_in_junk:
                    groups[copy.folder, flag].append(copy)
    for (folder, flag), own in groups.items():
        _set(account, folder, flag, own)
    if waiting != owed:
        with journal.transaction():
            _save(journal, waiting)


def _set(account: Account, folder: str, flag: Flag, copies: list[Copy]) -> None:
    """Flag some copies. The journal knows first that a reading is ours, in case we are killed."""
    journal = account.journal
    if flag == Flag.SEEN:
        _note_reading(journal, copies, is_ours=True)
    try:
        account.mailbox.set_flag(folder, [copy.key for copy in copies], flag)
    except (NoSuchFolder, WriteRefused) as error:
        log.warning("%s (the mail stays as it is)", error)
        if flag == Flag.SEEN:
            _note_reading(journal, copies, is_ours=False)
    else:
        with journal.transaction():
            journal.add_copies(copy._replace(flags=copy.flags | flag) for copy in copies)


def _note_reading(journal: Journal, copies: list[Copy], *, is_ours: bool) -> None:
    with journal.transaction(is_durable=True):
        records = journal.records([copy.identity for copy in copies if copy.identity])
        journal.save(record._replace(is_marked_read=is_ours) for record in records.values())


def _is_on_its_way(record: Record, copies: list[Copy]) -> bool:
    """Say whether our move is not done, or its new copy has not been seen yet."""
    return record.gone is None and (record.state == State.MOVING or not undeleted(copies))


def _load(journal: Journal) -> dict[str, Flag]:
    return {key: Flag(value) for key, value in json.loads(journal.get(_OWED) or "{}").items()}


def _save(journal: Journal, owed: Mapping[str, Flag]) -> None:
    journal.put(_OWED, json.dumps({key: flag.value for key, flag in owed.items()}))
