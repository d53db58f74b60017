"""Take out of a page the text that no reader can see, and the text that perhaps none can.

Spam hides good words there. An element's style is that of its attributes, then of the sheets' rules
in order of specificity, then its own, with the important declarations last.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spamnb.text.html import css, selectors
from spamnb.text.html.computed import ComputedStyle, Style, Visibility, styled, visibility_of
from spamnb.text.html.css import Declared, Length
from spamnb.text.memo import memo

MAX_CSS_CHARS = 100_000  # in the sheets, and again in the distinct style attributes

_MOST_POSSIBLE = 8  # conditional rules that are tried on one element
_MOST_COLOUR_CHARS = 40
_CANVAS = ComputedStyle()
_LINK_COLOUR = "#00e"
# Their text shows only at times.
_FALLBACKS = (
    "noembed",
    "noframes",
    "iframe",
    "datalist",
    "rp",
    "details",
    "dialog",
    "object",
    "video",
    "audio",
    "canvas",
    "x-select",
    "textarea",
    "svg",
)
_STYLED = ",".join(["[style],[color],[hidden],[bgcolor],[background],[text]", *_FALLBACKS])
# These matter mostly by bringing hidden text back, so they are looked at only inside such text.
_RESETTING = ("x-a", "x-font", "table", "button")
_NO_BOXES = ("span", "td", "th", "tr", "table", *(f"x-{tag}" for tag in selectors.RENAMED))
_PAINTED = ("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th", "marquee")
_TELLING = frozenset(_FALLBACKS + _RESETTING + _NO_BOXES + _PAINTED)  # other tags are all alike


class Unseen(NamedTuple):
    has_hidden: bool
    maybe_hidden: list[str]


def remove_unseen(tree: LexborHTMLParser, sheet: str, size: int) -> Unseen:
    """`size` is about the number of elements. A page too costly to work out is all doubtful."""
    try:
        page = _StyledPage(tree, sheet, size)
        unseen = [
            (node, visibility)
            for node in page.styled.values()
            if (visibility := page.visibility(node))
        ]
        found = [
            (visibility, page.content(node, unseen)) for node, visibility in unseen
        ]  # which it extends
    except (selectors.TooMuchWork, RecursionError, ValueError, OverflowError):
        found = (
            [(Visibility.MAYBE_HIDDEN, _content(tree.root, lambda _: False))] if tree.root else []
        )
    has_hidden = False
    maybe_hidden = []
    for visibility, nodes in found:
        texts = [node.text_content or "" for node in nodes]
        for node, text in zip(nodes, texts, strict=True):
            node.replace_with(" " * any(map(str.isspace, text)))
        has_hidden |= visibility == Visibility.HIDDEN and any(map(str.isalnum, "".join(texts)))
        maybe_hidden += ["".join(texts)] * (visibility == Visibility.MAYBE_HIDDEN)
    return Unseen(has_hidden, maybe_hidden)


class _Attributes(NamedTuple):
    """HTML's own, from before CSS."""

    tag: str
    colour: str
    background: str
    has_picture: bool
    has_size: bool
    is_hidden: bool


class _MatchedRule(NamedTuple):
    selector: selectors.Selector
    declared: Declared
    is_sure: bool  # to apply to all that the selector finds


