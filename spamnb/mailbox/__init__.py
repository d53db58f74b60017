"""All that the daemon knows of a mailbox. Each back end passes the contract's tests."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from spamnb.errors import InputError, SpamnbError

Key = bytes  # names one copy in one folder, whatever its flags. Only the back end can read it.


class Flag(enum.Flag):
    """A copy's flags. Journals store these values, so they can never change."""

    NONE = 0
    SEEN = 1
    ANSWERED = 2
    FORWARDED = 4
    FLAGGED = 8
    DRAFT = 16
    DELETED = 32
    JUNK = 64  # a keyword, which a client's own filter may have set
    NOT_JUNK = 128
    RECENT = 256  # no client has noticed it yet
    UNSURE = 512  # our own keyword


UNSURE_KEYWORD = "Unsure"


def flag_for_keyword(keyword: str) -> Flag:
    """Return the flag that an IMAP keyword stands for, if any.

    >>> flag_for_keyword("$Junk"), flag_for_keyword("NonJunk"), flag_for_keyword("Work")
    (<Flag.JUNK: 64>, <Flag.NOT_JUNK: 128>, <Flag.NONE: 0>)
    """
    return _KEYWORDS.get(keyword.lower().removeprefix("$"), Flag.NONE)


_KEYWORDS = {
    "junk": Flag.JUNK,
    "notjunk": Flag.NOT_JUNK,
    "nonjunk": Flag.NOT_JUNK,
    "forwarded": Flag.FORWARDED,
    UNSURE_KEYWORD.lower(): Flag.UNSURE,
}


class Arrival(enum.StrEnum):
    """How a copy seems to have got into its folder."""

    DELIVERED = "delivered"
    SYNCED = "synced"  # by a sync tool, which may be passing on a delivery or a move
    PLACED = "placed"  # well after it was received
    UNKNOWN = "unknown"


class Traits(NamedTuple):
    """How one kind of mailbox differs from another, as far as the daemon must know."""

    is_costly_to_read: bool = False  # so it gives envelopes, and old mail may be left unread
    uploads_look_delivered: bool = False  # mail that a client puts there passes for new mail
    has_own_filter: bool = False  # which may move mail to Junk just after delivering it
    reuses_keys: bool = True  # mail that is moved away and back may get its old key


class Folder(NamedTuple):
    id: str
    name: str  # to show
    levels: tuple[str, ...]  # empty for the inbox
    use: str | None = None  # its special-use attribute, such as \Junk
    generation: str = ""  # differs once another folder has taken this one's name


class FolderChanges(NamedTuple):
    present: Mapping[Key, Flag]  # oldest first. It may include copies that have not changed.
    gone: Sequence[Key]  # a key that is also present has new content
    is_whole: bool  # `present` is the whole folder
    cursor: bytes


class Fetched(NamedTuple):
    raw: bytes  # uncompressed
    received: float
    arrival: Arrival
    generation: str = ""  # where keys can return: differs if the copy was made anew


class Envelope(NamedTuple):
    """What a server tells of a copy without sending it."""

    fingerprint: bytes  # copies that share one are the same message
    size: int
    received: float
    arrival: Arrival


class MailboxError(SpamnbError):
    """The mailbox cannot be used just now. No failure ever looks like an empty folder."""


class Unreachable(MailboxError):
    """The network or the server is at fault, so it may pass by itself."""


class Throttled(Unreachable):
    """The server wants to be left alone: for `seconds`, if it says how long."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class MoveInDoubt(Unreachable):
    """A move may be half done, so call `finish_moves` before another. One message may be why."""


class LoginRefused(MailboxError):
    """Trying again soon could get the account locked."""


class NoSuchFolder(MailboxError):
    """The list of folders has changed."""


class CannotMove(MailboxError):
    """A folder takes no mail. Some of the messages may have been moved all the same."""


class MoveRefused(CannotMove):
    """A server said no, when it is full say, and should be asked ever more seldom."""

    def __init__(self, message: str, moved: Mapping[Key, Key | None] | None = None) -> None:
        super().__init__(message)
        self.moved = moved or {}  # as `Mailbox.move` would have answered for the rest


class WriteRefused(MailboxError):
    """A folder does not take a flag, or a message of ours. Sorting can go on without."""


class Mailbox(Protocol):
    """A Maildir or an IMAP account.

    Any method may raise MailboxError. Only `wake` may be called from another thread.
    """

    name: str  # names the journal, and holds no password
    traits: Traits

    def describe(self) -> str:
        """Complete the sentence "NAME uses ..."."""

    def folders(self) -> list[Folder]: ...

    def create(self, levels: tuple[str, ...]) -> Folder:
        """Make a folder, and subscribe to it."""

    def cautions(self, folder: str) -> list[str]:
        """Say why the owner might not find mail that is moved to a folder."""

    def changes(self, folder: str, cursor: bytes | None) -> FolderChanges:
        """Report on a folder since a cursor, or without one on all of it. Reads no mail."""

    def envelopes(self, folder: str, keys: Sequence[Key]) -> Mapping[Key, Envelope | InputError]:
        """Describe copies without reading them, if that is costly. Vanished ones are omitted."""

    def fetch(self, folder: str, keys: Sequence[Key]) -> Iterator[tuple[Key, Fetched | InputError]]:
        """Read mail, setting no flag. Copies that have vanished are omitted."""

    def heads(
        self, folder: str, keys: Sequence[Key], fields: Sequence[str]
    ) -> Iterator[tuple[Key, bytes]]:
        """Read at least these header fields. Copies that cannot be read are omitted."""

    def move(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        """Move copies, with their flags and dates. Map those moved to their new keys, if known.

        A copy that has vanished, or that stands in for a message kept elsewhere, is omitted.
        """

    def finish_moves(self, folder: str, keys: Sequence[Key], to: str) -> Mapping[Key, Key | None]:
        """Where a move broke off with its copy made, remove the original. Answers as `move`."""

    def set_flag(
        self, folder: str, keys: Sequence[Key], flag: Flag, *, is_set: bool = True
    ) -> None:
        """Set or clear SEEN or UNSURE on those copies that still exist, and change nothing else."""

    def deliver(self, folder: str, raw: bytes) -> None:
        """Add a message of our own, whole or not at all, as unread mail."""

    def wait(self, seconds: float) -> set[str] | None:
        """Return the folders worth a look, as soon as there are any. None means everything."""

    def wake(self) -> None:
        """End a wait early."""

    def exclusive(self) -> AbstractContextManager[None]:
        """Keep any other daemon out."""

    def close(self) -> None: ...
