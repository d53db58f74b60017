"""The bounds on lessons that wait."""

import asyncio

import pytest

from spamnb.errors import Busy
from spamnb.server import connections, http_server
from spamnb.server.backlog import MOST_BYTES, MOST_REQUESTS, Backlog


async def admitted(backlog, users, size):
    """Offer each user's 200 lessons, none of which ends. Count those let in, and cancel them."""

    async def wait(user):
        async with backlog.turn(user, size):
            await asyncio.Event().wait()

    tasks = [[asyncio.create_task(wait(user)) for _ in range(200)] for user in range(users)]
    await asyncio.sleep(0)
    counts = [sum(not task.done() for task in own) for own in tasks]
    everyones = [task for own in tasks for task in own]
    for task in everyones:
        task.cancel()
    ends = await asyncio.gather(*everyones, return_exceptions=True)
    assert sum(isinstance(each, Busy) for each in ends) == len(ends) - sum(counts)
    return counts


@pytest.mark.parametrize(
    ("size", "counts"),
    [(1, [64, 32, 16, 8, 4, 2, 1, 1, 0]), (16 << 20, [4, 2, 1, 1, 0]), (100 << 20, [1, 0])],
)
def test_a_user_takes_half_of_what_is_left_and_gives_it_back(size, counts):
    backlog = Backlog()
    for _ in range(2):
        assert asyncio.run(admitted(backlog, len(counts), size)) == counts


def test_the_bounds_leave_room_for_verdicts():
    assert min(http_server.MAX_CONNECTIONS, connections.MAX_CONNECTIONS) > 1.5 * MOST_REQUESTS
    assert 2 * MOST_BYTES <= connections.MAX_BUFFERED_BYTES
