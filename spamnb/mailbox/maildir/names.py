"""What a Maildir file's name says. A path here is `new/NAME` or `cur/NAME`. No I/O."""

import os
import re
import time
from collections.abc import Mapping

from spamnb.mailbox import Flag, flag_for_keyword

# mbsync's InfoDelimiter is ";" where the file system forbids ":", and other programs use "!".
_INFO = re.compile(r":|[;!]2,")
_SYNC_FIELD = re.compile(r",(?:U=\d+|FMD5=\w+)")
_SIZE_FIELD = re.compile(r",[SW]=\d+")
_FLAGS = {
    "S": Flag.SEEN,
    "R": Flag.ANSWERED,
    "P": Flag.FORWARDED,
    "F": Flag.FLAGGED,
    "D": Flag.DRAFT,
    "T": Flag.DELETED,
}


def split(name: str) -> tuple[str, str]:
    """Return the base of a name, which survives a change of flags, and the info that follows.

    >>> split("17.M1.host,S=20:2,RS"), split("17.host,U=4;2,S")
    (('17.M1.host,S=20', ':2,RS'), ('17.host,U=4', ';2,S'))
    """
    info = _INFO.search(name)
    return (name[: info.start()], name[info.start() :]) if info else (name, "")


def letters_of(name: str) -> str:
    """Return the letters of a name's flags and keywords."""
    _, info = split(name)
    return info[3:].partition(",")[0] if info[1:3] == "2," else ""


def flags_of(path: str, keywords: Mapping[str, str]) -> Flag:
    """Read a path's flags. `keywords` maps the folder's lowercase letters to their names."""
    flags = Flag.RECENT if path.startswith("new/") else Flag.NONE
    for letter in letters_of(path):
        flags |= _FLAGS.get(letter) or flag_for_keyword(keywords.get(letter, ""))
    return flags


def is_synced(path: str) -> bool:
    """Say whether a name has a field that mbsync or OfflineIMAP adds."""
    return bool(_SYNC_FIELD.search(path))


def new_base() -> str:
    return f"{int(time.time())}.R{os.urandom(8).hex()}.spamnb"


def flagged_path(path: str, letter: str, *, is_set: bool) -> str:
    """Name a file with a flag's letter added, or taken away.

    >>> flagged_path("new/17,U=5", "S", is_set=True), flagged_path("cur/1;2,FSa", "S", is_set=False)
    ('cur/17,U=5:2,S', 'cur/1;2,Fa')
    """
    letters = set(letters_of(path))
    if (letter in letters) == is_set:
        return path
    base, info = split(path[4:])
    return f"cur/{base}{info[:1] or ':'}2,{''.join(sorted(letters ^ {letter}))}"


def moved_path(path: str, relettering: Mapping[str, str], *, fresh: bool = False) -> str:
    """Name a file for another folder. A UID belongs to the folder that it came from.

    So does the deleted flag, which would have the message expunged where it arrives.

    >>> moved_path("cur/17.host,S=20,U=5:2,STab", {"a": "c"})
    'cur/17.host,S=20:2,Sc'
    """
    base, info = split(path[4:])
    base = _SYNC_FIELD.sub("", base)
    if fresh:
        sizes = "".join(_SIZE_FIELD.findall(base))
        base = new_base() + sizes
    kept = letters_of(path).replace("T", "")
    letters = sorted(relettering.get(each, "") if each.islower() else each for each in kept)
    if info:
        delimiter = info[0]
        info = f"{delimiter}2,{''.join(letters)}"
    return path[:4] + base + info
