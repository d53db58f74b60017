"""Mail that is read and deleted teaches ham, but only by its sender's past."""

import pytest
from letters import mail

from spamnb.mailbox import Flag

FIRST, SECOND = (mail("Shop <news@shop.example>", "ham", number) for number in (500, 501))


def trash(world, raw):
    world.drag(raw, "Trash")


def flag(world, raw):
    world.flag(raw, Flag.DELETED)


def erase(world, raw):
    world.delete(raw)


def live_through(world, mails, delete=trash, is_read=True):
    for raw in mails:
        world.put(raw)
        world.pass_time(60)
        if is_read:
            world.flag(raw, Flag.SEEN)
            world.pass_time(60)
        delete(world, raw)
        world.pass_time(60)
    return [world.lesson(raw) for raw in mails]


@pytest.mark.parametrize("delete", [trash, flag, erase])
def test_it_is_learned_once_its_sender_returns(world, delete):
    assert live_through(world, [FIRST], delete) == [None]
    assert live_through(world, [SECOND], delete) == ["weak ham"]
    assert world.lesson(FIRST) == "weak ham"


def test_its_words_have_no_say_and_no_refit_doubts_it(world):
    spammy = [mail("news@shop.example", "spam", number) for number in (500, 501)]
    for raw in spammy:
        world.put(raw, "Trash", Flag.SEEN)
    world.pass_time(60)
    world.model.refit()
    assert [world.lesson(raw) for raw in spammy] == ["weak ham"] * 2
    assert not world.model.doubted()


def test_unread_mail_and_senders_who_come_once_teach_nothing(world):
    assert live_through(world, [FIRST, SECOND], is_read=False) == [None, None]
    strangers = [mail(f"a@shop{number}.example", "ham", number) for number in (502, 503)]
    assert live_through(world, strangers) == [None, None]


def test_a_sender_of_spam_teaches_nothing(world):
    world.put(junked := mail("other@shop.example", "ham", 502))
    world.pass_time(60)
    world.drag(junked, "Junk")
    world.pass_time(60)
    for raw in (FIRST, SECOND):
        world.put(raw, "Trash", Flag.SEEN)
    world.pass_time(60)
    assert [world.lesson(raw) for raw in (junked, FIRST, SECOND)] == ["firm spam", None, None]


def test_deleting_from_junk_teaches_nothing(world):
    spam = [mail("news@shop.example", "spam", number) for number in (500, 501)]
    assert live_through(world, spam) == [None, None]


def test_no_infer_switches_it_off(world):
    world.configure(infer=False)
    assert live_through(world, [FIRST, SECOND]) == [None, None]


def test_an_imitation_does_not_become_familiar_by_being_read(world):
    live_through(world, [FIRST, SECOND])
    imitations = [mail("Shop <news@shop-secure.example>", "ham", n) for n in (502, 503)]
    assert live_through(world, imitations) == [None, None]


def test_newsletters_that_pile_up_unread_are_learned_but_other_unread_mail_is_not(world):
    newsletters = [
        b"From: Shop <news@shop.example>\nContent-Type: text/html\n\n"
        b'<a href="https://shop.example/">Issue %d</a>' % number
        for number in range(2)
    ]
    plain = [mail("a@else.example", "ham", number) for number in (502, 503)]
    for raw in newsletters + plain:
        world.put(raw)
    world.pass_time(6 * 86400)
    assert not any(map(world.lesson, newsletters))
    world.pass_time(2 * 86400)
    assert [world.lesson(raw) for raw in newsletters + plain] == ["weak ham"] * 2 + [None] * 2


def test_nor_when_it_is_found_in_trash_beside_the_real_mail(world):
    real = [mail("Shop <news@shop.example>", "ham", number) for number in range(500, 506)]
    imitations = [mail("Shop <news@shop-secure.example>", "ham", n) for n in (506, 507)]
    for raw in imitations + real:
        world.put(raw, "Trash", Flag.SEEN)
    world.pass_time(60)
    assert list(map(world.lesson, real + imitations)) == ["weak ham"] * 6 + [None] * 2


def test_a_verdict_that_was_left_standing_is_no_part_of_its_senders_past(world):
    world.put(junked := mail("news@shop.example", "spam"))
    world.pass_time(8 * 86400)
    assert world.lesson(junked) == "weak spam"
    assert world.model.judge_one(FIRST).past == (0, 0)
