"""`mark_junk_read` and `flag_unsure`."""

import pytest
from synthetic import message
from world import World

from spamnb.config import Scoring
from spamnb.mailbox import Flag, MailboxError
from spamnb.reading.message import identity_of
from spamnb.review.moving import redo_our_reading

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.fixture
def world(trained_once, home):
    made = World(trained_once, home, mark_junk_read=True, flag_unsure=True)
    yield made
    made.close()


def flags(world, raw):
    return [(name, mail.flags & ~Flag.RECENT) for name, _, mail in world.find(raw)]


def unread(world, raw):
    [(name, key, _)] = world.find(raw)
    world.box.set_flag(name, [key], Flag.SEEN, is_set=False)


def test_both_are_off_unless_chosen(world):
    world.configure(mark_junk_read=False, flag_unsure=False)
    world.put(SPAM)
    world.step()
    assert flags(world, SPAM) == [("Junk", Flag.NONE)]


def test_only_what_we_junk_is_marked_and_only_once(world):
    world.put(SPAM)
    world.put(HAM)
    world.put(filed := message("spam", 501), "Junk")
    world.step()
    assert flags(world, SPAM) == [("Junk", Flag.SEEN)]
    assert flags(world, HAM) + flags(world, filed) == [("INBOX", Flag.NONE), ("Junk", Flag.NONE)]
    unread(world, SPAM)
    world.pass_time(60)
    assert flags(world, SPAM) == [("Junk", Flag.NONE)]


@pytest.mark.parametrize("calls", range(0, 40, 2))
def test_a_kill_leaves_the_marking_owed(world, calls):
    world.put(SPAM)
    world.fuse = calls
    world.step()
    world.fuse = None
    world.start()
    world.step()
    assert flags(world, SPAM) == [("Junk", Flag.SEEN)]
    world.undo_move(SPAM)
    assert flags(world, SPAM) == [("INBOX", Flag.NONE)]


def test_a_lost_connection_leaves_the_marking_owed(world, monkeypatch):
    def fail(*_):
        raise MailboxError("out of reach")

    world.put(SPAM)
    with monkeypatch.context() as patched, pytest.raises(MailboxError):
        patched.setattr(world.box, "set_flag", fail)
        world.step()
    world.step()
    assert flags(world, SPAM) == [("Junk", Flag.SEEN)]


def test_our_reading_teaches_nothing_after_a_restore_but_the_owners_does(world):
    spam = [message("spam", 500 + n) for n in range(30)]
    for raw in spam:
        world.put(raw)
    world.step()
    for raw in spam:
        world.drag(raw, "INBOX")
    world.pass_time(8 * 86400)
    world.drag(spam[1], "Trash")
    world.drag(spam[2], "Trash")
    world.pass_time(60)
    assert set(map(world.lesson, spam)) == {None}
    unread(world, spam[0])
    world.step()
    world.flag(spam[0], Flag.SEEN)
    world.step()
    assert world.lesson(spam[0]) == "weak ham"


def test_unsure_mail_gets_the_keyword_and_stays_unread(trained_once, home):
    world = World(trained_once, home, flag_unsure=True)
    world.model.scoring = Scoring(ham_cutoff=1e-12, spam_cutoff=1 - 1e-12)
    try:
        world.put(HAM)
        world.step()
        assert flags(world, HAM) == [("INBOX", Flag.UNSURE)]
    finally:
        world.close()


def test_a_look_just_before_undo_marks_mail_again_does_not_make_that_the_owners_reading(
    world, monkeypatch
):
    world.put(SPAM)
    world.step()
    unread(world, SPAM)  # as it is when `undo` has just put it back
    world.step()
    set_flag = world.box.set_flag

    def look_and_set_flag(*arguments):
        world.flag(SPAM, Flag.NOT_JUNK)  # any change has the daemon decide on it again
        world.step()
        set_flag(*arguments)

    monkeypatch.setattr(world.box, "set_flag", look_and_set_flag)
    redo_our_reading(world.box, world.journal, identity_of(SPAM))
    world.step()
    with world.journal.reading():
        [record] = world.journal.records([identity_of(SPAM)]).values()
    [(folder, now)] = flags(world, SPAM)
    assert folder == "Junk" and Flag.SEEN in now and record.is_marked_read
