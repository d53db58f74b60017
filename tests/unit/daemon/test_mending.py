"""One rescue mends its kind, and the figures count each message where it ended."""

from collections import Counter
from contextlib import closing
from unittest import mock

import pytest
from letters import mail
from world import Killed, World

from spamnb.journal import queries
from spamnb.mailbox import Flag

SHOP = [mail("news@shop.example", number=number) for number in (500, 501)]


@pytest.fixture
def world(trained_once, tmp_path):
    with closing(World(trained_once, tmp_path)) as made:
        yield made


def deliver(world, *raws):
    for raw in raws:
        world.put(raw)
    world.step()


def drag(world, raws, to):
    for raw in raws:
        world.drag(raw, to)
    world.pass_time(30)


def figures(world):
    with world.journal.reading():
        return Counter(queries.outcomes(world.journal, 0, 1e12, []))


def twin(raw, number):
    return raw.replace(b"Message-ID: <", b"Message-ID: <%d" % number)


def test_a_rescue_returns_only_the_unread_mail_of_that_sender_that_we_junked(world):
    rescued, unread, read, filed = (twin(SHOP[0], number) for number in range(4))
    other = twin(SHOP[0], 9).replace(b"shop.example", b"other.example")
    deliver(world, rescued, unread, read, other)
    world.put(filed, "Junk")
    world.flag(read, Flag.SEEN)
    world.step()
    assert {place for raw in (rescued, unread, read, other) for place in world.where(raw)} == {
        "Junk"
    }
    drag(world, [rescued], "INBOX")
    assert world.where(unread) == ["INBOX"] and world.lesson(unread) is None
    assert [world.where(raw) for raw in (read, filed, other)] == [["Junk"]] * 3
    assert figures(world) == {"rescued": 2, "caught": 2}
    drag(world, [unread], "Junk")
    world.start()
    assert world.where(unread) == ["Junk"] and world.lesson(unread) == "firm spam"


def test_mail_of_that_sender_that_still_scores_as_spam_stays(world):
    deliver(world, *SHOP[:2])
    world.model.book.set_list("block", ["shop.example"])
    drag(world, SHOP[:1], "INBOX")
    assert world.where(SHOP[1]) == ["Junk"]


def test_a_rescue_while_the_daemon_was_stopped_mends_too(world):
    rescued, other = twin(SHOP[0], 1), twin(SHOP[0], 2)
    deliver(world, rescued, other)
    world.stop()
    world.drag(rescued, "INBOX")
    world.start()
    assert world.where(other) == ["INBOX"]


def test_a_return_that_was_killed_before_its_move_is_made_at_the_next_start(world):
    rescued, other = twin(SHOP[0], 1), twin(SHOP[0], 2)
    deliver(world, rescued, other)
    with mock.patch.object(world.box, "move", side_effect=Killed):
        drag(world, [rescued], "INBOX")
    assert not world.is_running and world.where(other) == ["Junk"]
    world.start()
    assert world.where(other) == ["INBOX"]


@pytest.mark.parametrize(
    ("drags", "outcome"),
    [
        (["Junk", "INBOX"], "good"),
        (["Junk", "INBOX", "Junk"], "missed"),
        (["Junk", "Trash"], "missed"),
    ],
)
def test_a_message_is_counted_once_by_where_it_ended(world, drags, outcome):
    raw = mail("ann@friend.example", "ham")
    deliver(world, raw)
    for folder in drags:
        drag(world, [raw], folder)
    assert figures(world) == {outcome: 1}


def test_a_crowd_that_is_rescued_at_once_is_counted(world):
    crowd = [mail(f"x@{number}.example", number=number) for number in range(600, 625)]
    deliver(world, *crowd)
    drag(world, crowd[:21], "INBOX")
    drag(world, crowd[21:22], "Trash")
    assert figures(world) == {"rescued": 21, "caught": 4}
