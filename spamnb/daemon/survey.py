"""The first look at a folder: learn its mail as it lies, unless that is mostly spam."""

import logging
import time

from spamnb import tuning
from spamnb.daemon import readahead
from spamnb.daemon.doorman import Doorman
from spamnb.daemon.scanner import BATCH, Scanner
from spamnb.daemon.sorter import Round
from spamnb.errors import StoreError
from spamnb.journal.cache import MessageCache
from spamnb.journal.differences import differences
from spamnb.journal.journal import Journal
from spamnb.journal.records import INBOX, JUNK
from spamnb.journal.rows import PASSED_OVER, KnownFolder, Sighting
from spamnb.labels import SPAM
from spamnb.mailbox import Flag, FolderChanges, Key, Mailbox
from spamnb.mailbox.roles import Role
from spamnb.model.model import Model
from spamnb.slicing import sliced

# Junk is first, so that mail found both there and elsewhere is learned as good. The folders whose
# roles are surest come next, as the rest are judged by them.
_ORDER = (Role.JUNK, Role.LABEL, Role.UNSURE, Role.INBOX, Role.SORT, Role.ARCHIVE, Role.KEEP)
_BATCHES_A_LESSON = 2  # the model takes larger batches more cheaply
_REMOTE_BATCH = 250  # new mail waits for one
_PROGRESS_SECONDS = 5

log = logging.getLogger("spamnb")


class Survey:
    def __init__(
        self, mailbox: Mailbox, journal: Journal, model: Model, scanner: Scanner, most: int
    ) -> None:
        """Of each folder, it learns the newest `most` messages."""
        self._mailbox = mailbox
        self._journal = journal
        self._model = model
        self._scanner = scanner
        self._most = most
        self._refitted_at = 0  # messages
        self._reported = time.monotonic()
        self._listings: dict[str, FolderChanges] = {}
        self._doorman: Doorman | None = None

    def run(self, round_: Round, folders: list[KnownFolder]) -> set[str]:
        """Return the folders that are left out as spam. It can be stopped, and will resume."""
        sorting = round_._replace(scores=True)
        round_ = round_._replace(moment=round_.moment._replace(is_first_look=True), scores=False)
        folders = sorted(folders, key=lambda folder: _ORDER.index(folder.place.role))
        suspects = set()
        self._reported = time.monotonic()
        self._listings = {}
        self._doorman = None
        if folders and self._mailbox.is_remote:
            self._begin_with_the_newest(round_, sorting, folders)
        for folder in folders:
            changes = self._listings.get(folder.id) or self._mailbox.changes(folder.id, None)
            if not changes.is_whole:
                continue  # it cannot be listed just now
            if not self._learn(round_, folder, changes):
                suspects.add(folder.id)
            self._scanner.teach(round_)
            with self._journal.transaction():
                is_suspect = folder.id in suspects
                self._journal.save_folder(folder._replace(is_surveyed=True, is_suspect=is_suspect))
        self._listings = {}
        self._doorman = None
        return suspects

    def _begin_with_the_newest(
        self, round_: Round, sorting: Round, folders: list[KnownFolder]
    ) -> None:
        """This look may take hours, so first learn enough to sort new mail meanwhile."""
        sure = [folder for folder in folders if folder.place in (JUNK, INBOX)]
        inboxes = [key for key, place in round_.plan.watched.items() if place == INBOX]
        surveyed = [key for key in round_.plan.watched if key not in {f.id for f in folders}]
        self._scanner.scan(
            sorting._replace(scores=False), surveyed
        )  # what came while we were stopped
        for key in {*inboxes, *(folder.id for folder in sure)}:
            self._listings[key] = self._mailbox.changes(key, None)
        for folder in sure:
            self._learn(round_, folder, self._listings[folder.id], only_newest=True)
        self._scanner.teach(round_)
        listed = {key: self._listings[key] for key in inboxes}
        self._doorman = Doorman(self._mailbox, self._model, self._scanner, sorting, listed)
        self._doorman.sort_new_mail()

    def _learn(
        self,
        round_: Round,
        folder: KnownFolder,
        changes: FolderChanges,
        *,
        only_newest: bool = False,
    ) -> bool:
        with self._journal.reading():
            new = differences(self._journal, folder.id, changes).new
        total = len(changes.present)
        done = total - len(new)
        is_audited = folder.place.role in (Role.KEEP, Role.ARCHIVE) and not done
        waiting = list(reversed(new))
        allowance = self._scanner.allowance(round_)
        size = min(_REMOTE_BATCH if self._mailbox.is_remote else BATCH, self._most)
        if self._mailbox.is_remote:  # what is not learned is not downloaded either
            waiting = waiting[: size if only_newest else max(self._most - done, 0)]
        shelves = readahead.shelves(
            sliced(waiting, size),
            lambda keys: self._scanner.cache(allowance).sight(folder.id, {k: new[k] for k in keys}),
        )
        for number, (keys, cache) in enumerate(shelves, 1):
            if number == 1 and is_audited and self._is_spam(round_, folder, cache):
                return False
            self._scanner.take_in(round_._replace(learns=done < self._most), cache)
            if number % _BATCHES_A_LESSON == 0:
                self._scanner.teach(round_)
            if self._doorman:
                self._doorman.sort_new_mail()
            done += len(keys)
            if time.monotonic() > self._reported + _PROGRESS_SECONDS:
                self._reported = time.monotonic()
                log.info("reading %s: %d of %d messages", folder.name, done, total)
        if self._mailbox.is_remote and not only_newest and done < total:
            self._pass_over(folder, list(new.items())[: total - done])
        return True

    def _pass_over(self, folder: KnownFolder, copies: list[tuple[Key, Flag]]) -> None:
        with self._journal.transaction():
            self._journal.add_copies(Sighting(folder.id, k, PASSED_OVER, f) for k, f in copies)
        log.info("the oldest %d messages of %s are not downloaded", len(copies), folder.name)

    def _is_spam(self, round_: Round, folder: KnownFolder, cache: MessageCache) -> bool:
        """Judge a folder before it is learned: afterwards its spam would vouch for itself."""
        if folder.id in round_.plan.stated or len(cache.sighted) < tuning.FEWEST_AUDITED:
            return False
        documents = cache.documents({seen.identity: () for seen in cache.sighted if seen.identity})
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
