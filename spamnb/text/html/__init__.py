"""What a reader sees of an HTML part, where it links, and the tricks it plays."""

import re
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from selectolax.lexbor import LexborHTMLParser, LexborNode

from spamnb.text import links
from spamnb.text.html.cascade import Hidden, remove_hidden
from spamnb.text.html.selectors import RENAMED
from spamnb.text.memo import memo

# Building a tree takes time quadratic in its depth.
MAX_TAGS = 10_000
_MAX_LINKS = 500
_MAX_ATTRIBUTES = 1000
_HARMLESS_ATTRIBUTES = 10_000  # in a whole page
_SEPARATORS = b" \t\n\r\f/\"'"  # what can part attributes
_IS_SEPARATOR = bytes(byte in _SEPARATORS for byte in range(256))

_MAX_SHOWN_CHARS = 1 << 20
_MOST_PAGES = 4
_PREVIEW_LETTERS = 200  # more than a client's list of messages shows

# Enough of a tag to tell whether it is one of those below.
_TAG_OPENING = re.compile(rb"(</?+\w{1,11}+[\s/>]?+)")
_BLOCK_TAG = re.compile(
    rb"<(?=/?(?:p|div|br|hr|t[dhr]|table|li|d[dt]|[ou]l|h[1-6]|center|blockquote|pre|img|option"
    rb"|section|article|header|footer|button|form|text)\b)",
    re.I,
)
# HTML5 parsers copy each unclosed formatting tag into every later block, which lets a small
# message fill the memory. Under another name they are plain inline elements. So are
# <select> and <option>, which take quadratic time.
_FORMATTING_TAG = re.compile(rb"</?(?=(?:%b)[\s/>])" % "|".join(sorted(RENAMED)).encode(), re.I)
_WHOLE_TAG = re.compile(rb"""</?[a-zA-Z](?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))*+""")
_ROOT_TAG = re.compile(rb"<(?=html|body)", re.I)
_START_TAG = re.compile(rb"<([a-zA-Z][^>]{0,300}+)")
_ADDRESS_OR_PROSE = re.compile(rb"""=(?<=href=|.src=|.alt=|itle=)\s*(?:"[^"\n]*|'[^'\n]*|\S*)""")
_OTHER_TARGET = re.compile(rb"""=(?:(?<=action=)|(?<=[; ]url=)|(?<=:href=))["']?(http[^\s"']++)""")
_SPLIT_WORD = re.compile(
    rb"<(?<=[a-z\x80-\xff]<)(?:!--[^<>]*+>|/?\w++[^<>]*+>(?:</[\w-]+>)?)[a-z\xc3-\xdf]", re.I
)


class Page(NamedTuple):
    """The evidence in a message's HTML."""

    text: str
    alts: str  # what stands in for pictures
    markup: bytes  # tag names, attributes and styles
    links: list[str]  # targets
    images: list[str]  # and other things that it loads
    actions: list[str]  # where its forms and redirects lead
    tricks: list[str]


