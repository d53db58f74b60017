"""The address book in its store. senders/__init__.py describes its rows."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from spamnb.errors import InputError, StoreError
from spamnb.model.table import NO_KEYS, Table
from spamnb.senders import (
    ALLOW,
    BLOCK,
    FROM,
    ID,
    LIST,
    NAME,
    OWN,
    TO,
    Note,
    Row,
    Tally,
    authresults,
)
from spamnb.senders.facts import Facts, folded_name, short_hash
from spamnb.senders.reputation import Reputation, is_protected, keys_for, standing
from spamnb.store import Commit, Entry, Store

if TYPE_CHECKING:
    from spamnb.senders.sent import SentMessage

MAX_FROM_SENT = 500_000
MAX_LISTED = 200_000  # rows. Past the first, the oldest are dropped.
_NOTES = (LIST, TO, OWN, NAME, ID)
_SIZE, _SERVERS = HOUSEKEEPING = "size", "servers"  # two rows that are about no one
_END_OF_TIME = 1e11
_MOST_SERVERS = 100

T = TypeVar("T")
Writes = dict[str, Any]  # rows by key; None deletes one


class AddressBook:
    def __init__(self, store: Store) -> None:
        self._store = store

    def standings(
        self,
        batch: Sequence[Facts | None],
        trusted: str | None,
        stored: Mapping[str, str] | None = None,
    ) -> list[Reputation]:
        """`stored` saves a round trip, if the rows for `keys_of` the batch are fetched already."""
        stored = self._store.book_rows(keys_of(batch)) if stored is None else stored
        rows = {key: self._sound(key, row) for key, row in stored.items()}
        return [standing(facts, rows, trusted) if facts else Reputation() for facts in batch]

    def rows(self, keys: Iterable[str]) -> dict[str, Row]:
        """A damaged row is an error: to pass over it could junk a correspondent's mail."""
        stored = self._store.book_rows(list(keys))
        return {key: self._sound(key, packed) for key, packed in stored.items()}

    def notes(self, *kinds: str) -> dict[str, Note]:
        stored = (row for kind in kinds or _NOTES for row in self._store.all_book_rows(kind))
        return {k: row for k, packed in stored if isinstance(row := self._sound(k, packed), Note)}

    def search(self, kind: str, text: str, most: int) -> dict[str, Note]:
        stored = islice(self._store.all_book_rows(kind, text), most)
        return {k: row for k, packed in stored if isinstance(row := self._sound(k, packed), Note)}

    def people(self) -> dict[str, Note]:
        """Return the lists, the owner's addresses, and the correspondents other than those."""
        notes = self.notes(LIST, TO, OWN)
        own = {TO + key.removeprefix(OWN) for key in notes if key.startswith(OWN)}
        return {key: note for key, note in notes.items() if key not in own}

    def unprotected(self, notes: Mapping[str, Note]) -> set[str]:
        """Pick out the correspondents whose mail the owner has junked."""
        keys = {k: FROM + short_hash(k.removeprefix(TO)) for k in notes if k.startswith(TO)}
        tallies = self.rows(keys.values())
        return {k for k, tally in keys.items() if not is_protected(notes[k], tallies.get(tally))}

    def usual_servers(self) -> list[str]:
        """List the ids of Authentication-Results that stand topmost in much of the good mail."""
        return authresults.usual(_housekeeping(self._store, _SERVERS, dict))

    def set_list(self, kind: str, patterns: Sequence[str]) -> dict[str, str]:
        """Return the list that each was on before, if any."""

        def change(writes: Writes) -> dict[str, str]:
            before = {key.removeprefix(LIST): note.text for key, note in self.notes(LIST).items()}
            if len(before.keys() | set(patterns)) > MAX_LISTED:
                raise InputError(f"the lists hold at most {MAX_LISTED:,}; use domains for some")
            writes |= {LIST + p: Note(time.time(), kind) for p in patterns if before.get(p) != kind}
            return {pattern: before[pattern] for pattern in patterns if pattern in before}

        return self._write(change)

    def unlist(self, kind: str, patterns: Sequence[str]) -> list[str]:
        """Return those that were on that list."""

        def change(writes: Writes) -> list[str]:
            rows = self.rows(LIST + pattern for pattern in patterns)
            writes |= {key: None for key, row in rows.items() if row[1] == kind}
            return [key.removeprefix(LIST) for key in writes]

        return self._write(change)

    def note_sent(self, letters: "Sequence[SentMessage]") -> int:
        """Return how many correspondents are new. A letter that was read before renews nobody."""
        now = time.time()
        people = {p.address for each in letters for p in (each.author, *each.recipients) if p}

        def change(writes: Writes) -> int:
            own = {key.removeprefix(OWN) for key in self.rows(OWN + each for each in people)}
            own |= {
                e.author.address
                for e in letters
                if e.author and not (e.was_delivered or e.has_travelled)
            }
            dated = [(e, _notes_of(e, min(e.time, now))) for e in letters if e.is_by(own)]
            stored = self.rows({key for _, notes in dated for key in notes})
            for letter, notes in dated:
                for key, note in notes.items():
                    old = writes.get(key) or stored.get(key)
                    if not old or (ID + letter.id not in stored and note.time > old[0]):
                        writes[key] = Note(note.time, note.text or str(old[1] if old else ""))
            new = writes.keys() - stored.keys()
            self._bound(writes, len(new))
            return sum(key.startswith(TO) for key in new)

        return self._write(change) if letters else 0

    def merge(self, notes: Mapping[str, Note]) -> None:
        """Take in another book's notes. The later of two wins."""

        def change(writes: Writes) -> None:
            stored = self.rows(notes)
            writes |= {k: n for k, n in notes.items() if k not in stored or n.time > stored[k][0]}
            self._bound(writes, len(writes.keys() - stored.keys()))

        if notes:
            self._write(change)

    def erase(self, address: str) -> bool:
        """Remove every trace of an address, and return whether there was any."""
        entries: list[Entry] = []

        def change(writes: Writes) -> bool:
            named = [key for key, note in self.notes(NAME).items() if note.text == address]
            keys = [
                *(kind + address for kind in (LIST, TO, OWN)),
                FROM + short_hash(address),
                *named,
            ]
            writes |= dict.fromkeys(self._store.book_rows(keys))
            theirs = (e for e in self._store.all_entries() if e.sender == short_hash(address))
            entries[:] = [entry._replace(sender="") for entry in theirs]
            return bool(writes)

        return self._write(change, entries)

    def _sound(self, key: str, packed: str) -> Row:
        if (row := row_from(key, packed)) is None:
            raise StoreError(
                f"the address book of {self._store.name} is damaged; run: spamnb check --repair"
            )
        return row

    def _bound(self, writes: Writes, added: int) -> None:
        size = _housekeeping(self._store, _SIZE, int) + added
        if size > MAX_FROM_SENT:
            notes = self.notes(TO, OWN, NAME, ID) | {
                k: n for k, n in writes.items() if not k.startswith(LIST)
            }
            oldest = sorted(notes, key=lambda key: (not key.startswith(OWN), -notes[key].time))
            size = min(len(notes), MAX_FROM_SENT * 9 // 10)
            writes |= dict.fromkeys(oldest[size:])
        if added:
            writes[_SIZE] = size

    def _write(self, change: Callable[[Writes], T], entries: Sequence[Entry] = ()) -> T:
        from spamnb.model import histogram as histograms
        from spamnb.model.learn.lessons import atomically

        def work() -> T:
            writes: Writes = {}
            result = change(writes)
            if writes:
                table = Table.load(self._store, NO_KEYS, histogram=True)
                histogram = histograms.pack(table.stored_histogram)
                self._store.commit(
                    Commit(table.summary.pack(), histogram, (), entries, book=packed(writes))
                )
            return result

        return atomically(self._store, work)


def keys_of(batch: Sequence[Facts | None]) -> list[str]:
    return list({key for facts in batch if facts for key in keys_for(facts)})


def row_from(key: str, stored: str) -> Row | None:
    """Return None if it is damaged."""
    try:
        first, second = json.loads(stored)
        if key.startswith(FROM):
            return Tally(int(first), tuple(map(float, second)))
        is_listed = second in (ALLOW, BLOCK) or not key.startswith(LIST)
        is_sound = key.startswith(_NOTES) and isinstance(second, str) and 0 <= first < _END_OF_TIME
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return Note(first, second) if is_sound and is_listed else None


def packed(writes: Writes) -> list[tuple[str, str | None]]:
    return [(key, None if row is None else json.dumps(row)) for key, row in writes.items()]


def servers_counted(store: Store, of_good_mail: Mapping[str, int]) -> Writes:
    """Count the topmost ids of Authentication-Results, so that `status` can suggest one."""
    if not of_good_mail:
        return {}
    counts = Counter(of_good_mail)
    counts.update(_housekeeping(store, _SERVERS, dict))
    return {_SERVERS: dict(counts.most_common(_MOST_SERVERS))}


def _housekeeping(store: Store, key: str, kind: type[T]) -> T:
    """Nothing depends on it being exact, so a damaged one starts afresh."""
    try:
        value = json.loads(store.book_rows([key]).get(key, "null"))
    except ValueError:
        return kind()
    return value if isinstance(value, kind) else kind()


def _notes_of(letter: "SentMessage", when: float) -> dict[str, Note]:
    notes = {OWN + letter.author.address: Note(when, letter.author.name)} if letter.author else {}
    for name, address in letter.recipients:
        if OWN + address not in notes:
            notes[TO + address] = Note(when, name)
            if "@" not in name and (folded := folded_name(name)):
                notes[NAME + folded] = Note(when, address)
    return notes | ({ID + letter.id: Note(when)} if letter.recipients else {})
