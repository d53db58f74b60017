"""How much old mail a first look at a server may download."""

from spamnb.journal.downloads import Allowance
from spamnb.mailbox import Envelope


def test_old_mail_is_downloaded_only_up_to_a_number_of_bytes():
    allowance, old = Allowance(started=1000, messages=99, size=250), Envelope(b"", 100, 999, None)
    assert [allowance.admits(old) for _ in range(3)] == [True, True, False]
    assert allowance.admits(old._replace(received=1000))
