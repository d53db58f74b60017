"""A private, versioned SQLite file, as the model and the daemon's journal both need."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

from spamnb.errors import Busy, StoreError
from spamnb.store import IN_MEMORY

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


class Schema(NamedTuple):
    """One kind of file: how to recognise it, how to create it, and what errors call it."""

    kind: str
    application_id: int
    version: int
    tables: str
    cure_for_damage: str
    may_start_afresh: bool = False  # in an empty file
    is_durable: bool = False  # every commit is synced, and so outlasts a power cut


def make_private_folder(path: str) -> None:
    """Make a folder and any missing parents, each for its owner alone."""
    if path and not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
            _sync_folder(os.path.dirname(path) or ".")


def _sync_folder(path: str) -> None:
    """Make a new name in a folder outlast a power cut. SQLite syncs only its file's own folder."""
    with suppress(OSError):  # not every folder may be read, nor every file system's be synced
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def may_write(path: str) -> bool:
    """Say whether this process may write the database.

    The folder counts too, since SQLite makes its -wal and -shm files there.
    """
    real = os.path.realpath(path)
    return os.access(real, os.W_OK) and (
        os.access(os.path.dirname(real), os.W_OK) or os.access(real + "-shm", os.W_OK)
    )


def connect(
    path: str,
    schema: Schema,
    *,
    create: bool,
    timeout: float,
    cache_kib: int = 16_000,
    access: str = "",
) -> sqlite3.Connection | None:
    """Open the file, or return None if it holds nothing yet and `create` is false.

    `access` is a parameter of SQLite's URIs.
    """
    if path != IN_MEMORY and not os.path.exists(path):
        if not create:
            return None
        _make(os.path.realpath(path), schema)
    elif path != IN_MEMORY and not (os.path.getsize(path) or schema.may_start_afresh):
        raise StoreError(
            f"the {schema.kind} {path} is an empty file, so it may have been cut short; "
            "restore a backup, or delete it to start afresh"
        )
    name = f"file://{quote(os.fsencode(os.path.abspath(path)))}?{access}" if access else path
    connection = sqlite3.connect(
        name, timeout=timeout, isolation_level=None, check_same_thread=False, uri=bool(access)
    )
    try:
        if not _is_ours(connection, path, schema):
            if not create:
                connection.close()
                return None
            _create(connection, path, schema, timeout)
        connection.executescript(
            f"PRAGMA synchronous = {'FULL' if schema.is_durable else 'NORMAL'};"
            "PRAGMA secure_delete = ON;"
            f"PRAGMA cache_size = -{cache_kib};"
            "PRAGMA journal_size_limit = 8000000; PRAGMA temp_store = MEMORY;"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def _make(path: str, schema: Schema) -> None:
    """Create the file. It is built out of sight, so that an empty one is never of our making."""
    import tempfile

    make_private_folder(os.path.dirname(path))
    with tempfile.TemporaryDirectory(prefix=".new", dir=os.path.dirname(path)) as private:
        draft = os.path.join(private, "db")
        with closing(sqlite3.connect(draft, isolation_level=None)) as new:
            _create(new, draft, schema, timeout=0)
        try:
            os.link(draft, path)
        except OSError:  # a rival was first, or the file system has no links
            if not os.path.exists(path):
                os.rename(draft, path)


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def add_columns(connection: sqlite3.Connection, table: str, columns: Mapping[str, str]) -> None:
    """Add the columns that a table lacks. `columns` maps each name to its type."""
    present = {name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")}
    for name, column_type in columns.items():
        if name in present:
            continue
        try:
            connection.execute(f"ALTER TABLE {table} ADD COLUMN {name} {column_type}")
        except sqlite3.OperationalError as error:
            if "duplicate column" not in str(error):  # another process has just added it
                raise


def _is_ours(connection: sqlite3.Connection, path: str, schema: Schema) -> bool:
    """Return False for an empty database, and raise StoreError for a foreign or a newer one."""
    with transaction(connection, "DEFERRED"):  # as of one moment, for a rival may be creating it
        [owner] = connection.execute("PRAGMA application_id").fetchone()
        [tables] = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        version = version_of(connection)
    # SQLite takes a file of one byte for an empty database.
    if not (owner or version or tables) and (path == IN_MEMORY or os.path.getsize(path) != 1):
        return False
    if owner != schema.application_id:
        raise StoreError(f"{path} is not a spamnb {schema.kind}; name another file")
    if version > schema.version:
        raise StoreError(f"{path} has format {version}, which is newer; upgrade spamnb")
    return True


def _create(connection: sqlite3.Connection, path: str, schema: Schema, timeout: float) -> None:
    """Turn an empty database into one of `schema`, private and in WAL mode."""
    if path != IN_MEMORY:
        os.chmod(path, 0o600)
    deadline = time.monotonic() + timeout
    while True:  # a change of journal mode does not wait for a rival creator by itself
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode not in _BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.executescript(
        f"BEGIN IMMEDIATE; {schema.tables}; PRAGMA application_id = {schema.application_id};"
        f"PRAGMA user_version = {schema.version}; COMMIT"
    )


@contextmanager
def explaining(path: str, schema: Schema) -> Iterator[None]:
    """Turn SQLite's failures into ones that name the file and the cure."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if isinstance(error, OSError) or code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            problem = "cannot be opened"
            cure = "name a file in a folder that you may read and write"
        elif code in _BUSY:
            problem = "is busy with another writer"
            cure = "try again when that has finished"
        elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            problem = "cannot be written or read"
            cure = "check that its disk is sound and has space"
        elif code == sqlite3.SQLITE_NOTADB:
            problem = "is damaged or another kind of file"
            cure = f"check the path, or {schema.cure_for_damage}"
        else:
            problem = "is damaged"
            cure = schema.cure_for_damage
        failure = Busy if code in _BUSY else StoreError
        raise failure(f"the {schema.kind} {path} {problem} ({error}); {cure}") from error


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    """Commit on success and roll back on failure, unless a transaction is already open."""
    if connection.in_transaction:
        yield
        return
    connection.execute(f"BEGIN {kind}")
    with connection:
        yield
