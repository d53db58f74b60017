"""The journal's tables, and the way to them from version 1."""

import os
import sqlite3

from spamnb import tuning
from spamnb.journal.records import UNREADY
from spamnb.mailbox import Arrival
from spamnb.mailbox.maildir import names
from spamnb.model.score.verdict import FORCED
from spamnb.store import database

# A folder's id is stored as bytes, because a directory's name need not be UTF-8.
_TABLES = """
    CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value);
    CREATE TABLE IF NOT EXISTS folders (
        id BLOB PRIMARY KEY, name TEXT, place TEXT, birthmark TEXT, cursor BLOB,
        is_surveyed INTEGER, is_suspect INTEGER
    );
    CREATE TABLE IF NOT EXISTS copies (
        folder BLOB, key BLOB, identity TEXT, flags INTEGER, received REAL, arrival TEXT, mark TEXT,
        birthmark TEXT, PRIMARY KEY (folder, key)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS copies_by_identity ON copies (identity);
    CREATE TABLE IF NOT EXISTS messages (
        identity TEXT PRIMARY KEY, places TEXT, trail TEXT, gone REAL, is_displaced INTEGER,
        state TEXT, since REAL, verdict TEXT, probability REAL, moving_to TEXT, home BLOB,
        "left" TEXT, pinned INTEGER, taught TEXT, waited INTEGER, tag TEXT,
        subject TEXT, sender TEXT
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS messages_in_state ON messages (state, since)
        WHERE state != '' AND gone IS NULL;
    CREATE TABLE IF NOT EXISTS downloads (
        fingerprint BLOB PRIMARY KEY, identity TEXT, mark TEXT, size INTEGER, received REAL
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS documents (
        identity TEXT PRIMARY KEY, tokenizer INTEGER, subject TEXT, sender TEXT, bag BLOB
    );
    CREATE TABLE IF NOT EXISTS lessons (
        identity TEXT, label TEXT, source TEXT, reason TEXT, firm INTEGER, time REAL,
        unless_spam INTEGER, is_found INTEGER, bag BLOB, tokenizer INTEGER
    );
    CREATE TABLE IF NOT EXISTS events (
        time REAL, action TEXT, object TEXT, identity TEXT, reason TEXT, subject TEXT,
        sender TEXT, probability REAL
    )"""

_ADDED = {
    "messages": dict.fromkeys(("reason", "remarks"), "TEXT NOT NULL DEFAULT ''"),
    "events": dict.fromkeys(("verdict", "folder"), "TEXT NOT NULL DEFAULT ''")
    | {"outcome": "TEXT", "origin": "TEXT"},
    "lessons": {"facts": "TEXT"},
    "documents": {"facts": "TEXT", "surely_seen": "BLOB"},
}

# What `review` lists. A query can use an index only if it repeats the index's very condition.
_FORCED = tuple(map(str, FORCED))
_UNSETTLED = "gone IS NULL AND NOT (pinned AND taught IS NOT NULL)"
IN_JUNK_BY_MISTAKE = (
    f"{_UNSETTLED} AND places = 'junk' AND verdict != '{UNREADY}' AND reason NOT IN {_FORCED}"
    f" AND probability < CASE WHEN moving_to IS NULL THEN 0.5 ELSE {tuning.CLOSE_CALL} END"
)
LEFT_UNSURE = "gone IS NULL AND verdict = 'unsure' AND taught IS NULL AND places != 'junk'"
_INDEXES = f"""
    CREATE INDEX IF NOT EXISTS events_by_time ON events (time, identity, action, outcome);
    CREATE INDEX IF NOT EXISTS mistakes ON events (identity) WHERE outcome IN ('missed', 'rescued');
    CREATE INDEX IF NOT EXISTS in_junk_by_mistake ON messages (since) WHERE {IN_JUNK_BY_MISTAKE};
    CREATE INDEX IF NOT EXISTS left_unsure ON messages (since) WHERE {LEFT_UNSURE}"""

SCHEMA = database.Schema(
    "journal",
    0x53704E4A,
    2,
    _TABLES,
    "delete it, and the next start will read the mailbox again",
    may_start_afresh=True,
)

_SET_ASIDE = """
    ALTER TABLE folders RENAME TO old_folders;
    ALTER TABLE messages RENAME TO old_messages;
    ALTER TABLE lessons RENAME TO old_lessons;
    ALTER TABLE events ADD COLUMN sender TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN probability REAL;
    ALTER TABLE events ADD COLUMN verdict TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN folder TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN outcome TEXT"""
# A held message is looked at afresh. Version 1 kept the origin of one in `target`.
# It did not list the folders that it ignored, so any unlisted one gets a first look.
_CARRY_OVER = """
    INSERT INTO folders SELECT folder, '', place, '', NULL, 1, 0 FROM old_folders;
    INSERT OR REPLACE INTO copies
        SELECT folder, key_of(path), identity, flags_of(path), mtime, arrival_of(path), mark, ''
        FROM files;
    INSERT INTO messages
        SELECT identity, places, mtimes, gone, 0, state, since, verdict, NULL,
            CASE WHEN state != 'held' THEN target END, NULL, NULL, pinned, taught, 0, NULL, '', ''
        FROM old_messages;
    UPDATE messages SET subject = known.subject
        FROM (SELECT identity, subject FROM events UNION SELECT identity, subject FROM old_lessons)
        AS known WHERE known.identity = messages.identity AND known.subject != '';
    INSERT INTO lessons
        SELECT identity, label, source, reason, may_correct, time, 0, subject IS NULL,
            bag, tokenizer
        FROM old_lessons ORDER BY rowid;
    UPDATE events SET verdict = substr(reason, 8), folder = object, outcome = CASE reason
        WHEN 'scored spam' THEN 'caught' WHEN 'scored unsure' THEN 'unsure' ELSE 'good' END
        WHERE action = 'moved' AND reason LIKE 'scored %';
    UPDATE meta SET name = 'mailbox' WHERE name = 'root';
    DELETE FROM meta WHERE name IN ('junk', 'inbox', 'surveyed');
    DROP TABLE files;
    DROP TABLE old_folders;
    DROP TABLE old_messages;
    DROP TABLE old_lessons;
    PRAGMA user_version = 2"""


def migrate(connection: sqlite3.Connection) -> None:
    """A table or column that is only added needs no new version."""
    if database.version_of(connection) != 1:
        connection.executescript(_TABLES)
    else:
        _from_version_1(connection)
    for table, columns in _ADDED.items():
        database.add_columns(connection, table, columns)
    connection.executescript(_INDEXES)


def _from_version_1(connection: sqlite3.Connection) -> None:
    """It was always a Maildir's. One transaction converts it."""
    functions = {
        "key_of": lambda path: os.fsencode(names.split(path[4:])[0]),
        "flags_of": lambda path: names.flags_of(path, {}).value,
        "arrival_of": lambda path: str(
            Arrival.SYNCED if names.is_synced(path) else Arrival.UNKNOWN
        ),
    }
    for name, function in functions.items():
        connection.create_function(name, 1, lambda path, f=function: f(os.fsdecode(path)))
    with database.transaction(connection):
        if database.version_of(connection) == 1:  # else another process has just done it
            for statement in ";".join([_SET_ASIDE, _TABLES, _CARRY_OVER]).split(";"):
                connection.execute(statement)
