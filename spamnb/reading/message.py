"""A message out of its wrapping, with the identity that names it. No I/O."""

from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.text import transport

Content = bytes | str  # bytes are mail, and a string is a plain text


class Message(NamedTuple):
    identity: str
    content: Content


def unwrap(content: Content, repeat: int = 0) -> Message:
    """Take mail out of compression, UTF-16 or Apple Mail's form, and name it by its content.

    `repeat` tells equal rows of a table apart. Raises InputError for mail past the limits.
    """
    if isinstance(content, str):
        return Message(transport.text_identity(content, repeat), content)
    raw = transport.unwrapped(content)
    return Message(transport.mail_identity(raw), raw)


def identity_of(content: Content) -> str:
    return unwrap(content).identity


def require_mail(raw: bytes) -> None:
    """Raise InputError if an unwrapped file is empty or binary, and so no message."""
    body = raw.removeprefix(transport.BOM)
    if not body or body.isspace():
        raise InputError("empty")
    opening = raw[:1000]
    if b"\0" in opening and not transport.head_length(transport.canonical(opening)):
        raise InputError("binary data, not mail; export the message as .eml or mbox")
