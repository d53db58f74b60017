"""Turn a chunk of items into documents or verdicts. A bad item affects only itself."""

from spamnb.errors import InputError
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement
from spamnb.reading.contained import read_contained
from spamnb.reading.document import Document
from spamnb.reading.message import Message
from spamnb.senders.sent import SentMessage, sent_message_of
from spamnb.sources import Item, LeftOut, files
from spamnb.text.placeholders import is_placeholder


def documents(chunk: list[Item]) -> list[Document | InputError]:
    return read_contained(map(_loaded, chunk))


def teachable(chunk: list[Item]) -> list[Document | InputError]:
    """As `documents`, but mbsync's placeholders are LeftOut: their words are not the sender's."""
    return read_contained(_unless_placeholder(_loaded(item)) for item in chunk)


def sent_messages(chunk: list[Item]) -> list[SentMessage | InputError | None]:
    """Read what the address book needs of each. None stands for one that adds nothing to it."""
    results: list[SentMessage | InputError | None] = []
    for message in map(_loaded, chunk):
        if isinstance(message, InputError):
            results.append(message)
        elif isinstance(message.content, bytes):
            results.append(sent_message_of(message.content))
        else:
            results.append(None)
    return results


def judge(model: Model, chunk: list[Item]) -> list[Judgement | InputError]:
    read = documents(chunk)
    judged = iter(model.judge([each for each in read if isinstance(each, Document)]))
    return [next(judged) if isinstance(each, Document) else each for each in read]


def _loaded(item: Item) -> Message | InputError:
    try:
        return files.load(item)
    except InputError as error:
        return error


def _unless_placeholder(message: Message | InputError) -> Message | InputError:
    if isinstance(message, InputError) or isinstance(message.content, str):
        return message
    if is_placeholder(message.content):
        return LeftOut("that mbsync holds only as a placeholder")
    return message
