"""A look at the whole mailbox: which folders have come, gone or changed their role, and then all
that is in them."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from spamnb.daemon import report
from spamnb.daemon.logbook import Voice
from spamnb.daemon.scanner import Scanner
from spamnb.daemon.sorter import Round
from spamnb.daemon.survey import Survey
from spamnb.errors import StoreError
from spamnb.journal.journal import Journal
from spamnb.journal.records import Place, Record
from spamnb.journal.rows import KnownFolder, Queued
from spamnb.labels import FOLDER
from spamnb.mailbox.planning import Plan
from spamnb.mailbox.roles import UNWATCHED, Role
from spamnb.model.model import Model

log = logging.getLogger("spamnb")


class Stocktaking:
    def __init__(
        self, journal: Journal, model: Model, scanner: Scanner, survey: Survey, voice: Voice
    ) -> None:
        self._journal = journal
        self._model = model
        self._voice = voice
        self._scanner = scanner
        self._survey = survey

    def run(self, round_: Round) -> Plan:
        """Return the plan, less any folder that turned out to hold spam."""
        self._notice_a_new_model()
        with self._journal.reading():
            known = self._journal.folders()
            is_first = not self._journal.get("surveyed")
        is_disturbed = _is_disturbed(known, round_.plan)
        moment = round_.moment._replace(is_disturbed=is_disturbed, knows_old_tags=not is_first)
        round_ = round_._replace(moment=moment)
        self._scanner.finish_moves(round_)
        listed = self._relist(known, round_, looks_at_new=is_first or is_disturbed)
        self._scanner.hooks.read_sent()
        unseen = [f for f in listed if f.id in round_.plan.watched and not f.is_surveyed]
        plan = round_.plan.without(self._survey.run(round_, unseen))
        round_ = round_._replace(plan=plan)
        if any(f.id in known and f.place != known[f.id].place for f in listed):
            self._scanner.teach(round_)  # what was withdrawn
        self._report(plan)
        self._scanner.scan(round_, plan.watched)
        departed = [folder for folder in known if folder not in plan.folders]
        for folder in departed:
            with self._journal.reading():
                orphans = self._journal.identities_in(folder)
            self._scanner.revisit(round_, orphans)
        if is_first or departed or is_disturbed:
            self._conclude(plan, departed)
        return plan

    def _relist(
        self, known: Mapping[str, KnownFolder], round_: Round, *, looks_at_new: bool
    ) -> list[KnownFolder]:
        plan = round_.plan
        listed = []
        for key, folder in plan.folders.items():
            place = plan.places[key]
            old = known.get(key)
            if not old:
                # A plain folder made since is the owner's doing, and what moves into it is no find.
                is_find = looks_at_new or place.role == Role.LABEL
                new = KnownFolder(key, folder.name, place, folder.generation, None, not is_find)
            elif _meaning(old.place) == _meaning(place):
                new = old._replace(name=folder.name, place=place)
            else:
                new = old._replace(name=folder.name, place=place, cursor=None, is_surveyed=False)
            if new != old:
                with self._journal.transaction():
                    if old and _meaning(old.place) != _meaning(place):
                        self._withdraw(key, round_)
                    self._journal.save_folder(new)
            listed.append(new)
        return listed

    def _withdraw(self, folder: str, round_: Round) -> None:
        """Take back the weak lessons that rested on a folder's former role."""
        identities = self._journal.identities_in(folder)
        self._journal.clear_folder(folder)
        elsewhere = self._journal.copies(identities, round_.plan.watched)
        only_there = self._journal.records([key for key in identities if not elsewhere[key]])
        self._journal.queue(Queued(key, None, FOLDER, "withdrawn") for key in only_there)
        self._journal.save(
            Record(key, gone=round_.moment.now, pinned=old.pinned)
            for key, old in only_there.items()
        )

    def _conclude(self, plan: Plan, departed: list[str]) -> None:
        """Last of all, so that a look that breaks off is repeated in the same spirit."""
        with self._journal.transaction():
            self._journal.put("surveyed", "yes")
            for folder in departed:
                self._journal.clear_folder(folder)
                self._journal.drop_folder(folder)
            for key, known in self._journal.folders().items():
                self._journal.save_folder(known._replace(generation=plan.folders[key].generation))

    def _notice_a_new_model(self) -> None:
        """If the model was deleted or replaced, what it was taught must be taught again."""
        try:
            name = self._model.name()
        except StoreError:
            return  # reported as soon as mail or a lesson needs the model
        with self._journal.reading():
            known = self._journal.get("model")
        if name != known:
            with self._journal.transaction():
                self._journal.put("model", name)
                if known:
                    self._journal.forget_lessons()
            if known:
                log.info("the model is a new one, so the folders will be learned again")

    def _report(self, plan: Plan) -> None:
        found, withdrawn = self._scanner.teacher.take_tally()
        if not (found or withdrawn):
            return
        if withdrawn:
            log.info("%s %d lessons of folders whose role changed", self._voice.withdrew, withdrawn)
        if found:
            report.say_what_was_found(found, self._voice.learned)
        self._scanner.hooks.tend(True)
        self._notice_a_new_model()  # the first lesson creates it
        with suppress(StoreError):
            if found:
                report.say_what_is_doubted(self._model, self._journal, plan)
            report.say_what_to_expect(self._model)


def _meaning(place: Place) -> tuple[str | None, bool, bool]:
    """What being in a place says of a message."""
    return place.label, place.is_target, place.role in UNWATCHED


def _is_disturbed(known: Mapping[str, KnownFolder], plan: Plan) -> bool:
    """Has a target gone, or another folder taken the name of any that is watched?"""
    for key, old in known.items():
        if key not in plan.folders and old.place.is_target:
            return True
        if key in plan.watched and old.generation not in ("", plan.folders[key].generation):
            return True
    return False
