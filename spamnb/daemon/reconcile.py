"""Keep the journal's folders in line with the mailbox's: which came, went or changed their role."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from spamnb.daemon.account import Account
from spamnb.daemon.context import Context
from spamnb.errors import ConfigError, StoreError
from spamnb.journal.journal import Journal
from spamnb.journal.records import KnownFolder, QueuedLesson, Record, State, undeleted
from spamnb.labels import FOLDER
from spamnb.mailbox import CannotMove, planning
from spamnb.mailbox.places import JUNK, Place
from spamnb.mailbox.planning import Plan
from spamnb.mailbox.roles import UNWATCHED, Role
from spamnb.model.learn.lessons import Lesson

log = logging.getLogger("spamnb")


class Reconciliation(NamedTuple):
    to_scan: Sequence[KnownFolder] = ()  # those that are due an initial scan
    departed: Sequence[str] = ()
    has_withdrawn: bool = False  # lessons that rested on a folder's former role
    were_replaced: bool = False  # a target has gone, or a folder has taken another's name
    is_first_ever: bool = False  # the journal has never had a look at everything


UNCHANGED = Reconciliation()


def plan_folders(account: Account, *, creates: bool) -> Plan:
    """List the folders, and give each its place. With `creates`, make the targets that are missing.

    Otherwise they are made only once there is mail for them, or we would fight a deletion.
    """
    journal = account.journal
    with journal.reading():
        suspects = {key for key, known in journal.folders().items() if known.is_suspect}
        has_mail_to_move = bool(journal.in_state(State.MOVING))
    account.failures.must_list_folders = False
    plan = planned(account, suspects)
    if not (plan.missing and (creates or has_mail_to_move)):
        return plan
    for levels in plan.missing.values():
        log.info("%s the folder %s", account.announcer.creating, "/".join(levels))
        try:
            account.mailbox.create(levels)
        except CannotMove as error:  # which holds up only the mail that is bound for it
            account.failures.of_creation.note(error)
            account.failures.report(error)
    return planned(account, suspects)


def planned(account: Account, suspects: Collection[str] = ()) -> Plan:
    """Plan the folders as they are. Raises ConfigError without an inbox, or if roles clash."""
    try:
        return planning.plan(account.mailbox.folders(), account.config, suspects)
    except ConfigError as error:
        raise ConfigError(f"{account.mailbox.name}: {error}") from error


def reconcile_folders(account: Account, context: Context) -> Reconciliation:
    """Note new folders and new roles in the journal. `conclude` deals with those that went."""
    journal = account.journal
    plan = context.plan
    notice_new_model(account)
    with journal.reading():
        known = journal.folders()
        is_first_ever = not journal.get("surveyed")
    were_replaced = _were_replaced(known, plan)

    to_scan = []
    has_withdrawn = False
    for key, folder in plan.folders.items():
        place = plan.places[key]
        old = known.get(key)
        has_new_role = bool(old and _meaning(old.place) != _meaning(place))
        if not old:
            # A plain folder made since is the owner's doing, and so is what moves into it.
            is_due = is_first_ever or were_replaced or place.role == Role.LABEL
            new = KnownFolder(key, folder.name, place, folder.generation, is_scanned=not is_due)
        elif has_new_role:
            new = old._replace(name=folder.name, place=place, cursor=None, is_scanned=False)
        else:
            new = old._replace(name=folder.name, place=place)
        if new != old:
            with journal.transaction():
                if has_new_role:
                    _withdraw(journal, key, context)
                    has_withdrawn = True
                journal.save_folder(new)
        if key in plan.watched and not new.is_scanned:
            to_scan.append(new)
    departed = [key for key in known if key not in plan.folders]
    return Reconciliation(to_scan, departed, has_withdrawn, were_replaced, is_first_ever)


def conclude(account: Account, plan: Plan, found: Reconciliation) -> None:
    """Forget the folders that went. This comes last, so that a broken look is repeated alike."""
    if not (found.is_first_ever or found.departed or found.were_replaced):
        return
    journal = account.journal
    with journal.transaction():
        journal.put("surveyed", "yes")
        for folder in found.departed:
            journal.clear_folder(folder)
            journal.drop_folder(folder)
        for key, known in journal.folders().items():
            journal.save_folder(known._replace(generation=plan.folders[key].generation))


def notice_new_model(account: Account) -> None:
    """If the model was deleted or replaced, have the folders learned again."""
    journal = account.journal
    try:
        name = account.model.name()
    except StoreError:
        return  # reported as soon as mail or a lesson needs the model
    with journal.reading():
        known = journal.get("model")
    if name == known:
        return
    with journal.transaction():
        journal.put("model", name)
        if known:
            journal.forget_lessons()
    if known:
        log.info("the model is a new one, so the folders will be learned again")


def _withdraw(journal: Journal, folder: str, context: Context) -> None:
    """Take back the weak lessons that rested on a folder's former role."""
    identities = journal.identities_in(folder)
    journal.clear_folder(folder)
    elsewhere = journal.copies(identities, context.plan.watched)
    only_there = journal.records([key for key in identities if not undeleted(elsewhere[key])])
    journal.queue(QueuedLesson(Lesson(key, None, None, FOLDER, "withdrawn")) for key in only_there)
    for key, record in only_there.items():
        # What lay in a folder that is Junk no more was not rescued, so it leaves the figures.
        blank = Record(key) if JUNK in record.places else record.with_only_its_history()
        journal.save([blank._replace(gone=context.now, pinned=record.pinned)])


def _meaning(place: Place) -> tuple[str | None, bool, bool, bool]:
    """Return what being in a place says of a message."""
    return place.label, place.is_target, place.role == Role.TRASH, place.role in UNWATCHED


def _were_replaced(known: Mapping[str, KnownFolder], plan: Plan) -> bool:
    for key, old in known.items():
        if key not in plan.folders and old.place.is_target:
            return True
        if key in plan.watched and old.generation not in ("", plan.folders[key].generation):
            return True
    return False
