"""The Mailbox for an account on an IMAP server."""

import fcntl
import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from spamnb import imapurl
from spamnb.config import Config
from spamnb.errors import InputError
from spamnb.mailbox import (
    UNSURE_KEYWORD,
    Envelope,
    Fetched,
    Flag,
    Folder,
    FolderChanges,
    Key,
    MailboxError,
    NoSuchFolder,
    Traits,
    WriteRefused,
    roles,
)
from spamnb.mailbox.imap.connection import Connection
from spamnb.mailbox.imap.copies import Copies
from spamnb.mailbox.imap.failures import Failed, Refused, Retries
from spamnb.mailbox.imap.idling import Idler
from spamnb.mailbox.imap.listing import Listing, cursor_of
from spamnb.mailbox.imap.moving import ImapMover
from spamnb.mailbox.imap.reading import Reader
from spamnb.mailbox.imap.replies import Status
from spamnb.mailbox.imap.tree import INBOX, FolderTree
from spamnb.paths import data_folder
from spamnb.store.database import make_private_folder

POLL_SECONDS = 30  # for all folders, or a second for each if there are more
INBOX_POLL_SECONDS = 10  # where there is no IDLE
_AFTER_NEWS_SECONDS = 0.5  # news of the inbox may be half of a drag, so the other half is sought
_FULL_LOOK_SECONDS = 900  # between looks at everything
_SLEEP_SECONDS = 60  # by which the wall clock outran ours, which stops while the machine sleeps
_FLAG_NAMES = {Flag.SEEN: "\\Seen", Flag.UNSURE: UNSURE_KEYWORD}

log = logging.getLogger("spamnb")


