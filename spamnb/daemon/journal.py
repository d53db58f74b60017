"""The daemon's memory of one Maildir: its files, its messages, and what was done to them."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from spamnb import store
from spamnb.config import data_folder
from spamnb.daemon.policy import Copy, Record
from spamnb.delivery.maildir import base_of
from spamnb.model.lessons import Lesson
from spamnb.store import database
from spamnb.text.bag import Bag

KEEP_DAYS, MAX_EVENTS = 90, 100_000
MOVED, LEARNED, UNDONE = "moved", "learned", "undone"

# Names are stored as bytes, because a file's name need not be UTF-8.
_SCHEMA = database.Schema(
    "journal",
    0x53704E4A,
    1,
    """CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value);
    CREATE TABLE IF NOT EXISTS folders (folder BLOB PRIMARY KEY, place TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS files (
        folder BLOB, base BLOB, path BLOB, identity TEXT, inode INTEGER, size INTEGER, mtime REAL,
        mark TEXT, PRIMARY KEY (folder, base, path)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS files_by_identity ON files (identity);
    CREATE TABLE IF NOT EXISTS messages (
        identity TEXT PRIMARY KEY, places TEXT, state TEXT, since REAL, verdict TEXT, target TEXT,
        pinned INTEGER, taught TEXT, mtimes TEXT, gone REAL
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS messages_by_state ON messages (state, since)
        WHERE state != '' AND gone IS NULL;
    CREATE TABLE IF NOT EXISTS lessons (
        identity TEXT, label TEXT, bag BLOB, source TEXT, reason TEXT, may_correct INTEGER,
        time REAL, tokenizer INTEGER, subject TEXT
    );
    CREATE TABLE IF NOT EXISTS events (
        time REAL, action TEXT, object TEXT, identity TEXT, reason TEXT, subject TEXT
    )""",
    "delete it, and the next start will read the Maildir again",
)


class File(NamedTuple):
    path: str
    identity: str | None  # None if it is unreadable
    inode: int
    size: int
    mtime: float
    mark: str | None


class Event(NamedTuple):
    time: float
    action: str
    object: str  # the folder moved to, or the label learned
    identity: str
    reason: str
    subject: str


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def folder_for(model: str) -> str:
    """Return where the journals of the daemons that use a model are kept."""
    if store.is_url(model):
        return os.path.join(data_folder(), f"redis-{_digest(model)}.journals")
    return os.path.realpath(model) + ".journals"


def path_for(model: str, root: str) -> str:
    return os.path.join(folder_for(model), _digest(root) + ".db")


class Journal:
    def __init__(self, path: str, *, scratch: bool = False) -> None:
        """With `scratch`, work on a copy in memory."""
        self.path = path
        with database.explaining(path, _SCHEMA):
            opened = database.connect(
                store.IN_MEMORY if scratch else path, _SCHEMA, create=True, patience=10
            )
            assert opened
            self._db: sqlite3.Connection = opened
            if scratch and (real := database.connect(path, _SCHEMA, create=False, patience=10)):
                with closing(real):
                    real.backup(self._db)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        """Every other method must be called inside one."""
        with database.explaining(self.path, _SCHEMA), database.transaction(self._db, kind):
            yield

    def get(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
        return os.fsdecode(row[0]) if row else None

    def put(self, name: str, value: str) -> None:
        self._db.execute("REPLACE INTO meta VALUES (?, ?)", [name, os.fsencode(value)])

    def surveyed(self) -> dict[str, str]:
        """Map each folder that has had its first look to the place that it was then."""
        return {
            os.fsdecode(folder): place
            for folder, place in self._db.execute("SELECT * FROM folders")
        }

    def mark_surveyed(self, folder: str, place: str) -> None:
        self._db.execute("REPLACE INTO folders VALUES (?, ?)", [os.fsencode(folder), place])

    def clear_folder(self, folder: str) -> None:
        self._db.execute("DELETE FROM files WHERE folder = ?", [os.fsencode(folder)])

    def drop_folder(self, folder: str) -> None:
        self._db.execute("DELETE FROM folders WHERE folder = ?", [os.fsencode(folder)])

    def paths(self, folder: str) -> Iterator[bytes]:
        rows = self._db.execute("SELECT path FROM files WHERE folder = ?", [os.fsencode(folder)])
        return (row[0] for row in rows)

    def namesakes(self, folder: str, path: str) -> list[File]:
        """Return the files in a folder whose names differ from `path` in their flags at most."""
        rows = self._db.execute(
            f"SELECT {', '.join(File._fields)} FROM files WHERE folder = ? AND base = ?",
            _key(folder, path)[:2],
        )
        return [File(os.fsdecode(row[0]), *row[1:]) for row in rows]

    def add_file(self, folder: str, file: File) -> None:
        row = [*_key(folder, file.path), *file[1:]]
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def remove_file(self, folder: str, path: str) -> None:
        self._db.execute(
            "DELETE FROM files WHERE folder = ? AND base = ? AND path = ?", _key(folder, path)
        )

    def move_file(self, folder: str, path: str, to_folder: str, to_path: str) -> None:
        self._db.execute(
            "UPDATE OR REPLACE files SET (folder, base, path) = (?, ?, ?)"
            " WHERE folder = ? AND base = ? AND path = ?",
            _key(to_folder, to_path) + _key(folder, path),
        )

    def forget_unreadable(self) -> None:
        self._db.execute("DELETE FROM files WHERE identity IS NULL")

    def forget_lessons(self) -> None:
        """The model is a new one, so every folder needs a first look again."""
        for statement in (
            "DELETE FROM files",
            "DELETE FROM folders",
            "UPDATE messages SET taught = NULL",
        ):
            self._db.execute(statement)

    def copies(self, identity: str, places: dict[str, str]) -> list[Copy]:
        rows = self._db.execute(
            "SELECT folder, path, inode, mtime, mark FROM files WHERE identity = ?", [identity]
        )
        found = ((os.fsdecode(folder), os.fsdecode(path), rest) for folder, path, *rest in rows)
        return [
            Copy(folder, path, places[folder], *rest)
            for folder, path, rest in found
            if folder in places
        ]

    def record(self, identity: str) -> Record:
        row = self._db.execute("SELECT * FROM messages WHERE identity = ?", [identity]).fetchone()
        if not row:
            return Record(identity)
        mtimes = tuple(map(float, row[8].split()))
        return Record(*row)._replace(places=frozenset(row[1].splitlines()), mtimes=mtimes)

    def save(self, *records: Record) -> None:
        rows = (
            [
                r.identity,
                "\n".join(sorted(r.places)),
                *r[2:8],
                " ".join(map(repr, r.mtimes)),
                r.gone,
            ]
            for r in records
        )
        self._db.executemany("REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def in_state(self, state: str, before: float = float("inf")) -> list[str]:
        rows = self._db.execute(
            "SELECT identity FROM messages"
            " WHERE state != '' AND gone IS NULL AND state = ? AND since <= ?",
            [state, before],
        )
        return [row[0] for row in rows]

    def unscored(self, folder: str, unready: str) -> list[str]:
        rows = self._db.execute(
            "SELECT DISTINCT identity FROM files JOIN messages USING (identity)"
            " WHERE folder = ? AND taught IS NULL AND (verdict IS NULL OR verdict = ?)",
            [os.fsencode(folder), unready],
        )
        return [row[0] for row in rows]

    def queue(self, lesson: Lesson, subject: str | None) -> None:
        """Keep a lesson until the model has it. One without a subject gets no event of its own."""
        assert lesson.bag
        row = [*lesson[:2], lesson.bag.pack(), *lesson[3:8], subject]
        self._db.execute("INSERT INTO lessons VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def queued(self, limit: int) -> list[tuple[Lesson, str | None]]:
        rows = self._db.execute("SELECT * FROM lessons ORDER BY rowid LIMIT ?", [limit])
        return [
            (Lesson(key, label, Bag.unpack(bag), *rest), subject)
            for key, label, bag, *rest, subject in rows
        ]

    def dequeue(self, count: int) -> None:
        self._db.execute(
            "DELETE FROM lessons WHERE rowid IN (SELECT rowid FROM lessons ORDER BY rowid LIMIT ?)",
            [count],
        )

    def add_events(self, events: Iterable[Event]) -> None:
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", events)

    def events(self) -> list[Event]:
        return [Event(*row) for row in self._db.execute("SELECT * FROM events ORDER BY rowid")]

    def prune(self) -> None:
        self._db.execute("DELETE FROM messages WHERE gone < ?", [time.time() - KEEP_DAYS * 86400])
        self._db.execute(
            "DELETE FROM events WHERE rowid <= (SELECT max(rowid) FROM events) - ?", [MAX_EVENTS]
        )


def _key(folder: str, path: str) -> list[bytes]:
    return [os.fsencode(folder), os.fsencode(base_of(path)), os.fsencode(path)]
