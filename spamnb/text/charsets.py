"""Bytes to text. Beautiful Soup's UnicodeDammit does it: by a byte order mark, then the charsets
that it is given, then an HTML page's <meta>, then uchardet's guess."""

import codecs
import logging
import re
from functools import lru_cache

import webencodings

# Text in these can also pass for UTF-8.
_UTF8_LIKE = re.compile(r"utf-?(?:7|16|32)|iso-?2022|hz$")
# Python's other codecs are no charsets, and some take quadratic time.
_CHARSET = re.compile(r"utf|iso|cp|euc|gb|big5|koi8|mac|shift|hz|tis|johab|kz|ptcp|hp")


def decoded(content: bytes, label: str = "", *, is_html: bool = False) -> str:
    charsets = _meant_by(label[:40])
    if charsets[0] == "utf-8" and content.isascii():  # the same answer, without a slow import
        return content.decode()
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").disabled = True
    return UnicodeDammit(content, charsets, is_html=is_html).unicode_markup or ""


@lru_cache(128)
def _meant_by(label: str) -> list[str]:
    """Much UTF-8 is sent under another label, while nothing else is valid UTF-8 by chance.

    Senders name a charset and use its superset, which is what the web's table gives.
    """
    try:
        named = [codecs.lookup(label).name]
    except (LookupError, ValueError):
        named = []
    if web := webencodings.lookup(label):
        named.insert(0, web.codec_info.name)
    named = [name for name in named if _CHARSET.match(name)]
    return [*named, "utf-8"] if any(map(_UTF8_LIKE.match, named)) else ["utf-8", *named]