class _StyledPage:
    def __init__(self, tree: LexborHTMLParser, sheet: str, size: int) -> None:
        self.styled = {node.mem_id: node for node in tree.css(_STYLED)}
        self._sheet: list[_MatchedRule] = []
        self._rules: dict[int, list[int]] = {}  # places in the sheet
        self._possible: dict[int, list[int]] = {}  # rules that may or may not apply
        self._looks: dict[int, ComputedStyle] = {}
        self._inline: dict[str, Declared] = {}
        self._styles: dict[tuple[object, ...], Style] = {}  # as many elements are styled alike
        self._room = MAX_CSS_CHARS
        self._link_colour = (tree.body and tree.body.attrs.get("link")) or _LINK_COLOUR
        if len(sheet) > MAX_CSS_CHARS:
            raise selectors.TooMuchWork
        if sheet:
            self._match(selectors.Matcher(tree, size), sheet)

    def visibility(self, start: LexborNode) -> Visibility:
        node: LexborNode | None = start
        unknown = []
        while node and (key := node.mem_id) not in self._looks:
            unknown.append((key, node))
            node = node.parent
        computed = self._looks[key] if node else _CANVAS
        for key, node in reversed(unknown):
            if key in self.styled or node.tag in _RESETTING:
                computed = self._look(node, key, computed)
            self._looks[key] = computed
        return visibility_of(computed)

    def content(
        self, top: LexborNode, unseen: list[tuple[LexborNode, Visibility]]
    ) -> list[LexborNode]:
        """List the text that has the look of `top`. Add to `unseen` what has another."""

        def is_boundary(node: LexborNode) -> bool:
            if node.mem_id in self.styled or node.tag not in _RESETTING:
                return node.mem_id in self.styled
            if visibility := self.visibility(node):
                unseen.append((node, visibility))
            return True

        return _content(top, is_boundary)

    def _match(self, matcher: selectors.Matcher, sheet: str) -> None:
        self._sheet = _ordered(sheet)
        for place, rule in enumerate(self._sheet):
            found = self._rules if rule.is_sure else self._possible
            for node in matcher.nodes(rule.selector):
                self.styled[node.mem_id] = node
                found.setdefault(node.mem_id, []).append(place)

    def _look(self, node: LexborNode, key: int, parent: ComputedStyle) -> ComputedStyle:
        tag = node.tag or ""
        get = node.attributes.get
        colour = get("color") if tag == "x-font" else get("text") if tag == "body" else None
        colour = self._link_colour if tag == "x-a" and get("href") else colour
        own = (  # a bare tuple, which is much the quicker to make
            tag if tag in _TELLING else "",
            (colour or "")[:_MOST_COLOUR_CHARS],
            (get("bgcolor") or "")[:_MOST_COLOUR_CHARS],
            bool(get("background")),
            tag == "x-font" and bool(get("size")),
            get("hidden", False) is not False,
        )
        inline = get("style") or ""
        places = self._rules.get(key, ())
        if (style := self._styles.get(alike := (own, inline, *places))) is None:
            style = self._styles[alike] = _merged(self._layers(_Attributes(*own), places, inline))
        computed = styled(parent, style)
        if key not in self._possible:
            return computed
        *below, top = self._layers(_Attributes(*own), places, inline)
        sheets = css.cascaded(below)
        for number, place in enumerate(self._possible[key]):
            other = styled(parent, _merged([sheets, self._sheet[place].declared, top]))
            if number > _MOST_POSSIBLE or (visibility_of(other), other.floor) != (
                visibility_of(computed),
                computed.floor,
            ):
                surest = min(computed, other, key=visibility_of)
                return surest._replace(floor=max(parent.floor, Visibility.MAYBE_HIDDEN))
            if (
                other.background != computed.background
            ):  # what lies behind its children is not known
                computed = computed._replace(has_picture=True)
        return computed

    def _layers(self, own: _Attributes, places: Sequence[int], inline: str) -> list[Declared]:
        """List what surely applies to an element, the weakest first."""
        if inline not in self._inline:
            self._room -= len(inline)
            if self._room < 0:
                raise selectors.TooMuchWork
            self._inline[inline] = css.inline(inline)
        rules = [self._sheet[place].declared for place in places]
        return [_presentation(own), *rules, self._inline[inline]]


@memo(1 << 18)
def _ordered(sheet: str) -> list[_MatchedRule]:
    rules = [
        _MatchedRule(selector, rule.declared, selector.is_exact and not rule.is_conditional)
        for rule in css.rules(sheet)
        for selector in selectors.parsed(rule.selectors)
    ]
    return sorted(rules, key=lambda rule: rule.selector.specificity)


@lru_cache(2048)
def _presentation(own: _Attributes) -> Declared:
    is_painted = own.tag in _PAINTED
    values = {
        "display": own.is_hidden and "none",
        "color": own.colour and css.attribute_colour(own.colour),
        "font-size": own.has_size and Length(16),
        "background": is_painted and own.background and css.attribute_colour(own.background),
        css.PICTURE: is_painted and own.has_picture,
        "doubt": own.tag in _FALLBACKS,
        "may_reset": own.tag in ("table", "button"),
        "is_no_box": own.tag in _NO_BOXES,  # so it grows to fit its text
    }
    return {name: (False, value) for name, value in values.items() if value}


def _merged(layers: list[Declared]) -> Style:
    return frozenset((name, value) for name, (_, value) in css.cascaded(layers).items())


def _content(top: LexborNode, is_boundary: Callable[[LexborNode], bool]) -> list[LexborNode]:
    """List the text nodes under `top` in order, as far as the boundaries."""
    texts = []
    pending = list(top.iter(include_text=True))[::-1]
    while pending:
        node = pending.pop()
        if node.is_text_node:
            texts.append(node)
        elif node.is_element_node and not is_boundary(node):
            pending += list(node.iter(include_text=True))[::-1]
    return texts
