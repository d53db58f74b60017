"""An element's computed style, from its declarations and its parent's, and whether text shows."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from spamnb.text.html.css import CURRENT, MAYBE_HIDDEN, PICTURE, Colour, Length

# In pixels. Of each pair, the first cannot be read, and the second perhaps cannot.
_TINY_FONT = 3
_SMALL_FONT = 7

_TINY_BOX = 2
_SMALL_BOX = 100

_FAR_OFF = -900
_ASIDE = -100

_FAR_BEYOND = 3000  # pixels to the right or down

# WCAG's contrast ratio. #eee on white has 1.16, and #ccc 1.6.
_NO_CONTRAST = 1.25
_LOW_CONTRAST = 1.8

_SAME_HUE = 0.25  # the difference in each channel
_FAINT = 0.1  # alpha

_ALPHA = 3  # its index in a Colour
_BOXES = ("width", "height", "max-width", "max-height")
_MARGINS = ("text-indent", "margin-left", "margin-top")
_OFFSETS = ("left", "right", "top", "bottom")

Style = frozenset[tuple[str, Any]]


class Visibility(IntEnum):
    """Whether a reader sees some text. Only VISIBLE is false, and `max` gives the less visible."""

    VISIBLE = 0
    MAYBE_HIDDEN = 1
    HIDDEN = 2


class ComputedStyle(NamedTuple):
    """What decides whether an element's text can be seen, with inheritance worked out."""

    colour: Colour = (0, 0, 0, 1)
    background: Colour = (1, 1, 1, 1)
    has_picture: bool = False  # behind the text
    font_size: float = 16
    opacity: float = 1
    is_invisible: bool = False  # which a child can undo
    floor: Visibility = Visibility.VISIBLE  # it is at least this hidden, which no child can undo
    fill: Colour | None = None  # in some clients it replaces the colour


@lru_cache(4096)
def styled(parent: ComputedStyle, style: Style) -> ComputedStyle:
    """Return the computed style of an element that has `style` and lies inside `parent`."""
    own = dict(style)
    colour = own.get("color", CURRENT)
    if colour == CURRENT:
        colour = parent.colour
    background = own.get("background", (0, 0, 0, 0))
    if background == CURRENT:
        background = colour
    fill = own.get("fill", parent.fill)
    if fill == CURRENT:
        fill = None

    inherited_size = parent.font_size
    if "may_reset" in own:  # without a doctype, a table starts from the usual size again
        inherited_size = max(inherited_size, _TINY_FONT + 1)
    font_size = min(own.get("font-size", Length(ems=1)).at(inherited_size), 1e4)

    picture_shows_through = parent.has_picture and background[_ALPHA] < 1
    visibility = own.get("visibility")
    stays_invisible = parent.is_invisible and visibility != "visible"
    return ComputedStyle(
        colour=colour,
        background=_over(background, parent.background),
        has_picture=own.get(PICTURE, False) or "has_shadow" in own or picture_shows_through,
        font_size=font_size,
        opacity=parent.opacity * min(max(own.get("opacity", 1), 0), 1),
        is_invisible=visibility in ("hidden", "collapse") or stays_invisible,
        floor=max(parent.floor, _of_the_box(own, font_size)),
        fill=fill,
    )


@lru_cache(1024)
def visibility_of(computed: ComputedStyle) -> Visibility:
    """Say whether text in this style can be seen."""
    if computed.is_invisible:
        return Visibility.HIDDEN
    if computed.floor:  # what we could not work out may as well bring the text back
        return computed.floor
    if computed.font_size <= _TINY_FONT:
        return Visibility.HIDDEN
    by_colour = _of_the_colour(computed, computed.colour)
    if computed.fill and _of_the_colour(computed, computed.fill) != by_colour:
        by_colour = Visibility.MAYBE_HIDDEN
    by_size = Visibility.MAYBE_HIDDEN if computed.font_size < _SMALL_FONT else Visibility.VISIBLE
    return max(by_colour, by_size)


def _of_the_box(own: dict[str, Any], font_size: float) -> Visibility:
    """Return the visibility that an element's display, size and position leave to its content."""

    def pixels(names: tuple[str, ...]) -> list[float]:
        return [own[name].at(font_size) for name in names if name in own]

    is_positioned = own.get("position", "static") != "static"
    shifts = pixels(_MARGINS + _OFFSETS if is_positioned else _MARGINS) or [0]
    indent = max(pixels(("text-indent",)), default=0)
    is_off_screen = min(shifts) <= _FAR_OFF or indent >= _FAR_BEYOND

    cuts_overflow = own.get("overflow") in ("hidden", "clip", "auto", "scroll")
    box = min(pixels(_BOXES), default=1e4) if cuts_overflow else 1e4
    may_grow = "is_padded" in own or ("is_no_box" in own and "display" not in own)
    is_collapsed = box <= _TINY_BOX and not may_grow

    if own.get("display") == "none" or "is_clipped" in own or is_off_screen or is_collapsed:
        return Visibility.HIDDEN
    is_in_view = _ASIDE < min(shifts) <= max(shifts) < _FAR_BEYOND
    if MAYBE_HIDDEN in own or box < _SMALL_BOX or not is_in_view:
        return Visibility.MAYBE_HIDDEN
    return Visibility.VISIBLE


def _of_the_colour(computed: ComputedStyle, colour: Colour) -> Visibility:
    """Return the visibility of text in `colour`, going by its contrast with the background."""
    alpha = colour[_ALPHA] * computed.opacity
    if alpha <= _FAINT:
        return Visibility.HIDDEN
    shown = _over((*colour[:3], alpha), computed.background)
    darker, lighter = sorted((_luminance(shown), _luminance(computed.background)))
    contrast = (lighter + 0.05) / (darker + 0.05)
    if contrast >= _LOW_CONTRAST:
        return Visibility.VISIBLE
    is_alike = all(abs(a - b) < _SAME_HUE for a, b in zip(shown, computed.background, strict=True))
    is_lost = contrast < _NO_CONTRAST and is_alike and not computed.has_picture
    return Visibility.HIDDEN if is_lost else Visibility.MAYBE_HIDDEN


def _over(top: Colour, below: Colour) -> Colour:
    """Blend a colour onto an opaque one."""
    alpha = top[_ALPHA]
    red, green, blue = (alpha * top[n] + (1 - alpha) * below[n] for n in range(3))
    return red, green, blue, 1


def _luminance(colour: Colour) -> float:
    """Return the relative luminance, as WCAG defines it."""
    red, green, blue = (
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour[:3]
    )
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
