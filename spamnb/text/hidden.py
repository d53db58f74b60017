"""Find the HTML text that no reader can see. Spam hides good words there."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_MAX_STYLE_RULES, _MAX_STYLED_NODES, _MAX_STYLE_CHARS, _MAX_ANCESTORS = 50, 500, 2000, 60

_ZERO = re.compile(r"0*\.?0+[a-z%]*")
_TINY = re.compile(r"0*\.?0+[a-z%]*|[01](?:\.\d+)?p[xt]")
_FAR_OFF = re.compile(r"-\d{3}")
_AT_RULE = re.compile(r"@[^{}@]*+\{(?:[^{}@]*+\{[^{}]*+\})*+")
_SIMPLE_SELECTOR = re.compile(r"\w*[.#][\w-]+")
_WHITE = "#ffffff"
_COLOUR_NAMES = {"white": _WHITE, "rgb(255,255,255)": _WHITE, "black": "#000000"}


class _Look(NamedTuple):
    is_invisible: bool
    is_tiny: bool
    colour: str
    background: str


def remove_hidden_text(tree: LexborHTMLParser, sheet: str) -> bool:
    """Empty the hidden text, and say whether there was any."""
    _inline_style_rules(tree, sheet)
    found, backgrounds = False, {_WHITE, "transparent"}
    for node in tree.css("[style],[color],[hidden],[bgcolor]"):
        look = _look_of(node)
        if look.background:
            backgrounds.add(look.background)
        if look.is_invisible:
            found |= _blank(node, None)
        elif look.is_tiny:
            found |= _blank(node, "font-size")
        elif look.colour in backgrounds and _blends_in(look.colour, node):
            found |= _blank(node, "color")
    return found


def _look_of(node: LexborNode) -> _Look:
    get = node.attributes.get
    style = (get("style") or "")[:_MAX_STYLE_CHARS]
    colour, background = (get("color") or "")[:40], (get("bgcolor") or "")[:40]
    return _look(style, colour, background, get("hidden", False) is not False)


@lru_cache(1024)
def _look(style: str, colour: str = "", background: str = "", is_hidden: bool = False) -> _Look:
    declarations = "".join(style.lower().split()).replace("!important", "").split(";")
    get = dict(each.partition(":")[::2] for each in declarations).get
    is_invisible = (
        is_hidden
        or get("display") == "none"
        or get("visibility") == "hidden"
        or _ZERO.fullmatch(get("opacity", ""))
        or (
            ":-" in "".join(declarations)
            and any(_FAR_OFF.match(get(side, "")) for side in ("left", "top", "text-indent"))
        )
        or (
            get("overflow") == "hidden"
            and any(
                _ZERO.fullmatch(get(size, ""))
                for size in ("height", "width", "max-height", "max-width")
            )
        )
    )
    behind = get("background-image") or get("background-color") or get("background") or background
    is_tiny = bool(_TINY.fullmatch(get("font-size", "")))
    return _Look(bool(is_invisible), is_tiny, _colour(get("color", colour)), _colour(behind))


def _colour(name: str) -> str:
    name = name.lower().replace(" ", "")
    if len(name) == 4 and name[0] == "#":
        return "#" + "".join(digit * 2 for digit in name[1:])
    return _COLOUR_NAMES.get(name, name)


def _inline_style_rules(tree: LexborHTMLParser, sheet: str) -> None:
    """Copy `.name {...}` rules to their elements. Rules under @media depend on the screen."""
    rules = (
        (selector.strip(), style[:300])
        for selectors, _, style in (
            rule.partition("{") for rule in _AT_RULE.sub("", sheet).split("}")
        )
        if ("." in selectors or "#" in selectors) and any(_look(style[:300]))
        for selector in selectors.split(",")
        if _SIMPLE_SELECTOR.fullmatch(selector.strip())
    )
    for selector, style in islice(rules, _MAX_STYLE_RULES):
        try:
            nodes = tree.css(selector)
        except SelectolaxError:
            continue
        for node in nodes[:_MAX_STYLED_NODES]:
            node.attrs["style"] = f"{style};{node.attrs.sget('style')[:_MAX_STYLE_CHARS]}"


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
        return _look_of(node).is_invisible
    return name in node.attrs.sget("style") or name in node.attrs or "bgcolor" in node.attrs


def _blends_in(colour: str, node: LexborNode | None) -> bool:
    if colour == "transparent":
        return True
    for _ in range(_MAX_ANCESTORS):
        if node is None or not node.is_element_node:
            return colour == _WHITE
        if "background" in node.attrs:  # a picture
            return False
        if background := _look_of(node).background:
            return colour == background
        node = node.parent
    return False
