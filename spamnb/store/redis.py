"""The shared store: one model in a few Redis keys, under one hash tag."""

import json
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from spamnb.errors import Busy, ConfigError, StoreError
from spamnb.slicing import sliced
from spamnb.store import Change, Conflict, Entry, Snapshot
from spamnb.text.bag import Keys

DEFAULT_TIMEOUT = 1.0
# The lock only saves writers from wasted work; WATCH on the summary is what keeps them correct.
_LEASE_SECONDS = 5
_CHUNK = 5000

# One atomic round trip. Joining the cells here spares the client a reply for each token.
_SNAPSHOT = """
local tokens, found = ARGV[1], {}
for first = 1, #tokens, 8000 do
  local fields = {}
  for at = first, math.min(first + 7999, #tokens), 8 do
    fields[#fields + 1] = string.sub(tokens, at, at + 7)
  end
  for _, cells in ipairs(redis.call('HMGET', KEYS[3], unpack(fields))) do
    if cells then found[#found + 1] = cells end
  end
end
local rows = {}
for _, key in ipairs(cjson.decode(ARGV[3])) do
  local row = redis.call('HGET', KEYS[4], key)
  if row then rows[#rows + 1] = {key, row} end
end
return {redis.call('GET', KEYS[1]) or '', ARGV[2] == '1' and redis.call('GET', KEYS[2]) or '',
        table.concat(found), rows}
"""


