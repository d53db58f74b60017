"""The Mailbox itself. A key is the base of a file's name."""

import fcntl
import logging
import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from spamnb.errors import InputError
from spamnb.mailbox import (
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
        """A cursor is the watch's epoch, and the folder's times when it was last listed."""
        epoch, _, listed_times = (cursor or b"").partition(b":")
        hints = self._watch.pending.pop(folder, [])
        rewritten = [self._index.key_of(hint.path) for hint in hints if hint.was_written]
        if not os.path.isdir(self._tree.directory(folder)):
            raise NoSuchFolder(f"{self._tree.directory(folder)} has gone")
        if cursor and epoch and epoch == self._watch.epoch:
            paths, gone = self._index.follow(folder, hints)
            return FolderChanges(self._flags(folder, paths), [*gone, *rewritten], False, cursor)
        times = self._times(folder)
        cursor = self._watch.epoch + b":" + times
        if times and times == listed_times and self._watch.trusts_times and not rewritten:
            return FolderChanges({}, [], False, cursor)
        try:
            paths = self._index.relist(folder)
        except OSError as error:
            log.warning("cannot list %s: %s", error.filename, error.strerror)
            return FolderChanges({}, [], False, b"")
        return FolderChanges(self._flags(folder, paths), rewritten, True, cursor)

    def envelopes(self, folder: str, keys: Sequence[Key]) -> Mapping[Key, Envelope]:
        return {}

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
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
                yield (
                    key,
                    transport.unwrapped(files.read_bytes(self._tree.directory(folder, path))),
                )

    def move(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        moved: dict[Key, Key | None] = {}
        touched = set()
        try:
            if not os.path.isdir(self._tree.directory(to)):
                raise NoSuchFolder(f"{self._tree.directory(to)} has gone")
            self._tree.complete(to)
            for key, path in self._index.locate(folder, keys):
                if new := self._move(folder, path, to):
                    moved[key] = self._index.note(to, new)
                    touched |= {(folder, path[:3]), (to, new[:3])}
            for directory in touched:
                disk.sync(self._tree.directory(*directory))
        except OSError as error:
            where = self._tree.directory(to)
            raise CannotMove(f"cannot move mail to {where}: {error.strerror}") from error
        return moved

    def finish_moves(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        return {}  # a rename cannot break off

    def wait(self, seconds: float) -> set[str] | None:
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
        is_recent = max(s.st_ctime_ns for s in parts) > time.time_ns() - _COARSEST_TIMES_NS
        return b"" if is_recent else repr([(s.st_ino, s.st_ctime_ns) for s in parts]).encode()

    def _flags(self, folder: str, paths: Mapping[Key, tuple[str, str]]) -> dict[Key, Flag]:
        keywords = dovecot.keywords(self._tree.control_directory(folder)) if paths else {}
        flags = {form: names.flags_of("".join(form), keywords) for form in set(paths.values())}
        return {key: flags[paths[key]] for key in sorted(paths)}

    def _move(self, folder: str, path: str, to: str) -> str | None:
        """Move a file in one step, and return its new path."""
        source = self._tree.directory(folder, path)
        if _holds_stub(source):
            return None
        relettering = self._relettering(folder, path, to)
        new = names.moved_path(path, relettering)
        is_taken = self._index.has_namesake(to, new)
        while True:
            new = names.moved_path(path, relettering, fresh=True) if is_taken else new
            try:
                disk.rename_without_replacing(source, self._tree.directory(to, new))
                return new
            except FileExistsError:
                is_taken = True
            except FileNotFoundError:
                if os.path.exists(source):
                    raise NoSuchFolder(f"{self._tree.directory(to)} has gone") from None
                return None

    def _relettering(self, folder: str, path: str, to: str) -> dict[str, str]:
        """Each folder gives its own letters to IMAP keywords."""
        if not (letters := [letter for letter in names.letters_of(path) if letter.islower()]):
            return {}
        known = dovecot.keywords(self._tree.control_directory(folder))
        own = {letter: known[letter] for letter in letters if letter in known}
        like = self._tree.directory(to)
        theirs = dovecot.letters_for(self._tree.control_directory(to), own.values(), like)
        if lost := sorted(set(own.values()) - set(theirs)):
            log.warning("%s has 26 keywords already, so a message loses %s", like, ", ".join(lost))
        return {letter: theirs[name] for letter, name in own.items() if name in theirs}


def _load(path: str) -> bytes:
    raw = transport.unwrapped(files.read_bytes(path))
    require_mail(raw)
    if placeholders.is_placeholder(raw):
        raise InputError("it is mbsync's placeholder; flag it and sync to fetch the message")
    return raw


def _holds_stub(path: str) -> bool:
    """mbsync would take a stub's move for the original's deletion, and upload only the stub."""
    with suppress(OSError, InputError):
        if os.path.getsize(path) <= _LARGEST_STUB:
            with open(path, "rb") as file:
                return placeholders.is_placeholder(transport.unwrapped(file.read()))
    return False


def _arrival(path: str, status: os.stat_result) -> Arrival:
    if names.is_synced(path):
        return Arrival.SYNCED
    if not path.startswith("new/"):
        return Arrival.UNKNOWN
    # A link or rename sets a file's ctime, and keeps its mtime.
    is_refiled = status.st_ctime - status.st_mtime > _SLOWEST_DELIVERY_SECONDS
    return Arrival.PLACED if is_refiled else Arrival.DELIVERED
