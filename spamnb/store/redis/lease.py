"""A lock on a Redis model, which lapses if its holder dies.

It only saves writers from wasted work; WATCH on the summary is what keeps them correct.
redis-py's Lock is tied to one server, and to the scripts that it has loaded there.
"""

import os
import time
from contextlib import suppress

import redis

from spamnb.store.redis.servers import Location

_LEASE_MILLISECONDS = 5000
_RENEW_SECONDS = 1
_PAUSE_SECONDS = 0.005

# Take, renew or, for no time at all, release. It may safely be sent twice.
_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then return redis.call('DEL', KEYS[1]) end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""


class Lease:
    """One writer's hold on a key. It must be renewed while the work goes on."""

    def __init__(self, location: Location, key: str) -> None:
        self._location = location
        self._key = key
        self._token = b""
        self._renewed = 0.0

    def acquire(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for the lock, and say whether we have it."""
        self._token = os.urandom(16)
        deadline = time.monotonic() + timeout
        while not self._hold(_LEASE_MILLISECONDS):
            if time.monotonic() + _PAUSE_SECONDS > deadline:
                return False
            time.sleep(_PAUSE_SECONDS)
        return True

    def renew_if_due(self) -> None:
        if time.monotonic() > self._renewed + _RENEW_SECONDS:
            self._hold(_LEASE_MILLISECONDS)

    def release(self) -> None:
        """Give the lock up. If that fails, it soon lapses anyway."""
        with suppress(redis.RedisError):
            self._hold(0)

    def _hold(self, milliseconds: int) -> bool:
        """Hold the lock for so long, or with 0 release it. Return False if another has it."""
        self._renewed = time.monotonic()
        words = (_HOLD, 1, self._key, self._token, milliseconds)
        return bool(self._location.run(lambda server: server.eval(*words)))
