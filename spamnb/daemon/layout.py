"""Find a Maildir's folders and their roles, and create those that are missing."""

import logging
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from spamnb.config import Config
from spamnb.daemon import roles
from spamnb.daemon.roles import INBOX, JUNK, LABEL, UNSURE
from spamnb.delivery import maildir
from spamnb.errors import ConfigError, printable

MAILDIR_PLUS, NESTED, SIBLINGS = "Maildir++", "Dovecot's fs layout", "sibling folders"

log = logging.getLogger("spamnb")


class Folder(NamedTuple):
    path: str  # below the root; "" is the root itself
    place: str  # its role, or "label:NAME"

    @property
    def name(self) -> str:
        return maildir.decode_name(self.path.removeprefix(".")) or "INBOX"


def label_of(place: str) -> str | None:
    """Return the label that mail earns by being put in a place."""
    return "spam" if place == JUNK else place.partition(":")[2] or None


def _is_folder(path: str) -> bool:
    return os.path.isdir(os.path.join(path, "cur")) or os.path.isdir(os.path.join(path, "new"))


def root_of(path: str) -> str:
    """Someone who names mbsync's INBOX means the folders beside it too."""
    root = os.path.realpath(path)
    if not os.path.isdir(root):
        raise ConfigError(
            f"{path} is not a folder; name a Maildir, which holds cur/, new/ and tmp/"
        )
    is_inbox = os.path.basename(root).upper() == "INBOX" and _is_folder(root)
    if is_inbox and not any(name.startswith(".") for name in _walk(root, "")):
        return os.path.dirname(root)
    return root


def _walk(root: str, below: str, depth: int = 0) -> Iterator[str]:
    try:
        with os.scandir(os.path.join(root, below)) as listing:
            entries = sorted((e for e in listing if e.is_dir()), key=lambda entry: entry.name)
    except (FileNotFoundError, PermissionError):
        return
    for entry in entries:
        if entry.name not in ("cur", "new", "tmp", ".notmuch", ".git") and entry.name[:2] != "..":
            path = os.path.join(below, entry.name)
            # A linked folder is usually an alias, whose mail would seem to be in two places.
            if entry.is_symlink() and os.path.realpath(entry.path).startswith(root + os.sep):
                continue
            if _is_folder(entry.path):
                yield path
            if depth < 10 and not entry.is_symlink():
                yield from _walk(root, path, depth + 1)


class Layout:
    def __init__(self, root: str, config: Config, former_junk: Collection[str] = ()) -> None:
        """`former_junk` is from `junk_inodes`. Renaming Junk must not pass for a mass rescue."""
        self.root, self._config, self._former_junk = root, config, former_junk
        paths = [""] * _is_folder(root) + list(_walk(root, ""))
        dotted = sum(path.startswith(".") for path in paths)
        self.kind = (
            SIBLINGS if "" not in paths else NESTED if paths[1:] and not dotted else MAILDIR_PLUS
        )
        self._configured = [
            (name, role) for role, names in config.folders.items() for name in names
        ]
        self._configured += [(name, f"{LABEL}:{label}") for label, name in config.labels.items()]
        self.folders = {path: Folder(path, self._place(path)) for path in paths}
        if not (inboxes := self._at(INBOX)):
            raise ConfigError(
                f"{root} has no inbox; name the folder that holds cur/ and new/, or one that "
                "holds INBOX, or set inbox under [folders] in the config"
            )
        self.inbox = inboxes[0]
        self.targets = self._targets()
        for folder in self.targets.values():
            if self.folders.get(folder.path, folder) != folder:
                raise ConfigError(
                    f"{folder.name} has two roles; name another under [folders] or [labels]"
                )
        self._missing = [f for f in self.targets.values() if f.path not in self.folders]
        self.folders |= {folder.path: folder for folder in self._missing}
        self.places = {folder.path: folder.place for folder in self.watched()}

    def watched(self) -> list[Folder]:
        """Junk comes first, so that mail found both there and elsewhere is learned as good."""
        folders = [
            folder for folder in self.folders.values() if folder.place not in roles.UNWATCHED
        ]
        return sorted(folders, key=lambda folder: folder.place != JUNK)

    def _targets(self) -> dict[str, Folder]:
        """Map each verdict that moves mail to its folder, which may not exist yet."""
        junk = self._at(JUNK)
        named = {} if junk else {JUNK: "Junk"}
        named |= {place: name for name, place in reversed(self._configured)}
        found = {"spam": junk[0]} if junk else {}
        for place, name in named.items():
            if verdict := UNSURE if place == UNSURE else label_of(place):
                same = [f for f in self._at(place) if roles.levels(f.path) == roles.levels(name)]
                found[verdict] = same[0] if same else Folder(self._path_for(name), place)
        return found

    def create_missing(self, *, dry_run: bool) -> None:
        for folder in self.targets.values():
            is_new = folder in self._missing
            if is_new:
                log.info("%s the folder %s", "would create" if dry_run else "creating", folder.name)
            if not dry_run and (is_new or not self._is_complete(folder)):
                maildir.create_folder(
                    self.directory(folder.path), like=self.directory(self.inbox.path)
                )
                self._subscribe(folder)

    def junk_inodes(self) -> list[str]:
        """Identify the folders that hold junk now, or did under another name."""
        inodes = {self._inode(path): folder.place for path, folder in self.folders.items()}
        return sorted(
            n
            for n, place in inodes.items()
            if n and (place in (JUNK, UNSURE) or n in self._former_junk)
        )

    def _inode(self, folder: str) -> str:
        try:
            return str(os.stat(self.directory(folder, "cur")).st_ino)
        except OSError:
            return ""

    def name_of(self, folder: str) -> str:
        return printable(self.folders[folder].name)

    def directory(self, folder: str, *below: str) -> str:
        return os.path.join(self.root, folder, *below)

    def _is_complete(self, folder: Folder) -> bool:
        return all(os.path.isdir(self.directory(folder.path, part)) for part in ("cur", "new"))

    def _subscribe(self, folder: Folder) -> None:
        if self.kind != SIBLINGS:
            separator = "." if self.kind == MAILDIR_PLUS else "/"
            try:
                maildir.subscribe(self.root, folder.path.removeprefix(".").split(separator))
            except OSError as error:
                log.warning("subscribe to %s in your mail client (%s)", folder.name, error)

    def _at(self, place: str) -> list[Folder]:
        """Gmail's own Spam comes first, since a folder beside it is only a label."""
        found = [folder for folder in self.folders.values() if folder.place == place]
        return sorted(found, key=lambda folder: "[" not in folder.path)

    def _place(self, path: str) -> str:
        levels = roles.levels(path) or (INBOX,)
        for name, place in self._configured:
            named = roles.levels(name)
            if levels == named or (place == roles.IGNORE and levels[: len(named)] == named):
                return place
        role = roles.guess(path)
        if role in (roles.KEEP, roles.ARCHIVE) and self._inode(path) in self._former_junk:
            return roles.IGNORE
        return roles.KEEP if role == INBOX and self._config.folders.get(INBOX) else role

    def _path_for(self, name: str) -> str:
        parts = [part for part in name.split("/") if part.strip(".")]
        if not parts:
            raise ConfigError(f"{name!r} cannot name a folder; use a name such as Junk")
        if self.kind == SIBLINGS:
            return "/".join(parts)
        parts = [maildir.encode_name(maildir.decode_name(part.lstrip("."))) for part in parts]
        return "." + ".".join(parts) if self.kind == MAILDIR_PLUS else "/".join(parts)
