"""Read mail in a worker process, so that a message which kills or hangs the reader fails alone.

The limits in text/ keep every known input quick. This is for the unknown one.
"""

import signal
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamnb.errors import InputError, SpamnbError
from spamnb.reading import worker
from spamnb.reading.document import Document, read
from spamnb.reading.message import Message
from spamnb.reading.worker import Worker
from spamnb.text.mime import may_hold_pdf
from spamnb.text.tokenizer import trimmed_content

# Seconds of processor time, which a busy machine does not stretch. The heaviest mail known takes
# about half of one.
_GROUP_SECONDS = 1
_ALONE_SECONDS = 2
_TIMEOUT_SECONDS = 20  # by the clock, for a worker that is stuck without working
# Together is quicker than one by one, but other threads wait for a whole group.
_GROUP_MESSAGES = 64
_GROUP_BYTES = 1 << 20
_ORDINARY = Message(
    "", b"Content-Type: text/html\n\n<a style='color:red' href=http://a.org>caf\xe9 b.org</a>"
)

_lock = threading.Lock()  # a process has one worker, which its threads share
_worker: Worker | None = None


class _Errand(NamedTuple):
    """What a worker is asked to read."""

    messages: list[Message]
    with_pdfs: bool = True


def start_worker() -> None:
    """Start the worker now. Before any thread starts, it can be a fork."""
    global _worker
    _worker = _worker or _new_worker()


def read_contained(messages: Iterable[Message | InputError]) -> list[Document | InputError]:
    """As `document.read`, but a message that defeats the reader gives an error in its place.

    Errors among the messages pass through, so that the results keep their order.
    """
    results: list[Document | InputError] = []
    for group in _groups(messages):
        documents = iter(_read_group([each for each in group if isinstance(each, Message)]))
        results += [next(documents) if isinstance(each, Message) else each for each in group]
    return results


def _groups(messages: Iterable[Message | InputError]) -> Iterator[list[Message | InputError]]:
    group: list[Message | InputError] = []
    size = 0
    for message in messages:
        if isinstance(message, Message):
            message = Message(message.identity, trimmed_content(message.content))
            if isinstance(message.content, bytes) and may_hold_pdf(message.content):
                yield group
                yield [message]  # it may need all the time that a group has
                group = []
                size = 0
                continue
            size += len(message.content)
        group.append(message)
        if size > _GROUP_BYTES or len(group) == _GROUP_MESSAGES:
            yield group
            group = []
            size = 0
    yield group


def _read_group(messages: list[Message]) -> list[Document | InputError]:
    if not messages:
        return []
    if worker.is_worker():  # if it dies, its parent does the work again, and finds the culprit
        return list(_read_in_time(_Errand(messages)))
    if len(messages) > 1 and (documents := _ask(messages)):
        return list(documents)
    return list(map(_read_alone, messages))


def _read_alone(message: Message) -> Document | InputError:
    """Read one message, if need be without its PDFs.

    It is blamed only if a worker that can read ordinary mail fails on it.
    """
    started = time.monotonic()
    if answer := _ask([message]):
        return answer[0]
    was_slow = time.monotonic() > started + _ALONE_SECONDS
    if not _ask([_ORDINARY]):
        raise SpamnbError(
            "cannot read even ordinary mail; check the memory, or install spamnb again"
        )
    if not was_slow and (answer := _ask([message])):  # the worker had died of something else
        return answer[0]
    if _has_pdf(message) and (answer := _ask([message], with_pdfs=False)):
        return answer[0]
    return InputError("it crashes or hangs the reader; please report this")


def _has_pdf(message: Message) -> bool:
    """Say whether a message names a PDF anywhere, even one that `may_hold_pdf` would miss."""
    content = message.content
    return isinstance(content, bytes) and (may_hold_pdf(content) or b"pdf" in content.lower())


def _ask(messages: list[Message], *, with_pdfs: bool = True) -> list[Document] | None:
    """Return the worker's answer. One that gives none is ended, and replaced when needed."""
    global _worker
    with _lock:
        asked = _worker or _new_worker()
        _worker = None
        try:
            answer: list[Document] | None = asked.ask(
                _Errand(messages, with_pdfs), _TIMEOUT_SECONDS
            )
            if answer is not None:
                _worker = asked
            return answer
        finally:
            if not _worker:
                asked.end()


def _new_worker() -> Worker:
    return Worker(__name__ if threading.active_count() > 1 else _read_in_time)


def _read_in_time(errand: _Errand) -> list[Document]:
    """Read under a timer whose signal kills the process, even inside a native library."""
    messages, with_pdfs = errand
    signal.setitimer(signal.ITIMER_PROF, _GROUP_SECONDS if len(messages) > 1 else _ALONE_SECONDS)
    try:
        return read(messages, with_pdfs=with_pdfs)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    worker.serve(_read_in_time)
