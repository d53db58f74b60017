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
    """What was taken out of a page."""

    has_hidden: bool
    maybe_hidden: list[str]


def remove_unseen(tree: LexborHTMLParser, sheet: str, size: int) -> Unseen:
    """Take the hidden and the maybe hidden text out of `tree`, and report on it.

    `size` is about the number of elements. A page too costly to work out is all maybe hidden.
    """
    try:
        found = _StyledPage(tree, sheet, size).unseen_text()
    except (selectors.TooMuchWork, RecursionError, ValueError, OverflowError):
        found = []
        if tree.root:
            found.append((Visibility.MAYBE_HIDDEN, _text_nodes(tree.root, lambda _: False)))
    has_hidden = False
    maybe_hidden = []
    for visibility, nodes in found:
        texts = [node.text_content or "" for node in nodes]
        for node, text in zip(nodes, texts, strict=True):
            node.replace_with(" " if any(map(str.isspace, text)) else "")
        removed = "".join(texts)
        if visibility == Visibility.MAYBE_HIDDEN:
            maybe_hidden.append(removed)
        elif any(map(str.isalnum, removed)):
            has_hidden = True
    return Unseen(has_hidden, maybe_hidden)


class _Attributes(NamedTuple):
    """An element's tag and presentational attributes: HTML's own styling, from before CSS."""

    tag: str
    colour: str
    background: str
    has_picture: bool
    has_size: bool
    is_hidden: bool


class _MatchedRule(NamedTuple):
    """One selector of a style sheet, with the declarations of its rule."""

    selector: selectors.Selector
    declared: Declared
    is_sure: bool  # to apply to all that the selector finds


