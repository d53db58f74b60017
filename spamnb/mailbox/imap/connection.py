"""One connection, made when it is needed. Every failure leaves it as a MailboxError."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, ProtocolError

from spamnb.config import Config
from spamnb.mailbox import MailboxError, Throttled
from spamnb.mailbox.imap import failures, login, replies
from spamnb.mailbox.imap.failures import Broken, Failed, Refused
from spamnb.mailbox.imap.keys import UIDS_A_COMMAND
from spamnb.mailbox.imap.replies import Attributes, Reply, Status, quoted, uid_set
from spamnb.mailbox.imap.wire import Client
from spamnb.slicing import sliced

TIMEOUT = 30.0  # seconds of silence. It doubles after a timeout, for a server that is just slow.
_LONGEST_TIMEOUT = 240
_USUAL_BYTES = 4 << 20
_PIPELINED = 50
_SHOWN_CHARS = 200

# By account: the wait that its server last named, and when that ends. It outlasts a reload.
_waits: dict[str | None, tuple[Throttled, float]] = {}


class Selection(NamedTuple):
    """The selected folder, as it was when it was selected."""

    folder: str
    status: Status
    is_writable: bool
    lasting_flags: Collection[str] | None  # in lower case, if the server says

    def keeps(self, flag: str) -> bool:
        """Say whether a flag or keyword that is set here will stay."""
        if self.lasting_flags is None or flag.lower() in self.lasting_flags:
            return True
        return "\\*" in self.lasting_flags and not flag.startswith("\\")


class Span(NamedTuple):
    """The UIDs from one to another, or to the end."""

    first: int = 1
    last: int | None = None

    def __str__(self) -> str:
        return f"{self.first}:{self.last or '*'}"


Uids = Span | list[int]


class Query(NamedTuple):
    """Items to fetch of some messages in a folder, and about how many bytes they will be."""

    folder: str
    uids: Uids
    items: str
    size: int = 0
    is_writable: bool = False


class Answer(NamedTuple):
    validity: int  # the folder's UIDVALIDITY, which the caller must check
    said: dict[int, Attributes]  # by UID


class Connection:
    """A connection that logs in when it is first used, and again after it was dropped."""

    def __init__(self, account: Config, heartbeat: Callable[[], None]) -> None:
        """`heartbeat` is called while an answer is awaited, and may raise to give up."""
        self._account = account
        self._heartbeat = heartbeat
        self._timeout = TIMEOUT
        self._client: Client | None = None
        self._has_modseqs = False
        self.host = ""
        self.selection: Selection | None = None
        self.batch_size = UIDS_A_COMMAND  # or the server's MESSAGELIMIT, if that is lower
        # Of each folder under its present UIDVALIDITY: the first status that we had, and the last.
        self.first_status: dict[str, Status] = {}
        self.last_status: dict[str, Status] = {}

    def connect(self) -> Client:
        """Return the client, logging in first if there is none."""
        wait, end = _waits.get(self._account.url, (None, 0))
        if wait and time.monotonic() < end:
            raise Throttled(str(wait), end - time.monotonic())
        if self._client:
            return self._client
        try:
            client = login.logged_in(self._account, self._timeout)
        except Throttled as error:
            raise self._kept(error) from None
        self._client = client
        self.host = client.host
        for capability in client.capabilities():
            if limit := re.fullmatch(rb"MESSAGELIMIT=([1-9]\d{0,9})", capability):
                self.batch_size = min(self.batch_size, int(limit[1]))
        self._has_modseqs = self.can("CONDSTORE")
        commands = []
        if self.can("ID"):  # NetEase opens no folder for a client that has not named itself
            commands.append('ID ("name" "spamnb")')
        if self._has_modseqs and self.can("ENABLE"):
            commands.append("ENABLE CONDSTORE")
        self.ask(commands)
        return client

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
        except Exception as error:
            failure = self._sorted(error, has_said_bye=client.wire.has_said_bye())
            if not isinstance(failure, Refused):
                self.drop()
            if isinstance(error, TimeoutError):
                self._timeout = min(2 * self._timeout, _LONGEST_TIMEOUT)
            raise failure from error
        except BaseException:
            self.drop()
            raise
        else:
            self._timeout = max(TIMEOUT, self._timeout * 0.98, 2 * (time.monotonic() - started))
            self._timeout = min(self._timeout, _LONGEST_TIMEOUT)
        finally:
            if client.wire.has_said_bye():
                self.drop()
            client.wire.forget_untagged()  # or unasked news would pile up for ever

    def ask(
        self, commands: Sequence[str], size: int = 0, *, is_writing: bool = False
    ) -> list[Reply]:
        """Send commands in one round trip, and return their replies, refusals included."""
        answers = []
        with self.talking(size, is_writing=is_writing) as client:
            for reply in client.wire.exchange(commands):
                if not reply.is_ok and failures.wait_in(self.host, reply.text):
                    raise IMAPClientError(reply.text)  # before a hang-up can hide it
                answers.append(reply)
        return answers

    def run(self, command: str, size: int = 0, *, is_writing: bool = False) -> Reply:
        """Send one command, and raise Refused unless it is answered OK."""
        return self._accepted(*self.ask([command], size, is_writing=is_writing))

    def select(self, folder: str, *, is_writable: bool = False) -> Selection:
        """Select a folder. Leaving the last one in this way expunges nothing, as CLOSE would."""
        [reply] = self.ask([_select_command(folder, is_writable)])
        return self._note_selection(reply, folder, is_writable)

    def selected(self, folder: str, *, is_writable: bool = False) -> Selection:
        """As `select`, but with no round trip if it is selected already."""
        now = self.selection
        if now and now.folder == folder and (now.is_writable or not is_writable):
            return now
        return self.select(folder, is_writable=is_writable)

    def fetch(self, uids: Uids, items: str, size: int = 0) -> dict[int, Attributes]:
        """Fetch `items` of the selected folder's messages, by UID. Expect about `size` bytes."""
        return self._all_fetched(self.run(_fetch_command(uids, items), size), uids, items, size)

    def select_and_fetch(self, *queries: Query) -> list[Answer]:
        """Select each folder afresh and fetch from it, in one round trip. The last stays selected.

        Raises Refused if the server cuts an earlier answer short, as the rest is then out of reach.
        """
        commands = []
        for folder, uids, items, _, is_writable in queries:
            commands += [_select_command(folder, is_writable), _fetch_command(uids, items)]
        pairs = list(sliced(self.ask(commands, sum(query.size for query in queries)), 2))
        answers = []
        try:
            for query, (selecting, fetching) in zip(queries[:-1], pairs, strict=False):
                if "MESSAGELIMIT" in fetching.untagged:
                    raise Refused(f"{self.host} cuts its answer short")
                answers.append(self._answer(query, selecting, fetching))
        finally:
            self.selection = None  # the server has gone on to the last folder
        return [*answers, self._answer(queries[-1], *pairs[-1])]

    def search(self, criteria: str, size: int = 0) -> list[int]:
        """Return the UIDs of the selected folder's messages that fit, in order."""
        found: set[int] = set()
        span: Span | None = Span()
        while span:
            reply = self.run(f"UID SEARCH {f'UID {span} ' if span.last else ''}{criteria}", size)
            with self._parsing():
                found.update(replies.searched(reply))
            span = self._rest_of(span, reply, found)
        return sorted(found)

    def highest_uid(self, folder: str) -> int:
        """Select a folder afresh, and return the UID of its last message, or 0."""
        if not self.select(folder).status.count:
            return 0
        reply = self.run("FETCH * (UID)")
        with self._parsing():
            return max(replies.fetched(reply))

    def statuses(self, folders: Sequence[str], selecting: str | None = None) -> dict[str, Status]:
        """Ask about many folders in one round trip. One that is refused is omitted.

        STATUS may be stale for the selected folder, so that is selected anew.
        """
        current = self.selection.folder if self.selection else None
        if not selecting and current in folders:
            selecting = current
        items = "UIDVALIDITY UIDNEXT MESSAGES" + (" HIGHESTMODSEQ" if self.can("CONDSTORE") else "")
        others = [folder for folder in folders if folder not in (current, selecting)]
        commands = [f"STATUS {quoted(folder)} ({items})" for folder in others]
        if selecting:
            commands.append(_select_command(selecting, False))
        answers = [reply for some in sliced(commands, _PIPELINED) for reply in self.ask(some)]
        said = {key: each for reply in answers for key, each in replies.statuses(reply).items()}
        found = {key: self._note_status(key, said[key]) for key in others if key in said}
        if selecting:
            with suppress(Refused):  # it has gone
                found[selecting] = self._note_selection(answers[-1], selecting, False).status
        return found

    def available_statuses(self, folders: Sequence[str]) -> dict[str, Status]:
        """As `statuses`, but a folder that breaks the connection is omitted too."""
        with suppress(Failed):
            return self.statuses(folders)
        found: dict[str, Status] = {}
        for folder in folders:
            with suppress(Failed):
                found |= self.statuses([folder])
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

    def _sorted(self, error: Exception, *, has_said_bye: bool) -> MailboxError:
        """Turn an error of the libraries or the system into one of our kinds."""
        said = login.words_of(error)[:_SHOWN_CHARS]
        if wait := failures.wait_in(self.host, said, is_about_session=has_said_bye):
            return self._kept(wait)
        if isinstance(error, OSError | IMAPClientAbortError):
            return Broken(f"lost the connection to {self.host}: {said}")
        if isinstance(error, IMAPClientError) and not isinstance(error, ProtocolError):
            return Refused(f"{self.host} refused: {said}")
        return Broken(f"{self.host} answered in an unknown form: {said}")

    def _kept(self, wait: Throttled) -> Throttled:
        """Keep all of the account's connections silent until a wait is over."""
        _waits[self._account.url] = wait, time.monotonic() + wait.seconds
        return wait

    def _accepted(self, reply: Reply) -> Reply:
        if limit := reply.numbers("MESSAGELIMIT"):
            self.batch_size = min(self.batch_size, max(limit[0], 1))
        if not reply.is_ok:
            raise Refused(f"{self.host} refused: {reply.text[:_SHOWN_CHARS]}")
        return reply

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the parser fails in many ways
            said = str(error)[:_SHOWN_CHARS]
            raise Refused(f"{self.host} answered in an unknown form: {said}") from error

    def _answer(self, query: Query, selecting: Reply, fetching: Reply) -> Answer:
        folder, uids, items, size, is_writable = query
        validity, _, count, _ = self._note_selection(selecting, folder, is_writable).status
        if not count:  # some servers refuse "*" in an empty folder
            return Answer(validity, {})
        return Answer(validity, self._all_fetched(self._accepted(fetching), uids, items, size))

    def _all_fetched(
        self, reply: Reply, uids: Uids, items: str, size: int
    ) -> dict[int, Attributes]:
        """Read the reply to a FETCH, and ask for the rest while the server cuts it short."""
        found: dict[int, Attributes] = {}
        while True:
            with self._parsing():
                found |= replies.fetched(reply)
            rest: Uids | None = None
            if isinstance(uids, Span):
                rest = self._rest_of(uids, reply, found)
            elif "MESSAGELIMIT" in reply.untagged:
                rest = [uid for uid in uids if uid not in found]
            if not rest or rest == uids:
                return found
            uids = rest
            reply = self.run(_fetch_command(uids, items), size)

    def _rest_of(self, span: Span, reply: Reply, found: Collection[int]) -> Span | None:
        """Return what is left if the server has stopped at its MESSAGELIMIT.

        It works from the highest UID down, and should name the last that it took (RFC 9738).
        """
        if "MESSAGELIMIT" not in reply.untagged:
            return None
        lowest = min(reply.numbers("MESSAGELIMIT")[1:2] or found, default=None)
        if lowest is None or (span.last and lowest > span.last):
            raise Refused(f"{self.host} cuts its answer short, and does not say where")
        return Span(span.first, lowest - 1) if lowest > span.first else None

    def _note_selection(self, reply: Reply, folder: str, is_writable: bool) -> Selection:
        self.selection = None
        status = replies.selected_status(self._accepted(reply), has_modseqs=self._has_modseqs)
        if not status:
            raise Refused(f"{self.host} does not say what {folder} holds")
        if is_writable and "READ-ONLY" in reply.untagged:
            raise Refused(f"{self.host} refused: [READ-ONLY] {folder} cannot be changed")
        lasting = None
        if lines := reply.untagged.get("PERMANENTFLAGS"):
            lasting = re.findall(r"[^\s()]+", replies.text_of(lines[-1]).lower())
        selection = Selection(folder, self._note_status(folder, status), is_writable, lasting)
        if self._client:  # or else the server said BYE with its answer
            self.selection = selection
        return selection

    def _note_status(self, folder: str, status: Status) -> Status:
        if self.first_status.setdefault(folder, status).validity != status.validity:
            self.first_status[folder] = status
        self.last_status[folder] = status
        return status


def _select_command(folder: str, is_writable: bool) -> str:
    return f"{'SELECT' if is_writable else 'EXAMINE'} {quoted(folder)}"


def _fetch_command(uids: Uids, items: str) -> str:
    return f"UID FETCH {uids if isinstance(uids, Span) else uid_set(uids)} {items}"
