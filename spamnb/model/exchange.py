"""A model as JSON Lines: a header, a line for each ledger entry, and a closing count."""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from spamnb.config import label_named
from spamnb.errors import ConfigError, DamagedTables, InputError
from spamnb.model import histogram as histograms
from spamnb.model import lessons
from spamnb.model.ledger import Copy, chunked
from spamnb.model.refit import refit
from spamnb.model.summary import Summary
from spamnb.model.table import NO_KEYS, Table
from spamnb.model.upkeep import EXPIRED
from spamnb.store import Change, Entry, Store
from spamnb.text.bag import Bag

EXPORT_VERSION = 1
_FITTED = ("name", "alpha", "slope", "bias", "base_rate", "alarm")


def export(store: Store) -> Iterator[str]:
    with closing(Copy()) as copy:

        def snapshot() -> tuple[Summary, list[Entry]]:
            entries = sorted(store.all_entries())
            whole = copy.fetch(store, [entry for entry in entries if entry.label])
            return _summary_or_default(store), whole + [e for e in entries if not e.label]

        summary, entries = lessons.atomically(store, snapshot)
        changes = dict(zip(summary.labels, summary.changes, strict=True))
        fitted = {name: getattr(summary, name) for name in _FITTED}
        yield json.dumps({"spamnb_export": EXPORT_VERSION, **fitted, "changes": changes})
        for entry in entries:
            bag = base64.b64encode(copy.packed(entry)).decode() if entry.label else None
            yield json.dumps(entry._asdict() | {"corrected": bool(entry.corrected), "bag": bag})
        yield json.dumps({"entries": len(entries)})


def _summary_or_default(store: Store) -> Summary:
    try:
        return Table.load(store, NO_KEYS).summary
    except DamagedTables:  # the ledger is still worth saving
        return Summary()


def import_lines(store: Store, lines: Iterable[str], where: str) -> Counter[str]:
    """Read the whole export before changing anything, and return the outcomes."""
    with closing(Copy()) as copy:
        summary, changes, entries = _read(lines, where, copy)
        learned = [entry for entry in entries if entry.label]

        def restore_if_empty() -> bool:
            if next(store.all_entries(), None):
                return False
            table = copy.table(learned, summary)
            summary.changes = [changes.get(label, 0) for label in summary.labels]
            bags = ((entry.identity, copy.packed(entry)) for entry in learned)
            histogram = histograms.pack(table.histogram())
            change = Change(summary.pack(), histogram, table.cells(), entries, bags)
            store.commit(change._replace(replaces_cells=True, replaces_bags=True))
            return True

        if lessons.atomically(store, restore_if_empty):
            return Counter({lessons.NEW: len(learned)})
        outcomes: Counter[str] = Counter()
        # What another model had no room for is no reason for this one to forget.
        for chunk in chunked([entry for entry in entries if entry.reason != EXPIRED]):
            outcomes.update(lessons.teach(store, [_lesson(entry, copy) for entry in chunk]))
    refit(store)
    return outcomes


def _lesson(entry: Entry, copy: Copy) -> lessons.Lesson:
    bag = copy.bag(entry) if entry.label else None
    return lessons.Lesson(
        entry.identity,
        entry.label,
        bag,
        entry.source,
        entry.reason,
        time=entry.time,
        tokenizer=entry.tokenizer,
        corrected=entry.corrected,
    )


def _read(
    lines: Iterable[str], where: str, copy: Copy
) -> tuple[Summary, dict[str, int], list[Entry]]:
    summary, changes, is_whole = None, {}, False
    entries: dict[str, Entry] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            if summary is None:
                summary = _summary(fields, where)
                changes = {label: int(count) for label, count in fields["changes"].items()}
            elif "entries" in fields:
                is_whole = fields["entries"] == len(entries)
            else:
                entry, is_whole = _entry(fields, copy), False
                entries[entry.identity] = entry
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            RecursionError,
            ConfigError,
        ) as error:
            raise InputError(
                f"{where}, line {number}: not what `spamnb export` writes; export the model again"
            ) from error
    if summary is None or not is_whole:
        raise InputError(f"{where} is cut short, so nothing was imported; export the model again")
    return summary, changes, list(entries.values())


def _summary(header: dict[str, Any], where: str) -> Summary:
    if header["spamnb_export"] > EXPORT_VERSION:
        raise InputError(f"{where} was exported by a newer release; upgrade spamnb")
    summary = Summary(**{name: header[name] for name in _FITTED})
    positive = [summary.alpha, summary.slope, *summary.base_rate.values()]
    numbers = [*positive, summary.alarm or 0, *summary.bias.values()]
    if min(positive) <= 0 or not all(map(math.isfinite, numbers)):
        raise ValueError
    return summary


def _entry(fields: dict[str, Any], copy: Copy) -> Entry:
    entry = Entry(*(fields[name] for name in Entry._fields))
    packed = base64.b64decode(fields["bag"] if entry.label else "", validate=True)
    if not (
        re.fullmatch("[0-9a-f]{32}", entry.identity)
        and all(name is None or name == label_named(name) for name in (entry.label, entry.rival))
        and entry.source in lessons.RANK
        and entry.reason.isprintable()
        and math.isfinite(entry.time)
        and entry.corrected in (True, False)
        and all(type(n) is int and 0 <= n < 1 << 32 for n in (entry.tokenizer, entry.weight))
        and Bag.is_whole(packed)
    ):
        raise ValueError
    copy.keep(entry.identity, packed)
    return entry
