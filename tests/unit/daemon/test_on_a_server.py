"""Where the policy differs because the mailbox is on a server."""

import pytest
from synthetic import message
from world import World

from spamnb.mailbox import Arrival, Flag
from spamnb.mailbox.imap.backend import Imap

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.fixture
def world(trained_once, home):
    made = World(trained_once, home, Imap.traits._replace(is_costly_to_read=False))
    yield made
    made.close()


@pytest.mark.parametrize(
    ("seconds", "flag", "lesson"),
    [(3, Flag.NONE, "weak spam"), (3, Flag.SEEN, "firm spam"), (20, Flag.NONE, "firm spam")],
)
def test_unread_mail_that_goes_to_junk_at_once_may_be_the_servers_doing(
    world, seconds, flag, lesson
):
    world.put(HAM)
    world.pass_time(seconds)
    world.flag(HAM, flag)
    world.drag(HAM, "Junk", arrival=Arrival.DELIVERED)
    world.step()
    assert world.lesson(HAM) == lesson


def test_a_servers_two_late_junkings_do_not_junk_the_sender(world):
    *junked, later = (
        message("ham", n).replace(b"From: ", b"From: a@shop.example\nX: ") for n in range(500, 503)
    )
    for raw in junked:
        world.put(raw)
        world.pass_time(2)
        world.drag(raw, "Junk", arrival=Arrival.DELIVERED)
        world.pass_time(60)
    world.put(later)
    world.step()
    assert world.where(later) == ["INBOX"]


@pytest.mark.parametrize(("seconds", "where"), [(8, ["INBOX"]), (12, ["Junk"])])
def test_an_upload_is_given_time_to_prove_a_rescue(world, seconds, where):
    world.put(SPAM)
    world.pass_time(60)
    world.put(SPAM)
    world.pass_time(seconds)
    world.delete(SPAM, "Junk")
    world.pass_time(60)
    assert world.where(SPAM) == where


def test_what_kept_its_key_never_left(world):
    key = world.put(SPAM)
    delivered = world.box.mail["INBOX"][key]
    world.pass_time(1)
    world.delete(SPAM, "Junk")
    world.box.mail["INBOX"][key] = delivered
    world.pass_time(60)
    assert (world.where(SPAM), world.lesson(SPAM)) == (["INBOX"], None)
