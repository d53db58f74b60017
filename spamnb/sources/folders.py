"""Find the files that hold mail or texts under a path."""

import os
import re
from collections.abc import Callable, Iterator

from spamnb import imapurl
from spamnb.errors import InputError
from spamnb.sources.files import STDIN, File, unreadable

_NOT_MAIL = re.compile(
    r"\..*|dovecot[-.].*|courierimap.*|maildirfolder|maildirsize|subscriptions|cyrus\.\w+|cmds"
    r"|thumbs\.db|desktop\.ini|__MACOSX|msgFilterRules\.dat|popstate\.dat|filterlog\.html|[,#]\d+"
    r"|table_of_contents|Info\.plist"
    r"|.*(?:\.(?:emlxpart|msf|index|index\.ids|cmeta|ev-summary|lock|mozmsgs)|~)",
    re.I | re.S,
)
_DATE = re.compile(r"(?:19|20)\d\d(?:[01]\d)?")


def find(path: str, skips: Callable[[str], bool] | None = None) -> Iterator[File]:
    """List a Maildir without its subfolders, and any other folder with those not in `skips`."""
    if imapurl.is_url(path):
        yield File(path, is_named=imapurl.parse(path).uid is not None)
        return
    if path == STDIN or not os.path.isdir(path):
        folder = os.path.basename(os.path.dirname(os.path.abspath(path)))
        yield File(path, is_one_message=path != STDIN and folder in ("cur", "new"), is_named=True)
        return
    try:
        with os.scandir(path) as listing:
            found = sorted(listing, key=_sort_key)
    except OSError as error:
        yield File(path, error=unreadable(error))
        return
    folders = {entry.name for entry in found if entry.is_dir()}
    has_maildir_parts = len(folders & {"cur", "new", "tmp"}) > 1
    is_lone_part = folders in ({"cur"}, {"new"}) and len(found) == 1
    if has_maildir_parts or is_lone_part:
        for entry in found:
            if entry.name in ("cur", "new"):
                yield from find(entry.path)
        return
    in_maildir = os.path.basename(os.path.abspath(path)) in ("cur", "new")
    names = {entry.name for entry in found}
    # Numbered files are MH messages, unless they are all mboxes named for a year or a month.
    is_mh = ".mh_sequences" in names or not all(map(_DATE.fullmatch, filter(str.isdigit, names)))
    for entry in found:
        if (
            _NOT_MAIL.fullmatch(entry.name)
            or (skips and skips(entry.path))
            or (entry.name == "Attachments" and "Messages" in folders)
        ):
            continue
        if entry.name in folders:
            if not _leads_back(entry):
                yield from find(entry.path, skips)
        elif entry.is_file():
            yield File(entry.path, is_one_message=in_maildir or (is_mh and entry.name.isdigit()))
        else:
            yield File(entry.path, error=InputError("not a regular file"))


def _sort_key(entry: os.DirEntry[str]) -> str:
    """Order files by name, and numbered ones by their numbers."""
    return entry.name.zfill(9) if entry.name.isdigit() else entry.name


def _leads_back(folder: os.DirEntry[str]) -> bool:
    """Say whether a folder is a link to one above it, which would be listed without end."""
    if not folder.is_symlink():
        return False
    above = os.path.abspath(folder.path)
    while above != os.path.dirname(above):
        above = os.path.dirname(above)
        if os.path.samefile(above, folder.path):
            return True
    return False
