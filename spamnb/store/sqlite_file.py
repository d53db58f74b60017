"""The connection to a model's file, which may be replaced, or be only ours to read."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from spamnb.errors import Busy, StoreError
from spamnb.store import database

_ROWS = 5000
_TRIES = 5

T = TypeVar("T")


class ModelFile:
    """Opens a model's file when it is needed, and again once it has been replaced.

    SQLite can lock a WAL file only through the -shm file, which a mere reader cannot make. So while
    no writer has made one, such a reader goes without locks, and looks afterwards whether the file
    has changed.
    """

    def __init__(
        self, path: str, schema: database.Schema, *, timeout: float, cache_kib: int
    ) -> None:
        self._path = path
        self._schema = schema
        self._timeout = timeout
        self._cache_kib = cache_kib
        self._connection: sqlite3.Connection | None = None
        self._is_read_only = False
        self._state_when_opened: tuple[int, ...] = ()

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run `work` as of one moment, unless nothing is stored."""
        for tries_left in reversed(range(_TRIES)):
            is_outermost = not self._is_in_transaction()
            try:
                with self.reading() as connection:
                    return work(connection) if connection else None
            except StoreError:  # a writer may have come or gone under us
                if not (self._is_read_only and is_outermost and tries_left):
                    raise
                self.close()
        raise AssertionError

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection | None]:
        """Hold a read transaction. It gives None if nothing is stored."""
        with self._connected(create=False) as connection:
            if not connection:
                yield None
                return
            with database.transaction(connection, "DEFERRED"):
                yield connection

    def chunks(self, query: str, *arguments: str) -> Iterator[list[Any]]:
        """Yield a query's rows in lists of a few thousand."""
        with self._connected(create=False) as connection:
            if connection:
                cursor = connection.execute(query, arguments)
                yield from iter(lambda: cursor.fetchmany(_ROWS), [])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold a write transaction, creating the file if need be."""
        with self._connected(create=True), database.transaction(self.writer):
            yield

    @property
    def writer(self) -> sqlite3.Connection:
        """The connection, for use inside `writing`."""
        assert self._connection
        return self._connection

    def vacuum(self) -> None:
        """Rewrite the file without its free pages, and empty the log.

        The new version goes to a scratch file, or memory would grow with the model.
        """
        with self._connected(create=True):
            self.writer.executescript("PRAGMA temp_store = FILE; VACUUM")
            # Emptying the log waits for readers, while it holds up writers.
            self.writer.executescript(
                "PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE);"
                f"PRAGMA busy_timeout = {int(1000 * self._timeout)}"
            )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _connected(self, *, create: bool) -> Iterator[sqlite3.Connection | None]:
        """Give a connection to the file that is at the path now, and explain any failure."""
        with database.explaining(self._path, self._schema):
            if not self._is_in_transaction():
                if self._connection and self._state() != self._state_when_opened:
                    self.close()
                if not self._connection:
                    self._open(create=create)
            yield self._connection
            is_unlocked = self._is_read_only and _is_without_locks(self._state_when_opened)
            if is_unlocked and self._state() != self._state_when_opened:
                raise Busy(f"{self._path} changed while it was read; try again")

    def _is_in_transaction(self) -> bool:
        return self._connection is not None and self._connection.in_transaction

    def _open(self, *, create: bool) -> None:
        self._is_read_only = os.path.isfile(self._path) and not database.may_write(self._path)
        before = self._state()
        access = ""
        if self._is_read_only:
            access = "immutable=1" if _is_without_locks(before) else "mode=ro"
        self._connection = database.connect(
            self._path,
            self._schema,
            create=create,
            timeout=self._timeout,
            cache_kib=self._cache_kib,
            access=access,
        )
        self._state_when_opened = before or self._state()

    def _state(self) -> tuple[int, ...]:
        """Return the file's inode, with its time and size if we must read without locks.

        So it differs once the file is replaced, or is written under such a reader.
        """
        with suppress(FileNotFoundError):
            found = os.stat(self._path)
            if self._is_read_only and not os.path.exists(os.path.realpath(self._path) + "-wal"):
                return found.st_ino, found.st_mtime_ns, found.st_size
            return (found.st_ino,)
        return ()


def _is_without_locks(state: tuple[int, ...]) -> bool:
    """Say whether `ModelFile._state` found that the file had to be read without locks."""
    return len(state) > 1
