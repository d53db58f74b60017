"""Read what earlier releases stored as if it had today's format. No I/O.

Only this file, and each store's conversion of its own tables, know how the formats differ.
docs/formats.md describes them.
"""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from typing import Any

import numpy as np

from spamnb.errors import DamagedTables
from spamnb.labels import PERSON, SPAM
from spamnb.store import FORMAT_VERSION, Entry
from spamnb.store.cells import LAYERS, Cells

_FIRM = Entry._fields.index("firm")  # format 1's entries end before it
_FORMAT_1_LAYERS = ("messages", "won", "lost", "corrections", "occurrences")
_FORMAT_1_CELL = np.dtype(
    {
        "names": ["token", "label", *_FORMAT_1_LAYERS],
        "formats": ["<i8", "<u2", "<u4", "<i8", "<i8", "<u4", "<i8"],
    }
)
# Below these, format 1's calibration is not safe to junk by.
_FORMAT_1_FEWEST_GOOD = 200
_FORMAT_1_FEWEST_SPAM = 20
# The only signs that formats 1 and 2 were calibrated beside.
_OLD_SIGN_WEIGHTS = {"reply": -3.0, "borrowed-name": 1.5, "dmarc-fail": 1.5, "forged-address": 2.5}


def entry_from(fields: Sequence[Any]) -> Entry:
    """Read a ledger entry of any format."""
    if len(fields) > _FIRM and fields[_FIRM] is not None:
        return Entry(*fields)
    entry = Entry(*fields[:_FIRM])
    # Format 1 does not say whether `train` was given one message, unless it was a correction.
    is_single = entry.source == PERSON and entry.reason != "train"
    return entry._replace(firm=bool(entry.label and (entry.corrected or is_single)))


def entry_from_export(fields: Mapping[str, Any]) -> Entry:
    """Read an entry's line in an export of any format. Raises KeyError if it lacks a field."""
    oldest = [fields[name] for name in Entry._fields[:_FIRM]]
    if fields.get("firm") is None:
        return entry_from(oldest)
    newer = [fields.get(name, Entry._field_defaults[name]) for name in Entry._fields[_FIRM:]]
    return entry_from(oldest + newer)


def latest_firm_among(ledger: Iterable[Entry], label: str, most: int) -> list[str]:
    """Answer `Store.latest_firm` from the whole ledger, as formats 1 and 2 have no index."""
    firm = [(e.time, e.identity) for e in ledger if e.firm and e.label == label]
    return [identity for _, identity in nlargest(most, firm)]


def cells_from_format_1(packed: bytes, where: str) -> Cells:
    """Read counts of format 1, which has 42 bytes for each label of each token."""
    if len(packed) % _FORMAT_1_CELL.itemsize:
        raise DamagedTables(where)
    cells = np.frombuffer(packed, _FORMAT_1_CELL)
    keys, tokens = np.unique(cells["token"], return_inverse=True)
    order = tokens.argsort(kind="stable")
    counts = np.column_stack([cells[name][order].astype(np.int64) for name in _FORMAT_1_LAYERS])
    rows, layers = counts.nonzero()
    slots = LAYERS * cells["label"][order][rows].astype(np.int64) + layers
    return Cells.listing(keys, tokens[order][rows], slots, counts[rows, layers])


def summary_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Bring the fields of a stored summary up to date."""
    version = fields["format"]
    if version == FORMAT_VERSION:
        return fields
    if version == 1:
        del fields["routine"], fields["routine_time"]
        fields["doubted"] = [0] * len(fields["labels"])
        fields["doubted_presences"] = [0] * len(fields["labels"])
    learned = dict(zip(fields["labels"], fields["messages"], strict=True))
    return fitted_fields(fields, version, learned) | {"format": FORMAT_VERSION}


def fitted_fields(
    fields: dict[str, Any], version: int, learned: Mapping[str, int]
) -> dict[str, Any]:
    """Bring up to date what a summary or an export's header says of the last refit.

    `learned` counts each label's messages.
    """
    if version == FORMAT_VERSION:
        return fields
    fields = dict(fields)
    if version == 1:
        spam = learned.get(SPAM, 0)
        good = sum(learned.values()) - spam
        fields["may_junk"] = spam >= _FORMAT_1_FEWEST_SPAM and good >= _FORMAT_1_FEWEST_GOOD
    fields.pop("is_from_format_1", None)
    fields.pop("alarm", None)  # which was on another scale than `alarm_limit`
    return fields | {
        "is_fit_outdated": True,
        "sign_weights": dict(_OLD_SIGN_WEIGHTS),
        "has_zones": False,
        "good_senders": {},
    }
