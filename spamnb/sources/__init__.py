"""Paths to messages and texts: Maildir, mbox, folders, tables and lines."""

from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.reading.message import Content


class LeftOut(InputError):
    """No fault, but nothing to learn. Its text completes "left out 3 ..."."""


class Item(NamedTuple):
    """One message or text. An error stands in for content that could not be read."""

    source: str
    content: Content | InputError | None  # None is mail still to be read from the file `source`
    label: str | None = None
    repeat: int = 0  # how many equal rows came before it in a table
