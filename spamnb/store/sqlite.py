"""The default store: one SQLite file, read by any number of processes while one writes."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter

from spamnb.store import FORMAT_VERSION, Change, Entry, Snapshot, database
from spamnb.text.bag import Keys

_BOOK = "CREATE TABLE IF NOT EXISTS book (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID"
_SINCE_FORMAT_1 = {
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
        rival TEXT, weight INTEGER NOT NULL, {", ".join(map(" ".join, _SINCE_FORMAT_1.items()))}
    ) WITHOUT ROWID;
    {_BOOK}""",
    "stop spamnb, move it away with its -wal and -shm files, then restore a backup or train again",
)
_ROWS_AT_ONCE = 100
_REPLACE_MANY = "REPLACE INTO counts VALUES " + ", ".join(["(?, ?)"] * _ROWS_AT_ONCE)
_LISTED = "json_each(?) AS listed CROSS JOIN"


class SqliteStore:
    batch_size = 4000

    def __init__(self, path: str, patience: float) -> None:
        self.name, self._patience = path, patience
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    def snapshot(
        self, keys: Keys, *, histogram: bool = False, book: Sequence[str] = ()
    ) -> Snapshot:
        with database.explaining(self.name, _SCHEMA):
            if not (connection := self._connect(create=False)):
                return Snapshot(None, None, b"")
            with database.transaction(connection, "DEFERRED"):
                names = ("summary", "histogram" if histogram else "")
                meta = dict(
                    connection.execute(
                        "SELECT name, CAST(value AS BLOB) FROM meta WHERE name IN (?, ?)", names
                    )
                )
                # One reply, not a row for each token. Hex, because group_concat is for text.
                [cells] = connection.execute(
                    f"SELECT group_concat(hex(cells), '') FROM {_LISTED} counts ON token = value",
                    [str(keys.tolist())],
                ).fetchone()
                rows = self.book_rows(book)
        return Snapshot(
            meta.get("summary"), meta.get("histogram"), bytes.fromhex(cells or ""), rows
        )

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        query = f"SELECT ledger.* FROM {_LISTED} ledger ON identity = listed.value"
        return {
            row[0]: Entry.stored(row)
            for rows in self._chunks(query, json.dumps(identities))
            for row in rows
        }

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        query = f"SELECT identity, CAST(bag AS BLOB) FROM {_LISTED} bags ON identity = listed.value"
        return {
            row[0]: row[1] for rows in self._chunks(query, json.dumps(identities)) for row in rows
        }

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        query = "SELECT * FROM ledger" + " WHERE doubted" * (only_doubted and self._has_book())
        entries = (Entry.stored(row) for rows in self._chunks(query) for row in rows)
        return (entry for entry in entries if entry.doubted) if only_doubted else entries

    def all_cells(self) -> Iterator[bytes]:
        chunks = self._chunks("SELECT CAST(cells AS BLOB) FROM counts")
        return (b"".join(map(itemgetter(0), rows)) for rows in chunks)

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]:
        query = f"SELECT book.key, book.value FROM {_LISTED} book ON book.key = listed.value"
        chunks = self._chunks(query, json.dumps(keys)) if keys and self._has_book() else ()
        return {row[0]: row[1] for rows in chunks for row in rows}

    def all_book_rows(self, prefix: str = "", holding: str = "") -> Iterator[tuple[str, str]]:
        query = "SELECT * FROM book WHERE key >= ? AND key < ? AND instr(lower(key || value), ?)"
        given = prefix, prefix + "\U0010ffff", holding.lower()
        chunks = self._chunks(query, *given) if self._has_book() else ()
        return ((row[0], row[1]) for rows in chunks for row in rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with database.explaining(self.name, _SCHEMA):
            connection = self._connect(create=True)
            assert connection
            with database.transaction(connection):
                yield

    def commit(self, change: Change) -> None:
        assert self._connection
        write = self._connection.executemany
        if not self._has_book():  # format 1 converts in this transaction, so all or nothing
            database.add_columns(self._connection, "ledger", _SINCE_FORMAT_1)
            self._connection.execute(_BOOK)
            self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        write("REPLACE INTO book VALUES (?, ?)", filter(itemgetter(1), change.book))
        write("DELETE FROM book WHERE key = ?", [row[:1] for row in change.book if not row[1]])
        if change.replaces_cells:
            self._connection.execute("DELETE FROM counts")
        if change.replaces_bags:
            self._connection.execute("DELETE FROM bags")
        for chunk in change.cells:
            kept = list(filter(itemgetter(1), chunk))
            whole = len(kept) - len(kept) % _ROWS_AT_ONCE
            values = chain.from_iterable(kept[:whole])
            write(_REPLACE_MANY, zip(*[values] * (2 * _ROWS_AT_ONCE), strict=True))
            write("REPLACE INTO counts VALUES (?, ?)", kept[whole:])
            write("DELETE FROM counts WHERE token = ?", [row[:1] for row in chunk if not row[1]])
        write(f"REPLACE INTO ledger VALUES ({', '.join('?' * len(Entry._fields))})", change.entries)
        write("DELETE FROM ledger WHERE identity = ?", zip(change.dropped))
        for identity, bag in change.bags:
            if bag is None:
                self._connection.execute("DELETE FROM bags WHERE identity = ?", [identity])
            else:
                self._connection.execute("REPLACE INTO bags VALUES (?, ?)", [identity, bag])
        write(
            "REPLACE INTO meta VALUES (?, ?)",
            [("summary", change.summary), ("histogram", change.histogram)],
        )

    def faults(self) -> list[str]:
        found = [row[0] for rows in self._chunks("PRAGMA quick_check(3)") for row in rows]
        return [] if found == ["ok"] else found

    def risks(self) -> list[str]:
        if os.path.exists(self.name) and os.stat(self.name).st_mode & 0o007:
            return [f"every user can open the model; run: chmod o= {self.name}"]
        return []

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self, *, create: bool) -> sqlite3.Connection | None:
        is_idle = self._connection and not self._connection.in_transaction
        if is_idle and self._inode != self._current_inode():  # restored from a backup, or deleted
            self.close()
        if not self._connection:
            self._connection = database.connect(
                self.name, _SCHEMA, create=create, patience=self._patience
            )
            self._inode = self._current_inode()
        return self._connection

    def _has_book(self) -> bool:
        return bool(list(self._chunks("SELECT 1 FROM sqlite_master WHERE name = 'book'")))

    def _current_inode(self) -> int | None:
        try:
            return os.stat(self.name).st_ino
        except FileNotFoundError:
            return None

    def _chunks(self, query: str, *arguments: str) -> Iterator[list[sqlite3.Row]]:
        with database.explaining(self.name, _SCHEMA):
            if connection := self._connect(create=False):
                cursor = connection.execute(query, arguments)
                while rows := cursor.fetchmany(20_000):
                    yield rows
