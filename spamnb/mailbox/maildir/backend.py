"""The Mailbox for a Maildir and its folders."""

import fcntl
import logging
import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from spamnb.errors import InputError
from spamnb.mailbox import (
    UNSURE_KEYWORD,
    Arrival,
    CannotMove,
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
)
from spamnb.mailbox.maildir import disk, dovecot, names
from spamnb.mailbox.maildir.index import Index
from spamnb.mailbox.maildir.tree import LAYOUTS, DirectoryTree, root_of
from spamnb.mailbox.maildir.watching import Watch
from spamnb.reading.message import require_mail
from spamnb.sources import files
from spamnb.text import placeholders, transport

_SLOWEST_DELIVERY_SECONDS = 5
_COARSEST_TIMES_NS = 2 * 10**9
_LARGEST_STUB = 1 << 20  # it is only headers, and servers cap those far lower

log = logging.getLogger("spamnb")


class Maildir:
    """A Mailbox on the local disk. A key is the base of a file's name."""

    traits = Traits()

    def __init__(self, path: str, layout: str | None = None, control: str | None = None) -> None:
        self.name = root_of(path)
        self._tree = DirectoryTree(self.name, layout, control)
        self._index = Index(self._tree)
        self._watch = Watch(self.name)
        self._generation = disk.generation(self.name)
        self._lock: int | None = None

    def describe(self) -> str:
        return LAYOUTS[self._tree.layout()]

    def folders(self) -> list[Folder]:
        return self._tree.folders()

    def create(self, levels: tuple[str, ...]) -> Folder:
        try:
            return self._tree.create(levels)
        except OSError as error:
            raise CannotMove(f"cannot create {'/'.join(levels)}: {error.strerror}") from error

    def cautions(self, folder: str) -> list[str]:
        return self._tree.cautions(folder)

    def changes(self, folder: str, cursor: bytes | None) -> FolderChanges:
        """Report on a folder since a cursor: from the watch's hints, or else by listing it.

        A cursor is the watch's epoch, and the folder's times when it was last listed.
        """
        epoch, _, listed_times = (cursor or b"").partition(b":")
        hints = self._watch.pending.pop(folder, [])
        rewritten = [self._index.key_of(hint.path) for hint in hints if hint.was_written]
        if not os.path.isdir(self._tree.directory(folder)):
            raise NoSuchFolder(f"{self._tree.directory(folder)} has gone")
        if cursor and epoch and epoch == self._watch.epoch:
            paths, gone = self._index.follow(folder, hints)
            present = self._flags(folder, paths)
            return FolderChanges(present, [*gone, *rewritten], is_whole=False, cursor=cursor)
        times = self._times(folder)
        cursor = self._watch.epoch + b":" + times
        if times and times == listed_times and self._watch.trusts_times and not rewritten:
            return FolderChanges({}, [], is_whole=False, cursor=cursor)
        try:
            paths = self._index.relist(folder)
        except OSError as error:
            log.warning("cannot list %s: %s", error.filename, error.strerror)
            return FolderChanges({}, [], is_whole=False, cursor=b"")
        return FolderChanges(self._flags(folder, paths), rewritten, is_whole=True, cursor=cursor)

    def envelopes(self, folder: str, keys: Sequence[Key]) -> Mapping[Key, Envelope | InputError]:
        return {}

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        """Read mail. A file that is empty or has vanished is omitted."""
        for key, path in self._index.locate(folder, keys):
            full = self._tree.directory(folder, path)
            try:
                status = os.stat(full)
                if stat.S_ISREG(status.st_mode) and status.st_size:  # else still being written
                    arrival = _arrival(path, status)
                    generation = disk.generation(full)
                    yield key, Fetched(_load(full), status.st_mtime, arrival, generation)
            except (InputError, OSError) as error:
                if os.path.exists(full):
                    yield key, InputError(f"{full} stays where it is: {error}")

    def heads(
        self, folder: str, keys: Sequence[Key], fields: Sequence[str]
    ) -> Iterator[tuple[Key, bytes]]:
        for key, path in self._index.locate(folder, keys):
            with suppress(OSError, InputError):
                full = self._tree.directory(folder, path)
                yield key, transport.unwrapped(files.read_bytes(full))

    def move(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        """Rename files into another folder, and sync the directories. Answers as `Mailbox.move`."""
        moved: dict[Key, Key | None] = {}
        touched = set()
        try:
            if not os.path.isdir(self._tree.directory(to)):
                raise NoSuchFolder(f"{self._tree.directory(to)} has gone")
            self._tree.complete(to)
            for key, path in self._index.locate(folder, keys):
                if new := self._move(folder, path, to):
                    moved[key] = self._index.note(to, new)
                    touched |= {(folder, path[:3]), (to, new[:3])}  # each one's cur or new
            for directory in touched:
                disk.sync(self._tree.directory(*directory))
        except OSError as error:
            where = self._tree.directory(to)
            raise CannotMove(f"cannot move mail to {where}: {error.strerror}") from error
        return moved

    def finish_moves(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        return {}  # a rename cannot break off

    def set_flag(
        self, folder: str, keys: Sequence[Key], flag: Flag, *, is_set: bool = True
    ) -> None:
        """Rename files within their folder. Only cur/ may hold a file with flags."""
        directory = self._tree.directory(folder)
        try:
            letter = self._letter_for(folder, flag)
            for _, path in self._index.locate(folder, keys):
                new = names.flagged_path(path, letter, is_set=is_set)
                if new != path:
                    with suppress(FileNotFoundError):  # its owner came first
                        old, renamed = (self._tree.directory(folder, each) for each in (path, new))
                        disk.rename_without_replacing(old, renamed)
                        self._index.note(folder, new)
        except OSError as error:
            raise WriteRefused(f"cannot flag mail in {directory}: {error.strerror}") from error

    def deliver(self, folder: str, raw: bytes) -> None:
        """Write it to tmp/, sync it, and only then give it its name in new/."""
        directory = self._tree.directory(folder)
        name = names.new_base()
        draft = self._tree.directory(folder, "tmp", name)
        try:
            self._tree.complete(folder)
            disk.write(draft, raw, directory, os.O_EXCL)
            disk.rename_without_replacing(draft, self._tree.directory(folder, "new", name))
            disk.sync(self._tree.directory(folder, "new"))
        except OSError as error:
            with suppress(OSError):
                os.unlink(draft)
            raise WriteRefused(f"cannot add mail to {directory}: {error.strerror}") from error

    def wait(self, seconds: float) -> set[str] | None:
        """Wait for the watch's hints. If the Maildir was replaced, watch and lock the new one."""
        try:
            generation = disk.generation(self.name)
        except OSError as error:
            raise MailboxError(f"cannot use {self.name}: {error.strerror}") from error
        if generation != self._generation:  # swapped or restored
            self._watch.stop()
            if self._lock is not None:
                self._take_lock()
            self._generation = generation
        hinted = self._watch.wait(seconds)
        if not hinted:
            self._index.clear()
        return hinted

    def wake(self) -> None:
        self._watch.wake()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self._take_lock()
        try:
            yield
        finally:
            os.close(self._lock or -1)
            self._lock = None

    def close(self) -> None:
        self._watch.stop()

    def _take_lock(self) -> None:
        """Lock the directory itself, which holds whatever model or account a rival daemon uses."""
        descriptor = os.open(self._tree.directory(self._tree.inbox()), os.O_RDONLY)
        if self._lock is not None and os.path.sameopenfile(descriptor, self._lock):
            os.close(descriptor)
            return
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            os.close(descriptor)
            raise MailboxError(
                f"another spamnb is already watching {self.name}; stop that one first"
            ) from error
        except OSError as error:
            log.warning("cannot lock %s (%s); take care to run only one daemon", self.name, error)
        if self._lock is not None:
            os.close(self._lock)
        self._lock = descriptor

    def _times(self, folder: str) -> bytes:
        """Return what changes when a folder does, or nothing if it is too recent to trust."""
        try:
            parts = [os.stat(self._tree.directory(folder, part)) for part in ("new", "cur")]
        except OSError:
            return b""
        last_change = max(part.st_ctime_ns for part in parts)
        if last_change > time.time_ns() - _COARSEST_TIMES_NS:
            return b""
        return repr([(part.st_ino, part.st_ctime_ns) for part in parts]).encode()

    def _flags(self, folder: str, paths: Mapping[Key, tuple[str, str]]) -> dict[Key, Flag]:
        """Read each copy's flags from its path. Many share one form, which is read only once."""
        keywords = dovecot.keywords(self._tree.control_directory(folder)) if paths else {}
        flags = {form: names.flags_of("".join(form), keywords) for form in set(paths.values())}
        return {key: flags[paths[key]] for key in sorted(paths)}

    def _move(self, folder: str, path: str, to: str) -> str | None:
        """Move a file in one step, and return its new path, or None if it is gone or a stub."""
        source = self._tree.directory(folder, path)
        if _holds_stub(source):
            return None
        relettering = self._relettering(folder, path, to)
        new = names.moved_path(path, relettering)
        is_taken = self._index.has_namesake(to, new)
        while True:
            if is_taken:
                new = names.moved_path(path, relettering, fresh=True)
            try:
                disk.rename_without_replacing(source, self._tree.directory(to, new))
                return new
            except FileExistsError:
                is_taken = True
            except FileNotFoundError:
                if os.path.exists(source):
                    raise NoSuchFolder(f"{self._tree.directory(to)} has gone") from None
                return None

    def _letter_for(self, folder: str, flag: Flag) -> str:
        if flag == Flag.SEEN:
            return "S"
        directory = self._tree.directory(folder)
        control = self._tree.control_directory(folder)
        letters = dovecot.letters_for(control, [UNSURE_KEYWORD], directory)
        if not letters:
            raise WriteRefused(f"cannot flag mail in {directory}: it has 26 keywords already")
        return letters[UNSURE_KEYWORD]

    def _relettering(self, folder: str, path: str, to: str) -> dict[str, str]:
        """Map a file's letters for IMAP keywords to the target's, as each folder has its own."""
        letters = [letter for letter in names.letters_of(path) if letter.islower()]
        if not letters:
            return {}
        known = dovecot.keywords(self._tree.control_directory(folder))
        own = {letter: known[letter] for letter in letters if letter in known}
        target = self._tree.directory(to)
        theirs = dovecot.letters_for(self._tree.control_directory(to), own.values(), target)
        if lost := sorted(set(own.values()) - set(theirs)):
            log.warning(
                "%s has 26 keywords already, so a message loses %s", target, ", ".join(lost)
            )
        return {letter: theirs[name] for letter, name in own.items() if name in theirs}


def _load(path: str) -> bytes:
    """Return the mail in a file. Raise InputError if it is not mail, or only a placeholder."""
    raw = transport.unwrapped(files.read_bytes(path))
    require_mail(raw)
    if placeholders.is_placeholder(raw):
        raise InputError("it is mbsync's placeholder; flag it and sync to fetch the message")
    return raw


def _holds_stub(path: str) -> bool:
    """Say whether a file is mbsync's placeholder, which must not be moved.

    mbsync would take a stub's move for the original's deletion, and upload only the stub.
    """
    with suppress(OSError, InputError):
        if os.path.getsize(path) <= _LARGEST_STUB:
            with open(path, "rb") as file:
                return placeholders.is_placeholder(transport.unwrapped(file.read()))
    return False


def _arrival(path: str, status: os.stat_result) -> Arrival:
    """Work out how a file got into its folder, from its name and its times."""
    if names.is_synced(path):
        return Arrival.SYNCED
    if not path.startswith("new/"):
        return Arrival.UNKNOWN
    # A link or rename sets a file's ctime, and keeps its mtime.
    is_refiled = status.st_ctime - status.st_mtime > _SLOWEST_DELIVERY_SECONDS
    return Arrival.PLACED if is_refiled else Arrival.DELIVERED
