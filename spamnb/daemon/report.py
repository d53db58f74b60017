"""Tell the owner, in the log, what was found in the mailbox and how far to trust the model."""

import logging
import time
from collections import Counter
from contextlib import suppress

from spamnb.daemon.account import Account
from spamnb.errors import StoreError
from spamnb.journal.events import FolderLessons
from spamnb.mailbox import planning
from spamnb.mailbox.planning import Plan
from spamnb.model.admin.estimate import advice, estimate
from spamnb.model.model import Model

_MOST_LISTED = 50
log = logging.getLogger("spamnb")


def describe_folders(account: Account, plan: Plan) -> None:
    mailbox = account.mailbox
    log.info("%s uses %s", mailbox.name, mailbox.describe())
    for folder, place in plan.places.items():
        log.info("folder %s: %s", plan.name_of(folder), planning.describe(place))
    for name in planning.unmatched(plan.folders.values(), account.config):
        log.warning("the config names a folder %s, but there is none; check its spelling", name)
    for folder in plan.destinations.values():
        for caution in mailbox.cautions(folder):
            log.warning("%s", caution)


def describe_initial_scan(account: Account, plan: Plan) -> None:
    """Say what was learned and withdrawn since the last call, and what to expect of the model."""
    found = account.found
    withdrawn = account.withdrawn
    account.found = Counter()
    account.withdrawn = 0
    if withdrawn:
        log.info(
            "%s %d lessons of folders whose role changed", account.announcer.withdrew, withdrawn
        )
    if found:
        _say_what_was_found(found, account.announcer.learned)
        with account.journal.transaction():
            account.journal.add_scans(
                FolderLessons(time.time(), *key, n) for key, n in found.items()
            )
    with suppress(StoreError):
        if found:
            _say_what_is_doubted(account, plan)
        _say_what_to_expect(account.model)


def _say_what_was_found(found: Counter[tuple[str, str]], verb: str) -> None:
    totals: Counter[str] = Counter()
    for (_, label), count in found.items():
        totals[label] += count
    counts = ", ".join(f"{count} {label}" for label, count in sorted(totals.items()))
    log.info("%s %s from the folders", verb, counts)
    for (reason, label), count in found.items():
        log.info("  %d %s %s", count, label, reason)


def _say_what_is_doubted(account: Account, plan: Plan) -> None:
    journal = account.journal
    labels = {entry.identity: entry.label for entry in account.model.doubted()}
    with journal.reading():
        records = journal.records(list(labels))
        copies = journal.copies(list(labels), plan.watched)
        folders = {identity: own[0].folder for identity, own in copies.items() if own}
        counts = Counter(folders.values())
        sizes = {folder: len(journal.identities_in(folder)) for folder in counts}
    if not folders:
        return
    where = ", ".join(f"{n} in {plan.name_of(folder)}" for folder, n in counts.most_common())
    log.info("%d labels are doubted and set aside: %s", len(folders), where)
    names = {identity: plan.name_of(folder) for identity, folder in folders.items()}
    for identity in sorted(names, key=names.__getitem__)[:_MOST_LISTED]:
        shown = identity[:12], names[identity], labels[identity], records[identity].subject
        log.info('  %s in %s does not look like %s: "%s"', *shown)
    for folder, count in counts.items():
        if count > sizes[folder] / 2:
            cure = "if it is not what its role says, list it as ignore under [folders]"
            log.warning("most of %s is doubted; %s", plan.name_of(folder), cure)
    log.info("the mail stays where it is; spamnb review lists every doubted label")


def _say_what_to_expect(model: Model) -> None:
    if model.shortfall():
        return
    expected = estimate(model)
    if expected:
        log.info("going by your own mail, expect %s", expected.in_words())
    for each in advice(expected, model.summary()):
        log.info("the model is still weak; it would gain from %s", each)
