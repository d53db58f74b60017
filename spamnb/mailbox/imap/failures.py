"""Sort the failures of an IMAP server by kind, which decides how far each one reaches.

| kind            | raised as     | what follows                                              |
|-----------------|---------------|-----------------------------------------------------------|
| one message     | `Failed`      | `narrowed` finds it. It is passed over, and tried later.  |
| one folder      | `Failed`      | It is passed over, and tried later.                       |
| the connection  | `Unreachable` | We connect again, ever more seldom.                       |
| a wait          | `Throttled`   | We hang up, and stay away for as long as the server says. |
| for the owner   | `LoginRefused`| login.py names the cure.                                  |

A server's words seldom tell the first three kinds apart: Yahoo says UNAVAILABLE both when it is
busy and of one damaged message. So that is found out by asking for something else.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from spamnb.mailbox import Key, Throttled, Unreachable
from spamnb.slicing import sliced

_NAMED_WAIT = re.compile(r"backoff time: *(\d{1,12}) *milliseconds", re.I)  # Microsoft's
_THROTTLED = re.compile(
    r"\[THROTTLED\]|request is throttled|too many simultaneous|command or bandwidth limits", re.I
)
_NOT_CONNECTED = re.compile(r"authenticated but not connected", re.I)
# In answer to a command, each of these may be about just its message or its folder.
_BUSY = re.compile(r"\[(?:UNAVAILABLE|LIMIT|INUSE|OVERQUOTA)\]", re.I)
_NO_FOLDER = re.compile(r"\[(?:TRYCREATE|NONEXISTENT)\]", re.I)
_CLOSED_FOLDER = re.compile(r"\[(?:NOPERM|READ-ONLY)\]", re.I)
_FULL_FOLDER = re.compile(r"\[OVERQUOTA\]", re.I)
_LONGEST_WAIT_SECONDS = 86400
_SUSPICIOUS_RUN = 5  # of messages that fail one after another
_FIRST_RETRY_SECONDS = 4.0

Item = TypeVar("Item")
Result = TypeVar("Result")


class Failed(Unreachable):
    """One command failed. Its message or its folder may be all that is at fault."""


class Refused(Failed):
    """The server answered NO or BAD, or in an unknown form. The connection is still sound."""

    @property
    def lacks_folder(self) -> bool:
        return bool(_NO_FOLDER.search(str(self)))

    @property
    def blames_folder(self) -> bool:
        """Whether a write to this folder would fail with any other message too."""
        return self.wrote_nothing or bool(_FULL_FOLDER.search(str(self)))

    @property
    def wrote_nothing(self) -> bool:
        """Whether the folder is missing or closed. A quota, though, can run out halfway."""
        return self.lacks_folder or bool(_CLOSED_FOLDER.search(str(self)))


class Broken(Failed):
    """The connection ended during the command."""


def wait_in(host: str, said: str, *, is_about_session: bool = False) -> Throttled | None:
    """Return the wait that a refusal asks for, if any. A login or a BYE `is_about_session`.

    >>> wait_in("host", "Request is throttled. Suggested Backoff Time: 2500 milliseconds").seconds
    2.5
    >>> [bool(wait_in("host", "[UNAVAILABLE]", is_about_session=it)) for it in (False, True)]
    [False, True]
    """
    if named := _NAMED_WAIT.search(said):
        seconds = min(int(named[1]) / 1000, _LONGEST_WAIT_SECONDS)
        return Throttled(f"{host} asks us to wait: {said}", seconds)
    if _NOT_CONNECTED.search(said):
        return Throttled(
            f"{host} takes the login but does not open the mailbox ({said}); if that lasts, close "
            "other mail programs, and check that IMAP is on for the mailbox, and that the sign-in "
            "was for this user and has the IMAP scope"
        )
    if _THROTTLED.search(said) or (is_about_session and _BUSY.search(said)):
        return Throttled(f"{host} asks us to wait: {said}")
    return None


def narrowed(
    items: Sequence[Item],
    attempt: Callable[[Sequence[Item]], Result],
    others_work: Callable[[], bool] = lambda: False,
    may_split: Callable[[Failed], bool] = lambda failure: True,
) -> Iterator[tuple[Sequence[Item], Result | Failed]]:
    """Attempt a command on messages, and if it fails on ever fewer. Yield each with its result.

    Only a single message is ever yielded with a failure. After a run of those the failure is
    raised, as the server's own, unless `others_work`. One that fails `may_split` is raised at once.
    """
    batches = [items] if items else []
    run = 0
    while batches:
        batch = batches.pop()
        try:
            result = attempt(batch)
        except Failed as error:
            if not may_split(error):
                raise
            if len(batch) > 1:
                # Each failure of the second kind costs a login, so halving would cost many.
                size = (len(batch) + 1) // 2 if isinstance(error, Refused) else 1
                batches += reversed(list(sliced(batch, size)))
                continue
            run += 1
            if run % _SUSPICIOUS_RUN == 0 and not others_work():
                raise
            yield batch, error
        else:
            run = 0
            yield batch, result


class Retries:
    """The messages and folders that were passed over. Each is tried again, ever more seldom."""

    def __init__(self) -> None:
        # For each folder and key: when it is due, and the wait before that. None is the folder.
        self._waits: dict[tuple[str, Key | None], tuple[float, float]] = {}
        self._released: dict[str, set[Key]] = {}

    def add(self, folder: str, key: Key | None = None) -> None:
        first = time.monotonic() + _FIRST_RETRY_SECONDS, _FIRST_RETRY_SECONDS
        self._waits.setdefault((folder, key), first)

    def discard(self, folder: str, key: Key | None = None) -> None:
        self._waits.pop((folder, key), None)

    def release_due(self) -> bool:
        """Say whether any are due, and set the time of their next try."""
        now = time.monotonic()
        due = {each: wait for each, (when, wait) in self._waits.items() if when <= now}
        for (folder, key), wait in due.items():
            self._waits[folder, key] = now + 3 * wait, 3 * wait
            if key:
                self._released.setdefault(folder, set()).add(key)
        return bool(due)

    def take_released(self, folder: str) -> set[Key]:
        """Return the folder's messages that are now to be tried again."""
        return self._released.pop(folder, set())
