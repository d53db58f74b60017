"""The journal's tables.

Their columns match the fields in records.py and events.py by position. Some keep the names that
those fields once had.
"""

from spamnb.journal.records import UNREADY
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
        identity TEXT PRIMARY KEY, tokenizer INTEGER, subject TEXT, sender TEXT, bag BLOB,
        facts TEXT
    );
    CREATE TABLE IF NOT EXISTS lessons (
        identity TEXT, label TEXT, source TEXT, reason TEXT, firm INTEGER, time REAL,
        unless_spam INTEGER, is_found INTEGER, bag BLOB, tokenizer INTEGER
    );
    CREATE TABLE IF NOT EXISTS held_lessons (
        origin TEXT PRIMARY KEY, identity TEXT, label TEXT, source TEXT, reason TEXT, firm INTEGER,
        time REAL, condition INTEGER, is_initial INTEGER, bag BLOB, tokenizer INTEGER, facts TEXT
    );
    CREATE TABLE IF NOT EXISTS events (
        time REAL, action TEXT, object TEXT, identity TEXT, reason TEXT, subject TEXT,
        sender TEXT, probability REAL
    )"""

# Columns that came later, and follow those above. One that is only added needs no new version.
_TEXT = "TEXT NOT NULL DEFAULT ''"
ADDED_COLUMNS = {
    "messages": {
        "reason": _TEXT,
        "remarks": _TEXT,
        "explanation": _TEXT,
        "sorted_at": "REAL",
        "is_marked_read": "INTEGER NOT NULL DEFAULT 0",
        "was_junked": "INTEGER NOT NULL DEFAULT 0",
    },
    "events": {
        "verdict": _TEXT,
        "folder": _TEXT,
        "outcome": "TEXT",
        "origin": "TEXT",
        "searched": _TEXT,
    },
    "lessons": {"facts": "TEXT"},
}
# What `review` lists. A query can use an index only if it repeats the index's very condition.
IN_JUNK = (
    "gone IS NULL AND places = 'junk' AND verdict IS NOT NULL"
    " AND NOT (pinned AND taught IS NOT NULL)"
)
LEFT_UNSURE = (
    f"gone IS NULL AND verdict IN ('unsure', '{UNREADY}') AND taught IS NULL"
    " AND places NOT IN ('junk', 'keep', 'archive')"  # only its owner puts unsure mail there
)
# `events_by_time` holds all that a search tests, and `sorted_mail` all that the figures read,
# which spares them the tables.
INDEXES = f"""
    CREATE INDEX IF NOT EXISTS events_by_time ON events (time, identity, action, verdict, searched);
    CREATE INDEX IF NOT EXISTS events_by_identity ON events (identity);
    CREATE INDEX IF NOT EXISTS in_junk ON messages (since) WHERE {IN_JUNK};
    CREATE INDEX IF NOT EXISTS left_unsure ON messages (since) WHERE {LEFT_UNSURE};
    CREATE INDEX IF NOT EXISTS sorted_mail
        ON messages (sorted_at, places, was_junked, verdict, taught, gone)
        WHERE sorted_at IS NOT NULL"""

SCHEMA = database.Schema(
    "journal",
    0x53704E4A,
    3,
    _TABLES,
    "delete it, and the next start will read the mailbox again",
    may_start_afresh=True,
)
