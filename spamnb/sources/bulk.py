"""Turn a chunk of items into documents or verdicts. A bad item affects only itself."""

from collections.abc import Callable
from typing import TypeVar

from spamnb.errors import InputError
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading import reader
from spamnb.reading.document import Content, Document, identity_of
from spamnb.senders.sent import SentMessage, sent_message_of
from spamnb.sources import Item, LeftOut, files
from spamnb.text import placeholders

T = TypeVar("T")


def documents(
    chunk: list[Item], load: Callable[[Item], Content] = files.load
) -> list[Document | InputError]:
    results: list[Document | InputError] = []
    loaded = ((item, _attempt(load, item)) for item in chunk)
    for group in reader.groups(loaded, lambda p: 0 if isinstance(p[1], InputError) else len(p[1])):
        read = iter(reader.unnamed([c for _, c in group if not isinstance(c, InputError)]))
        for item, content in group:
            if isinstance(content, InputError):
                results.append(content)
            elif isinstance(document := next(read), InputError):
                results.append(document)
            else:
                results.append(document._replace(identity=identity_of(content, item.repeat)))
    return results


def teachable(chunk: list[Item]) -> list[Document | InputError]:
    """As `documents`, but a stub is LeftOut: its words are mbsync's, not the sender's."""

    def load(item: Item) -> Content:
        if isinstance(content := files.load(item), bytes) and placeholders.is_placeholder(content):
            raise LeftOut("that mbsync holds only as a placeholder")
        return content

    return documents(chunk, load)


def letters(chunk: list[Item]) -> list[SentMessage | InputError | None]:
    def read(item: Item) -> SentMessage | None:
        return sent_message_of(content) if isinstance(content := files.load(item), bytes) else None

    return [_attempt(read, item) for item in chunk]


def judge(model: Model, chunk: list[Item]) -> list[Judgement | InputError]:
    read = documents(chunk)
    judged = iter(model.judge([each for each in read if isinstance(each, Document)]))
    return [next(judged) if isinstance(each, Document) else each for each in read]


def _attempt(read: Callable[[Item], T], item: Item) -> T | InputError:
    try:
        return read(item)
    except InputError as error:
        return error
