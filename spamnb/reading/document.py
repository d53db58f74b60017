"""A message or a text, reduced to what the model and its owner need."""

from collections.abc import Sequence
from typing import NamedTuple

from spamnb.errors import printable
from spamnb.senders.facts import Facts
from spamnb.text import transport
from spamnb.text.bag import Bag, Run, bags_of
from spamnb.text.tokenizer import Tokenized, read_mails, read_text

Content = bytes | str  # bytes are mail, and a string is a plain text
_SHOWN_CHARS = 80


class Document(NamedTuple):
    identity: str
    bag: Bag
    is_text: bool = False
    subject: str = ""  # of a text, its opening. Like `sender`, it is short and safe to show.
    sender: str = ""
    facts: Facts | None = None  # of mail
    visible_bag: Bag | None = None  # `bag` without the text of doubtful visibility, if it has any


def documents(contents: Sequence[Content], repeats: Sequence[int] = ()) -> list[Document]:
    """The one way from bytes to bags. `repeats` tell equal rows of a table apart."""
    contents = [c if isinstance(c, str) else transport.decompress(c) for c in contents]
    identities = map(identity_of, contents, repeats or [0] * len(contents))
    return [d._replace(identity=key) for d, key in zip(unnamed(contents), identities, strict=True)]


def unnamed(contents: Sequence[Content]) -> list[Document]:
    """As `documents`, for uncompressed contents, and with no identities."""
    read = _tokenized(contents)
    bags = bags_of([each.runs for each in read], [each.maybe_hidden for each in read])
    return [
        Document(
            "",
            bag,
            isinstance(content, str),
            _shown(each.subject),
            _shown(each.sender),
            each.facts,
            seen,
        )
        for content, each, (bag, seen) in zip(contents, read, bags, strict=True)
    ]


def document_of(content: Content) -> Document:
    return documents([content])[0]


def tokens_of(content: Content) -> list[Run]:
    plain = content if isinstance(content, str) else transport.decompress(content)
    [read] = _tokenized([plain])
    return read.runs + read.maybe_hidden


def identity_of(content: Content, repeat: int = 0) -> str:
    if isinstance(content, str):
        return transport.text_identity(content, repeat)
    return transport.mail_identity(transport.decompress(content))


def _tokenized(contents: Sequence[Content]) -> list[Tokenized]:
    mails = iter(read_mails(each for each in contents if isinstance(each, bytes)))
    return [
        Tokenized(read_text(each), [], each) if isinstance(each, str) else next(mails)
        for each in contents
    ]


def _shown(text: str) -> str:
    return printable(" ".join(text[: 10 * _SHOWN_CHARS].split())[:_SHOWN_CHARS])
