"""`watch`, `train` and `filter` get past a deeply nested message."""

from helpers import run, unstamped
from nests import DEEP
from synthetic import message


def test_watch_sorts_past_a_deep_message(db, box):
    box.put(DEEP)
    box.put(spam := message("spam", 500))
    run("watch", box.root, "--once")
    assert box.where(spam) == [".Junk"] and box.where(DEEP)


def test_train_learns_a_deep_message(db):
    assert run("train", "--spam", stdin=DEEP).out.startswith("1 new")
    assert "attached" in run("train", "--spam", "--attached", stdin=DEEP, status=1).err


def test_filter_judges_a_deep_message(db):
    result = run("filter", stdin=DEEP)
    assert result.stdout.startswith(b"X-Spamnb: ") and unstamped(result.stdout) == DEEP
