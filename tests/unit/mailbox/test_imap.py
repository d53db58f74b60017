"""The quirks of providers' folders."""

from spamnb.mailbox import Folder
from spamnb.mailbox.imap import tree


def test_exchanges_calendar_is_no_mail_and_yahoos_bulk_is_junk():
    found = {name: Folder(name, name, (name,)) for name in ("Calendar", "Contacts", "Bulk")}
    assert [f.use for f in tree._without_quirks(found, "imap.mail.yahoo.com")] == ["\\junk"]
