"""One connection, made when it is needed. Every failure leaves it as a MailboxError."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, ProtocolError
from imapclient.response_parser import parse_fetch_response, parse_response

from spamnb.config import Config
from spamnb.mailbox import MailboxError, Unreachable
from spamnb.mailbox.imap import login
from spamnb.mailbox.imap.wire import Client
from spamnb.slicing import sliced

TIMEOUT = 30.0  # seconds of silence. It doubles after a timeout, for a server that is just slow.
_LONGEST_TIMEOUT = 240
_USUAL_BYTES = 4 << 20
_PIPELINED = 50

Attributes = dict[bytes, Any]  # of one message, from FETCH


class Refused(MailboxError):
    """The server answered NO or BAD. The connection is still sound."""


class Throttled(Unreachable):
    """The server refuses for now, through no fault of the command."""


class Status(NamedTuple):
    """What changes when a folder does. A number that the server withholds is 0."""

    validity: int
    next_uid: int
    count: int  # type: ignore[assignment]
    modseq: int  # it alone changes with flags

    @classmethod
    def of(cls, said: Attributes) -> "Status":
        """Read the answer to a SELECT or to a STATUS."""
        count = said[b"EXISTS"] if b"EXISTS" in said else said[b"MESSAGES"]
        return cls(
            validity=int(said[b"UIDVALIDITY"]),
            next_uid=int(said.get(b"UIDNEXT", 0)),
            count=int(count),
            modseq=int(said.get(b"HIGHESTMODSEQ", 0)),
        )


class Selection(NamedTuple):
    """The selected folder, as it was when it was selected."""

    folder: str
    status: Status
    is_writable: bool
    can_delete: bool


class Connection:
    """A connection that logs in when it is first used, and again after it was dropped."""

    def __init__(self, account: Config, heartbeat: Callable[[], None]) -> None:
        """`heartbeat` is called while an answer is awaited, and may raise to give up."""
        self._account = account
        self._heartbeat = heartbeat
        self._timeout = TIMEOUT
        self._client: Client | None = None
        self.selection: Selection | None = None

    def connect(self) -> Client:
        """Return the client, logging in first if there is none."""
        if not self._client:
            self._client = login.logged_in(self._account, self._timeout)
            if self.can("CONDSTORE") and self.can("ENABLE"):
                with suppress(Refused), self.talking() as client:
                    client.enable("CONDSTORE")
        return self._client

    def can(self, capability: str) -> bool:
        return bool(self.connect().has_capability(capability))

    @contextmanager
    def talking(self, size: int = 0, *, is_writing: bool = False) -> Iterator[Client]:
        """Hold one exchange, whose answer may have about `size` bytes.

        A write is awaited for longer, and is not given up for a stop.
        """
        client = self.connect()
        started = time.monotonic()
        timeout = 4 * self._timeout if is_writing else self._timeout
        client.wire.allow(size + _USUAL_BYTES, timeout)
        client.wire.heartbeat = (lambda: None) if is_writing else self._heartbeat
        try:
            yield client
        except BaseException as error:
            said = login.words_of(error)[:200]
            if _is_refusal(error):
                refusal = Throttled if login.PASSING.search(said) else Refused
                raise refusal(f"{client.host} refused: {said}") from error
            self.drop()
            if isinstance(error, TimeoutError):
                self._timeout = min(2 * self._timeout, _LONGEST_TIMEOUT)
            if isinstance(error, OSError | IMAPClientAbortError):
                raise Unreachable(f"lost the connection to {client.host}: {said}") from error
            if isinstance(error, Exception):  # the parser fails in many ways
                raise MailboxError(f"{client.host} answered in an unknown form: {said}") from error
            raise
        else:
            self._timeout = max(TIMEOUT, self._timeout * 0.98, 2 * (time.monotonic() - started))
            self._timeout = min(self._timeout, _LONGEST_TIMEOUT)
        finally:
            if client.wire.has_said_bye():
                self.drop()
            client.wire.forget_untagged()  # or unasked news would pile up for ever

    def select(self, folder: str, *, is_writable: bool = False) -> Selection:
        """Select a folder. Leaving the last one in this way expunges nothing, as CLOSE would."""
        with self.talking() as client:
            return self._select(client, folder, is_writable=is_writable)

    def selected(self, folder: str, *, is_writable: bool = False) -> Selection:
        """As `select`, but with no round trip if it is selected already."""
        now = self.selection
        if now and now.folder == folder and (now.is_writable or not is_writable):
            return now
        return self.select(folder, is_writable=is_writable)

    def fetch(self, uids: str, items: str, size: int) -> dict[int, Attributes]:
        """Fetch `items` of the selected folder's messages, by UID. Expect about `size` bytes.

        IMAPClient's own `fetch` takes no range of UIDs.
        """
        with self.talking(size) as client:
            answer, lines = client.wire.uid("FETCH", uids, items)
            if answer != "OK":
                raise IMAPClientError(lines[-1])
            # News of another client's flags has no UID, and would pass for that of another message.
            found: dict[int, Attributes] = {}
            for line in _messages(lines):
                [said] = parse_fetch_response(line, False, uid_is_key=False).values()
                if b"UID" in said:
                    found.setdefault(said[b"UID"], {}).update(said)
            return found

    def statuses(self, folders: Sequence[str], selecting: str | None = None) -> dict[str, Status]:
        """Ask about many folders in one round trip. One that is refused is omitted.

        STATUS may be stale for the selected folder, so that is selected anew.
        """
        current = self.selection.folder if self.selection else None
        if not selecting and current in folders:
            selecting = current
        if self.can("CONDSTORE"):
            items = "(UIDVALIDITY UIDNEXT MESSAGES HIGHESTMODSEQ)"
        else:
            items = "(UIDVALIDITY UIDNEXT MESSAGES)"
        others = [folder for folder in folders if folder not in (current, selecting)]
        batches = list(sliced(others, _PIPELINED)) or [[]]
        found = {}
        for number, batch in enumerate(batches, 1):
            with self.talking() as client:
                tags = [client.wire.start_command("STATUS", client.quoted(f), items) for f in batch]
                if selecting and number == len(batches):
                    try:
                        found[selecting] = self._select(client, selecting, is_writable=False).status
                    except IMAPClientAbortError:
                        raise
                    except IMAPClientError:
                        pass  # it has gone
                for tag in tags:
                    client.wire.await_completion(tag)
                said = parse_response(client.wire.untagged("STATUS") or [None])
                for name, values in zip(said[::2], said[1::2], strict=True):
                    named = dict(zip(map(bytes.upper, values[::2]), values[1::2], strict=True))
                    found[folder_id(name)] = Status.of(named)
        return found

    def drop(self) -> None:
        """Hang up without a word. The next use connects again."""
        if self._client:
            login.drop(self._client)
        self._client = None
        self.selection = None

    def close(self) -> None:
        """Log out, if the server answers promptly, and hang up."""
        if self._client:
            self._client.wire.allow(_USUAL_BYTES, 1)
            self._client.wire.heartbeat = lambda: None
            with suppress(Exception):
                self._client.logout()
        self.drop()

    def _select(self, client: Client, folder: str, *, is_writable: bool) -> Selection:
        self.selection = None
        said = client.select_folder(folder, readonly=not is_writable)
        lasting = [flag.lower() for flag in said.get(b"PERMANENTFLAGS", [b"\\deleted"])]
        self.selection = Selection(folder, Status.of(said), is_writable, b"\\deleted" in lasting)
        return self.selection


def _is_refusal(error: BaseException) -> bool:
    """Say whether the server only declined a command, which leaves the connection sound."""
    if isinstance(error, Client.ReadOnlyError):  # although imaplib makes it a kind of abort
        return True
    is_garbled = isinstance(error, IMAPClientAbortError | ProtocolError)
    return isinstance(error, IMAPClientError) and not is_garbled


def folder_id(name: bytes | int | str | None) -> str:
    """Return a parsed name as text. INBOX may come in any case, and is returned in capitals.

    The parser takes a name such as 2024 for a number, and NIL for None.
    """
    if name is None:
        return "NIL"
    text = name.decode(errors="surrogateescape") if isinstance(name, bytes) else str(name)
    return "INBOX" if text.upper() == "INBOX" else text


def uid_set(uids: Sequence[int]) -> str:
    """Write UIDs as an IMAP sequence set.

    >>> uid_set([7, 1, 2, 3])
    '1:3,7'
    """
    runs: list[list[int]] = []  # the first and last UID of each
    for uid in sorted(set(uids)):
        if runs and runs[-1][-1] == uid - 1:
            runs[-1][-1] = uid
        else:
            runs.append([uid, uid])
    return ",".join(f"{first}:{last}" if first < last else str(first) for first, last in runs)


def _messages(lines: list[Any]) -> Iterator[list[Any]]:
    """Group the lines of a FETCH by the response that they belong to.

    imaplib gives a tuple for each literal of a response, and then the bytes that end it.
    """
    parts = []
    for line in filter(None, lines):
        parts.append(line)
        if isinstance(line, bytes):
            yield parts
            parts = []
