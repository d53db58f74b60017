"""Maildir names, and moves that keep Dovecot and sync tools content."""

import base64
import ctypes
import errno
import os
import re
import sys
import time
from contextlib import suppress

from spamnb.errors import InputError
from spamnb.text import standins, transport

_SYNC_FIELD = re.compile(r",(?:U=\d+|FMD5=\w+)")
_SIZE_FIELD = re.compile(r",[SW]=\d+")
_LIBC = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1
_LARGEST_STUB = 1 << 20  # it is only headers, and servers cap those far lower


class StubError(OSError):
    """mbsync would take a stub's move for the original's deletion, and upload only the stub."""


def base_of(path: str) -> str:
    """Return the part of a file's name that survives a change of flags.

    >>> base_of("cur/17.M1.host,S=20:2,RS"), flags_of("cur/17.M1.host,S=20:2,RS")
    ('17.M1.host,S=20', 'RS')
    """
    return path.rpartition("/")[2].partition(":")[0]


def flags_of(path: str) -> str:
    return path.partition(":2,")[2].partition(",")[0]


def is_synced(path: str) -> bool:
    return bool(_SYNC_FIELD.search(path))


def moved_path(path: str, keywords: dict[str, str], *, fresh: bool = False) -> str:
    """Name a file for another folder. A UID belongs to the folder that it came from.

    So does the deleted flag, which would have the message expunged where it arrives.

    >>> moved_path("cur/17.host,S=20,U=5:2,STab", {"a": "c"})
    'cur/17.host,S=20:2,Sc'
    """
    base = _SYNC_FIELD.sub("", base_of(path))
    if fresh:
        base = f"{int(time.time())}.R{os.urandom(8).hex()}.spamnb" + "".join(
            _SIZE_FIELD.findall(base)
        )
    kept = flags_of(path).replace("T", "")
    flags = sorted(keywords.get(flag, "") if flag.islower() else flag for flag in kept)
    return path[:4] + base + (":2," + "".join(flags) if ":" in path else "")


def keyword_map(source: str, target: str) -> dict[str, str]:
    """Each folder gives its own letters to IMAP keywords. One that `target` lacks is dropped."""
    theirs = {name: letter for letter, name in _keywords(target).items()}
    return {letter: theirs[name] for letter, name in _keywords(source).items() if name in theirs}


def _keywords(folder: str) -> dict[str, bytes]:
    try:
        with open(os.path.join(folder, "dovecot-keywords"), "rb") as file:
            pairs = re.findall(rb"^(\d\d?) (\S+)", file.read(), re.M)
    except FileNotFoundError:
        return {}
    return {chr(97 + int(number)): name.lower() for number, name in pairs if int(number) < 26}


def holds_stub(path: str) -> bool:
    """A file that cannot be read is taken for mail."""
    with suppress(OSError, InputError):
        if os.path.getsize(path) <= _LARGEST_STUB:
            with open(path, "rb") as file:
                return standins.is_stub(transport.decompress(file.read()))
    return False


def move(source: str, path: str, target: str, *, name_is_taken: bool) -> str:
    """Move `path` from one folder to another in one step, and return its new path there."""
    if holds_stub(os.path.join(source, path)):
        raise StubError(errno.EPERM, "it is mbsync's placeholder for a larger message", path)
    keywords = {} if flags_of(path) == flags_of(path).upper() else keyword_map(source, target)
    moved = moved_path(path, keywords, fresh=name_is_taken)
    try:
        _rename_without_replacing(os.path.join(source, path), os.path.join(target, moved))
    except FileExistsError:
        return move(source, path, target, name_is_taken=True)
    return moved


def _rename_without_replacing(source: str, target: str) -> None:
    """Never link and unlink: a kill between the two would leave the message twice."""
    if sys.platform == "linux" and hasattr(_LIBC, "renameat2"):
        old, new = os.fsencode(source), os.fsencode(target)
        if _LIBC.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, _RENAME_NOREPLACE) == 0:
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):  # as NFS answers
            raise OSError(code, os.strerror(code), source)
    if os.path.lexists(target):
        raise FileExistsError(target)
    os.rename(source, target)


def sync(directory: str) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create_folder(path: str, like: str) -> None:
    """Make a mail folder with the owner and mode of the directory `like`."""
    for directory in (path, *(os.path.join(path, name) for name in ("tmp", "new", "cur"))):
        _make_directory(directory, like)
    if os.path.basename(path).startswith("."):
        _write(os.path.join(path, "maildirfolder"), b"", like, os.O_APPEND)
    sync(path)
    sync(os.path.dirname(path))


def _make_directory(path: str, like: str) -> None:
    if not os.path.isdir(path):
        _make_directory(os.path.dirname(path), like)
        os.mkdir(path, 0o700)
        _imitate(path, like, 0o2777)


def subscribe(root: str, levels: list[str]) -> None:
    """Many IMAP clients show only subscribed folders."""
    path, listed = os.path.join(root, "subscriptions"), b"V\t2\n\n"
    with suppress(FileNotFoundError), open(path, "rb") as file:
        listed = file.read() or listed
    line = ("\t" if listed.startswith(b"V\t2") else ".").join(levels).encode()
    if line not in listed.splitlines():
        # Dovecot's own way: the lock file becomes the new list.
        _write(
            path + ".lock", listed + b"\n" * (listed[-1:] != b"\n") + line + b"\n", root, os.O_EXCL
        )
        os.rename(path + ".lock", path)


def _write(path: str, content: bytes, like: str, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | mode, 0o600), "wb") as file:
        file.write(content)
    _imitate(path, like, 0o666)


def _imitate(path: str, like: str, permissions: int) -> None:
    model = os.stat(like)
    if os.geteuid() == 0:  # Dovecot cannot open what root owns
        os.chown(path, model.st_uid, model.st_gid)
    os.chmod(path, model.st_mode & permissions)


def decode_name(name: str) -> str:
    """Read IMAP's modified UTF-7.

    >>> decode_name("Ind&AOk-sirables &- co"), encode_name("Indésirables & co")
    ('Indésirables & co', 'Ind&AOk-sirables &- co')
    """

    def decode(run: re.Match[str]) -> str:
        return (
            f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace") if run[1] else "&"
        )

    return re.sub(r"&([A-Za-z0-9+,]*)-", decode, name)


def encode_name(name: str) -> str:
    def encode(run: re.Match[str]) -> str:
        return f"&{base64.b64encode(run[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return re.sub(r"[^ -~]+", encode, name.replace("&", "&-"))
