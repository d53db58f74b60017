"""The system calls by which a Maildir is changed safely."""

import ctypes
import errno
import os
import stat
import struct
import sys
import threading
from contextlib import suppress

_LIBC = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_BTIME_OFFSET = 80
_UMASK_LOCK = threading.Lock()  # the accounts' threads share one umask


def rename_without_replacing(source: str, target: str) -> None:
    """Rename a file, or raise FileExistsError if the target exists.

    Never link and unlink: a kill between the two would leave the message twice.
    """
    if sys.platform == "linux" and hasattr(_LIBC, "renameat2"):
        old = os.fsencode(source)
        new = os.fsencode(target)
        if _LIBC.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, _RENAME_NOREPLACE) == 0:
            return
        code = ctypes.get_errno()
        if code not in (errno.EINVAL, errno.ENOSYS):  # as NFS answers
            raise OSError(code, os.strerror(code), source)
    if os.path.lexists(target):
        raise FileExistsError(target)
    os.rename(source, target)


def sync(directory: str) -> None:
    """Flush a directory's entries to the disk."""
    with suppress(FileNotFoundError):  # renamed just now
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def generation(path: str) -> str:
    """Return a string that differs once another file or directory has taken this path.

    An inode is soon reused, so the time of birth is added where the file system keeps one.
    """
    inode = os.stat(path).st_ino
    status = ctypes.create_string_buffer(_STATX_BYTES)
    if (
        hasattr(_LIBC, "statx")
        and _LIBC.statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status) == 0
        and struct.unpack_from("I", status)[0] & _STATX_BTIME  # the fields that it filled in
    ):
        seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_OFFSET)
        return f"{inode} {seconds}.{nanoseconds}"
    return str(inode)


def make_directory(path: str, like: str) -> None:
    """Make a directory and its parents, with the owner and mode of the directory `like`."""
    if not os.path.isdir(path):
        make_directory(os.path.dirname(path), like)
        _make_unmasked(path, os.stat(like).st_mode & 0o777)
        _imitate(path, like, 0o2777)


def _make_unmasked(path: str, mode: int) -> None:
    """Make a directory with exactly this mode, whatever the umask.

    systemd's RestrictSUIDSGID denies setgid to mkdir and chmod alike. The bit can still be
    inherited, but any chmod would clear it, so the mode must be right at once.
    """
    with _UMASK_LOCK:
        umask = os.umask(0o777 & ~mode)
        try:
            os.mkdir(path, mode)
        finally:
            os.umask(umask)


def write(path: str, content: bytes, like: str, mode: int) -> None:
    """Write and sync a file, with the owner and permissions of `like`. `mode` is more O_ flags."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | mode, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    _imitate(path, like, 0o666)


def _imitate(path: str, like: str, permissions: int) -> None:
    """Give `path` the owner of `like`, and those of its mode's bits that are in `permissions`."""
    template = os.stat(like)
    if os.geteuid() == 0:  # Dovecot cannot open what root owns
        os.chown(path, template.st_uid, template.st_gid)
    wanted = template.st_mode & permissions
    if wanted != os.stat(path).st_mode & 0o7777:
        try:
            os.chmod(path, wanted)
        except PermissionError:  # setgid that was not inherited may be out of reach
            if not wanted & stat.S_ISGID:
                raise
