"""A conversion of a stored model that is killed, or runs out of room."""

import os
import random
import resource
import signal
from contextlib import contextmanager
from itertools import count

import pytest
from redis import Redis
from releases import at_each_step_of_the_store, convert, restore, state

from spamnb.errors import StoreError


def test_a_killed_conversion_leaves_a_whole_model(location):
    restore(1, location)
    before, steps = state(location), count()
    with at_each_step_of_the_store(steps.__next__):
        convert(location)
    after, total, outcomes = state(location), next(steps), []
    # The commit lies among the last few steps.
    for fatal in [*random.Random(0).sample(range(total), 10), *range(total - 60, total - 5, 6)]:
        restore(1, location)
        if not (child := os.fork()):
            left = count(fatal, -1)
            with at_each_step_of_the_store(lambda left=left: next(left) or os._exit(9)):
                convert(location)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        if "://" in location:  # rather than wait for it to lapse
            Redis.from_url(location).delete("spamnb:{default}:lock")
        outcomes.append(state(location))
    assert all(each in (before, after) for each in outcomes)
    assert before in outcomes and after in outcomes


@contextmanager
def room_for(size, location):
    if "://" in location:
        with Redis.from_url(location) as server:
            server.config_set("maxmemory", server.info()["used_memory"] + size)
            yield
            server.config_set("maxmemory", 0)
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_conversion_without_room_leaves_the_old_model(location):
    restore(1, location)
    before = state(location)
    with room_for(40_000, location), pytest.raises(StoreError, match=r"space|memory"):
        convert(location)
    assert state(location) == before
    convert(location)
    assert state(location)[0] == 3
