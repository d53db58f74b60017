"""Find the file that a key names, though its flags keep changing its name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from spamnb.mailbox import Key
from spamnb.mailbox.maildir import names
from spamnb.mailbox.maildir.tree import Tree

Form = tuple[str, str]  # what stands before and after a key in a path, as in ("cur/", ":2,S")
_USUAL: list[Form] = [("new/", ""), ("cur/", ":2,S"), ("cur/", ":2,"), ("new/", ":2,")]


class Index:
    """Remembers the names seen lately. Any of them may be stale, so each is checked before use."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._forms: dict[str, dict[Key, Form]] = {}
        self._moved_away: set[tuple[str, Key]] = set()

    def clear(self) -> None:
        self._forms, self._moved_away = {}, set()

    @staticmethod
    def key_of(path: str) -> Key:
        return os.fsencode(names.split(path[4:])[0])

    def relist(self, folder: str) -> dict[Key, Form]:
        forms: dict[Key, Form] = {}
        shared: dict[Form, Form] = {}  # a large folder has few distinct forms
        for part in ("new/", "cur/"):
            with suppress(FileNotFoundError):
                for name in os.listdir(self._tree.directory(folder, part)):
                    if name[0] != ".":
                        base, info = names.split(name)
                        forms[os.fsencode(base)] = shared.setdefault((part, info), (part, info))
        self._forms[folder] = forms
        return forms

    def follow(self, folder: str, hinted: Sequence[str]) -> tuple[dict[Key, Form], list[Key]]:
        """Return which of the hinted paths' keys are present, and which are gone."""
        forms = self._forms.setdefault(folder, {})
        keys: dict[Key, None] = {}
        for path in hinted:
            keys[key := self.key_of(path)] = None
            if os.path.lexists(self._tree.directory(folder, path)):
                forms[key] = path[:4], names.split(path[4:])[1]
        present = {
            key: (path[:4], names.split(path[4:])[1]) for key, path in self.locate(folder, [*keys])
        }
        return present, [key for key in keys if key not in present]

    def locate(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, str]]:
        """Yield the path of each key that exists, listing the folder once at most."""
        is_listed = False
        for key in keys:
            path = self._guess(folder, key)
            if not (path or is_listed or (folder, key) in self._moved_away):
                with suppress(OSError):
                    self.relist(folder)
                path, is_listed = self._guess(folder, key), True
            if path:
                yield key, path

    def has_namesake(self, folder: str, path: str) -> bool:
        """Two files with one base would be one message to Dovecot."""
        return self._guess(folder, self.key_of(path)) is not None

    def note_move(self, folder: str, key: Key, to: str, path: str) -> Key:
        """Spare the folders a listing when the move's own events come, and return the new key."""
        self._moved_away.add((folder, key))
        self._moved_away.discard((to, new := self.key_of(path)))
        self._forms.setdefault(to, {})[new] = path[:4], names.split(path[4:])[1]
        return new

    def _guess(self, folder: str, key: Key) -> str | None:
        known, base = self._forms.get(folder, {}).get(key), os.fsdecode(key)
        directory = self._tree.directory(folder, "")
        for part, info in [known, *_USUAL] if known else _USUAL:
            if os.access(directory + part + base + info, os.F_OK):
                return part + base + info
        return None
