"""What a reader sees of an HTML part, where it links, and the tricks it plays."""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from spamnb.text.hidden import remove_hidden_text

# Building a tree takes time quadratic in its depth.
MAX_TAGS = 10_000
_MAX_LINKS, _MAX_ATTRIBUTES, _HARMLESS_BYTES = 500, 1000, 20_000

_BLOCK_TAG = re.compile(
    rb"<(?=/?(?:p|div|br|hr|t[dhr]|table|li|d[dt]|[ou]l|h[1-6]|center|blockquote|pre|img|option"
    rb"|section|article|header|footer|button|form)\b)",
    re.I,
)
# HTML5 parsers copy each unclosed formatting tag into every later block, which lets a small
# message fill the memory. Under another name they are plain inline elements.
_FORMATTING = rb"(?=(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>])"
_FORMATTING_START, _FORMATTING_END = (
    re.compile(mark + _FORMATTING, re.I) for mark in (b"<", b"</")
)
_WHOLE_TAG = re.compile(rb"""</?[a-zA-Z](?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))*+""")
_ROOT_TAG = re.compile(rb"<(?=html|body)", re.I)
_START_TAG = re.compile(rb"<([a-zA-Z][^<>]{0,300})")
_ADDRESS_OR_PROSE = re.compile(rb"""=(?<=href=|.src=|.alt=|itle=)\s*(?:"[^"\n]*|'[^'\n]*|\S*)""")
_SPLIT_WORD = re.compile(
    rb"<(?<=[a-z\x80-\xff]<)(?:!--[^<>]*+>|/?\w++[^<>]*+>(?:</[\w-]+>)?)[a-z\xc3-\xdf]", re.I
)


class Page(NamedTuple):
    text: str
    markup: bytes  # tag names, attributes and styles
    targets: list[str]  # of links, then of images
    shown: list[str]  # the text of each link
    tricks: list[str]


def read(source: str) -> Page:
    html = source.encode(errors="replace")
    if html.count(b"<") > MAX_TAGS:
        html = b"<".join(html.split(b"<", MAX_TAGS)[:-1])
    if len(html) > _HARMLESS_BYTES:
        html = _with_fewer_attributes(html)
    spaced = _BLOCK_TAG.sub(b" <", html)
    tree = LexborHTMLParser(_FORMATTING_START.sub(b"<x-", _FORMATTING_END.sub(b"</x-", spaced)))
    sheet = " ".join([node.text() for node in tree.tags("style")])
    tree.strip_tags(["style", "script", "title", "template"])
    tricks = ["split-word"] * bool(_SPLIT_WORD.search(spaced))
    tricks += ["hidden-text"] * remove_hidden_text(tree, sheet)
    anchors = tree.css("[href]")[:_MAX_LINKS]
    targets = [node.attrs.sget("href") for node in anchors]
    targets += [node.attrs.sget("src") for node in tree.css("[src]")[:_MAX_LINKS]]
    markup = _ADDRESS_OR_PROSE.sub(b"", b"\n".join(dict.fromkeys(_START_TAG.findall(html))).lower())
    text = tree.body.text() if tree.body else ""
    return Page(text, markup, targets, [node.text()[:200] for node in anchors], tricks)


def _with_fewer_attributes(html: bytes) -> bytes:
    """An element's attributes take quadratic time, and each <body> adds its own to the first's."""
    for tag in _WHOLE_TAG.findall(html):
        if len(tag) > 2 * _MAX_ATTRIBUTES and _separators(tag) > _MAX_ATTRIBUTES:
            html = html.replace(tag, b"<span")
    pieces = _ROOT_TAG.split(html)
    return b"<x-".join([b"<".join(pieces[:5]), *pieces[5:]])


def _separators(tag: bytes) -> int:
    return len(tag) - len(tag.translate(None, b" \t\n\r\f/\"'"))
