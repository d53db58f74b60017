"""A message or a text, reduced to what the model needs."""

from collections.abc import Sequence
from typing import NamedTuple

from spamnb.text import transport
from spamnb.text.bag import Bag, Run, bag_of, bags_of
from spamnb.text.tokenizer import read_mails, read_text

Content = bytes | str  # bytes are mail, and a string is a plain text


class Document(NamedTuple):
    identity: str
    bag: Bag
    is_text: bool


def tokens_of(content: Content) -> list[Run]:
    return _tokens([content])[0]


def bags_for(contents: Sequence[Content]) -> list[Bag]:
    return bags_of(_tokens(contents))


def _tokens(contents: Sequence[Content]) -> list[list[Run]]:
    mails = iter(read_mails(transport.decompress(c) for c in contents if isinstance(c, bytes)))
    return [read_text(each) if isinstance(each, str) else next(mails)[0] for each in contents]


def identity_of(content: Content, repeat: int = 0) -> str:
    if isinstance(content, str):
        return transport.text_identity(content, repeat)
    return transport.mail_identity(transport.canonical(transport.decompress(content)))


def document_of(content: Content, repeat: int = 0) -> Document:
    bag = bag_of(tokens_of(content))
    return Document(identity_of(content, repeat), bag, isinstance(content, str))
