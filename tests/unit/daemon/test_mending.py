"""One rescue mends its kind, and the figures count each message where it ended."""

from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest
from letters import mail
from world import Killed

from spamnb.daemon import mending
from spamnb.journal import queries
from spamnb.mailbox import CannotMove, Flag, MoveInDoubt

SHOP = [mail("news@shop.example", number=number) for number in (500, 501)]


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


def actions(world):
    with world.journal.reading():
        return Counter(event.action for event in world.journal.events())


def twins(count):
    return [twin(SHOP[0], number) for number in range(count)]


@pytest.mark.parametrize("days", [0, 20])  # after 20, we have inferred spam, and a tag adds nothing
def test_mail_that_its_owner_tagged_as_junk_stays(world, days):
    rescued, tagged, other = twins(3)
    deliver(world, rescued, tagged, other)
    world.pass_time(days * 86400)
    world.flag(tagged, Flag.JUNK)
    world.step()
    world.model.book.set_list("allow", ["shop.example"])
    drag(world, [rescued], "INBOX")
    assert (world.where(tagged), world.where(other)) == (["Junk"], ["INBOX"])


@pytest.mark.parametrize("is_late", [False, True])
def test_a_rescue_does_not_return_mail_that_was_junked_after_it(world, is_late):
    rescued, later = twins(2)
    deliver(world, rescued)
    mend = mending.Mender.return_mail_of_rescued_senders
    with mock.patch.object(mending.Mender, mend.__name__, mock.Mock() if is_late else mend):
        drag(world, [rescued], "INBOX")
        world.model.book.set_list("block", ["shop.example"])
        deliver(world, later)
    world.model.book.unlist("block", ["shop.example"])
    world.start()
    assert world.where(later) == ["Junk"]


def test_a_restart_does_not_answer_a_rescue_again(world):
    rescued, other = twins(2)
    deliver(world, rescued, other)
    world.model.book.set_list("block", ["shop.example"])
    drag(world, [rescued], "INBOX")
    world.model.book.unlist("block", ["shop.example"])
    world.start()
    assert world.where(other) == ["Junk"]


def test_a_round_returns_only_so_many_and_a_restart_goes_on(world):
    rescued, *others = twins(mending.MOST_IN_A_ROUND + 4)
    deliver(world, rescued, *others)
    world.drag(rescued, "INBOX")
    world.pass_time(0)
    world.wall += 30
    world.tick()
    assert actions(world)["returned"] == mending.MOST_IN_A_ROUND
    world.start()
    assert [world.where(raw) for raw in others] == [["INBOX"]] * len(others)


def test_a_return_that_was_killed_after_its_move_is_in_the_history_once(world):
    rescued, other = twins(2)
    deliver(world, rescued, other)
    move = world.box.move

    def move_and_die(*arguments):
        move(*arguments)
        raise Killed

    with mock.patch.object(world.box, "move", move_and_die):
        drag(world, [rescued], "INBOX")
    assert not world.is_running
    for _ in range(2):
        world.start()
        assert world.where(other) == ["INBOX"] and actions(world)["returned"] == 1
    assert world.lesson(other) is None


def test_a_return_that_always_breaks_off_holds_up_no_other(world):
    rescued, breaking, other = twins(3)
    for raw in (rescued, breaking, other):
        deliver(world, raw)
    move = world.box.move

    def move_or_break(folder, keys, to):
        if world.box.mail[folder][keys[0]].raw == breaking:
            raise MoveInDoubt("cut")
        return move(folder, keys, to)

    with mock.patch.object(world.box, "move", move_or_break):
        with suppress(MoveInDoubt):
            drag(world, [rescued], "INBOX")
        world.pass_time(30)
    assert (world.where(breaking), world.where(other)) == (["Junk"], ["INBOX"])


def test_a_refused_return_holds_up_no_other_and_can_come_with_the_next_rescue(world):
    rescued, refused, other, next_rescued = twins(4)
    for raw in (rescued, refused, other, next_rescued):
        deliver(world, raw)
    world.flag(next_rescued, Flag.SEEN)
    answers = [CannotMove("no"), mock.DEFAULT]
    with mock.patch.object(world.box, "move", wraps=world.box.move, side_effect=answers):
        drag(world, [rescued], "INBOX")
    assert (world.where(refused), world.where(other)) == (["Junk"], ["INBOX"])
    drag(world, [next_rescued], "INBOX")
    assert world.where(refused) == ["INBOX"] and actions(world)["returned"] == 2


def test_a_junking_that_failed_is_no_rescue(world):
    with mock.patch.object(world.box, "move", side_effect=CannotMove("no")):
        deliver(world, SHOP[0])
        assert not figures(world)
        world.flag(SHOP[0], Flag.SEEN)
    world.pass_time(600)
    assert world.where(SHOP[0]) == ["INBOX"] and not figures(world)


def test_a_drag_out_and_back_overrules_our_move(world):
    deliver(world, SHOP[0])
    for folder in ("INBOX", "Junk"):
        drag(world, SHOP[:1], folder)
    assert not world.undo_move(SHOP[0]) and world.where(SHOP[0]) == ["Junk"]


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
