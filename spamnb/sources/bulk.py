"""Turn a chunk of items into documents or verdicts. A bad item affects only itself."""

from collections.abc import Callable
from typing import TypeVar

from spamnb.config import Scoring
from spamnb.errors import InputError
from spamnb.model.handle import Model
from spamnb.model.verdict import Judgement
from spamnb.senders.sent import Letter, letter_of
from spamnb.sources import Item, LeftOut, files
from spamnb.text import document, standins
from spamnb.text.document import Content, Document

_GROUP_ITEMS, _GROUP_BYTES = 64, 1 << 20

T = TypeVar("T")


def documents(chunk: list[Item]) -> list[Document | InputError]:
    return _converted(chunk, _documents)


def teachable(chunk: list[Item]) -> list[Document | InputError]:
    """As `documents`, but a stub is LeftOut: its words are mbsync's, not the sender's."""

    def convert(items: list[Item], contents: list[Content]) -> list[Document | InputError]:
        return [
            LeftOut("that mbsync holds only as a placeholder")
            if isinstance(content, bytes) and standins.is_stub(content)
            else read
            for content, read in zip(contents, _documents(items, contents), strict=True)
        ]

    return _converted(chunk, convert)


def letters(chunk: list[Item]) -> list[Letter | InputError | None]:
    return _converted(chunk, lambda _, mail: [letter_of(m) for m in mail if isinstance(m, bytes)])


def _documents(items: list[Item], contents: list[Content]) -> list[Document]:
    return document.documents(contents, [item.repeat for item in items])


def judgements(db: str, scoring: Scoring, chunk: list[Item]) -> list[Judgement | InputError]:
    with Model(db, scoring) as model:
        return judge(model, chunk)


def judge(model: Model, chunk: list[Item]) -> list[Judgement | InputError]:
    read = documents(chunk)
    judged = iter(model.judge([each for each in read if isinstance(each, Document)]))
    return [next(judged) if isinstance(each, Document) else each for each in read]


def _converted(
    chunk: list[Item], convert: Callable[[list[Item], list[Content]], list[T]]
) -> list[T | InputError]:
    results: list[T | InputError] = []
    while len(results) < len(chunk):
        contents: list[Content] = []
        size, start = 0, len(results)
        try:
            for item in chunk[start : start + _GROUP_ITEMS]:
                contents.append(files.load(item))
                if (size := size + len(contents[-1])) > _GROUP_BYTES:
                    break
            results += convert(chunk[start : start + len(contents)], contents)
        except Exception as error:  # one message must not stop the rest
            if len(chunk) > 1:
                group = chunk[start : start + len(contents) + 1]
                results += [_converted([item], convert)[0] for item in group]
            elif isinstance(error, InputError):
                results.append(error)
            else:
                results.append(InputError(f"cannot be parsed ({error!r}); please report this"))
    return results
