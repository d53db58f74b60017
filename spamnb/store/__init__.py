"""Where the ledger and count tables are kept. A store moves bytes and knows no arithmetic."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from spamnb.store.cells import NO_CELLS, Cells
from spamnb.store.vocabulary import Vocabulary
from spamnb.text.bag import Keys

FORMAT_VERSION = 3
IN_MEMORY = ":memory:"


class Entry(NamedTuple):
    """One message in the ledger. Its bag is kept apart, being far larger."""

    identity: str
    label: str | None  # None for a tombstone: the message was forgotten
    source: str
    reason: str
    time: float
    tokenizer: int = 0
    corrected: bool = False  # firm, and misjudged when it was taught
    rival: str | None = None
    weight: int = 0
    firm: bool = False  # a person singled it out, so it is never doubted
    doubted: bool = False  # set aside by the last refit
    earlier: str | None = None  # the label that it replaced, which `undo` restores
    earlier_firm: bool = False
    sender: str = ""  # a hash of its address, for the address book's tallies
    trusted_sender: bool = False  # its sender speaks for the label, so it is not doubted
    origin: str = ""  # a hash of the sender behind that address, for their past
    signs: int = 0  # packed, and without those of the past, which changes


class Snapshot(NamedTuple):
    """What one read fetches."""

    summary: bytes | None  # None until something is stored
    histogram: bytes | None
    cells: Cells = NO_CELLS
    book: Mapping[str, str] = {}


class Commit(NamedTuple):
    """What one transaction writes."""

    summary: bytes
    histogram: bytes
    cells: Iterable[Cells]  # an empty row deletes its token
    entries: Iterable[Entry] = ()
    bags: Iterable[tuple[str, bytes | None]] = ()  # None deletes the bag
    dropped: Sequence[str] = ()  # entries to delete
    replaces_cells: bool = False
    vocabulary: Vocabulary | None = None  # if given, `bags` replace all others, and use it
    book: Sequence[tuple[str, str | None]] = ()  # None deletes the row
    replaced: Sequence[Entry] = ()  # the entries that it changes or drops, as they were


class Conflict(Exception):
    """Another writer got in first, and nothing was written."""


class Store(Protocol):
    """Keeps one model.

    Any method raises StoreError if the store is damaged, too new or out of reach.
    """

    name: str  # safe to show: it holds no password
    batch_size: int  # lessons that one transaction should hold at most

    def snapshot(
        self, keys: Keys, *, histogram: bool = False, book: Sequence[str] = ()
    ) -> Snapshot:
        """Read the summary, and these cells and rows, as of one moment. It waits for no writer."""

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]: ...

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        """Return the bags of some messages as `Bag.pack` gives them, however they are stored."""

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        """Yield the ledger, in the order of its identities."""

    def latest_firm(self, label: str, most: int) -> list[str]:
        """List the identities of a label's newest firm lessons, by an index."""

    def all_cells(self) -> Iterator[Cells]: ...

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]: ...

    def all_book_rows(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Yield the rows whose key has the prefix."""

    def writing(self) -> AbstractContextManager[None]:
        """Keep other writers out while the caller reads, then commits at most once."""

    def commit(self, commit: Commit) -> None:
        """Write all of `commit` or none of it. May raise Conflict."""

    def shrink(self) -> None:
        """Give back the space of what was deleted, if that can be done now."""

    def faults(self) -> list[str]:
        """Describe damage beneath the tables."""

    def risks(self) -> list[str]:
        """Describe settings under which lessons could be lost."""

    def close(self) -> None: ...


def is_url(db: str) -> bool:
    return "://" in db


def is_same_place(one: str, other: str) -> bool:
    """Compare two stores' names."""
    if is_url(one) or is_url(other) or IN_MEMORY in (one, other):
        return one == other != IN_MEMORY
    return os.path.realpath(one) == os.path.realpath(other)
