"""Take out of a page the text that no reader can see, where spam hides good words.

An element's style is that of its tag and attributes, then of the sheets' rules in order of
specificity, then its own, with the important declarations last.
"""

from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spamnb.text.html import colours, css, selectors, sheets
from spamnb.text.html.computed import TINY_FONT, Style, styled

MAX_CSS_CHARS = 100_000  # in the sheets, and again in the distinct style attributes

_ROOT = Style()
_LINK_COLOUR = "#00e"
_PRESENTATIONAL = frozenset("background bgcolor color hidden href size text".split())
_TAKES_BACKGROUND = frozenset("body table thead tbody tfoot tr td th marquee".split())


class Hidden(NamedTuple):
    """The text that was taken out of a page."""

    opening: str = ""  # before the first word that is seen
    later: str = ""


def remove_hidden(tree: LexborHTMLParser, sheet: str, size: int) -> Hidden:
    """Take the hidden text out of `tree`, and return it.

    `size` is about the number of elements. A page too costly to work out hides nothing.
    """
    if not tree.body:
        return Hidden()
    nodes = tree.body.traverse(True, skip_empty=True)
    # Layouts are full of no-break spaces, and it makes no difference whether those are seen.
    texts = [x for x in nodes if x.is_text_node and not (x.text_content or "").isspace()]
    try:
        page = _StyledPage(tree, sheet, size)
        are_hidden = [page.style_of(node).hides_text for node in texts]
    except selectors.TooMuchWork:
        return Hidden()
    opening: list[str] = []
    later: list[str] = []
    removed = opening
    for node, is_hidden in zip(texts, are_hidden, strict=True):
        if is_hidden:
            text = node.text_content or ""
            removed.append(text)
            node.replace_with(" " if any(map(str.isspace, text)) else "")
        elif removed is opening and any(map(str.isalnum, node.text_content or "")):
            removed = later
    return Hidden("".join(opening), "".join(later))


class _StyledPage:
    """Works out the styles of a page's elements, as they are asked about.

    Elements are known by their `mem_id`.
    """

    def __init__(self, tree: LexborHTMLParser, sheet: str, size: int) -> None:
        self._link_colour = (tree.body and tree.body.attrs.get("link")) or _LINK_COLOUR
        self._styles: dict[int, Style] = {}
        self._inline: dict[str, css.Block] = {}
        self._room = MAX_CSS_CHARS
        self._matched: dict[int, list[css.Block]] = {}
        if len(sheet) > MAX_CSS_CHARS:
            raise selectors.TooMuchWork
        if sheet:
            named = {node.attrs.sget("class") for node in tree.css("[class]")}
            matcher = selectors.Matcher(tree, size)
            for selector, declared in sheets.rules(sheet, set(" ".join(named).lower().split())):
                for node in matcher.nodes(selector):
                    self._matched.setdefault(node.mem_id, []).append(declared)

    def style_of(self, text: LexborNode) -> Style:
        """Climb to an ancestor whose style is known, then compute each style on the way back."""
        unknown = []
        styles = self._styles
        node = text.parent
        while node is not None and (key := node.mem_id) not in styles:
            unknown.append((key, node))
            node = node.parent
        style = _ROOT if node is None else styles[key]
        for key, node in reversed(unknown):
            values = () if style.is_removed else self._cascaded(node)
            if values or style.font_size <= TINY_FONT:  # which the tag alone may undo
                style = styled(style, node.tag, values)
            styles[key] = style
        return style

    def _cascaded(self, node: LexborNode) -> css.Values:
        """List the values that apply to an element, the weakest first."""
        attributes = node.attributes
        normal: list[tuple[str, object]] = []
        important: list[tuple[str, object]] = []
        if not _PRESENTATIONAL.isdisjoint(attributes):
            normal += self._presentation(node.tag, attributes)
        blocks = self._matched.get(node.mem_id, [])
        if inline := attributes.get("style"):
            blocks.append(self._inline.get(inline) or self._read_inline(inline))
        for block in blocks:
            normal += block.normal
            important += block.important
        return tuple(normal + important)

    def _read_inline(self, inline: str) -> css.Block:
        self._room -= len(inline)
        if self._room < 0:
            raise selectors.TooMuchWork
        self._inline[inline] = css.block(inline)
        return self._inline[inline]

    def _presentation(self, tag: str | None, attributes: dict[str, str | None]) -> css.Values:
        """Return the values that HTML's own attributes, from before CSS, amount to."""
        get = attributes.get
        colour = None
        if tag == "x-font":
            colour = get("color")
        elif tag == "body":
            colour = get("text")
        elif tag == "x-a" and get("href"):
            colour = self._link_colour
        takes_background = tag in _TAKES_BACKGROUND
        background = get("bgcolor") if takes_background else None
        return _presented(
            colour and colour[: colours.MOST_CHARS],
            background and background[: colours.MOST_CHARS],
            is_hidden="hidden" in attributes,
            has_size=tag == "x-font" and bool(get("size")),
            has_picture=takes_background and bool(get("background")),
        )


@lru_cache(1024)
def _presented(
    colour: str | None,
    background: str | None,
    *,
    is_hidden: bool,
    has_size: bool,
    has_picture: bool,
) -> css.Values:
    values = (
        ("display", is_hidden),
        ("color", colour and colours.of_attribute(colour)),
        ("font-size", has_size and css.FontSize(css.USUAL_FONT)),
        ("background", background and colours.of_attribute(background)),
        ("picture", has_picture),
    )
    return tuple([pair for pair in values if pair[1]])