class Imap:
    """A Mailbox that holds one connection for all its work, and a second for IDLE.

    It connects when first asked, and again after any failure.
    """

    traits = Traits(
        is_costly_to_read=True, uploads_look_delivered=True, has_own_filter=True, reuses_keys=False
    )

    def __init__(self, account: Config, heartbeat: Callable[[], None] = lambda: None) -> None:
        assert account.url
        self.name = account.url
        self._connection = Connection(account, heartbeat)
        self._idler = Idler(Connection(account, heartbeat))
        self._tree = FolderTree(self._connection)
        self._retries = Retries()
        self._reader = Reader(self._connection, self._retries)
        self._copies = Copies(self._connection, self._reader)
        self._mover = ImapMover(self._connection, self._copies, self._tree.all_mail)
        self._folders: list[Folder] = []
        self._answering: set[str] = set()  # the folders that gave a status when last listed
        self._generations: dict[str, str] = {}
        self._listings: dict[str, Listing] = {}
        self._reported: dict[str, Status] = {}  # of the folders that were asked about
        self._fresh: dict[str, Status] = {}  # recent enough to answer the next question
        self._busy = {INBOX}  # where a change of flags may be half of a move
        self._sent: list[str] = []  # asked about with the inbox, as new mail may answer them
        self._next_poll = 0.0
        self._next_inbox_poll = 0.0
        self._is_idle_new = True  # so mail may have come just before it began
        self._last_full_look = time.monotonic()
        self._clock_gap = time.time() - time.monotonic()

    def describe(self) -> str:
        can = self._connection.can
        waiting = "IDLE" if can("IDLE") else f"a poll every {INBOX_POLL_SECONDS} s"
        return f"IMAP, with {waiting} and {'MOVE' if can('MOVE') else 'COPY'}"

    def folders(self) -> list[Folder]:
        """List the folders, each with its UIDVALIDITY as its generation."""
        self._folders = self._tree.folders()
        self._fresh = self._connection.available_statuses([each.id for each in self._folders])
        self._answering = set(self._fresh)
        self._generations |= {key: str(status.validity) for key, status in self._fresh.items()}
        guessed = {each.id: roles.guess(each.levels, each.use) for each in self._folders}
        self._busy |= {key for key, role in guessed.items() if role == roles.Role.JUNK}
        self._sent = [key for key, role in guessed.items() if role == roles.Role.SENT]
        self._last_full_look = time.monotonic()
        self._next_poll = self._last_full_look + max(POLL_SECONDS, len(self._reported))
        return [
            folder._replace(generation=self._generations.get(folder.id, ""))
            for folder in self._folders
        ]

    def create(self, levels: tuple[str, ...]) -> Folder:
        created = self._tree.create(levels).id
        return next(folder for folder in self.folders() if folder.id == created)

    def cautions(self, folder: str) -> list[str]:
        if self._connection.can("MOVE") or self._connection.can("UIDPLUS"):
            return []
        return [
            "the server has neither MOVE nor UIDPLUS, so the original of moved mail stays behind, "
            "flagged as deleted, until a mail client expunges it"
        ]

    def changes(self, folder: str, cursor: bytes | None) -> FolderChanges:
        """Report on a folder since a cursor, which is its status when it was last listed."""
        status = self._fresh.pop(folder, None)
        retried = self._retries.take_released(folder)
        if retried:
            cursor = None
        try:
            if not status or self._must_select(folder, status, cursor):
                status = self._connection.select(folder).status
            if self._generations.setdefault(folder, str(status.validity)) != str(status.validity):
                raise NoSuchFolder(f"{folder} was renumbered")
            changes = self._changes(folder, status, cursor)
        except Failed as error:
            if folder == INBOX:  # without which there is nothing to sort
                raise
            self._pass_over(folder, error)
            return FolderChanges({}, [], is_whole=False, cursor=b"")
        self._reported[folder] = status
        self._retries.discard(folder)
        for key in retried - changes.present.keys():
            self._retries.discard(folder, key)
        return changes._replace(gone=[*changes.gone, *retried])  # so they count as new

    def envelopes(self, folder: str, keys: Sequence[Key]) -> Mapping[Key, Envelope | InputError]:
        found = self._reader.descriptions(folder, keys).items()
        return {key: each if isinstance(each, InputError) else each.envelope for key, each in found}

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        return self._reader.fetch(folder, keys)

    def heads(
        self, folder: str, keys: Sequence[Key], fields: Sequence[str]
    ) -> Iterator[tuple[Key, bytes]]:
        return self._reader.heads(folder, keys, fields)

    def move(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        self._expect_change(folder, to)
        views = (roles.Role.ALL_MAIL, roles.Role.SENT, roles.Role.DRAFTS)
        others = [
            each.id for each in self._folders if roles.guess(each.levels, each.use) not in views
        ]
        others = [each for each in others if each in self._answering]
        return self._mover.move(folder, keys, to, others)

    def finish_moves(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        self._expect_change(folder, to)
        return self._mover.finish(folder, keys, to)

    def set_flag(
        self, folder: str, keys: Sequence[Key], flag: Flag, *, is_set: bool = True
    ) -> None:
        self._fresh = {}
        try:
            self._copies.set_flag(folder, keys, _FLAG_NAMES[flag], is_set=is_set)
        except Refused as error:
            raise WriteRefused(f"cannot flag mail in {folder}: {error}") from error

    def deliver(self, folder: str, raw: bytes) -> None:
        self._expect_change(folder)
        try:
            with self._connection.talking(is_writing=True) as client:
                client.append(folder, raw)
        except Refused as error:
            raise WriteRefused(f"cannot add mail to {folder}: {error}") from error

    def wait(self, seconds: float) -> set[str] | None:
        """Wait for news, by IDLE on the inbox and by polling. Answers as `Mailbox.wait`."""
        deadline = time.monotonic() + seconds
        self._fresh = {}
        while True:
            is_due = time.monotonic() > self._last_full_look + _FULL_LOOK_SECONDS
            if self._has_slept() or self._retries.release_due() or is_due:
                self._last_full_look = time.monotonic()
                return None
            if self._connection.can("IDLE") and self._idler.renew_if_due():
                self._is_idle_new = True
            hinted = self._poll()
            if hinted is None or hinted:
                return hinted
            until = min(deadline, self._next_poll)
            if not self._idler.is_idling:
                until = min(until, self._next_inbox_poll)
            has_news = self._idler.wait(until - time.monotonic())
            if has_news:
                self._poll_soon()
                return {INBOX} | self._changed(self._listed_sent(), INBOX)
            was_woken = has_news is None
            if was_woken or time.monotonic() >= deadline:
                self._fresh = {}
                return set()

    def wake(self) -> None:
        self._idler.wake()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out the same user's daemons on this machine. IMAP has no lock for any others."""
        locks = os.path.join(data_folder(), "locks")
        make_private_folder(locks)
        name = hashlib.sha256(imapurl.canonical_name(self.name).encode()).hexdigest()[:16]
        with open(os.path.join(locks, name), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise MailboxError(
                    f"another spamnb is already watching {self.name}; stop that one first"
                ) from error
            yield

    def close(self) -> None:
        self._idler.close()
        self._connection.close()

    def _pass_over(self, folder: str, error: Failed) -> None:
        """Leave a folder for later, unless it has gone or the server fails altogether."""
        self._reported.pop(folder, None)
        if folder not in {each.id for each in self._tree.folders()}:
            self._retries.discard(folder)
            raise NoSuchFolder(f"{folder} has gone") from error
        self._retries.add(folder)
        log.warning("cannot list %s: %s; it will be tried again", folder, error)

    def _must_select(self, folder: str, status: Status, cursor: bytes | None) -> bool:
        """Say whether a folder may have changed, and is not already selected with this status."""
        if status.modseq and cursor_of(status) == cursor:
            return False
        selection = self._connection.selection
        return not (selection and selection.folder == folder and selection.status == status)

    def _changes(self, folder: str, status: Status, cursor: bytes | None) -> FolderChanges:
        """List what has changed since the cursor if we hold that listing, or else everything."""
        if status.modseq and cursor_of(status) == cursor:
            return FolderChanges({}, [], is_whole=False, cursor=cursor_of(status))
        listing = self._listings.get(folder)
        if (
            listing
            and cursor_of(listing.status) == cursor
            and listing.status.validity == status.validity
        ):
            return listing.since(status)
        listing = Listing(self._connection, status, is_all_mail=folder in self._tree.all_mail)
        changes = listing.whole(status)
        self._listings[folder] = listing
        return changes

    def _poll(self) -> set[str] | None:
        """Ask about the folders that are due, and return those worth a look.

        None says that the list of folders has changed. This also finds out a dead connection.
        """
        now = time.monotonic()
        is_whole = now >= self._next_poll
        is_inbox_due = self._is_idle_new or (
            now >= self._next_inbox_poll and not self._idler.is_idling
        )
        if not (is_whole or is_inbox_due):
            return set()
        self._is_idle_new = False
        self._next_inbox_poll = now + INBOX_POLL_SECONDS
        asked = [INBOX, *self._listed_sent()]
        try:
            if is_whole:
                self._next_poll = now + max(POLL_SECONDS, len(self._reported))
                if self._tree.folders() != self._folders:
                    return None
                asked = [folder.id for folder in self._folders if folder.id in self._reported]
            changed = self._changed(asked)
        except MailboxError:
            self._idler.drop()  # it has probably died too, and would never say so
            raise
        if is_whole:
            # Without a modseq, a status does not show a change of flags.
            without_modseq = {key for key, status in self._fresh.items() if not status.modseq}
            unanswered = set(asked) - self._fresh.keys()
            return changed | unanswered | (without_modseq & self._busy)
        if changed:
            self._poll_soon()
        return changed

    def _listed_sent(self) -> list[str]:
        """Leave out a sent folder that was passed over, or it would fail each look at the inbox."""
        return [folder for folder in self._sent if folder in self._reported]

    def _changed(self, folders: list[str], selecting: str | None = None) -> set[str]:
        """Ask for the statuses of some folders, and return those that have changed."""
        self._fresh = self._connection.statuses(folders, selecting)
        changed = {key: now for key, now in self._fresh.items() if now != self._reported.get(key)}
        self._reported |= changed
        return set(changed)

    def _poll_soon(self) -> None:
        self._next_poll = min(self._next_poll, time.monotonic() + _AFTER_NEWS_SECONDS)

    def _expect_change(self, *folders: str) -> None:
        """Prepare for a write: forget the statuses in hand, and look at its folders soon."""
        self._busy.update(folders)
        self._fresh = {}
        self._poll_soon()

    def _has_slept(self) -> bool:
        """Say whether the machine has slept since the last call, and if so drop the connections.

        They do not outlive a sleep, and would take a timeout each to say so.
        """
        before = self._clock_gap
        self._clock_gap = time.time() - time.monotonic()
        has_slept = self._clock_gap > before + _SLEEP_SECONDS
        if has_slept:
            self._idler.drop()
            self._connection.drop()
        return has_slept