def read(sources: list[str]) -> Page:
    """Read the HTML parts of a message into one Page.

    Each part is parsed by itself, or an open tag in one could hide the next.
    """
    apart = sources[: _MOST_PAGES - 1]
    if rest := sources[_MOST_PAGES - 1 :]:
        apart.append("".join(rest))
    pages = [_read(source, MAX_TAGS // len(apart)) for source in apart]
    if len(pages) == 1:
        return pages[0]
    texts, alts, markup, targets, images, actions, tricks = zip(*pages, strict=True)
    return Page(
        " ".join(texts),
        " ".join(alts),
        b" ".join(markup),
        [*chain(*targets)],
        [*chain(*images)],
        [*chain(*actions)],
        [*chain(*tricks)],
    )


def _read(source: str, most_tags: int) -> Page:
    """Read one HTML document, as far as its first `most_tags` tags."""
    html = source.encode(errors="replace")
    size = html.count(b"<")
    if size > most_tags:
        html = b"<".join(html.split(b"<", most_tags)[:-1])
        size = most_tags
    if len(html) > 2 * _HARMLESS_ATTRIBUTES and _most_attributes(html) > _HARMLESS_ATTRIBUTES:
        html = _with_fewer_attributes(html)
    pieces = _TAG_OPENING.split(html)
    pieces[1::2] = map(_rewritten, pieces[1::2])
    spaced = b"".join(pieces)
    tree = LexborHTMLParser(spaced)
    sheet = "\n".join([_sheet(node) for node in tree.tags("style")])
    tree.strip_tags(["style", "script", "title", "template"])
    tags = b"\n".join(dict.fromkeys(_START_TAG.findall(html))).lower()
    anchors = tree.css("[href]")[:_MAX_LINKS]
    shown = _texts_of(anchors)
    hidden = remove_hidden(tree, sheet, size)
    text = tree.body.text() if tree.body else ""
    targets = [_unbroken(node.attrs.sget("href")) for node in anchors]

    tricks = []
    if _SPLIT_WORD.search(spaced):
        tricks.append("split-word")
    if _is_padding(hidden, text):
        tricks.append("hidden-text")
    if any(map(links.names_another_host, targets, shown)):
        tricks.append("link-mismatch")

    images = [node.attrs.sget("src") for node in tree.css("[src]")[:_MAX_LINKS]]
    actions = [each.decode(errors="replace") for each in _OTHER_TARGET.findall(tags)[:_MAX_LINKS]]
    alts = [node.attrs.sget("alt") for node in tree.css("[alt]")]
    markup = _ADDRESS_OR_PROSE.sub(b"", tags)
    return Page(text, " ".join(alts), markup, targets, images, actions, tricks)


def _is_padding(hidden: Hidden, seen: str) -> bool:
    """Say whether hidden text is a trick: longer than a line, or than the text that is seen.

    Good mail often opens with a hidden line, for the client to show beside the subject. That one
    may well be the longer, if the rest is a picture.
    """
    opening, later = map(_letter_count, hidden)
    return opening + later > _PREVIEW_LETTERS or (later > 0 and later > _letter_count(seen))


def _letter_count(text: str) -> int:
    """Count letters and digits, as far as is needed to compare them with a preview line."""
    return len(list(islice(filter(str.isalnum, text), _PREVIEW_LETTERS + 1)))


@memo(1 << 17)
def _rewritten(opening: bytes) -> bytes:
    """Rename a formatting tag, and put a space before a block."""
    return _FORMATTING_TAG.sub(rb"\g<0>x-", _BLOCK_TAG.sub(b" <", opening))


def _unbroken(link: str) -> str:
    return link.replace("\t", "").replace("\n", "").replace("\r", "")


def _sheet(style: LexborNode) -> str:
    """Return the CSS of a <style>, inside an @media rule if it has that attribute."""
    media = style.attrs.sget("media")
    return f"@media {media} {{{style.text()}}}" if media else style.text()


def _texts_of(anchors: list[LexborNode]) -> list[str]:
    """Return the start of each link's text, up to a limit on all that is read.

    Links that are left open hold one another, and each the whole rest of the page.
    """
    texts = []
    room = _MAX_SHOWN_CHARS
    for anchor in anchors:
        text = anchor.text() if room > 0 else ""
        room -= len(text)
        texts.append(text[:200])
    return texts


def _with_fewer_attributes(html: bytes) -> bytes:
    """Replace tags that have too many attributes, and rename surplus <html> and <body> tags.

    An element's attributes take quadratic time, and each <body> adds its own to the first's.
    """
    for tag in _WHOLE_TAG.findall(html):
        if len(tag) > 2 * _MAX_ATTRIBUTES and _most_attributes(tag) > _MAX_ATTRIBUTES:
            html = html.replace(tag, b"<span")
    pieces = _ROOT_TAG.split(html)
    return b"<x-".join([b"<".join(pieces[:5]), *pieces[5:]])


def _most_attributes(html: bytes) -> int:
    """Count the places where an attribute could begin."""
    is_separator = np.frombuffer(html.translate(_IS_SEPARATOR), bool)
    return int(np.count_nonzero(is_separator[:-1] & ~is_separator[1:]))
