"""The first look at a folder: learn its mail as it lies, unless that is mostly spam."""

import logging
import time

from spamnb import tuning
from spamnb.daemon.differences import differences
from spamnb.daemon.journal import Journal
from spamnb.daemon.rows import KnownFolder
from spamnb.daemon.scanner import BATCH, Scanner
from spamnb.daemon.shelf import Shelf
from spamnb.daemon.sorter import Round
from spamnb.errors import StoreError
from spamnb.labels import SPAM
from spamnb.mailbox import Changes, Mailbox
from spamnb.mailbox.roles import Role
from spamnb.model.handle import Model
from spamnb.slicing import sliced

# Junk is first, so that mail found both there and elsewhere is learned as good. The folders whose
# roles are surest come next, as the rest are judged by them.
_ORDER = (Role.JUNK, Role.LABEL, Role.UNSURE, Role.INBOX, Role.SORT, Role.ARCHIVE, Role.KEEP)
_BATCHES_A_LESSON = 2  # the model takes larger batches more cheaply
_PROGRESS_SECONDS = 5

log = logging.getLogger("spamnb")


class Survey:
    def __init__(
        self, mailbox: Mailbox, journal: Journal, model: Model, scanner: Scanner, most: int
    ) -> None:
        """Of each folder, it learns the newest `most` messages."""
        self._mailbox, self._journal, self._model = mailbox, journal, model
        self._scanner, self._most = scanner, most
        self._refitted_at = 0  # messages
        self._reported = time.monotonic()

    def run(self, round_: Round, folders: list[KnownFolder]) -> set[str]:
        """Return the folders that are left out as spam. It can be stopped, and will resume."""
        round_ = round_._replace(moment=round_.moment._replace(is_first_look=True), scores=False)
        suspects, self._reported = set(), time.monotonic()
        for folder in sorted(folders, key=lambda folder: _ORDER.index(folder.place.role)):
            if not (changes := self._mailbox.changes(folder.id, None)).is_whole:
                continue  # it cannot be listed just now
            if not self._learn(round_, folder, changes):
                suspects.add(folder.id)
            self._scanner.teach(round_)
            with self._journal.transaction():
                is_suspect = folder.id in suspects
                self._journal.save_folder(folder._replace(is_surveyed=True, is_suspect=is_suspect))
        return suspects

    def _learn(self, round_: Round, folder: KnownFolder, changes: Changes) -> bool:
        with self._journal.reading():
            new = differences(self._journal, folder.id, changes).new
        total = len(changes.present)
        done = total - len(new)
        is_audited = folder.place.role in (Role.KEEP, Role.ARCHIVE) and not done
        shelves = self._scanner.read_ahead.shelves(
            sliced(list(reversed(new)), min(BATCH, self._most)),
            lambda keys: Shelf(self._mailbox).sight(folder.id, {key: new[key] for key in keys}),
        )
        for number, (keys, shelf) in enumerate(shelves, 1):
            if number == 1 and is_audited and self._is_spam(round_, folder, shelf):
                return False
            self._scanner.take_in(round_._replace(learns=done < self._most), shelf)
            if number % _BATCHES_A_LESSON == 0:
                self._scanner.teach(round_)
            done += len(keys)
            if time.monotonic() > self._reported + _PROGRESS_SECONDS:
                self._reported = time.monotonic()
                log.info("reading %s: %d of %d messages", folder.name, done, total)
        return True

    def _is_spam(self, round_: Round, folder: KnownFolder, shelf: Shelf) -> bool:
        """Judge a folder before it is learned: afterwards its spam would vouch for itself."""
        if folder.id in round_.plan.stated or len(shelf.sighted) < tuning.FEWEST_AUDITED:
            return False
        documents = shelf.documents({seen.identity: () for seen in shelf.sighted if seen.identity})
        try:
            if self._model.summary().missing():
                return False
            if (size := sum(self._model.summary().messages)) > 2 * self._refitted_at:
                self._refitted_at = size
                self._scanner.hooks.tend(True)
            judgements = self._model.judge(list(documents.values()))
        except StoreError:
            return False  # reported as soon as a lesson needs the model
        share = sum(each.verdict == SPAM for each in judgements) / max(len(judgements), 1)
        if share > tuning.SPAM_FOLDER_SHARE:
            advice = "so it is left out; if it is good mail, list it as keep under [folders]"
        else:
            advice = "but counts as good mail; if it is spam, list it as ignore under [folders]"
        if share > tuning.SUSPECT_FOLDER_SHARE:
            log.warning("%s scores as %.0f%% spam, %s", folder.name, 100 * share, advice)
        return share > tuning.SPAM_FOLDER_SHARE
