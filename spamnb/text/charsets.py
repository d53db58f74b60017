"""Bytes to text, by one of two libraries. Which one depends only on the declared charset."""

import codecs
import logging
import re
from contextlib import suppress
from functools import lru_cache

import webencodings

# Python's other codecs are no charsets, and some take quadratic time.
_MULTI_BYTE = re.compile(r"utf|iso2022|euc|gb|big5|shift|hz|johab|cp9(?:32|49|50)")
_SINGLE_BYTE = re.compile(r"iso8859|cp\d|koi8|mac|tis|kz|ptcp|hp")


def decoded(content: bytes, label: str = "", *, is_html: bool = False) -> str:
    """Decode bytes whose declared charset is `label`.

    A multi-byte charset is believed, as clients do, so that a bad byte costs one character.

    Other labels are often wrong or missing. After UTF-8, UnicodeDammit then tries the label, a
    page's <meta>, and last uchardet's guess. It is slow to import, and most mail has no need of it.
    """
    name = _codec_for(label[:40])
    if _MULTI_BYTE.match(name):
        text, _ = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)))
        return str(text)
    if content.isascii():
        return content.decode()
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").disabled = True
    return UnicodeDammit(content, ["utf-8", name or "utf-8"], is_html=is_html).unicode_markup or ""


@lru_cache(128)
def _codec_for(label: str) -> str:
    """Return Python's name for a declared charset, or "" if the label is of no use.

    Senders name a charset and use its superset, which is what the web's table gives.
    """
    web = webencodings.lookup(label)
    is_in_web_table = web and web.name != "replacement"
    try:
        name = web.codec_info.name if is_in_web_table else codecs.lookup(label).name
    except (LookupError, ValueError):
        return ""
    is_usable = (_MULTI_BYTE.match(name) or _SINGLE_BYTE.match(name)) and "ascii" not in label
    return str(name) if is_usable else ""
