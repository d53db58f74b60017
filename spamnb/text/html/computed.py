"""An element's computed style, from its declarations and its parent's, and whether text shows."""

from functools import lru_cache
from typing import Any, NamedTuple

from spamnb.text.html import colours, css
from spamnb.text.html.colours import Colour
from spamnb.text.html.selectors import RENAMED

TINY_FONT = 3  # pixels
_LARGEST_FONT = 10_000
_FAINT = 0.1  # opacity
_REMOVING = frozenset(["display", "clip", "clip-path", "transform", "text-indent"])
# These grow to fit their text, whatever height they are given.
_FITS_TEXT = frozenset(["span", "table", "td", "th", "tr", *(f"x-{tag}" for tag in RENAMED)])
_RESETS_FONT = ("table", "button")  # without a doctype, they start from the usual size again


class Style(NamedTuple):
    """What decides whether an element's text can be seen, with inheritance worked out."""

    colour: Colour | None = colours.BLACK  # None if it is not known
    background: Colour | None = colours.WHITE  # likewise, as over a picture
    font_size: float = css.USUAL_FONT
    opacity: float = 1
    is_painted: bool = False  # the letters have a shadow or a fill, so their colour says nothing
    is_invisible: bool = False  # which a child can undo
    is_removed: bool = False  # which no child can undo
    hides_text: bool = False  # which follows from the rest


@lru_cache(4096)
def styled(parent: Style, tag: str | None, values: css.Values) -> Style:
    """Return the style of an element inside `parent`, given its values, the weakest first."""
    own = dict(values)
    colour = own.get("color", css.CURRENT)
    if colour == css.CURRENT:
        colour = parent.colour
    elif colour == css.UNKNOWN:
        colour = None

    font_size = parent.font_size
    if tag in _RESETS_FONT:
        font_size = max(font_size, TINY_FONT + 1)
    if size := own.get("font-size"):
        font_size = min(size.pixels + size.ems * font_size, _LARGEST_FONT)

    style = Style(
        colour,
        _background(own, colour, parent.background),
        font_size,
        parent.opacity * (1 if "animated" in own else own.get("opacity", 1)),
        parent.is_painted or "painted" in own,
        own.get("visibility", parent.is_invisible),
        parent.is_removed or _is_removed(tag, own),
    )
    return style._replace(hides_text=True) if _hides_text(style) else style


def _hides_text(style: Style) -> bool:
    """Say whether text in a style surely cannot be read."""
    if style.is_removed or style.is_invisible or style.font_size <= TINY_FONT:
        return True
    if style.is_painted or not style.colour:
        return style.opacity <= _FAINT
    red, green, blue, alpha = style.colour
    alpha *= style.opacity
    if alpha <= _FAINT:
        return True
    if not style.background:
        return False
    return colours.is_lost_on((red, green, blue, alpha), style.background)


def _background(own: dict[str, Any], colour: Colour | None, below: Colour | None) -> Colour | None:
    """Return the opaque colour behind an element's text, or None if it is not known."""
    top = own.get("background", colours.TRANSPARENT)
    if top == css.CURRENT:
        top = colour
    if not top or top == css.UNKNOWN or own.get("picture"):
        return None
    red, green, blue, alpha = top
    if alpha == 1:
        return red, green, blue, alpha
    return colours.over(top, below) if alpha and below else below


def _is_removed(tag: str | None, own: dict[str, Any]) -> bool:
    """Say whether an element is not displayed, clipped away, far off the page or without room."""
    hiding = {name for name, value in own.items() if value is True}
    if hiding & _REMOVING or ("position" in hiding and not hiding.isdisjoint(css.OFFSETS)):
        return True
    may_grow = "padded" in own or (tag in _FITS_TEXT and "display" not in own)
    return "overflow" in hiding and not may_grow and not hiding.isdisjoint(css.HEIGHTS)
