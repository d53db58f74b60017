"""The account's own folders, in whatever way the server spells them."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

from spamnb.mailbox import CannotMove, Folder, MailboxError, roles
from spamnb.mailbox.imap import providers, replies
from spamnb.mailbox.imap.connection import Connection
from spamnb.mailbox.imap.failures import Refused
from spamnb.mailbox.imap.replies import Listed, quoted, text_of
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
# Proton Bridge keeps the owner's folders below the first. The second holds views of that mail.
_PROTON_FOLDERS = "Folders"
_PROTON_LABELS = "Labels"

log = logging.getLogger("spamnb")


class Namespaces(NamedTuple):
    """The prefixes of the owner's folders, and of shared or other people's."""

    prefix: str | None  # of the owner's folders, if the server says
    foreign: tuple[str, ...]


class FolderTree:
    """Lists and creates an account's folders."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._separator = "/"
        self._is_proton = False
        self.all_mail: set[str] = set()  # Gmail's, which the listing reduces to archived mail

    def folders(self) -> list[Folder]:
        """List the owner's folders that can hold mail, without their generations."""
        namespaces = self._namespaces
        is_gmail = self._connection.can("X-GM-EXT-1")
        found = {}
        listed = self._list()
        parents = {each.folder for each in listed if "\\noselect" in each.attributes}
        self._is_proton = {_PROTON_FOLDERS, _PROTON_LABELS} <= parents
        for key, separator, said in listed:
            if key == INBOX and separator:
                self._separator = separator
            holds_no_mail = "\\noselect" in said or "\\nonexistent" in said
            if holds_no_mail or _is_foreign(key, separator, namespaces):
                continue
            use = next((each for each in _USES if each in said), None)
            if use == "\\all" and is_gmail:
                self.all_mail.add(key)
                use = "\\archive"
            levels = _levels(key, separator, namespaces)
            folder = Folder(key, "/".join(levels), () if key == INBOX else levels, use)
            found[key] = _as_protons(folder) if self._is_proton else folder
        if INBOX not in found:
            raise MailboxError(f"{self._connection.host} lists no INBOX")
        return _without_quirks(found, self._connection.host)

    def create(self, levels: tuple[str, ...]) -> Folder:
        """Make a folder and subscribe to it, or raise CannotMove."""
        self.folders()  # for the separator
        self._create(levels)
        for folder in self.folders():
            if roles.folded(levels) in roles.spellings(folder):
                return folder
        raise CannotMove(f"{'/'.join(levels)} was created, but is not listed; name another folder")

    def _list(self) -> list[Listed]:
        found = []
        for line in replies.listed(self._connection.run('LIST "" "*"')):
            if isinstance(line, Listed):
                found.append(line)
            else:
                _say_skipped(line[:200])
        return found

    def _create(self, levels: tuple[str, ...]) -> None:
        """Create it under the owner's prefix, or else at the top, or else below the inbox."""
        name = encode_name(self._separator.join(levels))
        stated = self._namespaces.prefix
        prefixes = ["", INBOX + self._separator] if stated is None else [stated]
        if self._is_proton and levels[0] not in (_PROTON_FOLDERS, _PROTON_LABELS):
            prefixes = [_PROTON_FOLDERS + self._separator]
        for prefix in prefixes:
            try:
                self._connection.run(f"CREATE {quoted(prefix + name)}", is_writing=True)
                with suppress(Refused):
                    self._connection.run(f"SUBSCRIBE {quoted(prefix + name)}", is_writing=True)
                return
            except Refused as error:
                refusal = str(error)
        raise CannotMove(f"cannot create {'/'.join(levels)} ({refusal}); name another folder")

    @cached_property
    def _namespaces(self) -> Namespaces:
        if not self._connection.can("NAMESPACE"):
            return Namespaces(None, ())
        with self._connection.talking() as client:
            own, *others = map(_prefixes, client.namespace())
        return Namespaces(own[0] if own else None, tuple(chain(*others)))


@cache
def _say_skipped(line: str) -> None:
    log.warning("a folder is skipped, as the server lists it in an unknown form: %s", line)


def _as_protons(folder: Folder) -> Folder:
    """Let a folder go by its own name too, and a label count as a mere view."""
    top, *below = folder.levels or ("",)
    if top == _PROTON_FOLDERS and below:
        return folder._replace(levels=tuple(below))
    return folder._replace(use="\\all") if top == _PROTON_LABELS else folder


def _prefixes(namespaces: Iterable[tuple[str, str]] | None) -> list[str]:
    """Return the prefixes of one kind of namespace: personal, other users' or shared."""
    return [text_of(prefix) for prefix, _separator in namespaces or ()]


def _levels(folder: str, separator: str, namespaces: Namespaces) -> tuple[str, ...]:
    """Decode a folder's name and split it, without the prefix that all the owner's folders have."""
    if not separator:
        return (decode_name(folder),)
    prefix = INBOX + separator if namespaces.prefix is None else namespaces.prefix
    return tuple(decode_name(folder.removeprefix(prefix) or folder).split(separator))


def _without_quirks(found: dict[str, Folder], host: str) -> list[Folder]:
    """Correct what some providers list.

    Exchange lists its calendar and the like as folders, and Yahoo's Junk may lack its attribute.
    """
    provider = providers.of_host(host)
    if provider and provider.junk in found and not any(f.use == "\\junk" for f in found.values()):
        found[provider.junk] = found[provider.junk]._replace(use="\\junk")
    hidden = _NO_MAIL if {"Calendar", "Contacts"} <= found.keys() else ()
    return [folder for folder in found.values() if folder.name.partition("/")[0] not in hidden]


def _is_foreign(folder: str, separator: str, namespaces: Namespaces) -> bool:
    """Say whether a folder is shared, is someone else's, or cannot be named in a command.

    Other people's mail must be neither learned nor moved. The longest prefix decides.
    """
    if folder == INBOX:
        return False
    if "\r" in folder or "\n" in folder:
        return True
    if namespaces.prefix is None:
        top, is_below, _ = folder.lower().partition(separator or "/")
        return bool(is_below) and (top in _NOT_OURS or top.startswith(_NOT_OURS[0]))
    own_length = len(namespaces.prefix) if folder.startswith(namespaces.prefix) else -1
    return any(
        len(prefix) > own_length and (folder + separator).startswith(prefix)
        for prefix in namespaces.foreign
    )
