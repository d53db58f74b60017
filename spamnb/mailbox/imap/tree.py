"""The account's own folders, in whatever way the server spells them."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from spamnb.mailbox import CannotMove, Folder, MailboxError, roles
from spamnb.mailbox.imap import providers
from spamnb.mailbox.imap.connection import Connection, Refused, folder_id
from spamnb.mailbox.utf7 import decode_name, encode_name

INBOX = "INBOX"
_USES = (
    "\\junk",
    "\\trash",
    "\\sent",
    "\\drafts",
    "\\all",
    "\\archive",
    "\\flagged",
    "\\important",
)
_NO_MAIL = ("Calendar", "Contacts", "Tasks", "Journal", "Sync Issues", "Conversation History")
_NOT_OURS = ("#", "shared", "other users", "public folders")  # where NAMESPACE does not say


class Namespaces(NamedTuple):
    prefix: str | None  # of the owner's folders, if the server says
    foreign: tuple[str, ...]


class FolderTree:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._separator = "/"
        self.all_mail: set[str] = set()  # Gmail's, which the listing reduces to archived mail

    def folders(self) -> list[Folder]:
        """Without their generations."""
        namespaces = self._namespaces
        is_gmail = self._connection.can("X-GM-EXT-1")
        found = {}
        with self._connection.talking() as client:
            for attributes, mark, name in client.list_folders():
                key = folder_id(name)
                said = {folder_id(each).lower() for each in attributes}
                separator = folder_id(mark) if mark else ""
                if key == INBOX and separator:
                    self._separator = separator
                if said & {"\\noselect", "\\nonexistent"} or _is_foreign(
                    key, separator, namespaces
                ):
                    continue
                use = next((each for each in _USES if each in said), None)
                if use == "\\all" and is_gmail:
                    self.all_mail.add(key)
                    use = "\\archive"
                prefix = INBOX + separator if namespaces.prefix is None else namespaces.prefix
                own = decode_name(key.removeprefix(prefix if separator else "") or key)
                levels = tuple(own.split(separator) if separator else [own])
                found[key] = Folder(key, "/".join(levels), () if key == INBOX else levels, use)
        if INBOX not in found:
            raise MailboxError(f"{client.host} lists no INBOX")
        return _without_quirks(found, client.host)

    def create(self, levels: tuple[str, ...]) -> Folder:
        self.folders()  # for the separator
        name = encode_name(self._separator.join(levels))
        prefix = self._namespaces.prefix
        for each in ["", INBOX + self._separator] if prefix is None else [prefix]:
            try:
                with self._connection.talking(is_writing=True) as client:
                    client.create_folder(each + name)
                with suppress(Refused), self._connection.talking(is_writing=True) as client:
                    client.subscribe_folder(each + name)
                break
            except Refused as error:
                refusal = f" ({error})"
        else:
            raise CannotMove(f"cannot create {'/'.join(levels)}{refusal}; name another folder")
        for folder in self.folders():
            if roles.folded(folder.levels) == roles.folded(levels):
                return folder
        raise CannotMove(f"{'/'.join(levels)} was created, but is not listed; name another folder")

    @cached_property
    def _namespaces(self) -> Namespaces:
        if not self._connection.can("NAMESPACE"):
            return Namespaces(None, ())
        with self._connection.talking() as client:
            own, *others = ([folder_id(p) for p, _ in kind or ()] for kind in client.namespace())
        return Namespaces(own[0] if own else None, tuple(p for kind in others for p in kind))


def _without_quirks(found: dict[str, Folder], host: str) -> list[Folder]:
    """Exchange lists its calendar and the like as folders, and Yahoo's Junk may bear no mark."""
    provider = providers.of_host(host)
    if provider and provider.junk in found and not any(f.use == "\\junk" for f in found.values()):
        found[provider.junk] = found[provider.junk]._replace(use="\\junk")
    hidden = _NO_MAIL if {"Calendar", "Contacts"} <= found.keys() else ()
    return [folder for folder in found.values() if folder.name.partition("/")[0] not in hidden]


def _is_foreign(folder: str, separator: str, namespaces: Namespaces) -> bool:
    """Other people's mail must be neither learned nor moved. The longest prefix decides."""
    if folder == INBOX:
        return False
    if "\r" in folder or "\n" in folder:  # it could not be named in a command
        return True
    if namespaces.prefix is None:
        top, is_below, _ = folder.lower().partition(separator or "/")
        return bool(is_below) and (top in _NOT_OURS or top.startswith(_NOT_OURS[0]))
    own = len(namespaces.prefix) if folder.startswith(namespaces.prefix) else -1
    return any(len(p) > own and (folder + separator).startswith(p) for p in namespaces.foreign)
