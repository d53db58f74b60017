"""A message or a text, reduced to what the model needs."""

from typing import NamedTuple

from spamnb.text import transport
from spamnb.text.bag import Bag, bag_of
from spamnb.text.tokenizer import read_mail, text_tokens

Content = bytes | str  # bytes are mail, and a string is a plain text


class Document(NamedTuple):
    identity: str
    bag: Bag
    is_text: bool


def tokens_of(content: Content) -> list[bytes]:
    if isinstance(content, str):
        return text_tokens(content)
    return read_mail(transport.decompress(content))[0]


def identity_of(content: Content, repeat: int = 0) -> str:
    if isinstance(content, str):
        return transport.text_identity(content, repeat)
    return transport.mail_identity(transport.canonical(transport.decompress(content)))


def document_of(content: Content, repeat: int = 0) -> Document:
    bag = bag_of(tokens_of(content))
    return Document(identity_of(content, repeat), bag, isinstance(content, str))
