"""Stories about a message with more than one copy, on a clock that the test controls."""

import pytest

from spamnb.daemon.policy import IDLE, MOVING, RIPENING, Copy, Moment, Record, observe

FILED = Record("x", frozenset({"junk"}), RIPENING, verdict="spam", target="junk", mtimes=(1.5,))
JUNKED = Copy(".Junk", "new/a", "junk", 1, 1.5, None)


def copy(path, place="inbox", mtime=9.5):
    return Copy("", path, place, 2, mtime, None)


def play(record, *steps):
    """Return the last record and the labels taught."""
    taught = []
    for now, copies in steps:
        record, teaching = observe(record, copies, Moment(now))
        taught += [teaching.label] if teaching else []
    return record, taught


@pytest.mark.parametrize("second", [copy("new/b", "keep"), copy("new/b,U=3")])
def test_emptying_junk_does_not_vouch_for_a_duplicate_elsewhere(second):
    record, taught = play(FILED, (10, [JUNKED, second]), (500, [JUNKED, second]))
    assert record.state == RIPENING
    assert taught == play(record, (900, [second]))[1] == []


def test_spam_that_the_user_junked_and_deleted_is_junked_when_it_comes_again():
    dragged = FILED._replace(state=IDLE, pinned=True, taught="spam")
    record, taught = play(dragged, (10, []), (100, [copy("new/b")]))
    assert (record.state, taught) == (MOVING, [])


def test_rescuing_the_second_of_two_copies_is_not_undone():
    twin = JUNKED._replace(path="new/b", mtime=9.5)
    both = [JUNKED, copy("new/c")]
    assert play(FILED, (10, [JUNKED, twin]), (20, both), (30, both), (500, both))[0].state != MOVING


def test_a_client_that_appends_and_deletes_slowly_still_teaches_ham():
    appended = copy("cur/b:2,")
    record, taught = play(
        FILED, (10, [JUNKED, appended]), (40, [JUNKED, appended]), (41, [appended])
    )
    assert record.pinned and taught == ["ham"]
