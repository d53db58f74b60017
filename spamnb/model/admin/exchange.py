"""Export and import a model as JSON Lines.

There is a header, a line for each ledger entry and each note of the address book, and a count.
"""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from typing import Any, NamedTuple

from spamnb.config import label_named
from spamnb.errors import ConfigError, DamagedTables, InputError, StoreError
from spamnb.labels import RANK
from spamnb.model.admin.expiry import EXPIRED
from spamnb.model.learn import lessons
from spamnb.model.ledger import learned_entries
from spamnb.model.model import Model
from spamnb.model.spool import Spool
from spamnb.model.summary import Summary
from spamnb.model.transaction import Transaction, transact
from spamnb.senders import Note, unpack_row
from spamnb.slicing import sliced
from spamnb.store import FORMAT_VERSION, IN_MEMORY, Entry, old_formats
from spamnb.text.bag import Bag

# The fields of the summary that the header holds.
_FITTED = (
    "name",
    "alpha",
    "slope",
    "bias",
    "base_rate",
    "sign_weights",
    "has_zones",
    "good_senders",
    "may_junk",
    "is_fit_outdated",
)
_OPTIONAL = ("alarm_limit", "tilts")  # the next refit makes these afresh
_FLAGS = ("corrected", "firm", "doubted", "earlier_firm", "trusted_sender")
_MALFORMED = (
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    OverflowError,
    RecursionError,
    ConfigError,
)


class _Export(NamedTuple):
    """An export that has been read. The bags are in a spool."""

    summary: Summary  # with nothing counted
    changes: dict[str, int]  # of each label, since the last refit
    entries: list[Entry]
    notes: dict[str, Note]


def export(model: Model) -> Iterator[str]:
    """Yield the lines. Of a damaged model all that is left comes first, and then the error."""
    store = model.store
    with Spool() as spool:

        def snapshot(_: Transaction) -> tuple[Summary, list[Entry], int]:
            lost = spool.fetch(store, learned_entries(store))
            tombstones = [entry for entry in store.all_entries() if not entry.label]
            return _summary_or_default(model), tombstones, len(lost)

        summary, tombstones, lost = transact(store, snapshot)
        changes = dict(zip(summary.labels, summary.changes, strict=True))
        fitted = {name: getattr(summary, name) for name in _FITTED + _OPTIONAL}
        yield json.dumps({"spamnb_export": FORMAT_VERSION, **fitted, "changes": changes})

        counts = {"entries": 0}
        for entry, bag in _with_bags(spool, tombstones):
            flags = {name: bool(getattr(entry, name)) for name in _FLAGS}
            packed = bag and base64.b64encode(bag.pack()).decode()
            yield json.dumps(entry._asdict() | flags | {"bag": packed})
            counts["entries"] += 1
        for key, stored in sorted(store.all_book_rows()):
            if isinstance(row := unpack_row(key, stored), Note):
                yield json.dumps({"book": key, **row._asdict()})
                counts["notes"] = counts.get("notes", 0) + 1
        yield json.dumps(counts)
    if lost:
        raise StoreError(
            f"the export lacks {lost} messages whose words are damaged in {store.name}; "
            "restore a backup, or run spamnb check --repair and teach them again"
        )


def scratch_copy(model: Model) -> Model:
    """Return a copy in memory, over the same site model."""
    scratch = model.beside(IN_MEMORY)
    if model.name():
        import_lines(scratch, export(model), model.location)
    return scratch


def _with_bags(spool: Spool, tombstones: list[Entry]) -> Iterator[tuple[Entry, Bag | None]]:
    for chunk in spool.chunks():
        yield from zip(*chunk, strict=True)
    yield from ((entry, None) for entry in tombstones)


def _summary_or_default(model: Model) -> Summary:
    try:
        return model.summary()
    except DamagedTables:  # the ledger is still worth saving
        return Summary()


