"""The lessons that are not stored yet: in order for each user, and within bounds.

Each holds its client's connection, its message and, over HTTP, a thread. The bounds are well under
the server's own for those, so verdicts always find room.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from spamnb.errors import Busy

MOST_REQUESTS = 128
MOST_BYTES = 128 << 20


class _Waiting:
    """Some requests, by their number and size."""

    def __init__(self) -> None:
        self.requests = 0
        self.size = 0

    def add(self, size: int) -> None:
        self.requests += 1
        self.size += size

    def remove(self, size: int) -> None:
        self.requests -= 1
        self.size -= size


class Backlog:
    """No user may come to hold more than is free, so a busy model leaves room for the others."""

    def __init__(self) -> None:
        self._all = _Waiting()
        self._by_user: dict[str | None, _Waiting] = {}
        self._locks: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def turn(self, user: str | None, size: int) -> AsyncIterator[None]:
        """Wait until the user's earlier requests are over. Raise Busy at once if it has no room."""
        own = self._by_user.get(user, _Waiting())
        has_place = own.requests + 1 <= MOST_REQUESTS - self._all.requests
        has_bytes = own.size + size <= MOST_BYTES - self._all.size
        if not (has_place and has_bytes):
            raise Busy(
                "too many lessons are waiting, as the model or the server is busy; try again"
            )
        self._by_user[user] = own
        own.add(size)
        self._all.add(size)
        try:
            async with self._locks[user]:  # first come, first served
                yield
        finally:
            own.remove(size)
            self._all.remove(size)
            if not own.requests:
                del self._by_user[user], self._locks[user]
