"""Dovecot's control files: subscriptions, and the letters that a folder gives to keywords."""

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from string import ascii_lowercase

from spamnb.mailbox.maildir import disk

_LOCK_PATIENCE = 2
_STALE_LOCK_SECONDS = 120


def subscribe(directory: str, levels: list[str]) -> None:
    """Many IMAP clients show only subscribed folders."""
    path = os.path.join(directory, "subscriptions")
    listed = b"V\t2\n\n"
    with suppress(FileNotFoundError), open(path, "rb") as file:
        listed = file.read() or listed
    line = ("\t" if listed.startswith(b"V\t2") else ".").join(levels).encode()
    if line not in listed.splitlines():
        # Dovecot's own way: the lock file becomes the new list.
        listed += b"\n" * (listed[-1:] != b"\n") + line + b"\n"
        disk.write(path + ".lock", listed, directory, os.O_EXCL)
        os.rename(path + ".lock", path)


def keywords(directory: str) -> dict[str, str]:
    """Map a folder's letters to their keywords."""
    try:
        with open(os.path.join(directory, "dovecot-keywords"), "rb") as file:
            pairs = re.findall(rb"^(\d\d?) (\S+)", file.read(), re.M)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    return {ascii_lowercase[int(n)]: os.fsdecode(name) for n, name in pairs if int(n) < 26}


def letters_for(directory: str, wanted: Iterable[str], like: str) -> dict[str, str]:
    """Map keywords to a folder's letters, adding those that it lacks while it has letters left."""
    wanted = sorted(wanted)
    if len(found := _letters(keywords(directory), wanted)) == len(wanted):
        return found
    disk.make_directory(directory, like)
    with _locked(directory):
        known = keywords(directory)
        path = os.path.join(directory, "dovecot-keywords")
        lacking = [name for name in wanted if not _letters(known, [name])]
        known |= zip((x for x in ascii_lowercase if x not in known), lacking, strict=False)
        lines = (f"{ascii_lowercase.index(x)} {name}\n" for x, name in sorted(known.items()))
        disk.write(path + ".lock", os.fsencode("".join(lines)), like, os.O_TRUNC)
        with suppress(FileNotFoundError):  # Dovecot rereads it only if its time, in seconds, is new
            later = max(time.time(), os.stat(path).st_mtime + 1)
            os.utime(path + ".lock", (later, later))
        os.rename(path + ".lock", path)
    return _letters(known, wanted)


def _letters(known: dict[str, str], wanted: list[str]) -> dict[str, str]:
    letters = {name.lower(): letter for letter, name in known.items()}
    return {name: letters[name.lower()] for name in wanted if name.lower() in letters}


@contextmanager
def _locked(directory: str) -> Iterator[None]:
    """Dovecot changes the keywords only while it holds the lock of the UID list."""
    lock = os.path.join(directory, "dovecot-uidlist.lock")
    deadline = time.monotonic() + _LOCK_PATIENCE
    while True:
        try:
            os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644))
            break
        except FileExistsError:
            with suppress(FileNotFoundError):
                if time.time() - os.stat(lock).st_mtime > _STALE_LOCK_SECONDS:
                    os.unlink(lock)
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "Dovecot has locked the folder") from None
            time.sleep(0.01)
    try:
        yield
    finally:
        os.unlink(lock)
