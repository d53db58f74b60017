"""Convert the journals that earlier releases wrote."""

import os
import sqlite3

from spamnb.journal import rows
from spamnb.journal.schema import ADDED_COLUMNS, INDEXES, SCHEMA
from spamnb.mailbox import Arrival
from spamnb.mailbox.maildir import names
from spamnb.store import database

_SET_ASIDE = """
    ALTER TABLE folders RENAME TO old_folders;
    ALTER TABLE messages RENAME TO old_messages;
    ALTER TABLE lessons RENAME TO old_lessons;
    ALTER TABLE events ADD COLUMN sender TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN probability REAL;
    ALTER TABLE events ADD COLUMN verdict TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN folder TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN outcome TEXT"""
# A half-moved message is looked at afresh. Version 1 kept the origin of one in `target`.
# It did not list the folders that it ignored, so any unlisted one gets an initial scan.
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
    UPDATE events SET verdict = substr(reason, 8), folder = object
        WHERE action = 'moved' AND reason LIKE 'scored %';
    UPDATE meta SET name = 'mailbox' WHERE name = 'root';
    DELETE FROM meta WHERE name IN ('junk', 'inbox', 'surveyed');
    DROP TABLE files;
    DROP TABLE old_folders;
    DROP TABLE old_messages;
    DROP TABLE old_lessons;
    PRAGMA user_version = 2"""
# Its documents are an older tokenizer's, and its figures were counted from the events.
_FROM_VERSION_2 = """
    DROP TABLE IF EXISTS documents;
    DROP INDEX IF EXISTS in_junk_by_mistake;
    DROP INDEX IF EXISTS left_unsure;
    DROP INDEX IF EXISTS mistakes;
    DROP INDEX IF EXISTS events_by_time;
    UPDATE events SET searched = searched_text(sender, subject),
        outcome = CASE outcome WHEN 'withdrawn' THEN outcome END;
    UPDATE messages SET sorted_at = scored.time FROM (
        SELECT identity, max(time) AS time FROM events
        WHERE action IN ('kept', 'moved') GROUP BY identity
    ) AS scored WHERE scored.identity = messages.identity;
    UPDATE messages SET was_junked = 1 WHERE moving_to = 'junk' AND (
        instr(places, 'junk') OR identity IN (SELECT identity FROM events WHERE action = 'moved')
    );
    PRAGMA user_version = 3"""


def migrate(connection: sqlite3.Connection) -> None:
    """Bring an open journal of any version up to date."""
    if database.version_of(connection) == 1:
        _from_version_1(connection)
    for table, columns in ADDED_COLUMNS.items():
        database.add_columns(connection, table, columns)
    if database.version_of(connection) == 2:
        connection.create_function("searched_text", 2, rows.searched_text)
        _convert(connection, 2, _FROM_VERSION_2)
    connection.executescript(SCHEMA.tables)
    connection.executescript(INDEXES)


def _from_version_1(connection: sqlite3.Connection) -> None:
    """Convert a journal of version 1, which was always a Maildir's."""
    functions = {
        "key_of": lambda path: os.fsencode(names.split(path[4:])[0]),
        "flags_of": lambda path: names.flags_of(path, {}).value,
        "arrival_of": lambda path: str(
            Arrival.SYNCED if names.is_synced(path) else Arrival.UNKNOWN
        ),
    }
    for name, function in functions.items():
        connection.create_function(name, 1, lambda path, f=function: f(os.fsdecode(path)))
    _convert(connection, 1, ";".join([_SET_ASIDE, SCHEMA.tables, _CARRY_OVER]))


def _convert(connection: sqlite3.Connection, version: int, script: str) -> None:
    """Run a script in one transaction, unless another process has just done so."""
    with database.transaction(connection):
        if database.version_of(connection) == version:
            for statement in script.split(";"):
                connection.execute(statement)
