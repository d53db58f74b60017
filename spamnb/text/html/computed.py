"""How an element's text looks, from its own declarations and its parent's look."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from spamnb.text.html.css import CURRENT, PICTURE, Colour, Length

# In pixels: what cannot be read, and what perhaps cannot.
_TINY_FONT = 3
_SMALL_FONT = 7
_TINY_BOX = 2
_SMALL_BOX = 100
_FAR_OFF = -900
_ASIDE = -100
_FAR_BEYOND = 3000
# WCAG's contrast ratio. #eee on white has 1.16, and #ccc 1.6.
_NO_CONTRAST = 1.25
_LOW_CONTRAST = 1.8
_SAME_HUE = 0.25
_FAINT = 0.1

_BOXES = ("width", "height", "max-width", "max-height")
_MARGINS = ("text-indent", "margin-left", "margin-top")
_OFFSETS = ("left", "right", "top", "bottom")

Style = frozenset[tuple[str, Any]]


class Visibility(IntEnum):
    VISIBLE = 0
    MAYBE_HIDDEN = 1
    HIDDEN = 2


class ComputedStyle(NamedTuple):
    colour: Colour = (0, 0, 0, 1)
    background: Colour = (1, 1, 1, 1)
    has_picture: bool = False  # behind the text
    font_size: float = 16
    opacity: float = 1
    is_invisible: bool = False  # which a child can undo
    floor: Visibility = Visibility.VISIBLE  # which it cannot
    fill: Colour | None = None  # in some clients it replaces the colour


@lru_cache(4096)
def styled(parent: ComputedStyle, style: Style) -> ComputedStyle:
    own = dict(style)
    colour = own.get("color", CURRENT)
    colour = parent.colour if colour == CURRENT else colour
    behind = own.get("background", (0, 0, 0, 0))
    behind = colour if behind == CURRENT else behind
    # Without a doctype, a table starts from the usual size again.
    inherited = max(parent.font_size, _TINY_FONT + 1) if "may_reset" in own else parent.font_size
    font_size = min(own.get("font-size", Length(ems=1)).at(inherited), 1e4)
    visibility = own.get("visibility")
    fill = own.get("fill", parent.fill)
    return ComputedStyle(
        colour,
        _over(behind, parent.background),
        own.get(PICTURE, False) or "has_shadow" in own or (parent.has_picture and behind[3] < 1),
        font_size,
        parent.opacity * min(max(own.get("opacity", 1), 0), 1),
        visibility in ("hidden", "collapse") or (parent.is_invisible and visibility != "visible"),
        max(parent.floor, _of_the_box(own, font_size)),
        None if fill == CURRENT else fill,
    )


@lru_cache(1024)
def visibility_of(computed: ComputedStyle) -> Visibility:
    if computed.is_invisible:
        return Visibility.HIDDEN
    if computed.floor:  # what we could not work out may as well bring the text back
        return computed.floor
    if computed.font_size <= _TINY_FONT:
        return Visibility.HIDDEN
    by_colour = _of_the_colour(computed, computed.colour)
    if computed.fill and _of_the_colour(computed, computed.fill) != by_colour:
        by_colour = Visibility.MAYBE_HIDDEN
    return max(by_colour, Visibility(computed.font_size < _SMALL_FONT))


def _of_the_box(own: dict[str, Any], font_size: float) -> Visibility:
    def pixels(names: tuple[str, ...]) -> list[float]:
        return [own[name].at(font_size) for name in names if name in own]

    shifts = pixels(_MARGINS + _OFFSETS * (own.get("position", "static") != "static")) or [0]
    is_cut = own.get("overflow") in ("hidden", "clip", "auto", "scroll")
    box = min(pixels(_BOXES), default=1e4) if is_cut else 1e4
    may_grow = "is_padded" in own or ("is_no_box" in own and "display" not in own)
    is_off = min(shifts) <= _FAR_OFF or max(pixels(("text-indent",)), default=0) >= _FAR_BEYOND
    if (
        own.get("display") == "none"
        or "is_clipped" in own
        or is_off
        or (box <= _TINY_BOX and not may_grow)
    ):
        return Visibility.HIDDEN
    return Visibility(
        "doubt" in own or box < _SMALL_BOX or not _ASIDE < min(shifts) <= max(shifts) < _FAR_BEYOND
    )


def _of_the_colour(computed: ComputedStyle, colour: Colour) -> Visibility:
    if (alpha := colour[3] * computed.opacity) <= _FAINT:
        return Visibility.HIDDEN
    shown = _over((*colour[:3], alpha), computed.background)
    darker, lighter = sorted((_luminance(shown), _luminance(computed.background)))
    if (contrast := (lighter + 0.05) / (darker + 0.05)) >= _LOW_CONTRAST:
        return Visibility.VISIBLE
    is_alike = all(abs(a - b) < _SAME_HUE for a, b in zip(shown, computed.background, strict=True))
    is_lost = contrast < _NO_CONTRAST and is_alike and not computed.has_picture
    return Visibility.HIDDEN if is_lost else Visibility.MAYBE_HIDDEN


def _over(top: Colour, below: Colour) -> Colour:
    red, green, blue = (top[3] * top[n] + (1 - top[3]) * below[n] for n in range(3))
    return red, green, blue, 1


def _luminance(colour: Colour) -> float:
    red, green, blue = (
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour[:3]
    )
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
