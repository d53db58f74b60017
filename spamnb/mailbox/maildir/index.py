"""Find the file that a key names, though its flags keep changing its name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from spamnb.mailbox import Key
from spamnb.mailbox.maildir import names
from spamnb.mailbox.maildir.events import Hint
from spamnb.mailbox.maildir.tree import DirectoryTree

Form = tuple[str, str]  # what stands before and after a key in a path, as in ("cur/", ":2,S")
_USUAL: list[Form] = [("new/", ""), ("cur/", ":2,S"), ("cur/", ":2,"), ("new/", ":2,")]


class Index:
    """Remembers the names seen lately. Any of them may be stale, so each is checked before use."""

    def __init__(self, tree: DirectoryTree) -> None:
        self._tree = tree
        self._forms: dict[str, dict[Key, Form]] = {}

    def clear(self) -> None:
        self._forms = {}

    @staticmethod
    def key_of(path: str) -> Key:
        """Return the key of `new/NAME` or `cur/NAME`, which is the base of the name."""
        base, _ = names.split(path[4:])
        return os.fsencode(base)

    def relist(self, folder: str) -> dict[Key, Form]:
        """List a folder afresh, and return the form of each key in it."""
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

    def follow(self, folder: str, hints: Sequence[Hint]) -> tuple[dict[Key, Form], list[Key]]:
        """Return which of the hinted keys are present, and which are gone."""
        latest: dict[Key, Hint] = {}
        for hint in hints:
            latest[self.key_of(hint.path)] = hint
            if not hint.has_left:
                self.note(folder, hint.path)
        # A file that came and is missing has been renamed again. One that left needs no search.
        sought = [
            key for key, hint in latest.items() if not hint.has_left or self._guess(folder, key)
        ]
        present = {key: _form_of(path) for key, path in self.locate(folder, sought)}
        return present, [key for key in latest if key not in present]

    def locate(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, str]]:
        """Yield the path of each key that exists, listing the folder once at most."""
        is_listed = False
        for key in keys:
            path = self._guess(folder, key)
            if not path and not is_listed:
                with suppress(OSError):
                    self.relist(folder)
                path = self._guess(folder, key)
                is_listed = True
            if path:
                yield key, path

    def has_namesake(self, folder: str, path: str) -> bool:
        """Say whether the folder has a file with the same base as `path`.

        Two files with one base would be one message to Dovecot.
        """
        return self._guess(folder, self.key_of(path)) is not None

    def note(self, folder: str, path: str) -> Key:
        """Remember where a file was seen, and return its key."""
        key = self.key_of(path)
        self._forms.setdefault(folder, {})[key] = _form_of(path)
        return key

    def _guess(self, folder: str, key: Key) -> str | None:
        """Find a key's file without listing the folder, by its last form or a usual one."""
        known = self._forms.get(folder, {}).get(key)
        base = os.fsdecode(key)
        directory = self._tree.directory(folder, "")
        forms = [known, *_USUAL] if known else _USUAL
        for part, info in forms:
            if os.access(directory + part + base + info, os.F_OK):
                return part + base + info
        return None


def _form_of(path: str) -> Form:
    _, info = names.split(path[4:])
    return path[:4], info
