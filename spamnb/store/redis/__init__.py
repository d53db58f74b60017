"""The shared store: one model in a few Redis keys, under one hash tag."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import redis

from spamnb.errors import Busy, StoreError
from spamnb.slicing import sliced
from spamnb.store import FORMAT_VERSION, Commit, Conflict, Entry, Snapshot
from spamnb.store.cells import Cells
from spamnb.store.old_formats import cells_from_format_1, entry_from, latest_firm_among
from spamnb.store.redis import buckets
from spamnb.store.redis.buckets import FORMAT_FIELD
from spamnb.store.redis.cluster import REFUSALS
from spamnb.store.redis.lease import Lease
from spamnb.store.redis.servers import cure_for, locate, servers_at
from spamnb.store.vocabulary import NO_VOCABULARY, Vocabulary
from spamnb.text.bag import Keys

T = TypeVar("T")
Row = tuple[str | bytes, str | bytes | None]  # a field of a hash; None deletes it

_CHUNK = 5000
_BAGS_AT_ONCE = 500
# The vocabulary's two fields lie among the bags, so that one rename switches all.
_ID = "mark"
_KEYS = "vocabulary"

# One atomic round trip. Joining the cells here spares the client a reply for each token.
_SNAPSHOT = (
    buckets.LOOK_UP
    + """