def import_lines(model: Model, lines: Iterable[str], where: str) -> Counter[str]:
    """Restore an export into an empty model, or merge it into another, and count the outcomes.

    The whole export is read before anything changes.
    """
    store = model.store
    with Spool() as spool:
        read = _read(lines, where, spool)
        tombstones = [entry for entry in read.entries if not entry.label]

        def restore_if_empty(transaction: Transaction) -> bool:
            if next(store.all_entries(), None):
                return False
            table = spool.table(read.summary.emptied())  # afresh, for each try
            table.summary.changes = [read.changes.get(label, 0) for label in table.summary.labels]
            transaction.replace_counts(table, spool)
            for entry in tombstones:
                transaction.put(entry)
            return True

        model.book.merge(read.notes)
        if transact(store, restore_if_empty):
            return Counter({lessons.NEW: len(read.entries) - len(tombstones)})
        # What another model had no room for is no reason for this one to forget.
        forgotten = [entry for entry in tombstones if entry.reason != EXPIRED]
        given = starmap(lessons.lesson_from, _with_bags(spool, forgotten))
        outcomes: Counter[str] = Counter()
        for chunk in sliced(given, store.batch_size):
            outcomes.update(lessons.teach(store, chunk))
    model.refit()
    return outcomes


def _read(lines: Iterable[str], where: str, spool: Spool) -> _Export:
    header: dict[str, Any] | None = None
    entries: dict[str, Entry] = {}
    notes: dict[str, Note] = {}
    is_whole = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            is_whole = False
            if header is None:
                if "spamnb_users" in fields:
                    raise InputError(f"{where} holds a site's users; use: spamnb users import")
                header = fields
                _summary(fields, {}, where)  # so that a fault is found on its own line
                changes = {label: int(count) for label, count in fields["changes"].items()}
            elif "entries" in fields:
                is_whole = (fields["entries"], fields.get("notes", 0)) == (len(entries), len(notes))
            elif "book" in fields:
                notes[fields["book"]] = _note(fields)
            else:
                entry = _entry(fields, spool)
                entries[entry.identity] = entry
        except _MALFORMED as error:
            raise InputError(
                f"{where}, line {number}: not what `spamnb export` writes; export the model again"
            ) from error
    if header is None or not is_whole:
        raise InputError(f"{where} is cut short, so nothing was imported; export the model again")
    learned = Counter(entry.label for entry in entries.values() if entry.label)
    return _Export(_summary(header, learned, where), changes, list(entries.values()), notes)


def _summary(header: dict[str, Any], learned: Mapping[str, int], where: str) -> Summary:
    """Read the header, or raise ValueError. `learned` counts each label's messages."""
    if header["spamnb_export"] > FORMAT_VERSION:
        raise InputError(f"{where} was exported by a newer release; upgrade spamnb")
    fields = {name: getattr(Summary(), name) for name in _OPTIONAL}
    fields |= old_formats.fitted_fields(header, header["spamnb_export"], learned)
    summary = Summary(**{name: fields[name] for name in _FITTED + _OPTIONAL})
    positive = [summary.alpha, summary.slope, *summary.base_rate.values()]
    numbers = [
        *positive,
        summary.alarm_limit or 0,
        *summary.tilts.values(),
        *summary.good_senders.values(),
        *summary.bias.values(),
        *summary.sign_weights.values(),
    ]
    if min(positive) <= 0 or not all(map(math.isfinite, numbers)):
        raise ValueError
    return summary


def _note(fields: dict[str, Any]) -> Note:
    note = unpack_row(fields["book"], json.dumps([fields["time"], fields["text"]]))
    if not (isinstance(note, Note) and fields["book"].encode()):
        raise ValueError
    return note


def _entry(fields: dict[str, Any], spool: Spool) -> Entry:
    """Read an entry, and keep it in the spool with its bag. Raises ValueError if it is unsound."""
    entry = old_formats.entry_from_export(fields)
    labels = entry.label, entry.rival, entry.earlier
    packed = base64.b64decode(fields["bag"] if entry.label else "", validate=True)
    if not (
        re.fullmatch("[0-9a-f]{32}", entry.identity)
        and all(name is None or name == label_named(name) for name in labels)
        and all(re.fullmatch("[0-9a-f]{16}|", hashed) for hashed in (entry.sender, entry.origin))
        and entry.source in RANK
        and entry.reason.isprintable()
        and math.isfinite(entry.time)
        and all(getattr(entry, name) in (True, False) for name in _FLAGS)
        and not (entry.doubted and (entry.firm or entry.weight))
        and all(
            type(n) is int and 0 <= n < 1 << 32
            for n in (entry.tokenizer, entry.weight, entry.signs)
        )
        and Bag.is_whole(packed)
    ):
        raise ValueError
    if entry.label:
        spool.keep(entry, packed, is_new=True)
    else:
        spool.drop([entry.identity])
    return entry
