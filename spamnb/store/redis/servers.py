"""From a Redis URL to the server that holds a model, be it the only one or a cluster's master.

A model's keys are all in one slot. While that slot migrates, a node runs a command or a
transaction on several keys only if it has every one of them. So work is sent whole to one node,
and waits if none will take it: a key that is elsewhere is never mistaken for an empty one.
"""

import math
import os
import re
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, NoPermissionError
from redis.retry import Retry

from spamnb.errors import ConfigError
from spamnb.store.redis import cluster
from spamnb.store.redis.cluster import REFUSALS, Address, Importing, Layout

DEFAULT_TIMEOUT = 1.0
_PAUSE_SECONDS = 0.02
_UNREACHABLE = (redis.ConnectionError, redis.TimeoutError)

T = TypeVar("T")


class Endpoint(NamedTuple):
    """All of a URL but its model. Models with equal endpoints share their connections."""

    seeds: tuple[Address, ...]
    options: tuple[tuple[str, Any], ...]  # for redis-py's connections, the password among them
    timeout: float

    def __repr__(self) -> str:
        return f"Endpoint({self.seeds})"  # without the password


class Location(NamedTuple):
    """One model, and the servers that hold it."""

    place: Endpoint
    model: str
    name: str  # safe to show

    def run(self, work: Callable[[Any], T]) -> T:
        """Call `work` with a client of the model's server. It may be called again elsewhere."""
        return servers_at(self.place).run(key_slot(self.model.encode()), work)


def locate(url: str) -> Location:
    """Read a URL, and connect to nothing.

    >>> locate("redis://:secret@a:7000,b?model=x+y").name
    'redis://a:7000,b?model=x+y'
    """
    try:
        parts = urlsplit(url.removeprefix("redis+"))
        query = dict(parse_qsl(parts.query))
        model = query.pop("model", "default").replace(" ", "+")  # as in a plus address
        timeout = float(query.pop("timeout", DEFAULT_TIMEOUT))
        login, at, hosts = parts.netloc.rpartition("@")
        is_socket = parts.scheme == "unix"
        if not (
            re.fullmatch(r"[\w.@+%-]+", model)
            and 0 < timeout < math.inf
            and (is_socket or re.fullmatch(r"/?\d*", parts.path))
            and (all(hosts.split(",")) or not hosts)
            and not parts.fragment
            and all(re.fullmatch(r"db|username|password|ssl_\w+", key) for key in query)
        ):
            raise ValueError
        seeds = []
        for host in hosts.split(","):
            one = f"{parts.scheme}://{login}{at}{host}{parts.path}?{urlencode(query)}"
            options = parse_url(one)  # type: ignore[no-untyped-call]
            seeds.append((options.pop("host", "localhost"), options.pop("port", 6379)))
        hashable = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        endpoint = Endpoint(tuple(seeds), tuple(sorted(hashable.items())), timeout)
        servers_at(endpoint)  # rejects unknown options
    except (ValueError, TypeError, redis.RedisError):
        raise ConfigError(  # the cause is withheld because it may quote the password
            "the Redis URL is malformed; write redis://[USER:PASSWORD@]HOST[:PORT][/DB]"
            "[?model=NAME&timeout=SECONDS], with the password percent-encoded, "
            "and commas between the nodes of a cluster"
        ) from None
    number = f"db={query['db']}&" if "db" in query else ""
    return Location(endpoint, model, f"{parts.scheme}://{hosts}{parts.path}?{number}model={model}")


def with_model(url: str, model: str) -> str:
    """Return the URL of another model on the same servers."""
    server, _, query = url.partition("?")
    return f"{server}?{urlencode(dict(parse_qsl(query)) | {'model': model})}"


class _WrongUrl(redis.RedisError):
    """The servers are not what the URL makes them out to be."""


def cure_for(error: redis.RedisError) -> str:
    """Say what the owner can do about an error."""
    if isinstance(error, _WrongUrl):
        return "give one server, or a cluster's nodes as redis://HOST:PORT,HOST:PORT"
    if isinstance(error, ClusterDownError):
        return "wait for the failover, or find the missing master with: redis-cli --cluster check"
    if isinstance(error, REFUSALS):
        return "its slot is being moved, so let the resharding end, or run: redis-cli --cluster fix"
    if isinstance(error, NoPermissionError):
        return "allow that in the ACL of the URL's user"
    return "check that the server is up and is the primary, and the URL's password"


