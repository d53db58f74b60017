"""Addresses within the page. Each keeps what the owner chose: the account, search and place."""

import re
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlencode

from flask import request

_OUR_PAGE = re.compile(r"/(?:review|senders|history|try|message/\w+)?", re.ASCII)

T = TypeVar("T")


def link(address: str, **changes: object) -> str:
    """Return one of our addresses, with changes to its query. Any other gives the review list.

    >>> link("/history?q=a+b&done=1", done=None, page=2), link("//evil.example")
    ('/history?q=a+b&page=2', '/review')
    """
    path, _, query = address.partition("?")
    if not _OUR_PAGE.fullmatch(path):
        path, query = "/review", ""
    values = {name: value for name, value in (dict(parse_qsl(query)) | changes).items() if value}
    return f"{path}?{urlencode(values)}" if values else path


def here(**changes: object) -> str:
    """Return the address of this screen without its notice, and with changes to its query."""
    return link(request.full_path, **{"done": None} | changes)


class Portion(NamedTuple, Generic[T]):
    """A part of a long list."""

    items: Sequence[T]
    total: int
    first: int  # the number of its first item, from 1
    earlier: str | None  # the addresses of the parts on either side
    later: str | None


def paged(items: Sequence[T], name: str, size: int) -> Portion[T]:
    """Return the part of a list that the query's `name` asks for, or else the nearest."""
    last = max(len(items) - 1, 0) // size
    number = min(max(request.args.get(name, 0, type=int), 0), last)
    start = number * size
    earlier = here(**{name: number - 1}) if number else None
    later = here(**{name: number + 1}) if number < last else None
    return Portion(items[start : start + size], len(items), start + 1, earlier, later)
