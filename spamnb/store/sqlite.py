"""The default store: one SQLite file, read by any number of processes while one writes."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain
from operator import itemgetter

import numpy as np

from spamnb.errors import StoreError
from spamnb.store import FORMAT_VERSION, Commit, Entry, Snapshot, database
from spamnb.store.cells import END, NO_CELLS, Cells
from spamnb.store.old_formats import cells_from_format_1, entry_from, latest_firm_among
from spamnb.store.sqlite_file import ModelFile
from spamnb.store.vocabulary import NO_VOCABULARY, Vocabulary
from spamnb.text.bag import Keys

# What formats 2 and 3 added. A conversion makes those that a file lacks.
_NEWER_TABLES = (
    "CREATE TABLE IF NOT EXISTS book (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS vocabulary (mark BLOB NOT NULL, keys BLOB NOT NULL)",
    "CREATE INDEX IF NOT EXISTS firm_lessons ON ledger (label, time) WHERE firm",
)
_NEWER_COLUMNS = {
    "firm": "INTEGER",
    "doubted": "INTEGER",
    "earlier": "TEXT",
    "earlier_firm": "INTEGER",
    "sender": "TEXT NOT NULL DEFAULT ''",
    "trusted_sender": "INTEGER NOT NULL DEFAULT 0",
    "origin": "TEXT NOT NULL DEFAULT ''",
    "signs": "INTEGER NOT NULL DEFAULT 0",
}
_SCHEMA = database.Schema(
    "model",
    0x53704E42,
    FORMAT_VERSION,
    f"""CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS counts (token INTEGER PRIMARY KEY, cells BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS bags (identity TEXT PRIMARY KEY, bag BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS ledger (
        identity TEXT PRIMARY KEY, label TEXT, source TEXT NOT NULL, reason TEXT NOT NULL,
        time REAL NOT NULL, tokenizer INTEGER NOT NULL, corrected INTEGER NOT NULL,
        rival TEXT, weight INTEGER NOT NULL, {", ".join(map(" ".join, _NEWER_COLUMNS.items()))}
    ) WITHOUT ROWID;
    {"; ".join(_NEWER_TABLES)}""",
    "stop spamnb, move it away with its -wal and -shm files, then restore a backup or train again",
    is_durable=True,
)
_REPLACE_ENTRY = f"REPLACE INTO ledger VALUES ({', '.join('?' * len(Entry._fields))})"
_ROWS_AT_ONCE = 100
_REPLACE_MANY = "REPLACE INTO counts VALUES " + ", ".join(["(?, ?)"] * _ROWS_AT_ONCE)
_LISTED = "json_each(?) AS listed CROSS JOIN"  # joins a JSON list of keys to the table that follows
_CACHE_KIB = 16_000
_SMALL_CACHE_KIB = 32
_FREE_SHARE = 0.02  # of the pages, below which the file is not worth rewriting


class SqliteStore:
    """A Store in one SQLite file. It reads the older formats, and converts at the first write."""

    batch_size = 4000

    def __init__(self, path: str, timeout: float, *, small_cache: bool = False) -> None:
        self.name = path
        self._vocabulary = NO_VOCABULARY
        cache = _SMALL_CACHE_KIB if small_cache else _CACHE_KIB
        self._file = ModelFile(path, _SCHEMA, timeout=timeout, cache_kib=cache)

    def snapshot(
        self, keys: Keys, *, histogram: bool = False, book: Sequence[str] = ()
    ) -> Snapshot:
        def read(connection: sqlite3.Connection) -> Snapshot:
            query = "SELECT name, CAST(value AS BLOB) FROM meta WHERE name IN (?, ?)"
            meta = dict(connection.execute(query, ["summary", "histogram" if histogram else ""]))
            is_old = _is_format_1(connection)
            cells = self._cells(connection, keys, is_old) if len(keys) else NO_CELLS
            notes = {} if is_old else _book_rows(connection, book)
            return Snapshot(meta.get("summary"), meta.get("histogram"), cells, notes)

        return self._file.read(read) or Snapshot(None, None)

    def _cells(self, connection: sqlite3.Connection, keys: Keys, is_old: bool) -> Cells:
        """Read some tokens' rows as one reply. It is in hex, because group_concat is for text."""
        found, rows = connection.execute(
            "SELECT group_concat(listed.key), group_concat(hex(cells), ?)"
            f" FROM {_LISTED} counts ON token = value",
            ["" if is_old else END.hex(), str(keys.tolist())],
        ).fetchone()
        packed = bytes.fromhex(rows or "")
        if is_old:
            return cells_from_format_1(packed, self.name)
        places = np.fromstring(found or "", np.intp, sep=",")
        return Cells(keys[places], packed + END if found else packed)

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        query = f"SELECT ledger.* FROM {_LISTED} ledger ON identity = listed.value"
        rows = chain.from_iterable(self._file.chunks(query, json.dumps(identities)))
        return {entry.identity: entry for entry in map(entry_from, rows)}

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        """Return some bags. The vocabulary is read with them, if it has been replaced."""

        def read(connection: sqlite3.Connection) -> list[tuple[str, bytes]]:
            if not _is_format_1(connection):
                query = "SELECT mark, CAST(keys AS BLOB) FROM vocabulary WHERE mark != ?"
                for newer in connection.execute(query, [self._vocabulary.id]).fetchall():
                    self._vocabulary = Vocabulary(*newer)
            query = f"SELECT identity, CAST(bag AS BLOB) FROM {_LISTED} bags ON identity = value"
            return connection.execute(query, [json.dumps(identities)]).fetchall()

        stored = self._file.read(read) if identities else None
        return {identity: self._vocabulary.loose(bag) for identity, bag in stored or ()}

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        if only_doubted and not self._has_format_2_tables():
            return iter(())
        condition = "WHERE doubted" if only_doubted else ""
        chunks = self._file.chunks(f"SELECT * FROM ledger {condition} ORDER BY identity")
        return map(entry_from, chain.from_iterable(chunks))

    def latest_firm(self, label: str, most: int) -> list[str]:
        if self._file.read(database.version_of) != FORMAT_VERSION:
            return latest_firm_among(self.all_entries(), label, most)
        query = (
            "SELECT identity FROM ledger WHERE firm AND label = ?"
            f" ORDER BY time DESC, identity DESC LIMIT {most}"
        )
        return [identity for [identity] in chain.from_iterable(self._file.chunks(query, label))]

    def all_cells(self) -> Iterator[Cells]:
        with self._file.reading() as connection:
            is_old = connection and _is_format_1(connection)
            for chunk in self._file.chunks("SELECT token, CAST(cells AS BLOB) FROM counts"):
                keys, rows = zip(*chunk, strict=True)
                if is_old:
                    yield cells_from_format_1(b"".join(rows), self.name)
                else:
                    yield Cells(np.array(keys, np.int64), END.join(rows) + END)

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]:
        def read(connection: sqlite3.Connection) -> dict[str, str]:
            return {} if _is_format_1(connection) else _book_rows(connection, keys)

        return (self._file.read(read) if keys else None) or {}

    def all_book_rows(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        query = "SELECT * FROM book WHERE key >= ? AND key < ?"
        given = prefix, prefix + "\U0010ffff"
        chunks = self._file.chunks(query, *given) if self._has_format_2_tables() else ()
        return ((key, value) for rows in chunks for key, value in rows)

    def writing(self) -> AbstractContextManager[None]:
        return self._file.writing()

    def commit(self, commit: Commit) -> None:
        connection = self._file.writer
        write = connection.executemany
        if database.version_of(connection) < FORMAT_VERSION:
            commit = self._converted(connection, commit)
        write("REPLACE INTO book VALUES (?, ?)", ((key, row) for key, row in commit.book if row))
        write("DELETE FROM book WHERE key = ?", [(key,) for key, row in commit.book if not row])
        if commit.replaces_cells:
            connection.execute("DELETE FROM counts")
        if commit.vocabulary:
            connection.execute("DELETE FROM bags")
            connection.execute("DELETE FROM vocabulary")
            connection.execute("INSERT INTO vocabulary VALUES (?, ?)", commit.vocabulary)
        for cells in commit.cells:
            _write_cells(connection, cells)
        write(_REPLACE_ENTRY, commit.entries)
        write("DELETE FROM ledger WHERE identity = ?", [(key,) for key in commit.dropped])
        for identity, bag in commit.bags:
            if bag is None:
                connection.execute("DELETE FROM bags WHERE identity = ?", [identity])
            else:
                connection.execute("REPLACE INTO bags VALUES (?, ?)", [identity, bag])
        write(
            "REPLACE INTO meta VALUES (?, ?)",
            [("summary", commit.summary), ("histogram", commit.histogram)],
        )

    def shrink(self) -> None:
        """Rewrite the file, if enough of its pages are free."""
        with suppress(StoreError):  # a busy writer or a full disk only puts it off
            query = "SELECT * FROM pragma_freelist_count, pragma_page_count"
            sizes = list(chain.from_iterable(self._file.chunks(query)))
            if any(free > _FREE_SHARE * pages for free, pages in sizes):
                self._file.vacuum()

    def faults(self) -> list[str]:
        found = [fault for rows in self._file.chunks("PRAGMA quick_check(3)") for [fault] in rows]
        return [] if found == ["ok"] else found

    def risks(self) -> list[str]:
        if os.path.exists(self.name) and os.stat(self.name).st_mode & 0o007:
            return [f"every user can open the model; run: chmod o= {self.name}"]
        return []

    def close(self) -> None:
        self._file.close()
        self._vocabulary = NO_VOCABULARY

    def _has_format_2_tables(self) -> bool:
        """Say whether the file exists, and is of format 2 or later."""
        return self._file.read(_is_format_1) is False

    def _converted(self, connection: sqlite3.Connection, commit: Commit) -> Commit:
        """Convert an older file inside its first writer's transaction: wholly or not at all."""
        if _is_format_1(connection) and not commit.replaces_cells:
            cells = chain(list(self.all_cells()), commit.cells)
            commit = commit._replace(cells=cells, replaces_cells=True)
        database.add_columns(connection, "ledger", _NEWER_COLUMNS)
        for statement in _NEWER_TABLES:
            connection.execute(statement)
        # Format 1 leaves firmness to be worked out, and the index needs it written down.
        unstated = connection.execute("SELECT * FROM ledger WHERE firm IS NULL").fetchall()
        connection.executemany(_REPLACE_ENTRY, map(entry_from, unstated))
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        return commit


def _is_format_1(connection: sqlite3.Connection) -> bool:
    return database.version_of(connection) == 1


def _book_rows(connection: sqlite3.Connection, keys: Sequence[str]) -> dict[str, str]:
    query = f"SELECT book.key, book.value FROM {_LISTED} book ON book.key = listed.value"
    return dict(connection.execute(query, [json.dumps(keys)])) if keys else {}


def _write_cells(connection: sqlite3.Connection, cells: Cells) -> None:
    """Write tokens' rows, and delete the empty ones. For speed, one statement writes many."""
    rows = list(zip(cells.keys.tolist(), cells.rows(), strict=True))
    filled = list(filter(itemgetter(1), rows))
    write = connection.executemany
    in_whole_batches = len(filled) - len(filled) % _ROWS_AT_ONCE
    values = chain.from_iterable(filled[:in_whole_batches])
    # One iterator, zipped with itself, gives each statement's values in turn.
    batches = zip(*[values] * (2 * _ROWS_AT_ONCE), strict=True)
    write(_REPLACE_MANY, batches)
    write("REPLACE INTO counts VALUES (?, ?)", filled[in_whole_batches:])
    write("DELETE FROM counts WHERE token = ?", [(token,) for token, row in rows if not row])
