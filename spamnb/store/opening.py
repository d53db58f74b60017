"""From a model's path or URL to its store."""

import os
from importlib.util import find_spec

from spamnb.errors import ConfigError
from spamnb.store import Store, is_url
from spamnb.store.sqlite import SqliteStore

_REDIS_SCHEMES = ("redis://", "rediss://", "unix://", "redis+unix://")


def open_store(db: str, *, timeout: float, small_cache: bool = False) -> Store:
    """Return the store at a path or URL, untouched until used. Writers wait `timeout` seconds."""
    if not is_url(db):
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
    if not url.startswith(_REDIS_SCHEMES):
        raise ConfigError("the model's URL must begin with redis://, rediss:// or unix://")
    if not find_spec("redis"):
        raise ConfigError("Redis needs redis-py; install spamnb with its [redis] extra")
