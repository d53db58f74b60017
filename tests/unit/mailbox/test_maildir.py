"""What only the Maildir back end must take care of."""

from synthetic import message

from spamnb.mailbox.maildir.backend import Maildir

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_a_move_overwrites_nothing(box):
    box.put(HAM, ".Junk", name="same,S=5")
    box.put(SPAM, name="same,S=5")
    moved = Maildir(str(box.root)).move("", [b"same,S=5"], ".Junk")
    assert moved[b"same,S=5"].endswith(b",S=5") and box.where(SPAM) == box.where(HAM) == [".Junk"]
