"""Bytes to text, by their declared charset or else by a guess."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import webencodings

# Python's other codecs are no charsets, and some take quadratic time.
_MULTI_BYTE = re.compile(r"utf|iso2022|euc|gb|big5|shift|hz|johab|cp9(?:32|49|50)")
_SINGLE_BYTE = re.compile(r"iso8859|cp\d|koi8|mac|tis|kz|ptcp|hp")
_IN_XML = re.compile(rb"""\s*+<\?xml[^>]*?encoding=["']([\w.:-]++)""")
_IN_META = re.compile(rb"""<meta[^<>]*?charset\s*+=\s*+["']?([\w.:-]++)""", re.I)
_DECLARED_WITHIN = 8192  # bytes
_MOST_SAMPLED = 1 << 16  # bytes
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, which it begins with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decoded(content: bytes, label: str = "", *, is_html: bool = False) -> str:
    """Decode bytes whose declared charset is `label`.

    A multi-byte charset is believed, as clients do, so that a bad byte costs one character.

    Other labels are often wrong or missing. So the first of `_candidates` that fits is taken.
    """
    name = _codec_for(label[:40])
    if _MULTI_BYTE.match(name):
        text, _ = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)))
        return str(text)
    if content.isascii():
        return content.decode()
    for candidate in filter(None, _candidates(content, name, is_html=is_html)):
        with suppress(UnicodeDecodeError):
            return content.decode(candidate)
    return content.decode(name or "cp1252", "replace")


def _candidates(content: bytes, declared: str, *, is_html: bool) -> Iterator[str]:
    """Yield the codecs that could be right, the likeliest first. Any may be ""."""
    yield "utf-8-sig"
    yield from (name for mark, name in _BOMS.items() if content.startswith(mark))
    yield declared
    opening = content[:_DECLARED_WITHIN]
    if found := _IN_XML.match(opening) or (is_html and _IN_META.search(opening)):
        name = _codec_for(found[1][:40].decode())
        yield "" if name.startswith("utf") else name  # it was legible as ASCII, and is not UTF-8
    import cchardet  # most mail has no need of it

    first = _NOT_ASCII.search(content)
    start = max(first.start() - 1000, 0) if first else 0
    yield _codec_for(cchardet.detect(content[start : start + _MOST_SAMPLED])["encoding"] or "")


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