local format, cells = look_up(KEYS[3], ARGV[4], ARGV[1])
local rows = {}
for _, key in ipairs(cjson.decode(ARGV[3])) do
  local row = redis.call('HGET', KEYS[4], key)
  if row then rows[#rows + 1] = {key, row} end
end
return {redis.call('GET', KEYS[1]) or '', ARGV[2] == '1' and redis.call('GET', KEYS[2]) or '',
        format, cells, rows}
"""
)


class RedisStore:
    """A Store on a Redis server or cluster.

    Writers take turns by a lease. One that outlives its lease gets a Conflict, as its transaction
    watches the summary.
    """

    batch_size = 250

    def __init__(self, url: str, timeout: float) -> None:
        self._location = locate(url)
        self.name = self._location.name
        self._prefix = f"spamnb:{{{self._location.model}}}:"
        self._timeout = timeout
        self._lease = Lease(self._location, self._prefix + "lock")
        self._transaction: Any = None
        self._vocabulary = NO_VOCABULARY

    def snapshot(
        self, keys: Keys, *, histogram: bool = False, book: Sequence[str] = ()
    ) -> Snapshot:
        names = [self._prefix + name for name in ("summary", "histogram", "counts", "book")]
        given = keys.astype("<i8").tobytes(), int(histogram), json.dumps(book)
        summary, counted, version, packed, rows = self._run(
            lambda server: server.eval(_SNAPSHOT, 4, *names, *given, buckets.names(keys))
        )
        cells = cells_from_format_1(packed, self.name) if version == 1 else Cells(keys, packed)
        found = {key.decode(): row.decode(errors="replace") for key, row in rows}
        return Snapshot(summary or None, counted or None, cells, found)

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        found = self._fields("ledger", identities)
        return {identity: self._entry(identity, packed) for identity, packed in found.items()}

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        """Return some bags. If the vocabulary has been replaced, read them again with it."""
        found = self._fields("bags", [_ID, *identities])
        if found.get(_ID, self._vocabulary.id) != self._vocabulary.id:
            found = self._fields("bags", [_ID, _KEYS, *identities])
            self._vocabulary = Vocabulary(found.get(_ID, b"-"), found.get(_KEYS, b""))
        return {each: self._vocabulary.loose(found[each]) for each in identities if each in found}

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        found = {field: packed for chunk in self._scan("ledger") for field, packed in chunk.items()}
        entries = (self._entry(field.decode(), packed) for field, packed in sorted(found.items()))
        return (entry for entry in entries if entry.doubted or not only_doubted)

    def latest_firm(self, label: str, most: int) -> list[str]:
        if self._stored_format() < FORMAT_VERSION:
            return latest_firm_among(self.all_entries(), label, most)
        newest = self._run(lambda server: server.zrevrange(self._firm_key(label), 0, most - 1))
        return [identity.decode() for identity in newest]

    def all_cells(self) -> Iterator[Cells]:
        return (buckets.cells_in(chunk, self.name) for chunk in self._scan("counts"))

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]:
        found = (self._fields("book", chunk) for chunk in sliced(keys, _CHUNK))
        return {key: row.decode(errors="replace") for each in found for key, row in each.items()}

    def all_book_rows(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        found = {key: row for chunk in self._scan("book") for key, row in chunk.items()}
        rows = ((key.decode(), row.decode(errors="replace")) for key, row in sorted(found.items()))
        return ((key, row) for key, row in rows if key.startswith(prefix))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Take the lease, and open a transaction. Raise Busy if another writer keeps it."""
        with _explained(self.name):
            if not self._lease.acquire(self._timeout):
                raise Busy(f"{self.name} is busy with another writer; try again soon")
            try:
                with self._run(self._begin) as self._transaction:
                    yield
            finally:
                self._transaction = None
                self._lease.release()

    def commit(self, commit: Commit) -> None:
        """Write a commit in one MULTI. A table that it replaces is drafted first, then renamed."""
        # An older model converts in its first writer's transaction, and so wholly or not at all.
        stored_format = self._stored_format()
        if stored_format == 1 and not commit.replaces_cells:
            whole = chain(self.all_cells(), commit.cells)
            commit = commit._replace(cells=whole, replaces_cells=True)
        unindexed = list(self.all_entries()) if stored_format < FORMAT_VERSION else []
        written = list(commit.entries)
        entries = ((entry.identity, json.dumps(entry[1:])) for entry in written)
        rows: dict[str, Iterable[Row]] = {
            "counts": self._buckets_after(commit).items(),
            "bags": commit.bags,
            "ledger": chain(entries, ((identity, None) for identity in commit.dropped)),
            "book": commit.book,
        }
        drafts = {}
        if commit.replaces_cells:
            drafts["counts"] = self._draft(sliced(rows.pop("counts"), _CHUNK))
        if commit.vocabulary:
            bags = chain(zip((_ID, _KEYS), commit.vocabulary, strict=True), rows.pop("bags"))
            drafts["bags"] = self._draft(sliced(bags, _BAGS_AT_ONCE))
        with self._or_conflict():
            self._transaction.multi()
        transaction = self._transaction
        for name, draft in drafts.items():
            transaction.unlink(self._prefix + name)  # frees the old table in the background
            transaction.rename(draft, self._prefix + name).persist(self._prefix + name)
        for name, changed in rows.items():
            _update(transaction, self._prefix + name, list(changed))
        self._index_firm(unindexed)
        for entry in commit.replaced:
            if entry.firm and entry.label:
                transaction.zrem(self._firm_key(entry.label), entry.identity)
        self._index_firm(written)
        transaction.set(self._prefix + "histogram", commit.histogram)
        transaction.set(self._prefix + "summary", commit.summary)
        touched = {words[1] for words, _ in transaction.command_stack}  # each command's key
        with self._or_conflict(*touched):
            transaction.execute()

    def shrink(self) -> None:
        """Do nothing, as Redis frees what is deleted."""

    def faults(self) -> list[str]:
        return []

    def risks(self) -> list[str]:
        return self._run(self._risks_at)

    def _risks_at(self, server: Any) -> list[str]:
        """Say whether a server may evict the model, or lose it in a restart."""
        server.exists(self._prefix + "summary")  # only a command with a key is redirected
        try:
            info = server.info()
            persists = info["aof_enabled"] or server.config_get("save").get("save")
        except redis.ResponseError:
            return ["the server hides its settings; make sure that it persists and never evicts"]
        risks = []
        policy = info.get("maxmemory_policy", "noeviction")
        if policy != "noeviction":
            risks.append(
                f"the server may evict the model ({policy}); set maxmemory-policy noeviction"
            )
        if not persists:
            risks.append(
                "the server does not persist, so a restart loses the model; set appendonly yes"
            )
        return risks

    def close(self) -> None:
        """Drop what is cached. The connections stay, as other models of this process use them."""
        self._vocabulary = NO_VOCABULARY

    def _stored_format(self) -> int:
        """Return the model's format. Counts that state none are of format 1."""
        key = self._prefix + "counts"
        if stated := self._run(lambda server: server.hget(key, FORMAT_FIELD)):
            return int(stated) if stated.isdigit() else FORMAT_VERSION
        return 1 if self._run(lambda server: server.exists(key)) else FORMAT_VERSION

    def _firm_key(self, label: str) -> str:
        return f"{self._prefix}firm:{label}"

    def _index_firm(self, entries: Iterable[Entry]) -> None:
        """Add the firm ones to their labels' indexes, in the open transaction."""
        times: dict[str, dict[str, float]] = {}
        for entry in entries:
            if entry.firm and entry.label:
                times.setdefault(entry.label, {})[entry.identity] = entry.time
        for label, own in times.items():
            self._transaction.zadd(self._firm_key(label), own)

    def _buckets_after(self, commit: Commit) -> dict[bytes, bytes | None]:
        """Return the buckets that a commit changes, as they will be. An empty one is None."""
        after: dict[bytes, bytes] = {}
        for cells in commit.cells:
            changed = list(buckets.changes(cells))
            if not commit.replaces_cells:
                unread = {field for field, _, _ in changed} - after.keys()
                after |= self._fields("counts", list(unread))
            for field, start, row in changed:
                after[field] = buckets.updated(after.get(field, b""), start, row)
        return {FORMAT_FIELD: b"%d" % FORMAT_VERSION} | {
            field: rows or None for field, rows in after.items()
        }

    def _run(self, work: Callable[[Any], T]) -> T:
        """Call `work` with the model's server. It must be safe to repeat."""
        with _explained(self.name):
            if self._transaction is not None:
                self._lease.renew_if_due()
            return self._location.run(work)

    def _begin(self, server: Any) -> Any:
        """Open a transaction that fails if another writer changes the summary."""
        transaction = server.pipeline()
        try:
            transaction.watch(self._prefix + "summary")
        except redis.RedisError:
            transaction.reset()
            raise
        return transaction

    @contextmanager
    def _or_conflict(self, *keys: str) -> Iterator[None]:
        """Guard a step of the transaction, which cannot follow its keys to another node."""
        try:
            yield
        except (redis.WatchError, redis.ReadOnlyError):  # after a failover, the next try reconnects
            raise Conflict from None
        except REFUSALS:
            # Wait until one node has them all, or the caller's few tries would be spent at once.
            self._run(lambda server: server.exists(self._prefix + "summary", *keys))
            raise Conflict from None

    def _draft(self, chunks: Iterable[Sequence[Row]]) -> str:
        """Build a table out of sight, in small steps. It expires if this client dies."""
        key = f"{self._prefix}draft:{os.urandom(8).hex()}"
        written = 0
        for chunk in chunks:
            rows = [(field, value) for field, value in chunk if value]
            if rows:
                self._run(partial(_add_to_draft, key, rows))
                written += len(rows)
        # EXEC does not roll back, so it must not begin if the draft has expired or been evicted.
        with self._or_conflict(key):
            self._transaction.watch(key)
            if self._transaction.hlen(key) != written:
                raise Conflict
        return key

    def _fields(self, name: str, fields: Sequence[T]) -> dict[T, bytes]:
        """Read some fields of one of the model's hashes. Those that it lacks are omitted."""
        key = self._prefix + name
        values = self._run(lambda server: server.hmget(key, fields)) if fields else []
        found = zip(fields, values, strict=True)
        return {field: value for field, value in found if value is not None}

    def _scan(self, name: str) -> Iterator[dict[bytes, bytes]]:
        """Yield one of the model's hashes in chunks, with each field once."""
        cursors: dict[object, int] = {}
        seen: set[bytes] = set()  # the server may send a field more than once

        def step(server: Any) -> dict[bytes, bytes]:
            # A cursor means nothing to another node, so a table that has moved is read afresh.
            nonlocal cursors
            pool = server.connection_pool
            cursor, chunk = server.hscan(self._prefix + name, cursors.get(pool, 0), count=_CHUNK)
            cursors = {pool: cursor}
            return dict(chunk)

        while 0 not in cursors.values():
            chunk = {field: value for field, value in self._run(step).items() if field not in seen}
            seen.update(chunk)
            yield chunk

    def _entry(self, identity: str, packed: bytes) -> Entry:
        try:
            return entry_from([identity, *json.loads(packed)])
        except (ValueError, TypeError) as error:
            raise StoreError(
                f"{self.name} has a damaged ledger; restore it from a backup"
            ) from error


def _update(pipeline: Any, key: str, rows: Sequence[Row]) -> None:
    """Queue the commands that set and delete some fields of a hash."""
    if kept := {field: value for field, value in rows if value is not None}:
        pipeline.hset(key, mapping=kept)
    if deleted := [field for field, value in rows if value is None]:
        pipeline.hdel(key, *deleted)


def _add_to_draft(key: str, rows: Sequence[Row], server: Any) -> None:
    """Add rows to a draft, and put off its expiry."""
    with server.pipeline() as step:
        step.multi()
        _update(step, key, rows)
        step.expire(key, 600).execute()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turn a Redis error into a StoreError that names a cure."""
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(f"cannot use {name} ({str(error)[-200:]}); {cure_for(error)}") from None


def models_at(url: str, prefix: str) -> list[str]:
    """List the models whose names begin so. It fails if any master is out of reach."""
    location = locate(url)
    keys = set()
    with _explained(location.name):
        # Twice, as a model may move from a master that is yet to be read to one that has been.
        for _ in range(2):
            masters = servers_at(location.place).masters()
            for server in masters:
                keys.update(server.scan_iter(f"spamnb:{{{prefix}*}}:summary", count=_CHUNK))
            if len(masters) == 1:
                break
    return [key.decode().partition("{")[2].partition("}")[0] for key in keys]