class Servers:
    """One pool of connections for each server. Any thread may call it.

    It needs no lock: the layout is replaced whole, and one that is out of date is soon corrected.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._known = list(endpoint.seeds)  # nodes, in the order in which to ask for the layout
        self._clients: dict[Address, Any] = {}
        self._layout: Layout | None = None  # of a cluster
        self._is_stale = True
        self._given_up: set[Address | int] = set()  # nodes and slots that outlasted the timeout
        self._client(endpoint.seeds[0]).connection_pool.make_connection()  # unconnected

    def run(self, slot: int, work: Callable[[Any], T]) -> T:
        """Call `work` with a client of the slot's server.

        The slot is followed through a resharding or a failover, for as long as the timeout.
        """
        deadline = time.monotonic() + self._endpoint.timeout
        for tries in count(1):
            owner = self._endpoint.seeds[0]
            try:
                if self._is_stale:
                    self._refresh_layout()
                if self._layout:
                    owner = self._layout.owner(slot)
                result = self._run_at(owner, work)
            except REFUSALS + _UNREACHABLE as error:
                if not (self._layout or isinstance(error, MovedError)):
                    raise  # a single server has no other to stand in for it
                self._is_stale = True
                is_down = isinstance(error, (*_UNREACHABLE, ClusterDownError))
                if is_down:
                    self._ask_last(owner)
                # One thread scores for all users, so only the first to meet a lasting fault waits.
                culprit = owner if is_down else slot
                if time.monotonic() > deadline or (tries > 1 and culprit in self._given_up):
                    self._given_up.add(culprit)
                    raise
                time.sleep(_PAUSE_SECONDS if tries > 1 else 0)
            else:
                break
        self._given_up -= {owner, slot}
        return result

    def masters(self) -> list[Any]:
        """Return a client of each server that may hold a model just now."""
        node = self._refresh_layout()
        if not self._layout:
            return [node]
        owners = {each.master for each in self._layout.ranges}
        return [self._client(a) for a in owners.union(cluster.masters_without_slots(node))]

    def _run_at(self, owner: Address, work: Callable[[Any], T]) -> T:
        """Run `work` at the slot's owner, or at the node to which that sends it by ASK."""
        try:
            return work(self._client(owner))
        except redis.ReadOnlyError:  # it was demoted, and the address may now lead to its successor
            self._client(owner).connection_pool.disconnect(inuse_connections=False)
            return work(self._client(owner))
        except MovedError:
            self._ask_first(owner)  # it knows better than the node that gave the layout
            raise
        except AskError as ask:  # for this once: the slot's other keys may not have gone yet
            owner_host, _ = owner
            target = self._client((ask.host or owner_host, ask.port))
            return work(Importing(connection_pool=target.connection_pool))

    def _refresh_layout(self) -> Any:
        """Learn the layout from the first node that answers, and return that node."""
        address, layout = self._first_answer()
        if layout and "path" in dict(self._endpoint.options):
            raise _WrongUrl("a unix socket reaches only one node of this cluster")
        if not layout and len(self._endpoint.seeds) > 1:
            raise _WrongUrl("{}:{} is not in a cluster".format(*address))
        known = [address, *(layout.nodes if layout else ()), *self._endpoint.seeds]
        self._known = list(dict.fromkeys(known))
        self._layout = layout
        self._is_stale = False
        return self._client(address)

    def _first_answer(self) -> tuple[Address, Layout | None]:
        """Ask each known node for the layout until one answers, or raise the last failure."""
        for address in self._known:
            host, _ = address
            try:
                return address, cluster.layout_seen_by(self._client(address), host)
            except (*_UNREACHABLE, ClusterDownError) as error:
                self._ask_last(address)
                failure = error
        raise failure

    def _ask_first(self, address: Address) -> None:
        """Move a node to the front of the known ones, which otherwise keep their order."""
        self._known = sorted(self._known, key=lambda each: each != address)

    def _ask_last(self, address: Address) -> None:
        """Move a node to the back of the known ones."""
        self._known = sorted(self._known, key=lambda each: each == address)

    def _client(self, address: Address) -> Any:
        """Return the one client of a server, which connects when it is used."""
        if address not in self._clients:
            options = dict(self._endpoint.options)
            if "path" not in options:
                host, port = address
                options |= {"host": host, "port": port, "socket_keepalive": True}
            pool = redis.ConnectionPool(
                max_connections=1 << 30,  # each thread needs two, and redis-py stops at 100
                socket_timeout=self._endpoint.timeout,
                socket_connect_timeout=self._endpoint.timeout,
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
                protocol=2,
                **options,
            )
            self._clients.setdefault(address, redis.Redis(connection_pool=pool))
        return self._clients[address]


def servers_at(endpoint: Endpoint) -> Servers:
    """Return this process's connections to an endpoint.

    A forked child must not use its parent's sockets, nor a lock that a parent's thread held.
    """
    return _servers_at(endpoint, os.getpid())


@lru_cache(maxsize=32)
def _servers_at(endpoint: Endpoint, _process: int) -> Servers:
    return Servers(endpoint)
