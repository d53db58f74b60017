"""The daemon's memory of one mailbox: its folders, its messages, and what was done to them."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from spamnb import imapurl, store
from spamnb.journal.records import UNREADY, Copy, Place, Record, State
from spamnb.journal.rows import (
    WITHDRAWN,
    Download,
    Event,
    KnownFolder,
    Queued,
    Sighting,
    document_from,
    document_row,
    folder_fields,
    place_from,
    record_from,
    record_row,
    sighting_from,
    sighting_row,
)
from spamnb.journal.schema import SCHEMA, migrate
from spamnb.mailbox import Key
from spamnb.paths import data_folder
from spamnb.reading.document import Document
from spamnb.store import database
from spamnb.text.tokenizer import TOKENIZER_VERSION

KEEP_DAYS = 90
MAX_EVENTS = 100_000
_TIMEOUT_SECONDS = 10
_CACHE_KIB = 2000
_LISTED = "IN (SELECT value FROM json_each(?))"


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def folder_for(model: str) -> str:
    """Return where the journals of the daemons that use a model are kept."""
    if store.is_url(model):
        return os.path.join(data_folder(), f"redis-{_digest(model)}.journals")
    return os.path.realpath(model) + ".journals"


def path_for(model: str, mailbox: str) -> str:
    return os.path.join(folder_for(model), _digest(imapurl.however_secured(mailbox)) + ".db")


class Journal:
    def __init__(self, path: str, *, scratch: bool = False) -> None:
        """With `scratch`, work on a copy in memory, and leave the file as it is."""
        self.path = path
        self.is_scratch = scratch
        with database.explaining(path, SCHEMA):
            where = store.IN_MEMORY if scratch else path
            opened = database.connect(where, SCHEMA, create=True, timeout=_TIMEOUT_SECONDS)
            assert opened
            self._db: sqlite3.Connection = opened
            if scratch and (real := database.connect(path, SCHEMA, create=False, timeout=10)):
                with closing(real):
                    real.backup(self._db)
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            migrate(self._db)

    @classmethod
    def for_reading(cls, path: str) -> "Journal":
        """An older daemon may still be using the file, so a reader never converts it."""
        with database.explaining(path, SCHEMA):
            if not (
                found := database.connect(path, SCHEMA, create=False, timeout=_TIMEOUT_SECONDS)
            ):
                return cls(path, scratch=True)
            with closing(found):
                return cls(path, scratch=database.version_of(found) < SCHEMA.version)

    def close(self) -> None:
        self._db.close()

    @property
    def is_in_transaction(self) -> bool:
        return self._db.in_transaction

    @contextmanager
    def transaction(self, *, is_durable: bool = False) -> Iterator[None]:
        """Every other method is called inside this or `reading`, and no mailbox or model is.

        A durable transaction survives a power cut, at the cost of a sync.
        """
        with database.explaining(self.path, SCHEMA):
            self._db.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            with database.transaction(self._db):
                yield

    def sync(self) -> None:
        """Make all that is committed durable. SQLite syncs only a transaction that writes."""
        with self.transaction(is_durable=True):
            self.put("nonce", os.urandom(4).hex())

    @contextmanager
    def reading(self) -> Iterator[None]:
        with database.explaining(self.path, SCHEMA), database.transaction(self._db, "DEFERRED"):
            yield

    def query(self, select: str, values: Sequence[object] = ()) -> list[Any]:
        """For reports.py."""
        return self._db.execute(select, values).fetchall()

    def get(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
        return os.fsdecode(row[0]) if row else None

    def put(self, name: str, value: str) -> None:
        self._db.execute("REPLACE INTO meta VALUES (?, ?)", [name, os.fsencode(value)])

    # Folders

    def folders(self) -> dict[str, KnownFolder]:
        rows = map(KnownFolder._make, self._db.execute("SELECT * FROM folders"))
        known = (row._replace(id=os.fsdecode(row.id), place=place_from(row.place)) for row in rows)
        return {folder.id: folder for folder in known}

    def places(self) -> dict[str, Place]:
        return {key: folder.place for key, folder in self.folders().items()}

    def save_folder(self, folder: KnownFolder) -> None:
        row = {**folder._asdict(), **folder_fields(folder)}
        self._db.execute("REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?, ?)", list(row.values()))

    def drop_folder(self, folder: str) -> None:
        self._db.execute("DELETE FROM folders WHERE id = ?", [os.fsencode(folder)])

    # Copies

    def listing(self, folder: str) -> Iterator[tuple[Key, int]]:
        """Yield the key of each copy in a folder, with the value of its flags."""
        query = "SELECT key, flags FROM copies WHERE folder = ?"
        return self._db.execute(query, [os.fsencode(folder)])

    def sighting(self, folder: str, key: Key) -> Sighting | None:
        query = "SELECT * FROM copies WHERE folder = ? AND key = ?"
        row = self._db.execute(query, [os.fsencode(folder), key]).fetchone()
        return sighting_from(row) if row else None

    def copies(
        self, identities: Sequence[str], places: Mapping[str, Place]
    ) -> dict[str, list[Copy]]:
        """Return each message's copies, in the folders that `places` has."""
        found: dict[str, list[Copy]] = {identity: [] for identity in identities}
        query = f"SELECT * FROM copies WHERE identity {_LISTED}"
        for seen in map(sighting_from, self._db.execute(query, [json.dumps(identities)])):
            if seen.identity and (place := places.get(seen.folder)):
                found[seen.identity].append(seen.at(place))
        return found

    def add_copies(self, sightings: Iterable[Sighting]) -> None:
        rows = map(sighting_row, sightings)
        self._db.executemany("REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def remove_copies(self, copies: Iterable[tuple[str, Key]]) -> None:
        rows = ((os.fsencode(folder), key) for folder, key in copies)
        self._db.executemany("DELETE FROM copies WHERE folder = ? AND key = ?", rows)

    def identities_in(self, folder: str) -> list[str]:
        query = "SELECT DISTINCT identity FROM copies WHERE folder = ? AND identity != ''"
        return [identity for [identity] in self._db.execute(query, [os.fsencode(folder)])]

    def clear_folder(self, folder: str) -> None:
        self._db.execute("DELETE FROM copies WHERE folder = ?", [os.fsencode(folder)])

    def forget_unreadable(self) -> None:
        """Have every unreadable copy read again."""
        unreadable = "FROM copies WHERE identity IS NULL"
        self._db.execute(
            f"UPDATE folders SET cursor = NULL WHERE id IN (SELECT folder {unreadable})"
        )
        self._db.execute(f"DELETE {unreadable}")

    def forget_lessons(self) -> None:
        """The model is a new one, so every folder needs a first look again."""
        self._db.execute("DELETE FROM copies")
        self._db.execute("UPDATE folders SET cursor = NULL, is_surveyed = 0")
        self._db.execute("UPDATE messages SET taught = NULL")

    # Messages

    def records(self, identities: Sequence[str]) -> dict[str, Record]:
        """A message that was never seen gets a blank record."""
        query = f"SELECT * FROM messages WHERE identity {_LISTED}"
        rows = map(record_from, self._db.execute(query, [json.dumps(identities)]))
        found = {record.identity: record for record in rows}
        return {identity: found.get(identity) or Record(identity) for identity in identities}

    def save(self, records: Iterable[Record]) -> None:
        marks = ", ".join("?" * len(Record._fields))
        self._db.executemany(f"REPLACE INTO messages VALUES ({marks})", map(record_row, records))

    def name(self, documents: Mapping[str, Document]) -> None:
        """Give records the senders and subjects of their messages."""
        self.save(
            record._replace(subject=documents[key].subject, sender=documents[key].sender)
            for key, record in self.records(list(documents)).items()
        )

    def in_state(self, state: State, latest: float = float("inf")) -> list[str]:
        """List the messages that entered a state at `latest` or before."""
        rows = self._db.execute(
            "SELECT identity FROM messages"
            " WHERE state != '' AND gone IS NULL AND state = ? AND since <= ? ORDER BY since",
            [str(state), latest],
        )
        return [identity for [identity] in rows]

    def unscored_in(self, folder: str) -> list[str]:
        rows = self._db.execute(
            "SELECT DISTINCT identity FROM copies JOIN messages USING (identity)"
            " WHERE folder = ? AND taught IS NULL AND (verdict IS NULL OR verdict = ?)",
            [os.fsencode(folder), UNREADY],
        )
        return [identity for [identity] in rows]

    def identities_starting(self, prefix: str) -> list[str]:
        """Two at most, which is enough to tell if it names just one."""
        query = "SELECT identity FROM messages WHERE identity >= ? AND identity < ? LIMIT 2"
        return [identity for [identity] in self._db.execute(query, [prefix, prefix + "~"])]

    def keep_newest_records(self, most: int) -> None:
        older = "SELECT identity FROM messages ORDER BY since DESC LIMIT -1 OFFSET ?"
        if self._db.execute("SELECT count(*) FROM messages").fetchone()[0] > most:
            self._db.execute(f"DELETE FROM messages WHERE identity IN ({older})", [most])

    def shift_waits(self, seconds: float) -> None:
        self._db.execute("UPDATE messages SET since = since + ? WHERE state != ''", [seconds])
        self._db.execute("UPDATE messages SET gone = gone + ? WHERE gone IS NOT NULL", [seconds])

    def restart_waits(self, now: float) -> None:
        self._db.execute("UPDATE messages SET since = ? WHERE state != ''", [now])
        self._db.execute("UPDATE messages SET gone = min(gone, ?) WHERE gone IS NOT NULL", [now])

    # What was downloaded from a remote mailbox

    def downloads(self, fingerprints: Iterable[bytes]) -> dict[bytes, Download]:
        query = "SELECT * FROM downloads WHERE fingerprint = ?"
        rows = (self._db.execute(query, [each]).fetchone() for each in fingerprints)
        return {row[0]: Download(*row) for row in rows if row}

    def downloaded_before(self, time: float) -> tuple[int, float]:
        """Count the messages that were received before a time, and their bytes."""
        query = "SELECT count(*), total(size) FROM downloads WHERE received < ?"
        messages, size = self._db.execute(query, [time]).fetchone()
        return messages, size

    def add_downloads(self, downloads: Iterable[Download]) -> None:
        self._db.executemany("REPLACE INTO downloads VALUES (?, ?, ?, ?, ?)", downloads)

    def documents(self, identities: Sequence[str]) -> dict[str, Document]:
        query = f"SELECT * FROM documents WHERE identity {_LISTED} AND tokenizer = ?"
        rows = self._db.execute(query, [json.dumps(identities), TOKENIZER_VERSION])
        return {document.identity: document for document in map(document_from, rows)}

    def save_documents(self, documents: Iterable[Document]) -> None:
        rows = map(document_row, documents)
        self._db.executemany("REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    # Lessons and events

    def queue(self, lessons: Iterable[Queued]) -> None:
        self._insert("lessons", [lesson._asdict() for lesson in lessons])

    def queued(self, limit: int, *, only_unread: bool = False) -> dict[int, Queued]:
        """Return the oldest lessons by their numbers, or the oldest that still lack a bag."""
        where = "WHERE bag IS NULL AND label IS NOT NULL" if only_unread else ""
        query = f"SELECT rowid, * FROM lessons {where} ORDER BY rowid LIMIT ?"
        return {number: Queued(*row) for number, *row in self._db.execute(query, [limit])}

    def attach(self, documents: Mapping[int, Document | None]) -> None:
        """An unreadable message gets an empty bag. The model may still have its words."""
        rows = (
            (
                d.bag.pack() if d else b"",
                TOKENIZER_VERSION,
                d and d.facts and d.facts.pack(),
                number,
            )
            for number, d in documents.items()
        )
        update = "UPDATE lessons SET bag = ?, tokenizer = ?, facts = ? WHERE rowid = ?"
        self._db.executemany(update, rows)

    def dequeue(self, numbers: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM lessons WHERE rowid = ?", zip(numbers))

    def add_events(self, events: Iterable[Event]) -> None:
        marks = ", ".join("?" * len(Event._fields))
        self._db.executemany(f"INSERT INTO events VALUES ({marks})", events)

    def withdraw(self, lessons: Sequence[Event]) -> None:
        """Lessons that were undone count as no mistakes, and reopen their mail to review."""
        update = "UPDATE events SET outcome = ? WHERE time = ? AND identity = ? AND action = ?"
        self._db.executemany(update, [(WITHDRAWN, e.time, e.identity, e.action) for e in lessons])
        marked = [[event.identity] for event in lessons if event.origin]
        self._db.executemany("UPDATE messages SET taught = NULL WHERE identity = ?", marked)

    def clear_mistakes(self, identity: str) -> None:
        mistakes = "identity = ? AND outcome IN ('missed', 'rescued')"  # as its index has it
        self._db.execute(f"UPDATE events SET outcome = NULL WHERE {mistakes}", [identity])

    def events(self) -> list[Event]:
        """In the order in which they happened, whatever the clock said."""
        return list(map(Event._make, self._db.execute("SELECT * FROM events ORDER BY rowid")))

    def prune(self, now: float) -> None:
        self._db.execute("DELETE FROM messages WHERE gone < ?", [now - KEEP_DAYS * 86400])
        for table in ("downloads", "documents"):
            forgotten = "identity NOT IN (SELECT identity FROM messages)"
            self._db.execute(f"DELETE FROM {table} WHERE {forgotten}")
        self._db.execute(
            "DELETE FROM events WHERE rowid <= (SELECT max(rowid) FROM events) - ?", [MAX_EVENTS]
        )

    def _insert(self, table: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            names = ", ".join(rows[0])
            marks = ", ".join(f":{name}" for name in rows[0])
            self._db.executemany(f"REPLACE INTO {table} ({names}) VALUES ({marks})", rows)
