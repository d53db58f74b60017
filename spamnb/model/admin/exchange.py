"""A model as JSON Lines: a header, a line for each ledger entry and each note of the address book,
and a closing count."""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

from spamnb.config import label_named
from spamnb.errors import ConfigError, DamagedTables, InputError, StoreError
from spamnb.labels import RANK
from spamnb.model import address_book, tallies
from spamnb.model.admin.expiry import EXPIRED
from spamnb.model.learn import lessons
from spamnb.model.learn.refit import refit
from spamnb.model.ledger import learned_entries
from spamnb.model.spool import Spool
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.senders import Note
from spamnb.slicing import sliced
from spamnb.store import Entry, Store
from spamnb.text.bag import Bag

EXPORT_VERSION = 2
_FITTED = ("name", "alpha", "slope", "bias", "base_rate", "alarm")
_NEWER = ("may_junk", "is_from_format_1")
_FLAGS = ("corrected", "firm", "doubted", "earlier_firm")


def export(store: Store) -> Iterator[str]:
    """What is left of a damaged model is written whole, and only then is the loss raised."""
    with Spool() as spool:

        def snapshot() -> tuple[Summary, list[Entry], int]:
            lost = spool.fetch(store, learned_entries(store))
            tombstones = [entry for entry in store.all_entries() if not entry.label]
            return _summary_or_default(store), tombstones, len(lost)

        summary, tombstones, lost = lessons.atomically(store, snapshot)
        changes = dict(zip(summary.labels, summary.changes, strict=True))
        fitted = {name: getattr(summary, name) for name in (*_FITTED, *_NEWER)}
        yield json.dumps({"spamnb_export": EXPORT_VERSION, **fitted, "changes": changes})
        count = 0
        for count, (entry, bag) in enumerate(_with_bags(spool, tombstones), 1):  # noqa: B007
            flags = {name: bool(getattr(entry, name)) for name in _FLAGS}
            yield json.dumps(
                entry._asdict() | flags | {"bag": bag and base64.b64encode(bag.pack()).decode()}
            )
        rows = (
            (key, address_book.row_from(key, row)) for key, row in sorted(store.all_book_rows())
        )
        notes = [{"book": key, **row._asdict()} for key, row in rows if isinstance(row, Note)]
        yield from map(json.dumps, notes)
        yield json.dumps({"entries": count, **({"notes": len(notes)} if notes else {})})
    if lost:
        raise StoreError(
            f"the export lacks {lost} messages whose words are damaged in {store.name}; "
            "restore a backup, or run spamnb check --repair and teach them again"
        )


def _with_bags(spool: Spool, tombstones: list[Entry]) -> Iterator[tuple[Entry, Bag | None]]:
    for chunk in spool.chunks():
        yield from zip(*chunk, strict=True)
    yield from ((entry, None) for entry in tombstones)


def _summary_or_default(store: Store) -> Summary:
    try:
        return Table.load(store, NO_KEYS).summary
    except DamagedTables:  # the ledger is still worth saving
        return Summary()


def import_lines(store: Store, lines: Iterable[str], where: str) -> Counter[str]:
    """Read the whole export before changing anything, and return the outcomes."""
    with Spool() as spool:
        summary, header, entries, notes = _read(lines, where, spool)
        # What another model had no room for is no reason for this one to forget.
        forgotten = [entry for entry in entries if not entry.label and entry.reason != EXPIRED]

        def restore_if_empty() -> bool:
            if next(store.all_entries(), None):
                return False
            table = spool.table(counted := summary.emptied())  # afresh, for each try
            counted.changes = [header["changes"].get(label, 0) for label in counted.labels]
            counted.note_format_1()
            for name in header.keys() & _NEWER:
                setattr(counted, name, bool(header[name]))
            rows = address_book.packed({**tallies.summed(entries)})
            store.commit(spool.whole_change(table)._replace(entries=entries, book=rows))
            return True

        address_book.AddressBook(store).merge(notes)
        if lessons.atomically(store, restore_if_empty):
            return Counter({lessons.NEW: sum(bool(entry.label) for entry in entries)})
        outcomes: Counter[str] = Counter()
        for chunk in sliced(
            starmap(lessons.lesson_from, _with_bags(spool, forgotten)), store.batch_size
        ):
            outcomes.update(lessons.teach(store, chunk))
    refit(store)
    return outcomes


def _read(
    lines: Iterable[str], where: str, spool: Spool
) -> tuple[Summary, dict[str, Any], list[Entry], dict[str, Note]]:
    summary = None
    header = {}
    is_whole = False
    entries: dict[str, Entry] = {}
    notes: dict[str, Note] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            if summary is None:
                summary = _summary(fields, where)
                header = fields | {"changes": {y: int(n) for y, n in fields["changes"].items()}}
            elif "entries" in fields:
                is_whole = (fields["entries"], fields.get("notes", 0)) == (len(entries), len(notes))
            elif "book" in fields:
                notes[fields["book"]] = _note(fields)
                is_whole = False
            else:
                entry = _entry(fields, spool)
                is_whole = False
                entries[entry.identity] = entry
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            OverflowError,
            RecursionError,
            ConfigError,
        ) as error:
            raise InputError(
                f"{where}, line {number}: not what `spamnb export` writes; export the model again"
            ) from error
    if summary is None or not is_whole:
        raise InputError(f"{where} is cut short, so nothing was imported; export the model again")
    return summary, header, list(entries.values()), notes


def _summary(header: dict[str, Any], where: str) -> Summary:
    if header["spamnb_export"] > EXPORT_VERSION:
        raise InputError(f"{where} was exported by a newer release; upgrade spamnb")
    summary = Summary(**{name: header[name] for name in _FITTED})
    positive = [summary.alpha, summary.slope, *summary.base_rate.values()]
    numbers = [*positive, summary.alarm or 0, *summary.bias.values()]
    if min(positive) <= 0 or not all(map(math.isfinite, numbers)):
        raise ValueError
    return summary


def _note(fields: dict[str, Any]) -> Note:
    note = address_book.row_from(fields["book"], json.dumps([fields["time"], fields["text"]]))
    if not (isinstance(note, Note) and fields["book"].encode()):
        raise ValueError
    return note


def _entry(fields: dict[str, Any], spool: Spool) -> Entry:
    newer = ("firm", "doubted", "earlier", "earlier_firm")  # than format 1
    fields = {"sender": ""} | fields
    entry = Entry.stored([fields.get(n) if n in newer else fields[n] for n in Entry._fields])
    labels = entry.label, entry.rival, entry.earlier
    packed = base64.b64decode(fields["bag"] if entry.label else "", validate=True)
    if not (
        re.fullmatch("[0-9a-f]{32}", entry.identity)
        and all(name is None or name == label_named(name) for name in labels)
        and re.fullmatch("[0-9a-f]{16}|", entry.sender)
        and entry.source in RANK
        and entry.reason.isprintable()
        and math.isfinite(entry.time)
        and all(getattr(entry, name) in (True, False) for name in _FLAGS)
        and not (entry.doubted and (entry.firm or entry.weight))
        and all(type(n) is int and 0 <= n < 1 << 32 for n in (entry.tokenizer, entry.weight))
        and Bag.is_whole(packed)
    ):
        raise ValueError
    if entry.label:
        spool.keep(entry, packed)
    else:
        spool.drop([entry.identity])
    return entry