class RedisStore:
    batch_size = 250

    def __init__(self, url: str, patience: float) -> None:
        try:
            parts = urlsplit(url.removeprefix("redis+"))
            options = dict(parse_qsl(parts.query))
            model = options.pop("model", "default")
            timeout = float(options.pop("timeout", DEFAULT_TIMEOUT))
            is_socket = parts.scheme == "unix"
            if not (
                re.fullmatch(r"[\w.@+%-]+", model)
                and 0 < timeout < math.inf
                and (is_socket or re.fullmatch(r"/?\d*", parts.path))
                and not parts.fragment
                and all(re.fullmatch(r"db|username|password|ssl_\w+", key) for key in options)
            ):
                raise ValueError
            self._redis: Any = redis.Redis.from_url(
                f"{parts.scheme}://{parts.netloc}{parts.path}?{urlencode(options)}",
                socket_timeout=timeout,
                socket_connect_timeout=timeout,
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
                protocol=2,
            )
            self._redis.connection_pool.make_connection()  # rejects unknown options, unconnected
        except (ValueError, TypeError, redis.RedisError):
            raise ConfigError(  # the cause is withheld because it may quote the password
                "the Redis URL is malformed; write redis://[USER:PASSWORD@]HOST[:PORT][/DB]"
                "[?model=NAME&timeout=SECONDS], with the password percent-encoded"
            ) from None
        number = f"db={options['db']}&" if "db" in options else ""
        self.name = (
            f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}?{number}model={model}"
        )
        self._prefix, self._patience = f"spamnb:{{{model}}}:", patience
        self._lock = self._redis.lock(self._prefix + "lock", _LEASE_SECONDS, sleep=0.005)
        self._transaction: Any = None
        self._renewed = 0.0

    def snapshot(
        self, keys: Keys, *, histogram: bool = False, book: Sequence[str] = ()
    ) -> Snapshot:
        names = [self._prefix + name for name in ("summary", "histogram", "counts", "book")]
        with self._talking():
            summary, counted, cells, rows = self._redis.eval(
                _SNAPSHOT, 4, *names, keys.astype("<i8").tobytes(), int(histogram), json.dumps(book)
            )
        found = {key.decode(): row.decode(errors="replace") for key, row in rows}
        return Snapshot(summary or None, counted or None, cells, found)

    def entries(self, identities: Sequence[str]) -> dict[str, Entry]:
        found = self._fields("ledger", identities)
        return {identity: self._entry(identity, packed) for identity, packed in found.items()}

    def bags(self, identities: Sequence[str]) -> dict[str, bytes]:
        return self._fields("bags", identities)

    def all_entries(self, *, only_doubted: bool = False) -> Iterator[Entry]:
        found = {field: packed for chunk in self._scan("ledger") for field, packed in chunk.items()}
        entries = (self._entry(field.decode(), packed) for field, packed in found.items())
        return (entry for entry in entries if entry.doubted or not only_doubted)

    def all_cells(self) -> Iterator[bytes]:
        return (b"".join(chunk.values()) for chunk in self._scan("counts"))

    def book_rows(self, keys: Sequence[str]) -> dict[str, str]:
        found = (self._fields("book", chunk) for chunk in sliced(keys, _CHUNK))
        return {key: row.decode(errors="replace") for each in found for key, row in each.items()}

    def all_book_rows(self, prefix: str = "", holding: str = "") -> Iterator[tuple[str, str]]:
        found = {key: row for chunk in self._scan("book") for key, row in chunk.items()}
        rows = ((key.decode(), row.decode(errors="replace")) for key, row in sorted(found.items()))
        return (
            r for r in rows if r[0].startswith(prefix) and holding.lower() in "".join(r).lower()
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._talking():
            if not self._lock.acquire(blocking_timeout=self._patience):
                raise Busy(f"{self.name} is busy with another writer; try again soon")
            try:
                with self._redis.pipeline() as self._transaction:
                    self._transaction.watch(self._prefix + "summary")
                    self._renewed = time.monotonic()
                    yield
            finally:
                self._transaction = None
                with suppress(redis.RedisError):
                    self._lock.release()

    def commit(self, change: Change) -> None:
        transaction, counts, bags = self._transaction, self._prefix + "counts", iter(change.bags)
        cells, drafts = map(_with_fields, change.cells), {}
        # Whatever is drafted is used up here, and so is not sent again below.
        if change.replaces_cells:
            drafts[counts] = self._draft(cells)
        if change.replaces_bags:
            drafts[self._prefix + "bags"] = self._draft(iter(lambda: list(islice(bags, 500)), []))
        transaction.multi()
        for key, draft in drafts.items():
            transaction.unlink(key)  # frees the old table in the background
            if draft:
                transaction.rename(draft, key).persist(key)
        for chunk in cells:
            self._update(transaction, counts, chunk)
        entries = [(entry.identity, json.dumps(entry[1:])) for entry in change.entries]
        dropped = [(identity, None) for identity in change.dropped]
        self._update(transaction, self._prefix + "ledger", [*entries, *dropped])
        self._update(transaction, self._prefix + "bags", list(bags))
        self._update(transaction, self._prefix + "book", change.book)
        transaction.set(self._prefix + "histogram", change.histogram)
        transaction.set(self._prefix + "summary", change.summary)
        try:
            transaction.execute()
        except redis.WatchError:
            raise Conflict from None

    def faults(self) -> list[str]:
        return []

    def risks(self) -> list[str]:
        with self._talking():
            try:
                info = self._redis.info()
                persists = info["aof_enabled"] or self._redis.config_get("save").get("save")
            except redis.ResponseError:
                return [
                    "the server hides its settings; make sure that it persists and never evicts"
                ]
        risks = []
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            risks.append(
                f"the server may evict the model ({policy}); set maxmemory-policy noeviction"
            )
        if not persists:
            risks.append(
                "the server does not persist, so a restart loses the model; set appendonly yes"
            )
        return risks

    def close(self) -> None:
        self._redis.close()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            if self._transaction is not None and time.monotonic() > self._renewed + 1:
                self._renewed = time.monotonic()
                with suppress(redis.exceptions.LockError):
                    self._lock.reacquire()
            yield
        except redis.RedisError as error:
            cure = "check that the server is up and is the primary, and the URL's password"
            raise StoreError(f"cannot use {self.name} ({str(error)[-200:]}); {cure}") from None

    def _draft(self, chunks: Iterable[Sequence[tuple[Any, bytes | None]]]) -> str | None:
        """Build a table out of sight, in small steps. It expires if this client dies."""
        key, written = f"{self._prefix}draft:{os.urandom(8).hex()}", 0
        for chunk in chunks:
            if rows := [row for row in chunk if row[1]]:
                with self._talking(), self._redis.pipeline() as step:
                    self._update(step, key, rows)
                    step.expire(key, 600).execute()
                written += len(rows)
        if self._redis.hlen(key) != written:  # a failover lost part of it
            raise Conflict
        return key if written else None

    @staticmethod
    def _update(pipeline: Any, key: str, rows: Sequence[tuple[Any, Any]]) -> None:
        if kept := {field: value for field, value in rows if value is not None}:
            pipeline.hset(key, mapping=kept)
        if deleted := [field for field, value in rows if value is None]:
            pipeline.hdel(key, *deleted)

    def _fields(self, name: str, fields: Sequence[str]) -> dict[str, bytes]:
        with self._talking():
            values = self._redis.hmget(self._prefix + name, fields) if fields else []
        return {f: value for f, value in zip(fields, values, strict=True) if value is not None}

    def _scan(self, name: str) -> Iterator[dict[bytes, bytes]]:
        cursor = None
        while cursor != 0:
            with self._talking():
                cursor, chunk = self._redis.hscan(self._prefix + name, cursor or 0, count=_CHUNK)
            yield chunk

    def _entry(self, identity: str, packed: bytes) -> Entry:
        try:
            return Entry.stored([identity, *json.loads(packed)])
        except (ValueError, TypeError) as error:
            raise StoreError(
                f"{self.name} has a damaged ledger; restore it from a backup"
            ) from error


def _with_fields(chunk: list[tuple[int, bytes]]) -> list[tuple[bytes, bytes | None]]:
    return [(key.to_bytes(8, "little", signed=True), cells or None) for key, cells in chunk]


def models_at(url: str, prefix: str) -> list[str]:
    store = RedisStore(url, patience=0)
    with store._talking():
        keys = set(store._redis.scan_iter(f"spamnb:{{{prefix}*}}:summary", count=_CHUNK))
    return [key.decode().partition("{")[2].partition("}")[0] for key in keys]
