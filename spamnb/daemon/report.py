"""Tell the owner what a first look has learned, and how far to trust it."""

import logging
from collections import Counter
from collections.abc import Mapping

from spamnb.journal.journal import Journal
from spamnb.mailbox.planning import Plan
from spamnb.model.admin.estimate import advice, estimate
from spamnb.model.model import Model

_MOST_LISTED = 50

log = logging.getLogger("spamnb")


def say_what_was_found(found: Mapping[tuple[str, str], int], verb: str) -> None:
    """`found` counts lessons by their reason, which names the folder, and by their label."""
    totals: Counter[str] = Counter()
    for (_, label), count in found.items():
        totals[label] += count
    counts = ", ".join(f"{count} {label}" for label, count in sorted(totals.items()))
    log.info("%s %s from the folders", verb, counts)
    for (reason, label), count in found.items():
        log.info("  %d %s %s", count, label, reason)


def say_what_is_doubted(model: Model, journal: Journal, plan: Plan) -> None:
    labels = {entry.identity: entry.label for entry in model.doubted()}
    with journal.reading():
        records = journal.records(list(labels))
        copies = journal.copies(list(labels), plan.watched)
    if not (homes := {key: plan.name_of(own[0].folder) for key, own in copies.items() if own}):
        return
    doubted = Counter(own[0].folder for own in copies.values() if own)
    with journal.reading():
        sizes = {folder: len(journal.identities_in(folder)) for folder in doubted}
    where = ", ".join(f"{count} in {name}" for name, count in Counter(homes.values()).most_common())
    log.info("%d labels are doubted and set aside: %s", len(homes), where)
    for identity in sorted(homes, key=homes.__getitem__)[:_MOST_LISTED]:
        shown = identity[:12], homes[identity], labels[identity], records[identity].subject
        log.info('  %s in %s does not look like %s: "%s"', *shown)
    for folder, count in doubted.items():
        if count > sizes[folder] / 2:
            cure = "if it is not what its role says, list it as ignore under [folders]"
            log.warning("most of %s is doubted; %s", plan.name_of(folder), cure)
    log.info("the mail stays where it is; spamnb review lists every doubted label")


def say_what_to_expect(model: Model) -> None:
    if model.shortfall():
        return
    if outlook := estimate(model):
        log.info("going by your own mail, expect %s", outlook.in_words())
    for each in advice(outlook, model.summary()):
        log.info("the model is still weak; it would gain from %s", each)
