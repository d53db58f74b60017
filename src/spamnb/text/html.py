"""What a reader sees of an HTML part, where it links, and the tricks it plays."""

import re
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

# Building a tree takes time quadratic in its depth.
MAX_TAGS = 10_000
MAX_LINKS = 500
_MAX_STYLE_RULES = 50
_MAX_ANCESTORS = 60

_BLOCK_TAG = re.compile(
    r"<(?=/?(?:p|div|br|hr|t[dhr]|table|li|d[dt]|[ou]l|h[1-6]|center|blockquote|pre|img|option"
    r"|section|article|header|footer|button|form)\b)",
    re.I,
)
# HTML5 parsers copy each unclosed formatting tag into every later block, which lets a small
# message fill the memory. Under another name they are plain inline elements.
_FORMATTING_TAG = re.compile(
    r"<(/?)(?=(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>])", re.I
)
_START_TAG = re.compile(r"<([a-zA-Z][^<>]{0,300})")
_ADDRESS_OR_PROSE = re.compile(r"""(?<=href|.src|.alt|itle)\s*=\s*(?:"[^"\n]*|'[^'\n]*|\S*)""")
_SPLIT_WORD = re.compile(
    r"<(?<=[^\W\d]<)(?:!--[^<>]*+>|/?(?!br|p\b|t[dhr]|li|div)\w++[^<>]*+>(?:</\w+>)?)[^\W\d]", re.I
)
_INVISIBLE = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|opacity\s*:\s*0*\.?0+\s*(?:[;!]|$)"
    r"|(?:left|top|text-indent)\s*:\s*-\d{3}"
    r"|^(?=.*overflow\s*:\s*hidden).*(?<!line-)(?:height|width)\s*:\s*0[a-z]*\s*(?:[;!]|$)",
    re.I | re.S,
)
_TINY = re.compile(r"font-size\s*:\s*(?:0*\.?0+[a-z%]*|[01](?:\.\d+)?p[xt])\s*(?:[;!]|$)", re.I)
_COLOUR = re.compile(r"(?<![-\w])color\s*:\s*([^;!]+)", re.I)
_BACKGROUND = re.compile(r"background(?:-color|-image)?\s*:\s*([^;!]+)", re.I)
_AT_RULE = re.compile(r"@[^{}@]*+\{(?:[^{}@]*+\{[^{}]*+\})*+")
_SIMPLE_SELECTOR = re.compile(r"\w*[.#][\w-]+")
_WHITE = "#ffffff"
_COLOUR_NAMES = {"white": _WHITE, "rgb(255,255,255)": _WHITE, "black": "#000000"}


class Page(NamedTuple):
    text: str
    markup: str  # tag names, attributes and styles
    links: list[tuple[str, str]]  # target and the text shown for it
    tricks: list[str]


def read(html: str) -> Page:
    if html.count("<") > MAX_TAGS:
        html = "<".join(html.split("<", MAX_TAGS)[:-1])
    tree = LexborHTMLParser(_FORMATTING_TAG.sub(r"<\1x-", _BLOCK_TAG.sub(" <", html)))
    _inline_style_rules(tree)
    tree.strip_tags(["style", "script", "title", "template"])
    tricks = ["split-word"] if _SPLIT_WORD.search(html) else []
    if _remove_hidden_text(tree):
        tricks.append("hidden-text")
    links = [
        (node.attrs.sget("href"), node.text()[:200]) for node in tree.css("[href]")[:MAX_LINKS]
    ]
    links += [(node.attrs.sget("src"), "") for node in tree.css("[src]")[:MAX_LINKS]]
    markup = _ADDRESS_OR_PROSE.sub("", "\n".join(dict.fromkeys(_START_TAG.findall(html))).lower())
    return Page(tree.body.text() if tree.body else "", markup, links, tricks)


def _inline_style_rules(tree: LexborHTMLParser) -> None:
    """Copy `.name {...}` rules to their elements. Rules under @media depend on the screen."""
    sheet = _AT_RULE.sub("", " ".join(node.text() for node in tree.tags("style")))
    rules = (
        (selector.strip(), style)
        for selectors, _, style in (rule.partition("{") for rule in sheet.split("}"))
        if _INVISIBLE.search(style) or _TINY.search(style) or "color" in style
        for selector in selectors.split(",")
        if _SIMPLE_SELECTOR.fullmatch(selector.strip())
    )
    for selector, style in islice(rules, _MAX_STYLE_RULES):
        try:
            nodes = tree.css(selector)
        except SelectolaxError:
            continue
        for node in nodes[:MAX_LINKS]:
            node.attrs["style"] = f"{node.attrs.sget('style')};{style[:300]}"


def _remove_hidden_text(tree: LexborHTMLParser) -> bool:
    """Empty the text that no reader can see, and say whether there was any."""
    found = False
    for node in tree.css("[style],[color],[hidden]"):
        style = node.attrs.sget("style")[:2000]
        if "hidden" in node.attrs or _INVISIBLE.search(style):
            shown_again_by = None
        elif _TINY.search(style):
            shown_again_by = "font-size"
        elif (colour := _colour(node, _COLOUR, "color")) and _blends_in(colour, node):
            shown_again_by = "color"
        else:
            continue
        found |= _blank(node, shown_again_by)
    return found


def _blank(top: LexborNode, shown_again_by: str | None) -> bool:
    """Remove the text under `top`, except inside children that set the property anew."""
    found, pending = False, [top]
    while pending:
        for child in list(pending.pop().iter(include_text=True)):
            if child.is_text_node:
                found |= any(map(str.isalnum, child.text_content or ""))
                child.decompose()
            elif child.is_element_node and not _sets_itself(child, shown_again_by):
                pending.append(child)
    return found


def _sets_itself(node: LexborNode, name: str | None) -> bool:
    if name is None:  # hidden outright; a nested hider gets its own turn
        return "hidden" in node.attrs or bool(_INVISIBLE.search(node.attrs.sget("style")[:2000]))
    return name in node.attrs.sget("style") or name in node.attrs or "bgcolor" in node.attrs


def _blends_in(colour: str, node: LexborNode | None) -> bool:
    if colour == "transparent":
        return True
    for _ in range(_MAX_ANCESTORS):
        if node is None or not node.is_element_node:
            return colour == _WHITE
        if "background" in node.attrs:  # a picture
            return False
        if background := _colour(node, _BACKGROUND, "bgcolor"):
            return colour == background
        node = node.parent
    return False


def _colour(node: LexborNode, declaration: re.Pattern[str], attribute: str) -> str:
    found = declaration.search(node.attrs.sget("style")[:2000])
    colour = (found[1] if found else node.attrs.sget(attribute)).lower().replace(" ", "")
    if len(colour) == 4 and colour[0] == "#":
        return "#" + "".join(digit * 2 for digit in colour[1:])
    return _COLOUR_NAMES.get(colour, colour)
