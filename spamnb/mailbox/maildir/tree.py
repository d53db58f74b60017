"""How a Maildir's folders lie on the disk. A folder's id is its path below the root."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress

from spamnb.errors import ConfigError
from spamnb.mailbox import Folder, MailboxError
from spamnb.mailbox.maildir import disk, dovecot
from spamnb.mailbox.utf7 import decode_name, encode_name

MAILDIR_PLUS = "maildir++"
NESTED = "fs"
SIBLINGS = "siblings"
LAYOUTS = {MAILDIR_PLUS: "Maildir++", NESTED: "Dovecot's fs layout", SIBLINGS: "sibling folders"}
_DEEPEST = 10
_SYNC_STATE = (".uidvalidity", ".isyncuidmap.db", ".mbsyncstate")

log = logging.getLogger("spamnb")


def root_of(path: str) -> str:
    """Return the real path of the tree to watch, or raise ConfigError.

    Someone who names mbsync's INBOX, or Dovecot's .INBOX, means the folders beside it too.
    """
    root = os.path.realpath(path)
    if not os.path.isdir(root):
        raise ConfigError(
            f"{path} is not a folder; name a Maildir, which holds cur/, new/ and tmp/"
        )
    is_inbox = os.path.basename(root).upper() in ("INBOX", ".INBOX") and _is_folder(root)
    if is_inbox and not any(name.startswith(".") for name in _walk(root, "")):
        return os.path.dirname(root)
    return root


def _is_folder(path: str) -> bool:
    return os.path.isdir(os.path.join(path, "cur")) or os.path.isdir(os.path.join(path, "new"))


def _walk(root: str, below: str, depth: int = 0) -> Iterator[str]:
    """Yield the path from `root` of each mail folder under `below`, in order of name."""
    try:
        with os.scandir(os.path.join(root, below)) as listing:
            entries = sorted((e for e in listing if e.is_dir()), key=lambda entry: entry.name)
    except (FileNotFoundError, PermissionError):
        return
    for entry in entries:
        if entry.name in ("cur", "new", "tmp", ".notmuch", ".git") or entry.name.startswith(".."):
            continue
        # A linked folder is usually an alias, whose mail would seem to be in two places.
        if entry.is_symlink() and os.path.realpath(entry.path).startswith(root + os.sep):
            continue
        path = os.path.join(below, entry.name)
        if _is_folder(entry.path):
            yield path
        if depth < _DEEPEST and not entry.is_symlink():
            yield from _walk(root, path, depth + 1)


class DirectoryTree:
    """Lists and creates the folders of a Maildir, in whichever layout it has."""

    def __init__(self, root: str, layout: str | None, control: str | None) -> None:
        """`layout` is guessed if None. `control` is where Dovecot keeps its control files."""
        self.root = root
        self._stated = layout
        self._control = control

    def directory(self, folder: str, *below: str) -> str:
        return os.path.join(self.root, folder, *below)

    def folders(self) -> list[Folder]:
        """List the folders, or raise MailboxError if the root has gone."""
        if not os.path.isdir(self.root):
            raise MailboxError(f"{self.root} has gone; put it back, or stop watching it")
        found = []
        for path in self._paths():
            with suppress(FileNotFoundError):
                found.append(self._folder(path))
        return found

    def layout(self) -> str:
        """Return the layout that was stated, or else the one in evidence, or else Maildir++."""
        return self._stated or self._evident_layout() or MAILDIR_PLUS

    def create(self, levels: tuple[str, ...]) -> Folder:
        """Make a folder in the tree's layout, and subscribe to it where Dovecot may serve it."""
        layout = self.layout()
        like = self.directory(self.inbox())
        is_guess = not (self._stated or self._evident_layout())
        parts = list(levels) if layout == SIBLINGS else [encode_name(part) for part in levels]
        path = "." + ".".join(parts) if layout == MAILDIR_PLUS else "/".join(parts)
        self.complete(path)
        if layout == MAILDIR_PLUS:
            disk.write(self.directory(path, "maildirfolder"), b"", like, os.O_APPEND)
        if is_guess and len(parts) == 1 and self._has("", "dovecot"):
            # With no subfolder Dovecot's two layouts look alike, so give it its name in both.
            with suppress(OSError):
                os.symlink(path, self.directory(parts[0]))
        if is_guess:
            log.info('no folder shows the layout; if Dovecot has LAYOUT=fs, set layout = "fs"')
        disk.sync(self.directory(path))
        disk.sync(os.path.dirname(self.directory(path)))
        if layout != SIBLINGS:
            try:
                disk.make_directory(self._control or self.root, like)
                dovecot.subscribe(self._control or self.root, parts)
            except OSError as error:
                log.warning("subscribe to %s in your mail client (%s)", "/".join(levels), error)
        return self._folder(path)

    def complete(self, folder: str) -> None:
        """Make whatever a folder lacks. A backup that skips empty directories has no new/."""
        for part in ("tmp", "new", "cur"):
            disk.make_directory(self.directory(folder, part), like=self.directory(self.inbox()))

    def control_directory(self, folder: str) -> str:
        """Return where Dovecot keeps a folder's keywords and its UID list."""
        if not self._control:
            return self.directory(folder)
        if not folder:
            folder = ".INBOX" if self.layout() == MAILDIR_PLUS else "INBOX"
        return os.path.join(self._control, folder)

    def cautions(self, folder: str) -> list[str]:
        """Say why the owner might not find mail that is moved to a folder."""
        name = self._folder(folder).name
        inbox = self.inbox()
        cautions = []
        has_own_control = self._control or self._has(inbox, "dovecot-uidlist")
        if self._has(inbox, "dovecot.index") and not has_own_control:
            cautions.append(
                f"Dovecot keeps its control files elsewhere, so {name} may be unsubscribed and "
                'keywords cannot be read; set control = "PATH" in the config, as in its CONTROL='
            )
        is_unsynced = self._has(inbox, *_SYNC_STATE) and not self._has(folder, *_SYNC_STATE)
        if is_unsynced and (self._has(f"{folder}/new", "") or self._has(f"{folder}/cur", "")):
            cautions.append(
                f"mbsync syncs the inbox but has not synced {name}, so this disk may hold the only "
                "copy of the mail there; give its channel: Patterns *, Create Both"
            )
        return cautions

    def _paths(self) -> list[str]:
        """List every folder's id. The root's is "", if it holds mail itself."""
        own = [""] if _is_folder(self.root) else []
        return own + list(_walk(self.root, ""))

    def _evident_layout(self) -> str | None:
        """Return the layout that the existing folders show, if they show one."""

        def has_both_names(path: str) -> bool:
            return path.startswith(".") and os.path.islink(self.directory(path[1:]))

        paths = self._paths()
        # A folder with a name in both layouts is ours, and shows neither.
        telling = [path for path in paths if path and not has_both_names(path)]
        if any(path.startswith(".") for path in telling):
            return MAILDIR_PLUS
        if "" not in paths:
            return SIBLINGS
        return NESTED if telling else None

    def inbox(self) -> str:
        """Return the inbox's id, which is "" unless it lies in a directory named INBOX."""
        if _is_folder(self.root):
            return ""
        return next((p for p in self._paths() if p.lstrip(".").upper() == "INBOX"), "")

    def _has(self, folder: str, *prefixes: str) -> bool:
        """Say whether any name in a directory begins with one of the prefixes."""
        with suppress(OSError), os.scandir(self.directory(folder)) as listing:
            return any(entry.name.startswith(prefixes) for entry in listing)
        return False

    def _folder(self, path: str) -> Folder:
        name = decode_name(path.removeprefix("."))
        separator = "." if path.startswith(".") else "/"
        levels = tuple(name.split(separator)) if name else ()
        return Folder(path, name or "INBOX", levels, None, disk.generation(self.directory(path)))
