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
from spamnb.store.cells import END, Cells
from spamnb.store.sqlite_file import ModelFile
from spamnb.store.vocabulary import NO_VOCABULARY, Vocabulary
from spamnb.text.bag import Keys

_NEWER_TABLES = (  # than format 1
    "CREATE TABLE IF NOT EXISTS book (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS vocabulary (mark BLOB NOT NULL, keys BLOB NOT NULL)",
)
_NEWER_COLUMNS = {
    "firm": "INTEGER",
    "doubted": "INTEGER",
    "earlier": "TEXT",
    "earlier_firm": "INTEGER",
    "sender": "TEXT NOT NULL DEFAULT ''",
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
)
_ROWS_AT_ONCE = 100
_REPLACE_MANY = "REPLACE INTO counts VALUES " + ", ".join(["(?, ?)"] * _ROWS_AT_ONCE)
_LISTED = "json_each(?) AS listed CROSS JOIN"
_CACHE_KIB = 16_000
_SMALL_CACHE_KIB = 32
_FREE_SHARE = 0.02  # of the pages, below which the file is not worth rewriting


class SqliteStore:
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
            # One reply, not a row for each token. Hex, because group_concat is for text.
            is_old = _is_format_1(connection)
            found, rows = connection.execute(
                "SELECT group_concat(listed.key), group_concat(hex(cells), ?)"
                f" FROM {_LISTED} counts ON token = value",
                ["" if is_old else END.hex(), str(keys.tolist())],
            ).fetchone()
            packed = bytes.fromhex(rows or "")
            if is_old:
                cells = Cells.of_format_1(packed, self.name)
            else:
                places = np.fromstring(found or "", np.intp, sep=",")
                cells = Cells(keys[places], packed + END * bool(found))
            notes = {} if is_old else _book_rows(connection, book)
            return Snapshot(meta.get("summary"), meta.get("histogram"), cells, notes)

        return self._file.read(read) or Snapshot(None, None)

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        query = f"SELECT ledger.* FROM {_LISTED} ledger ON identity = listed.value"
        return {
            row[0]: Entry.stored(row)
            for rows in self._file.chunks(query, json.dumps(identities))
            for row in rows
        }

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        def read(connection: sqlite3.Connection) -> list[tuple[str, bytes]]:
            if not _is_format_1(connection):
                query = "SELECT mark, CAST(keys AS BLOB) FROM vocabulary WHERE mark != ?"
                for newer in connection.execute(query, [self._vocabulary.id]).fetchall():
                    self._vocabulary = Vocabulary(*newer)
            query = f"SELECT identity, CAST(bag AS BLOB) FROM {_LISTED} bags ON identity = value"
            return connection.execute(query, [json.dumps(identities)]).fetchall()

        stored = self._file.read(read) if identities else None
        return {row[0]: self._vocabulary.loose(row[1]) for row in stored or ()}

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        query = "SELECT * FROM ledger" + " WHERE doubted" * (only_doubted and self._is_converted())
        entries = (
            Entry.stored(row)
            for rows in self._file.chunks(query + " ORDER BY identity")
            for row in rows
        )
        return (entry for entry in entries if entry.doubted) if only_doubted else entries

    def all_cells(self) -> Iterator[Cells]:
        with self._file.reading() as connection:
            is_old = connection and _is_format_1(connection)
            for chunk in self._file.chunks("SELECT token, CAST(cells AS BLOB) FROM counts"):
                keys, rows = zip(*chunk, strict=True)
                if is_old:
                    yield Cells.of_format_1(b"".join(rows), self.name)
                else:
                    yield Cells(np.array(keys, np.int64), END.join(rows) + END)

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]:
        if not (keys and self._is_converted()):
            return {}
        return self._file.read(lambda connection: _book_rows(connection, keys)) or {}

    def all_book_rows(self, prefix: str = "", holding: str = "") -> Iterator[tuple[str, str]]:
        query = "SELECT * FROM book WHERE key >= ? AND key < ? AND instr(lower(key || value), ?)"
        given = prefix, prefix + "\U0010ffff", holding.lower()
        chunks = self._file.chunks(query, *given) if self._is_converted() else ()
        return ((row[0], row[1]) for rows in chunks for row in rows)

    def writing(self) -> AbstractContextManager[None]:
        return self._file.writing()

    def commit(self, change: Commit) -> None:
        connection = self._file.writer
        write = connection.executemany
        if _is_format_1(connection):
            change = self._converted(connection, change)
        write("REPLACE INTO book VALUES (?, ?)", filter(itemgetter(1), change.book))
        write("DELETE FROM book WHERE key = ?", [row[:1] for row in change.book if not row[1]])
        if change.replaces_cells:
            connection.execute("DELETE FROM counts")
        if change.vocabulary:
            connection.execute("DELETE FROM bags")
            connection.execute("DELETE FROM vocabulary")
            connection.execute("INSERT INTO vocabulary VALUES (?, ?)", change.vocabulary)
        for cells in change.cells:
            _write_cells(connection, cells)
        write(f"REPLACE INTO ledger VALUES ({', '.join('?' * len(Entry._fields))})", change.entries)
        write("DELETE FROM ledger WHERE identity = ?", zip(change.dropped))
        for identity, bag in change.bags:
            if bag is None:
                connection.execute("DELETE FROM bags WHERE identity = ?", [identity])
            else:
                connection.execute("REPLACE INTO bags VALUES (?, ?)", [identity, bag])
        write(
            "REPLACE INTO meta VALUES (?, ?)",
            [("summary", change.summary), ("histogram", change.histogram)],
        )

    def shrink(self) -> None:
        with suppress(StoreError):  # a busy writer or a full disk only puts it off
            query = "SELECT * FROM pragma_freelist_count, pragma_page_count"
            if any(
                free > _FREE_SHARE * pages for [(free, pages)] in list(self._file.chunks(query))
            ):
                self._file.vacuum()

    def faults(self) -> list[str]:
        found = [row[0] for rows in self._file.chunks("PRAGMA quick_check(3)") for row in rows]
        return [] if found == ["ok"] else found

    def risks(self) -> list[str]:
        if os.path.exists(self.name) and os.stat(self.name).st_mode & 0o007:
            return [f"every user can open the model; run: chmod o= {self.name}"]
        return []

    def close(self) -> None:
        self._file.close()
        self._vocabulary = NO_VOCABULARY

    def _is_converted(self) -> bool:
        return self._file.read(_is_format_1) is False

    def _converted(self, connection: sqlite3.Connection, change: Commit) -> Commit:
        """Format 1 converts in its first writer's transaction, and so wholly or not at all."""
        old = [] if change.replaces_cells else list(self.all_cells())
        database.add_columns(connection, "ledger", _NEWER_COLUMNS)
        for statement in (*_NEWER_TABLES, f"PRAGMA user_version = {FORMAT_VERSION}"):
            connection.execute(statement)
        return change._replace(cells=chain(old, change.cells), replaces_cells=True)


def _is_format_1(connection: sqlite3.Connection) -> bool:
    return database.version_of(connection) == 1


def _book_rows(connection: sqlite3.Connection, keys: Sequence[str]) -> dict[str, str]:
    query = f"SELECT book.key, book.value FROM {_LISTED} book ON book.key = listed.value"
    return dict(connection.execute(query, [json.dumps(keys)])) if keys else {}


def _write_cells(connection: sqlite3.Connection, cells: Cells) -> None:
    rows = list(zip(cells.keys.tolist(), cells.rows(), strict=True))
    kept = list(filter(itemgetter(1), rows))
    write = connection.executemany
    whole = len(kept) - len(kept) % _ROWS_AT_ONCE
    values = chain.from_iterable(kept[:whole])
    write(_REPLACE_MANY, zip(*[values] * (2 * _ROWS_AT_ONCE), strict=True))
    write("REPLACE INTO counts VALUES (?, ?)", kept[whole:])
    write("DELETE FROM counts WHERE token = ?", [row[:1] for row in rows if not row[1]])
