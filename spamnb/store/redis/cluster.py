"""What a Redis Cluster says about itself, and how to talk to a node that is importing a slot.

redis-py's RedisCluster does not fit. Its transactions take ASK for a slot that has moved, it
carries a scan's cursor to another node, and it retries by count and not by the clock.
"""

from bisect import bisect_right
from typing import Any, NamedTuple

import redis
from redis.client import Pipeline
from redis.exceptions import AskError, ClusterDownError, TryAgainError

Address = tuple[str, int]

# With any of these, the node ran nothing. MOVED is a kind of AskError.
REFUSALS = (AskError, TryAgainError, ClusterDownError)


class SlotRange(NamedTuple):
    """Consecutive slots that have one master. It includes `last`."""

    first: int
    last: int
    master: Address


class Layout(NamedTuple):
    """Which master owns each slot, as one node saw it."""

    ranges: list[SlotRange]  # sorted
    nodes: list[Address]  # replicas too

    def owner(self, slot: int) -> Address:
        """Return the master of a slot, or raise ClusterDownError."""
        after = bisect_right(self.ranges, slot, key=lambda each: each.first)
        if not after or slot > self.ranges[after - 1].last:
            raise ClusterDownError(f"no node serves slot {slot}")
        return self.ranges[after - 1].master


def layout_seen_by(node: Any, host: str) -> Layout | None:
    """Ask a node for its cluster's layout, or return None for a single server.

    `host` is the one by which the node was reached.
    """
    try:
        reply = node.execute_command("CLUSTER", "SLOTS")
    except redis.ResponseError:
        if _says_it_is_a_cluster(node):
            raise
        return None
    ranges = []
    nodes = []
    for first, last, *servers in reply:
        addresses = [(name.decode() if name else host, port) for name, port, *_ in servers]
        ranges.append(SlotRange(first, last, addresses[0]))
        nodes += addresses
    if not ranges:
        raise ClusterDownError("the node knows of no slots")
    return Layout(sorted(ranges), nodes)


def masters_without_slots(node: Any) -> list[Address]:
    """Return the masters that own no slot.

    A layout leaves them out, yet one that is importing its first slot holds keys.
    """
    found = []
    for line in node.execute_command("CLUSTER", "NODES").decode().splitlines():
        _, address, flags, *rest = line.split()
        owns_slots = any(not slots.startswith("[") for slots in rest[5:])
        if flags.removeprefix("myself,") in ("master", "master,nofailover") and not owns_slots:
            host, _, port = address.partition("@")[0].rpartition(":")
            found.append((host, int(port)))
    return found


def _says_it_is_a_cluster(node: Any) -> bool:
    """Ask a node whether it is in a cluster by HELLO, which no ACL can forbid."""
    try:
        return b"cluster" in node.execute_command("HELLO", 2)
    except redis.ResponseError:  # older than Redis 6
        return False


class Importing(redis.Redis):
    """The node that ASK named. It serves the slot only to a command that comes after ASKING."""

    def execute_command(self, *words: Any, **options: Any) -> Any:
        with super().pipeline(transaction=False) as both:
            both.execute_command("ASKING")  # type: ignore[no-untyped-call]
            both.execute_command(*words, **options)  # type: ignore[no-untyped-call]
            _, reply = both.execute()
            return reply

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Pipeline:
        return _AskingPipeline(self.connection_pool, self.response_callbacks, True, None)


class _AskingPipeline(Pipeline):
    """A transaction that sends ASKING before each immediate command, and before MULTI."""

    def immediate_execute_command(self, *words: Any, **options: Any) -> Any:
        self._ask()
        return super().immediate_execute_command(*words, **options)  # type: ignore[no-untyped-call]

    def multi(self) -> None:
        self._ask()  # it lasts until EXEC
        super().multi()

    def _ask(self) -> None:
        super().immediate_execute_command("ASKING")  # type: ignore[no-untyped-call]
