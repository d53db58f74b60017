"""Read an IMAP folder that is given as a PATH. Nothing in it is changed."""

from collections.abc import Iterator
from contextlib import closing

from spamnb import imapurl
from spamnb.config import Config
from spamnb.errors import InputError
from spamnb.mailbox import Flag, Folder, Mailbox, roles
from spamnb.mailbox.accounts import account_named, open_mailbox
from spamnb.mailbox.imap import keys, secret
from spamnb.slicing import sliced
from spamnb.sources import Item, LeftOut


def messages(path: str, config: Config, *, only_live: bool) -> Iterator[Item]:
    """Yield the messages at an IMAP URL. Each is named by a URL that is itself a PATH."""
    url = imapurl.parse(path)
    account = account_named(url.account, config)
    secret.ask_if_needed(account)
    with closing(open_mailbox(account)) as mailbox:
        folder = _named(mailbox, url.folder or "INBOX")
        changes = mailbox.changes(folder.id, None)
        wanted = [key for key in changes.present if url.uid in (None, keys.uid_of(key))]
        if not changes.is_whole or (url.uid and not wanted):
            raise InputError(f"{path} is not there, or may not be read; check the URL")
        for batch in sliced(wanted, keys.UIDS_A_COMMAND):
            for key, mail in mailbox.fetch(folder.id, batch):
                source = url.of_message(folder.name, keys.uid_of(key))
                if only_live and Flag.DELETED in changes.present[key] and not url.uid:
                    yield Item(source, LeftOut("flagged as deleted"))
                else:
                    yield Item(source, mail if isinstance(mail, InputError) else mail.raw)


def _named(mailbox: Mailbox, name: str) -> Folder:
    """Find a folder by its exact name, or else by another spelling of it."""
    folders = mailbox.folders()
    for folder in folders:
        if name in (folder.id, folder.name):
            return folder
    for folder in folders:
        if roles.folded(folder.levels) == roles.folded([name]):
            return folder
    names = ", ".join(sorted(each.name for each in folders)[:30])
    raise InputError(f"{mailbox.name} has no folder {name}; use one of: {names}")
