"""The journal of one mailbox, in a SQLite file beside the model. schema.py has its tables."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from spamnb import imapurl, store
from spamnb.journal import rows
from spamnb.journal.events import WITHDRAWN, Event, FolderLessons
from spamnb.journal.old_formats import migrate
from spamnb.journal.records import (
    UNREADY,
    Copy,
    Download,
    KnownFolder,
    Location,
    QueuedLesson,
    Record,
    State,
)
from spamnb.journal.schema import SCHEMA
from spamnb.mailbox import Flag, Key
from spamnb.mailbox.places import Place
from spamnb.paths import data_folder
from spamnb.reading.document import Document
from spamnb.store import database
from spamnb.text.tokenizer import TOKENIZER_VERSION

KEEP_DAYS = 90
MAX_EVENTS = 100_000
MAX_HELD_LESSONS = 2000
_DOCUMENT_DAYS = 30
_MOST_SCANS = 200
_TIMEOUT_SECONDS = 10
_CACHE_KIB = 2000
_LISTED = "IN (SELECT value FROM json_each(?))"


def _short_hash(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def folder_for(model: str) -> str:
    """Return where the journals of the daemons that use a model are kept."""
    if store.is_url(model):
        return os.path.join(data_folder(), f"redis-{_short_hash(model)}.journals")
    return os.path.realpath(model) + ".journals"


def path_for(model: str, mailbox: str) -> str:
    return os.path.join(folder_for(model), _short_hash(imapurl.canonical_name(mailbox)) + ".db")


class Journal:
    """Call its methods inside `transaction` or `reading`, and call no mailbox or model there."""

    def __init__(self, path: str, *, scratch: bool = False) -> None:
        """With `scratch`, work on a copy in memory, and leave the file as it is."""
        self.path = path
        self.is_scratch = scratch
        with database.explaining(path, SCHEMA):
            where = store.IN_MEMORY if scratch else path
            opened = database.connect(where, SCHEMA, create=True, timeout=_TIMEOUT_SECONDS)
            assert opened
            self._db: sqlite3.Connection = opened
            real = scratch and database.connect(
                path, SCHEMA, create=False, timeout=_TIMEOUT_SECONDS
            )
            if real:
                with closing(real):
                    real.backup(self._db)
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            migrate(self._db)

    @classmethod
    def for_reading(cls, path: str) -> "Journal":
        """Open a journal without converting it, as an older daemon may still be using the file."""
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
        """Open a transaction. A durable one survives a power cut, at the cost of a sync."""
        with database.explaining(self.path, SCHEMA):
            self._db.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            with database.transaction(self._db):
                yield

    def flush(self) -> None:
        """Make all that is committed durable. SQLite syncs only a transaction that writes."""
        with self.transaction(is_durable=True):
            self.put("nonce", os.urandom(4).hex())

    @contextmanager
    def reading(self) -> Iterator[None]:
        with database.explaining(self.path, SCHEMA), database.transaction(self._db, "DEFERRED"):
            yield

    def query(self, select: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one of the questions in queries.py."""
        return self._db.execute(select, values).fetchall()

    def get(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
        return os.fsdecode(row[0]) if row else None

    def put(self, name: str, value: str) -> None:
        self._db.execute("REPLACE INTO meta VALUES (?, ?)", [name, os.fsencode(value)])

    # Folders

    def folders(self) -> dict[str, KnownFolder]:
        known = map(rows.folder_from, self._db.execute("SELECT * FROM folders"))
        return {folder.id: folder for folder in known}

    def places(self) -> dict[str, Place]:
        return {key: folder.place for key, folder in self.folders().items()}

    def save_folder(self, folder: KnownFolder) -> None:
        self._replace("folders", [rows.folder_row(folder)])

    def drop_folder(self, folder: str) -> None:
        self._db.execute("DELETE FROM folders WHERE id = ?", [os.fsencode(folder)])

    # Copies

    def listing(self, folder: str) -> Iterator[tuple[Key, int]]:
        """Yield the key of each copy in a folder, with the value of its flags."""
        query = "SELECT key, flags FROM copies WHERE folder = ?"
        return self._db.execute(query, [os.fsencode(folder)])

    def copy(self, folder: str, key: Key) -> Copy | None:
        query = "SELECT * FROM copies WHERE folder = ? AND key = ?"
        row = self._db.execute(query, [os.fsencode(folder), key]).fetchone()
        return rows.copy_from(row) if row else None

    def copies(
        self, identities: Sequence[str], places: Mapping[str, Place]
    ) -> dict[str, list[Copy]]:
        """Return each message's copies in the folders that `places` has, each with its place."""
        found: dict[str, list[Copy]] = {identity: [] for identity in identities}
        query = f"SELECT * FROM copies WHERE identity {_LISTED}"
        for copy in map(rows.copy_from, self._db.execute(query, [json.dumps(identities)])):
            if copy.identity and copy.folder in places:
                found[copy.identity].append(copy._replace(place=places[copy.folder]))
        return found

    def add_copies(self, copies: Iterable[Copy]) -> None:
        self._replace("copies", map(rows.copy_row, copies))

    def remove_copies(self, locations: Iterable[Location]) -> None:
        stored = ((os.fsencode(folder), key) for folder, key in locations)
        self._db.executemany("DELETE FROM copies WHERE folder = ? AND key = ?", stored)

    def follow_move(self, folder: str, moved: Mapping[Key, Key | None], to: str) -> list[str]:
        """Note the result of `Mailbox.move`, and return the messages that were moved."""
        copies = list(filter(None, (self.copy(folder, key) for key in moved)))
        self.remove_copies(copy.location for copy in copies)
        self.add_copies(c._replace(folder=to, key=new) for c in copies if (new := moved[c.key]))
        return list(dict.fromkeys(copy.identity for copy in copies if copy.identity))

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
        """Have every folder scanned and learned again, for a model that is a new one."""
        self._db.execute("DELETE FROM copies")
        self._db.execute("UPDATE folders SET cursor = NULL, is_surveyed = 0")
        self._db.execute("UPDATE messages SET taught = NULL")

    # Messages

    def records(self, identities: Sequence[str]) -> dict[str, Record]:
        """Return each message's record, which is blank if it was never seen."""
        query = f"SELECT * FROM messages WHERE identity {_LISTED}"
        known = map(rows.record_from, self._db.execute(query, [json.dumps(identities)]))
        found = {record.identity: record for record in known}
        return {identity: found.get(identity) or Record(identity) for identity in identities}

    def save(self, records: Iterable[Record]) -> None:
        self._replace("messages", map(rows.record_row, records))

    def describe(self, documents: Mapping[str, Document]) -> None:
        """Give records the senders and subjects of their messages."""
        self.save(
            record._replace(subject=documents[key].subject, sender=documents[key].sender)
            for key, record in self.records(list(documents)).items()
        )

    def in_state(self, state: State, latest: float = float("inf")) -> list[str]:
        """List the messages that entered a state at `latest` or before."""
        query = (
            "SELECT identity FROM messages"
            " WHERE state != '' AND gone IS NULL AND state = ? AND since <= ? ORDER BY since"
        )
        return [identity for [identity] in self._db.execute(query, [str(state), latest])]

    def unscored_in(self, folder: str) -> list[str]:
        query = (
            "SELECT DISTINCT identity FROM copies JOIN messages USING (identity)"
            " WHERE folder = ? AND taught IS NULL AND (verdict IS NULL OR verdict = ?)"
        )
        return [identity for [identity] in self._db.execute(query, [os.fsencode(folder), UNREADY])]

    def untouched_in(self, folder: str, after: float, until: float, most: int) -> list[str]:
        """List the newest mail received in a span that has no flag, no lesson, and is no spam."""
        query = (
            "SELECT identity FROM copies JOIN messages USING (identity) WHERE folder = ?"
            " AND received > ? AND received <= ? AND NOT flags & ? AND taught IS NULL"
            " AND state = '' AND 'spam' NOT IN (ifnull(verdict, ''), ifnull(mark, ''))"
            " ORDER BY received DESC LIMIT ?"
        )
        values = [os.fsencode(folder), after, until, (~Flag.RECENT).value, most]
        return [identity for (identity,) in self._db.execute(query, values)]

    def identities_starting(self, prefix: str) -> list[str]:
        """List two at most of the messages whose ids begin so, to tell if it names just one."""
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
        found = (self._db.execute(query, [each]).fetchone() for each in fingerprints)
        return {row[0]: Download(*row) for row in found if row}

    def downloaded_before(self, time: float) -> tuple[int, float]:
        """Count the messages that were received before a time, and their bytes."""
        query = "SELECT count(*), total(size) FROM downloads WHERE received < ?"
        messages, size = self._db.execute(query, [time]).fetchone()
        return messages, size

    def add_downloads(self, downloads: Iterable[Download]) -> None:
        self._replace("downloads", downloads)

    def documents(self, identities: Sequence[str]) -> dict[str, Document]:
        query = f"SELECT * FROM documents WHERE identity {_LISTED} AND tokenizer = ?"
        found = self._db.execute(query, [json.dumps(identities), TOKENIZER_VERSION])
        return {document.identity: document for document in map(rows.document_from, found)}

    def save_documents(self, documents: Iterable[Document]) -> None:
        self._replace("documents", map(rows.document_row, documents))

    # Lessons and events

    def queue(self, lessons: Iterable[QueuedLesson]) -> None:
        self._replace("lessons", map(rows.queued_row, lessons))

    def queued(self, limit: int, *, only_without_bag: bool = False) -> dict[int, QueuedLesson]:
        """Return the oldest lessons by their numbers, or the oldest that still lack a bag."""
        where = "WHERE bag IS NULL AND label IS NOT NULL" if only_without_bag else ""
        found = self._db.execute(
            f"SELECT rowid, * FROM lessons {where} ORDER BY 1 LIMIT ?", [limit]
        )
        return {number: rows.queued_from(row) for number, *row in found}

    def attach(self, documents: Mapping[int, Document | None]) -> None:
        """Give queued lessons their bags, by their numbers.

        An unreadable message gets an empty bag. The model may still have its words.
        """
        update = "UPDATE lessons SET bag = ?, tokenizer = ?, facts = ? WHERE rowid = ?"
        for number, document in documents.items():
            bag = document.bag.pack() if document else b""
            facts = document.facts.pack() if document and document.facts else None
            self._db.execute(update, [bag, TOKENIZER_VERSION, facts, number])

    def dequeue(self, numbers: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM lessons WHERE rowid = ?", zip(numbers))

    def held_lessons(self, origins: Sequence[str]) -> dict[str, QueuedLesson]:
        """Return the lesson that waits for each of these senders to come again, if any does."""
        query = f"SELECT * FROM held_lessons WHERE origin {_LISTED}"
        found = self._db.execute(query, [json.dumps(origins)])
        return {origin: rows.queued_from(row) for origin, *row in found}

    def hold_lessons(self, lessons: Mapping[str, QueuedLesson | None]) -> None:
        """Set the lesson that waits for each sender, or that none does."""
        self._db.executemany("DELETE FROM held_lessons WHERE origin = ?", zip(lessons))
        held = ((origin, *rows.queued_row(each)) for origin, each in lessons.items() if each)
        self._replace("held_lessons", held)

    def scans(self) -> list[FolderLessons]:
        return [FolderLessons(*each) for each in json.loads(self.get("scans") or "[]")]

    def add_scans(self, scans: Iterable[FolderLessons]) -> None:
        self.put("scans", json.dumps([*self.scans(), *scans][-_MOST_SCANS:]))

    def add_events(self, events: Iterable[Event]) -> None:
        self._replace("events", map(rows.event_row, events))

    def withdraw(self, lessons: Sequence[Event]) -> None:
        """Note that lessons were undone, which opens the marked messages to review again."""
        update = "UPDATE events SET outcome = ? WHERE time = ? AND identity = ? AND action = ?"
        self._db.executemany(update, [(WITHDRAWN, e.time, e.identity, e.action) for e in lessons])
        marked = [[event.identity] for event in lessons if event.before]
        self._db.executemany("UPDATE messages SET taught = NULL WHERE identity = ?", marked)

    def events(self) -> list[Event]:
        """Return all, in the order in which they happened, whatever the clock said."""
        return list(map(rows.event_from, self._db.execute("SELECT * FROM events ORDER BY rowid")))

    def prune(self, now: float) -> None:
        """Forget the messages that went long ago, and the oldest events and held lessons."""
        self._db.execute("DELETE FROM messages WHERE gone < ?", [now - KEEP_DAYS * 86400])
        for table in ("downloads", "documents"):
            forgotten = "identity NOT IN (SELECT identity FROM messages)"
            self._db.execute(f"DELETE FROM {table} WHERE {forgotten}")
        # A file can be read again. Its document is kept for a while, in case it is soon deleted,
        # and so that mail in Junk can be judged again quickly.
        self._db.execute(
            "DELETE FROM documents WHERE identity NOT IN (SELECT identity FROM downloads) AND"
            " identity IN (SELECT identity FROM messages"
            " WHERE (taught IS NOT NULL AND places != 'junk') OR coalesce(sorted_at, since) < ?)",
            [now - _DOCUMENT_DAYS * 86400],
        )
        for table, most in (("events", MAX_EVENTS), ("held_lessons", MAX_HELD_LESSONS)):
            oldest = f"rowid <= (SELECT max(rowid) FROM {table}) - {most}"
            self._db.execute(f"DELETE FROM {table} WHERE {oldest}")

    def _replace(self, table: str, values: Iterable[rows.Row]) -> None:
        """Add whole rows to a table, in place of any with the same keys."""
        if listed := list(values):
            placeholders = ", ".join("?" * len(listed[0]))
            self._db.executemany(f"REPLACE INTO {table} VALUES ({placeholders})", listed)