class _StyledPage:
    """Works out the computed style of a page's elements, as they are asked about."""

    def __init__(self, tree: LexborHTMLParser, sheet: str, size: int) -> None:
        self._styled = {node.mem_id: node for node in tree.css(_STYLED)}
        self._sheet: list[_MatchedRule] = []
        # For each element, the positions in the sheet of the rules that surely, or may, apply.
        self._sure: dict[int, list[int]] = {}
        self._possible: dict[int, list[int]] = {}
        self._computed: dict[int, ComputedStyle] = {}
        self._inline: dict[str, Declared] = {}
        self._styles: dict[tuple[object, ...], Style] = {}  # as many elements are styled alike
        self._room = MAX_CSS_CHARS
        self._link_colour = (tree.body and tree.body.attrs.get("link")) or _LINK_COLOUR
        if len(sheet) > MAX_CSS_CHARS:
            raise selectors.TooMuchWork
        if sheet:
            self._match(selectors.Matcher(tree, size), sheet)

    def unseen_text(self) -> list[tuple[Visibility, list[LexborNode]]]:
        """List the text nodes of each element that is not surely visible."""
        unseen = []
        for node in self._styled.values():
            if visibility := self._visibility(node):
                unseen.append((node, visibility))
        found = []
        for node, visibility in unseen:  # which grows as we go
            found.append((visibility, self._own_text(node, unseen)))
        return found

    def _visibility(self, start: LexborNode) -> Visibility:
        """Climb to an ancestor whose style is known, then compute each style on the way back."""
        node: LexborNode | None = start
        unknown = []
        while node and (key := node.mem_id) not in self._computed:
            unknown.append((key, node))
            node = node.parent
        computed = self._computed[key] if node else _CANVAS
        for key, node in reversed(unknown):
            if key in self._styled or node.tag in _RESETTING:
                computed = self._compute(node, key, computed)
            self._computed[key] = computed
        return visibility_of(computed)

    def _own_text(
        self, top: LexborNode, unseen: list[tuple[LexborNode, Visibility]]
    ) -> list[LexborNode]:
        """List the text that has the style of `top`. Add to `unseen` what has another."""

        def is_boundary(node: LexborNode) -> bool:
            if node.mem_id in self._styled:
                return True
            if node.tag not in _RESETTING:
                return False
            if visibility := self._visibility(node):
                unseen.append((node, visibility))
            return True

        return _text_nodes(top, is_boundary)

    def _match(self, matcher: selectors.Matcher, sheet: str) -> None:
        """Note which of the sheet's rules apply to each element."""
        self._sheet = _ordered(sheet)
        for position, rule in enumerate(self._sheet):
            found = self._sure if rule.is_sure else self._possible
            for node in matcher.nodes(rule.selector):
                self._styled[node.mem_id] = node
                found.setdefault(node.mem_id, []).append(position)

    def _compute(self, node: LexborNode, key: int, parent: ComputedStyle) -> ComputedStyle:
        """Return an element's computed style. `key` is its `mem_id`."""
        tag = node.tag or ""
        get = node.attributes.get
        colour = None
        if tag == "x-font":
            colour = get("color")
        elif tag == "body":
            colour = get("text")
        elif tag == "x-a" and get("href"):
            colour = self._link_colour
        own = (  # _Attributes as a bare tuple, which is much the quicker to make
            tag if tag in _TELLING else "",
            (colour or "")[:_MOST_COLOUR_CHARS],
            (get("bgcolor") or "")[:_MOST_COLOUR_CHARS],
            bool(get("background")),
            tag == "x-font" and bool(get("size")),
            get("hidden", False) is not False,
        )
        inline = get("style") or ""
        positions = self._sure.get(key, ())
        style_key = (own, inline, *positions)
        style = self._styles.get(style_key)
        if style is None:
            style = _merged(self._declarations(_Attributes(*own), positions, inline))
            self._styles[style_key] = style
        computed = styled(parent, style)
        if key not in self._possible:
            return computed
        blocks = self._declarations(_Attributes(*own), positions, inline)
        return self._with_possible_rules(computed, parent, blocks, self._possible[key])

    def _with_possible_rules(
        self,
        computed: ComputedStyle,
        parent: ComputedStyle,
        blocks: list[Declared],
        possible: list[int],
    ) -> ComputedStyle:
        """Try each rule that may apply. If one changes what is seen, the text is maybe hidden.

        `blocks` are the declarations that gave `computed`.
        """
        *weaker, inline = blocks
        before_inline = css.cascaded(weaker)
        for number, position in enumerate(possible):
            other = styled(parent, _merged([before_inline, self._sheet[position].declared, inline]))
            if (
                number > _MOST_POSSIBLE
                or visibility_of(other) != visibility_of(computed)
                or other.floor != computed.floor
            ):
                more_visible = min(computed, other, key=visibility_of)
                return more_visible._replace(floor=max(parent.floor, Visibility.MAYBE_HIDDEN))
            if other.background != computed.background:
                # What lies behind its children is not known.
                computed = computed._replace(has_picture=True)
        return computed

    def _declarations(
        self, own: _Attributes, positions: Sequence[int], inline: str
    ) -> list[Declared]:
        """List what surely applies to an element, the weakest first."""
        if inline not in self._inline:
            self._room -= len(inline)
            if self._room < 0:
                raise selectors.TooMuchWork
            self._inline[inline] = css.inline(inline)
        rules = [self._sheet[position].declared for position in positions]
        return [_presentation(own), *rules, self._inline[inline]]


@memo(1 << 18)
def _ordered(sheet: str) -> list[_MatchedRule]:
    """List a sheet's rules, one for each selector, the least specific first."""
    rules = [
        _MatchedRule(selector, rule.declared, selector.is_exact and not rule.is_conditional)
        for rule in css.rules(sheet)
        for selector in selectors.parsed(rule.selectors)
    ]
    return sorted(rules, key=lambda rule: rule.selector.specificity)


@lru_cache(2048)
def _presentation(own: _Attributes) -> Declared:
    """Return the declarations that an element's tag and attributes amount to."""
    is_painted = own.tag in _PAINTED
    values = {
        "display": own.is_hidden and "none",
        "color": own.colour and css.attribute_colour(own.colour),
        "font-size": own.has_size and Length(16),
        "background": is_painted and own.background and css.attribute_colour(own.background),
        css.PICTURE: is_painted and own.has_picture,
        css.MAYBE_HIDDEN: own.tag in _FALLBACKS,
        "may_reset": own.tag in ("table", "button"),
        "is_no_box": own.tag in _NO_BOXES,  # so it grows to fit its text
    }
    # A false value declares nothing.
    return {name: (False, value) for name, value in values.items() if value}


def _merged(blocks: list[Declared]) -> Style:
    """Cascade blocks of declarations, the weakest first, into one hashable style."""
    return frozenset((name, value) for name, (_, value) in css.cascaded(blocks).items())


def _text_nodes(top: LexborNode, is_boundary: Callable[[LexborNode], bool]) -> list[LexborNode]:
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
