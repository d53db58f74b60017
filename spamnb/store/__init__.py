"""Where the ledger and count tables are kept. A store moves bytes and knows no arithmetic."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from spamnb.errors import ConfigError
from spamnb.labels import PERSON
from spamnb.store.cells import NO_CELLS, Cells
from spamnb.store.vocabulary import Vocabulary
from spamnb.text.bag import Keys

FORMAT_VERSION = 2
IN_MEMORY = ":memory:"
_REDIS_SCHEMES = ("redis://", "rediss://", "unix://", "redis+unix://")


class Entry(NamedTuple):
    """One message in the ledger. Its bag is kept apart, being far larger."""

    identity: str
    label: str | None  # None marks a tombstone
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
    sender: str = ""  # a digest of its address, for the address book's tallies

    @classmethod
    def stored(cls, fields: Sequence[Any]) -> "Entry":
        """Read an entry of any format. Format 1 lacks the fields from `firm` on."""
        if len(fields) > _FIRM and fields[_FIRM] is not None:
            return cls(*fields)
        entry = cls(*fields[:_FIRM])
        # Format 1 does not say whether `train` was given one message, unless it was a correction.
        is_single = entry.source == PERSON and entry.reason != "train"
        return entry._replace(firm=bool(entry.label and (entry.corrected or is_single)))


_FIRM = Entry._fields.index("firm")


class Snapshot(NamedTuple):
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


class Conflict(Exception):
    """Another writer got in first, and nothing was written."""


class Store(Protocol):
    """Any method raises StoreError if the store is damaged, too new or out of reach."""

    name: str  # safe to show: it holds no password
    batch_size: int  # lessons that one transaction should hold at most

    def snapshot(
        self, keys: Keys, *, histogram: bool = False, book: Sequence[str] = ()
    ) -> Snapshot:
        """Read the summary, and these cells and rows, as of one moment. It waits for no writer."""

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]: ...

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        """Return them loose, however they are stored."""

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        """In the order of their identities."""

    def all_cells(self) -> Iterator[Cells]: ...

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]: ...

    def all_book_rows(self, prefix: str = "", holding: str = "") -> Iterator[tuple[str, str]]:
        """Only those whose key has the prefix, and that hold a text, whatever its ASCII case."""

    def writing(self) -> AbstractContextManager[None]:
        """Keep other writers out while the caller reads, then commits at most once."""

    def commit(self, change: Commit) -> None:
        """Write all of `change` or none of it. May raise Conflict."""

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


def open_store(db: str, *, timeout: float, small_cache: bool = False) -> Store:
    """Return the store at a path or URL, untouched until used. Writers wait `timeout` seconds."""
    if not is_url(db):
        from spamnb.store.sqlite import SqliteStore

        return SqliteStore(os.path.expanduser(db), timeout, small_cache=small_cache)
    _require_redis(db)
    from spamnb.store.redis import RedisStore

    return RedisStore(db, timeout)


def url_of_model(url: str, model: str) -> str:
    """Name another model on the same server."""
    _require_redis(url)
    from spamnb.store.redis import servers

    return servers.with_model(url, model)


def models_at(url: str, prefix: str) -> list[str]:
    """List the models on a server whose names begin so."""
    _require_redis(url)
    from spamnb.store import redis

    return redis.models_at(url, prefix)


def _require_redis(url: str) -> None:
    from importlib.util import find_spec

    if not url.startswith(_REDIS_SCHEMES):
        raise ConfigError("the model's URL must begin with redis://, rediss:// or unix://")
    if not find_spec("redis"):
        raise ConfigError("Redis needs redis-py; install spamnb with its [redis] extra")
