"""A dry run's view of a mailbox: it reads the real one, and only pretends to change it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from spamnb.errors import InputError
from spamnb.mailbox import Envelope, Fetched, Flag, Folder, FolderChanges, Key, Mailbox


class RecordingMailbox:
    """A Mailbox that passes reads on to a real one, and pretends to create and to move.

    It is good for one look at each folder. A second would show the mail that was "moved".
    """

    def __init__(self, real: Mailbox) -> None:
        self._real = real
        self.name = real.name
        self.traits = real.traits
        self._created: dict[str, Folder] = {}

    def describe(self) -> str:
        return self._real.describe()

    def folders(self) -> list[Folder]:
        return [*self._real.folders(), *self._created.values()]

    def create(self, levels: tuple[str, ...]) -> Folder:
        """Make up a folder, with an id that no real one can have."""
        folder = Folder("\0".join(["", *levels]), "/".join(levels), levels)
        return self._created.setdefault(folder.id, folder)

    def cautions(self, folder: str) -> list[str]:
        return [] if folder in self._created else self._real.cautions(folder)

    def changes(self, folder: str, cursor: bytes | None) -> FolderChanges:
        if folder in self._created:
            return FolderChanges({}, [], is_whole=False, cursor=b"")
        return self._real.changes(folder, cursor)

    def envelopes(self, folder: str, keys: Sequence[Key]) -> Mapping[Key, Envelope | InputError]:
        return self._real.envelopes(folder, keys)

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        return self._real.fetch(folder, keys)

    def heads(
        self, folder: str, keys: Sequence[Key], fields: Sequence[str]
    ) -> Iterator[tuple[Key, bytes]]:
        return self._real.heads(folder, keys, fields)

    def move(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        return dict.fromkeys(keys)

    def finish_moves(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        return {}

    def set_flag(
        self, folder: str, keys: Sequence[Key], flag: Flag, *, is_set: bool = True
    ) -> None:
        pass

    def deliver(self, folder: str, raw: bytes) -> None:
        pass

    def wait(self, seconds: float) -> set[str] | None:
        return set()

    def wake(self) -> None:
        pass

    def exclusive(self) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        self._real.close()
