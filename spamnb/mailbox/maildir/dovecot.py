"""Dovecot's control files: subscriptions, and the letters that a folder gives to keywords."""

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from string import ascii_lowercase

from spamnb.mailbox.maildir import disk

_LOCK_TIMEOUT_SECONDS = 2
_STALE_LOCK_SECONDS = 120


def subscribe(directory: str, levels: list[str]) -> None:
    """Add a folder to the subscriptions, as many IMAP clients show no others."""
    path = os.path.join(directory, "subscriptions")
    listed = b"V\t2\n\n"
    with suppress(FileNotFoundError), open(path, "rb") as file:
        listed = file.read() or listed
    separator = "\t" if listed.startswith(b"V\t2") else "."
    line = separator.join(levels).encode()
    if line not in listed.splitlines():
        if not listed.endswith(b"\n"):
            listed += b"\n"
        # Dovecot's own way: the lock file becomes the new list.
        disk.write(path + ".lock", listed + line + b"\n", directory, os.O_EXCL)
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
    found = _letters(keywords(directory), wanted)
    if len(found) == len(wanted):
        return found
    disk.make_directory(directory, like)
    with _locked(directory):
        known = keywords(directory)
        path = os.path.join(directory, "dovecot-keywords")
        lacking = [name for name in wanted if not _letters(known, [name])]
        free_letters = [letter for letter in ascii_lowercase if letter not in known]
        known.update(zip(free_letters, lacking, strict=False))
        lines = (f"{ascii_lowercase.index(x)} {name}\n" for x, name in sorted(known.items()))
        disk.write(path + ".lock", os.fsencode("".join(lines)), like, os.O_TRUNC)
        with suppress(FileNotFoundError):  # Dovecot rereads it only if its time, in seconds, is new
            later = max(time.time(), os.stat(path).st_mtime + 1)
            os.utime(path + ".lock", (later, later))
        os.rename(path + ".lock", path)
    return _letters(known, wanted)


def _letters(known: dict[str, str], wanted: list[str]) -> dict[str, str]:
    """Map the wanted keywords that have a letter, in whatever case, to that letter."""
    letters = {name.lower(): letter for letter, name in known.items()}
    return {name: letters[name.lower()] for name in wanted if name.lower() in letters}


@contextmanager
def _locked(directory: str) -> Iterator[None]:
    """Hold the lock of the UID list, as Dovecot does whenever it changes the keywords."""
    lock = os.path.join(directory, "dovecot-uidlist.lock")
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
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
