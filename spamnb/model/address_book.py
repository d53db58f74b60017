"""The address book in its store. senders/__init__.py describes its rows."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from spamnb.errors import InputError, StoreError
from spamnb.model.transaction import Transaction, transact
from spamnb.senders import (
    ERASED,
    FROM,
    ID,
    LIKE,
    LIST,
    NAME,
    OWN,
    PAST,
    TO,
    Note,
    Row,
    authresults,
    imitation,
    unpack_row,
)
from spamnb.senders.facts import Facts, folded_name, short_hash
from spamnb.senders.imitation import Known
from spamnb.senders.origins import origin_of
from spamnb.senders.patterns import warning_about
from spamnb.senders.reputation import Reputation, is_protected, keys_for, reputations_of
from spamnb.store import Store

if TYPE_CHECKING:  # slow to import
    from spamnb.senders.sent import SentMessage

MAX_FROM_SENT = 500_000  # rows. Past that, the oldest are dropped.
MAX_LISTED = 200_000
# Rows that are about no one.
_SIZE = "size"
_SERVERS = "dmarc-servers"
HOUSEKEEPING = (_SIZE, _SERVERS, "servers")  # in the last, format 2 counted ids without DMARC too
_MOST_SERVERS = 100

T = TypeVar("T")


class AddressBook:
    def __init__(self, store: Store) -> None:
        self._store = store

    # Reading

    def reputations(
        self,
        batch: Sequence[Facts | None],
        authserv_id: str | None,
        fetched: Mapping[str, str] | None = None,
        *,
        finds_imitations: bool = True,
    ) -> list[Reputation]:
        """Say how each message's sender stands with the owner.

        `fetched` saves a round trip, if it has the stored rows for the batch's `book_keys`.
        """
        if fetched is None:
            fetched = self._store.book_rows(book_keys(batch))
        rows = {key: self._unpacked(key, packed) for key, packed in fetched.items()}
        look_up = self.rows if finds_imitations else None
        found = iter(reputations_of(list(filter(None, batch)), rows, look_up, authserv_id))
        return [next(found) if each else Reputation() for each in batch]

    def rows(self, keys: Iterable[str]) -> dict[str, Row]:
        wanted = list(keys)
        stored = self._store.book_rows(wanted) if wanted else {}
        return {key: self._unpacked(key, packed) for key, packed in stored.items()}

    def notes(self, *kinds: str) -> dict[str, Note]:
        """Return every note of these kinds."""
        return self._notes_in(row for kind in kinds for row in self._store.all_book_rows(kind))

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

    def warnings(self, kind: str, entries: Sequence[str]) -> dict[str, str]:
        """Say which entries for a list may not do what the owner expects, and why."""
        own = {key.removeprefix(OWN) for key in self.notes(OWN)}
        return {each: text for each in entries if (text := warning_about(each, kind, own))}

    def usual_servers(self) -> list[str]:
        """List the ids of Authentication-Results that judge DMARC for much of the good mail."""
        return authresults.usual(_housekeeping(self._store, _SERVERS, dict))

    # Changing

    def set_list(self, kind: str, patterns: Sequence[str]) -> dict[str, str]:
        """Put patterns on the allow or block list. Return the list that each was on, if any."""

        def work(transaction: Transaction) -> dict[str, str]:
            before = {key.removeprefix(LIST): note.text for key, note in self.notes(LIST).items()}
            if len(before.keys() | set(patterns)) > MAX_LISTED:
                raise InputError(f"the lists hold at most {MAX_LISTED:,}; use domains for some")
            for pattern in patterns:
                if before.get(pattern) != kind:
                    transaction.book[LIST + pattern] = Note(time.time(), kind)
            return {pattern: before[pattern] for pattern in patterns if pattern in before}

        return transact(self._store, work)

    def unlist(self, kind: str, patterns: Sequence[str]) -> list[str]:
        """Take patterns off a list, and return those that were on it."""

        def work(transaction: Transaction) -> list[str]:
            notes = self._notes_at(LIST + pattern for pattern in patterns)
            listed = [key for key, note in notes.items() if note.text == kind]
            transaction.book |= dict.fromkeys(listed)
            return [key.removeprefix(LIST) for key in listed]

        return transact(self._store, work)

    def note_sent(self, messages: "Sequence[SentMessage]") -> int:
        """Add the people in the owner's sent mail, and return how many correspondents are new."""
        now = time.time()

        def work(transaction: Transaction) -> int:
            own = self._own_addresses(messages)
            found = [(m, _notes_of(m, min(m.time, now))) for m in messages if m.is_by(own)]
            stored = self._notes_at({key for _, notes in found for key in notes})
            erased = self._erased([key for _, notes in found for key in notes])
            for message, notes in found:
                was_read_before = ID + message.id in stored  # and so it renews nobody
                for key, note in notes.items():
                    old = transaction.book.get(key) or stored.get(key)
                    if was_read_before and (old or _person_in(key, note) in erased):
                        continue
                    if not old or note.time > old.time:
                        transaction.book[key] = Note(note.time, note.text or (old or note).text)
            new = transaction.book.keys() - stored.keys()
            people = [Known("", key.removeprefix(TO), True) for key in new if key.startswith(TO)]
            self._keep_within_limit(transaction, len(new))
            transaction.book |= imitation.filings(sorted(people), self.rows, now)
            return len(people)

        return transact(self._store, work) if messages else 0

    def note_good_senders(self, senders: Iterable[Known]) -> None:
        """File those of some senders who are familiar, so that their imitators can be found."""
        keys = {each: PAST + short_hash(origin_of(each.address)) for each in senders}
        pasts = self.rows(set(keys.values()))
        familiar = [
            each for each, key in keys.items() if imitation.is_worth_imitating(pasts.get(key))
        ]

        def work(transaction: Transaction) -> None:
            transaction.book |= imitation.filings(familiar, self.rows, time.time())

        if imitation.filings(familiar, self.rows, 0):  # most are filed already
            transact(self._store, work)

    def drop_unknown_senders(self) -> None:
        """Take the senders who are no longer familiar out of the rows of likeness."""

        def work(transaction: Transaction) -> None:
            notes = self.notes(LIKE)
            filed = {each for note in notes.values() for each in imitation.filed_in(note)}
            transaction.book |= _without(notes, filed - imitation.still_known(filed, self.rows))

        transact(self._store, work)

    def merge(self, notes: Mapping[str, Note]) -> None:
        """Take in another book's notes. The later of two wins."""

        def work(transaction: Transaction) -> None:
            stored = self._notes_at(notes)
            for key, note in notes.items():
                if key not in stored or note.time > stored[key].time:
                    transaction.book[key] = note
            self._keep_within_limit(transaction, len(notes.keys() - stored.keys()))

        if notes:
            transact(self._store, work)

    def erase(self, address: str) -> bool:
        """Remove every trace of an address, and return whether there was any."""
        hashed = short_hash(address)

        def work(transaction: Transaction) -> bool:
            names = [key for key, note in self.notes(NAME).items() if note.text == address]
            keys = [
                LIST + address,
                TO + address,
                OWN + address,
                FROM + hashed,
                PAST + hashed,
                *names,
            ]
            transaction.book |= dict.fromkeys(self._store.book_rows(keys))
            transaction.book |= _without(self.notes(LIKE), {address})
            if transaction.book.keys() & {TO + address, OWN + address}:
                transaction.book[ERASED + hashed] = Note(time.time())
            for entry in self._store.all_entries():
                if entry.sender == hashed:
                    transaction.put(entry._replace(sender="", origin=""))
            return bool(transaction.book)

        return transact(self._store, work)

    def _erased(self, keys: Iterable[str]) -> set[str]:
        """Return the erased addresses among those that some keys are about."""
        named = {key.partition(":")[2] for key in keys if key.startswith((TO, OWN))}
        found = self.rows(ERASED + short_hash(address) for address in named)
        return {address for address in named if ERASED + short_hash(address) in found}

    def _own_addresses(self, messages: "Sequence[SentMessage]") -> set[str]:
        """Return the owner's addresses among those that the messages name."""
        named = {each.address for m in messages for each in (m.author, *m.recipients) if each}
        own = {key.removeprefix(OWN) for key in self.rows(OWN + address for address in named)}
        for message in messages:
            if message.author and not (message.was_delivered or message.has_travelled):
                own.add(message.author.address)
        return own

    def _keep_within_limit(self, transaction: Transaction, added: int) -> None:
        """Count new rows, and past MAX_FROM_SENT drop the oldest, the owner's addresses last."""
        size = _housekeeping(self._store, _SIZE, int) + added
        if size > MAX_FROM_SENT:
            notes = self.notes(TO, OWN, NAME, ID)
            notes |= {k: note for k, note in transaction.book.items() if not k.startswith(LIST)}
            by_worth = sorted(notes, key=lambda key: (not key.startswith(OWN), -notes[key].time))
            size = min(len(notes), MAX_FROM_SENT * 9 // 10)
            transaction.book |= dict.fromkeys(by_worth[size:])
        if added:
            transaction.book[_SIZE] = size

    def _notes_at(self, keys: Iterable[str]) -> dict[str, Note]:
        return self._notes_in(self._store.book_rows(list(keys)).items())

    def _notes_in(self, stored: Iterable[tuple[str, str]]) -> dict[str, Note]:
        rows = ((key, self._unpacked(key, packed)) for key, packed in stored)
        return {key: row for key, row in rows if isinstance(row, Note)}

    def _unpacked(self, key: str, packed: str) -> Row:
        """Read a row. A damaged one is an error: to pass over it could junk a friend's mail."""
        row = unpack_row(key, packed)
        if row is None:
            raise StoreError(
                f"the address book of {self._store.name} is damaged; run: spamnb check --repair"
            )
        return row


def book_keys(batch: Sequence[Facts | None]) -> list[str]:
    """List the rows that could bear on a batch."""
    return list({key for facts in batch if facts for key in keys_for(facts)})


def count_servers(transaction: Transaction, of_good_mail: Mapping[str, int]) -> None:
    """Count the ids under which DMARC was judged, so that `status` can suggest one."""
    if of_good_mail:
        counts = Counter(of_good_mail)
        counts.update(_housekeeping(transaction.store, _SERVERS, dict))
        transaction.book[_SERVERS] = dict(counts.most_common(_MOST_SERVERS))


def _housekeeping(store: Store, key: str, kind: type[T]) -> T:
    """Read such a row. Nothing depends on it being exact, so a damaged one starts afresh."""
    try:
        value = json.loads(store.book_rows([key]).get(key, "null"))
    except ValueError:
        return kind()
    return value if isinstance(value, kind) else kind()


def _notes_of(message: "SentMessage", when: float) -> dict[str, Note]:
    notes = {}
    if message.author:
        notes[OWN + message.author.address] = Note(when, message.author.name)
    for name, address in message.recipients:
        if OWN + address not in notes:
            notes[TO + address] = Note(when, name)
            if "@" not in name and (folded := folded_name(name)):
                notes[NAME + folded] = Note(when, address)
    if message.recipients:
        notes[ID + message.id] = Note(when)
    return notes


def _person_in(key: str, note: Note) -> str:
    """Return the address that a note from sent mail is about."""
    return note.text if key.startswith(NAME) else key.partition(":")[2]


def _without(notes: Mapping[str, Note], senders: set[str]) -> dict[str, Note | None]:
    """Return the rows of likeness that change if some senders are taken out of them."""
    changed: dict[str, Note | None] = {}
    for key, note in notes.items():
        left = " ".join(each for each in imitation.filed_in(note) if each not in senders)
        if left != note.text:
            changed[key] = note._replace(text=left) if left else None
    return changed
