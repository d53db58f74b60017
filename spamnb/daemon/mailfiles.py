"""Keep the journal's list of files true to the disk, reading each message as seldom as possible."""

import logging
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from spamnb.daemon.journal import File, Journal
from spamnb.daemon.layout import Layout
from spamnb.daemon.policy import Copy
from spamnb.delivery import maildir, stamp
from spamnb.errors import InputError
from spamnb.sources import Item, files
from spamnb.text import standins, transport
from spamnb.text.document import Document, documents

_CACHE_BYTES, _GROUP = 8 << 20, 50
_SLOWEST_DELIVERY_SECONDS = 5

log = logging.getLogger("spamnb")

Hint = tuple[str, str]  # a folder, and a path in it such as new/NAME


def differences(journal: Journal, layout: Layout, folder: str) -> tuple[list[str], list[str]]:
    """Return the paths that the journal lacks, oldest first, and those that the disk lacks."""
    on_disk: set[bytes] = set()
    for part in ("new", "cur") if folder in layout.places else ():
        prefix = part.encode() + b"/"
        try:
            with os.scandir(os.fsencode(layout.directory(folder, part))) as listing:
                on_disk.update(prefix + entry.name for entry in listing if entry.name[0] != 46)
        except FileNotFoundError:
            continue
        except OSError as error:
            log.warning("cannot list %s: %s", layout.directory(folder, part), error.strerror)
            return [], []
    vanished = []
    for path in journal.paths(folder):
        if path in on_disk:
            on_disk.remove(path)
        else:
            vanished.append(os.fsdecode(path))
    return sorted(map(os.fsdecode, on_disk), key=lambda path: path[4:]), vanished


class Reader:
    """Serves one batch, and remembers what it read for that long."""

    def __init__(self, journal: Journal, layout: Layout) -> None:
        self._journal, self._layout = journal, layout
        self._raw: dict[str, bytes] = {}
        self._words: dict[str, Document] = {}
        self._cached = 0

    def refresh(self, hints: Iterable[Hint]) -> list[str]:
        """Look at each hinted path, and return the messages whose files changed."""
        changed, vanished = [], []
        for folder, path in hints:
            namesakes = self._journal.namesakes(folder, path)
            known = next((file for file in namesakes if file.path == path), None)
            found = self._look(folder, path, namesakes) if folder in self._layout.places else None
            if found and found != known:
                self._journal.add_file(folder, found)
            elif known and not found:
                vanished.append((folder, path))  # removed last, as its new name may follow
            if found != known:
                changed += [file.identity for file in (found, known) if file and file.identity]
        for folder, path in vanished:
            self._journal.remove_file(folder, path)
        return list(dict.fromkeys(changed))

    def with_refiling(self, copy: Copy) -> Copy:
        """Check marked spam in new/. A link or rename sets a file's ctime, and keeps its mtime."""
        if copy.mark == "spam" and copy.path.startswith("new/"):
            with suppress(OSError):
                placed = os.stat(self._layout.directory(copy.folder, copy.path)).st_ctime
                return copy._replace(is_refiled=placed - copy.mtime > _SLOWEST_DELIVERY_SECONDS)
        return copy

    def prepare(self, identities: list[str]) -> None:
        """Tokenize together what has been read already, which is quicker than one by one."""
        ready = [key for key in identities if key in self._raw]
        for start in range(0, len(ready), _GROUP):
            group = ready[start : start + _GROUP]
            with suppress(Exception):  # `words` will find the culprit
                self._words.update(
                    zip(group, documents([self._raw[key] for key in group]), strict=True)
                )

    def words(self, identity: str, copies: list[Copy]) -> Document | None:
        """Return None if no copy can be read just now."""
        for copy in copies if identity not in self._words else ():
            path = self._layout.directory(copy.folder, copy.path)
            try:
                [self._words[identity]] = documents([self._raw.get(identity) or _load(path)])
            except Exception as error:  # a bad message affects only itself
                if os.path.exists(path):
                    log.warning("cannot read %s: %r", path, error)
                continue
            break
        return self._words.get(identity)

    def _look(self, folder: str, path: str, namesakes: list[File]) -> File | None:
        full = self._layout.directory(folder, path)
        try:
            status = os.stat(full)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or not status.st_size:  # empty: still being written
            return None
        inode, size = status.st_ino & (2**63 - 1), status.st_size
        for twin in namesakes:
            is_same_file = (twin.inode, twin.size) == (inode, size)
            # An older release's journal may list a stub as a message.
            if is_same_file and not (twin.identity and maildir.holds_stub(full)):
                return twin._replace(path=path)
        try:
            raw = _load(full)
        except InputError as error:
            if not os.path.exists(full):
                return None
            log.warning("%s stays where it is: %s", full, error)
            return File(path, None, inode, size, status.st_mtime, None)
        identity = transport.mail_identity(transport.canonical(raw))
        if self._cached + len(raw) <= _CACHE_BYTES:
            self._raw[identity] = raw
            self._cached += len(raw)
        return File(path, identity, inode, size, status.st_mtime, stamp.mark_of(raw))


def _load(path: str) -> bytes:
    raw = files.load(Item(path, None))
    assert isinstance(raw, bytes)
    if standins.is_stub(raw):
        raise InputError("it is mbsync's placeholder; flag it and sync to fetch the message")
    return raw
