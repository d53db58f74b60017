"""The initial scan of a folder: learn its mail as it lies, unless that is mostly spam."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from spamnb import tuning
from spamnb.daemon import reconcile, scan, teaching
from spamnb.daemon.account import Account
from spamnb.daemon.context import Context
from spamnb.daemon.scan import MailBatch
from spamnb.daemon.sorting import Sorter
from spamnb.errors import StoreError
from spamnb.journal.differences import differences
from spamnb.journal.records import SKIPPED, Copy, KnownFolder, State
from spamnb.labels import SPAM
from spamnb.mailbox import FolderChanges, Key
from spamnb.mailbox.places import INBOX, JUNK
from spamnb.mailbox.roles import Role
from spamnb.slicing import sliced

# Junk is first, so that mail found both there and elsewhere is learned as good. The folders whose
# roles are surest come next, as the rest are judged by them.
_SUREST = (Role.JUNK, Role.LABEL, Role.UNSURE, Role.INBOX)
_ORDER = (*_SUREST, Role.SORT, Role.ARCHIVE, Role.KEEP, Role.TRASH)
_BATCHES_A_LESSON = 2  # the model takes larger batches more cheaply
_DOWNLOAD_BATCH_SIZE = 250  # new mail waits for one
_PROGRESS_SECONDS = 5
_NEW_MAIL_SECONDS = 2
log = logging.getLogger("spamnb")


def initial_scan(
    account: Account, sorter: Sorter, context: Context, folders: Sequence[KnownFolder]
) -> set[str]:
    """Learn some folders, and return those left out as spam. If it is stopped, it will resume."""
    if not folders:
        return set()
    kind = _ServerScan if account.mailbox.traits.is_costly_to_read else _Scan
    in_order = sorted(folders, key=lambda folder: _ORDER.index(folder.place.role))
    suspects = kind(account, sorter, context).run(in_order)
    reconcile.notice_new_model(account)  # the first lesson creates it
    return suspects


class _Scan:
    """Reads every message of each folder, and learns the newest quarter of `max_messages`."""

    batch_size = scan.BATCH_SIZE

    def __init__(self, account: Account, sorter: Sorter, context: Context) -> None:
        self._account = account
        self._sorter = sorter
        self._context = context
        self._most = account.config.max_messages // 4
        self._listings: dict[str, FolderChanges] = {}  # that were fetched beforehand
        self._refitted_at = 0  # messages
        self._reported = time.monotonic()

    def run(self, folders: list[KnownFolder]) -> set[str]:
        account = self._account
        suspects = set()
        for folder in folders:
            listing = self._listings.get(folder.id) or account.mailbox.changes(folder.id, None)
            if not listing.is_whole:
                continue  # it cannot be listed just now
            is_suspect = not self._learn_folder(folder, listing)
            if is_suspect:
                suspects.add(folder.id)
            teaching.teach_queued(account, self._context.plan)
            with account.journal.transaction():
                account.journal.save_folder(folder._replace(is_scanned=True, is_suspect=is_suspect))
        return suspects

    def _learn_folder(self, folder: KnownFolder, listing: FolderChanges) -> bool:
        """Return false if it is left out as spam."""
        return self._learn(folder, listing, self._unknown(folder, listing))

    def _unknown(self, folder: KnownFolder, listing: FolderChanges) -> list[Key]:
        """List the copies that the journal lacks, the newest first."""
        return list(differences(self._account.journal, folder.id, listing).new)[::-1]

    def _learn(
        self,
        folder: KnownFolder,
        listing: FolderChanges,
        unknown: list[Key],
        most: int | None = None,
    ) -> bool:
        """Read the `unknown` copies, or the first `most`. Return false if the folder is spam."""
        account = self._account
        context = self._context._replace(is_initial_scan=True)
        allowance = account.allowance(context.started)
        total = len(listing.present)
        done = total - len(unknown)
        is_audited = folder.place.role in (Role.KEEP, Role.ARCHIVE) and not done

        def identified(keys: list[Key]) -> MailBatch:
            flags = {key: listing.present[key] for key in keys}
            cache = account.new_cache(allowance)
            scan.identify(cache, context, folder.id, flags)
            return MailBatch(context, cache, new=cache.new_copies)

        size = min(self.batch_size, self._most)
        batches = scan.parsing_ahead(map(identified, sliced(unknown[:most], size)))
        for number, batch in enumerate(batches, 1):
            if number == 1 and is_audited and self._is_mostly_spam(folder, batch):
                return False
            self._sorter.sort(batch, scores=False, learns=done < self._most)
            if number % _BATCHES_A_LESSON == 0:
                teaching.teach_queued(account, context.plan)
            self._between_batches()
            done = min(done + size, total)
            if time.monotonic() > self._reported + _PROGRESS_SECONDS:
                self._reported = time.monotonic()
                log.info("reading %s: %d of %d messages", folder.name, done, total)
        return True

    def _between_batches(self) -> None:
        """Do nothing, as new mail can wait for a scan of the disk."""

    def _is_mostly_spam(self, folder: KnownFolder, sample: MailBatch) -> bool:
        """Judge a folder before it is learned: afterwards its spam would speak for itself."""
        if folder.id in self._context.plan.stated or len(sample.new) < tuning.FEWEST_AUDITED:
            return False
        model = self._account.model
        documents = sample.cache.documents({c.identity: () for c in sample.new if c.identity})
        try:
            summary = model.summary()
            if summary.missing():
                return False
            if sum(summary.messages) > 2 * self._refitted_at:
                self._refitted_at = sum(summary.messages)
                self._account.maintain_model(wait=True)
            judgements = model.judge(list(documents.values()))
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


class _ServerScan(_Scan):
    """Downloads only what it learns. It may take hours, so it sorts new mail meanwhile."""

    batch_size = _DOWNLOAD_BATCH_SIZE

    def __init__(self, account: Account, sorter: Sorter, context: Context) -> None:
        super().__init__(account, sorter, context)
        self._seen: dict[str, set[Key]] = {}  # in each inbox. Any other key is new mail.
        self._cursors: dict[str, bytes] = {}
        self._read_first: dict[str, set[Key]] = {}  # and perhaps moved since they were listed
        self._not_before = 0.0
        self._has_sorted_backlog = False

    def run(self, folders: list[KnownFolder]) -> set[str]:
        """Begin with the newest of Junk and the inbox, which is enough to sort by."""
        account = self._account
        watched = self._context.plan.watched
        scanned = [key for key in watched if key not in {folder.id for folder in folders}]
        for batch in scan.changed_mail(account, self._context, scanned):  # while we were stopped
            self._sorter.sort(batch, scores=False)

        inboxes = [key for key, place in watched.items() if place == INBOX]
        surest = [folder for folder in folders if folder.place in (JUNK, INBOX)]
        for key in {*inboxes, *(folder.id for folder in surest)}:
            self._listings[key] = account.mailbox.changes(key, None)
        for folder in surest:
            listing = self._listings[folder.id]
            unknown = self._unknown(folder, listing)
            newest = min(self.batch_size, self._most)
            self._learn(folder, listing, unknown, newest)
            self._read_first[folder.id] = set(unknown[:newest])
        teaching.teach_queued(account, self._context.plan)

        for key in inboxes:
            if self._listings[key].is_whole:
                self._seen[key] = set(self._listings[key].present)
                self._cursors[key] = self._listings[key].cursor
        self._between_batches()
        return super().run(folders)

    def _learn_folder(self, folder: KnownFolder, listing: FolderChanges) -> bool:
        done = self._read_first.get(folder.id, ())
        unknown = [key for key in self._unknown(folder, listing) if key not in done]
        room = max(self._most - (len(listing.present) - len(unknown)), 0)
        if not self._learn(folder, listing, unknown, room):
            return False
        if oldest := unknown[room:]:
            with self._account.journal.transaction():
                self._account.journal.add_copies(
                    Copy(folder.id, key, SKIPPED, listing.present[key]) for key in oldest
                )
            log.info("the oldest %d messages of %s are not downloaded", len(oldest), folder.name)
        return True

    def _between_batches(self) -> None:
        """Sort new mail. Each message is scored only once, so it waits until the model is ready."""
        if not self._seen or time.monotonic() < self._not_before:
            return
        account = self._account
        context = self._context._replace(now=max(time.time(), self._context.now))
        if not self._has_sorted_backlog and self._make_ready():
            self._has_sorted_backlog = True
            for batch in scan.waiting_mail(account, self._context, [State.UNSCORED]):
                self._sorter.sort(batch)
        for folder, seen in self._seen.items():
            listing = account.mailbox.changes(folder, self._cursors[folder])
            new = [key for key in listing.present if key not in seen]
            if new and not self._make_ready():
                break
            for keys in sliced(new, scan.BATCH_SIZE):
                cache = account.new_cache().identify(folder, {k: listing.present[k] for k in keys})
                self._sorter.sort(MailBatch(context, cache, new=cache.new_copies))
            seen.update(new)
            self._cursors[folder] = listing.cursor
        self._not_before = time.monotonic() + _NEW_MAIL_SECONDS

    def _make_ready(self) -> bool:
        """Have the model refitted if it has enough mail, and say whether it can sort."""
        model = self._account.model
        with suppress(StoreError):  # reported as soon as a lesson needs the model
            if not model.summary().missing():
                self._account.maintain_model(wait=True)
            return not model.shortfall()
        return False
