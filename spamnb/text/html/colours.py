"""Colours as CSS and HTML spell them, and whether two can be told apart."""

import re
from functools import lru_cache

Colour = tuple[float, float, float, float]  # red, green, blue and alpha, from 0 to 1

BLACK: Colour = (0, 0, 0, 1)
WHITE: Colour = (1, 1, 1, 1)
TRANSPARENT: Colour = (0, 0, 0, 0)

_LEAST_CONTRAST = 1.25  # WCAG's ratio. #eee on white has 1.16, and #ccc 1.6.
_SAME_HUE = 0.25  # the difference in each channel
MOST_CHARS = 60
_SIX_DIGITS = re.compile("#[0-9a-f]{6}")


def of_css(value: str) -> Colour | None:
    """Read a colour in lower case, or return None if it is none that we can compare.

    >>> of_css("#ff0000") == of_css("red") == of_css("hsl(0 100% 50%)")
    True
    """
    return _parsed(value) if len(value) <= MOST_CHARS else None


def of_attribute(value: str) -> Colour | None:
    """Read an attribute such as bgcolor, which takes any character but a hex digit for a zero."""
    value = value[:MOST_CHARS].strip().lower()
    if value in ("", "transparent"):
        return None
    is_plain = value.isalpha() or len(value) == 4 or _SIX_DIGITS.fullmatch(value)
    if is_plain and (colour := _parsed(value)):
        return colour
    digits = re.sub("[^0-9a-f]", "0", value.removeprefix("#"))
    size = (len(digits) + 2) // 3  # a third, rounded up
    thirds = (digits[n * size :][:size].ljust(size, "0")[:2].zfill(2) for n in range(3))
    return _parsed("#" + "".join(thirds))


def over(top: Colour, below: Colour) -> Colour:
    """Blend a colour onto an opaque one."""
    alpha = top[3]
    red, green, blue = (alpha * top[n] + (1 - alpha) * below[n] for n in range(3))
    return red, green, blue, 1


@lru_cache(1024)
def is_lost_on(colour: Colour, background: Colour) -> bool:
    """Say whether text in a colour is too like its opaque background to be read."""
    shown = over(colour, background)
    if any(abs(a - b) >= _SAME_HUE for a, b in zip(shown, background, strict=True)):
        return False
    darker, lighter = sorted((_luminance(shown), _luminance(background)))
    return (lighter + 0.05) / (darker + 0.05) < _LEAST_CONTRAST


@lru_cache(1024)
def _parsed(value: str) -> Colour | None:
    if _SIX_DIGITS.fullmatch(value):  # most are, and tinycss2 is slow
        red, green, blue = (byte / 255 for byte in bytes.fromhex(value[1:]))
        return red, green, blue, 1
    from tinycss2.color4 import parse_color

    try:
        parsed = parse_color(value)
        if parsed is None or isinstance(parsed, str):
            return None
        red, green, blue = (min(max(each or 0, 0), 1) for each in parsed.to("srgb").coordinates)
    except (NotImplementedError, ValueError, OverflowError):  # another colour space, or 1e999
        return None
    return red, green, blue, parsed.alpha


def _luminance(colour: Colour) -> float:
    """Return the relative luminance, as WCAG defines it."""
    red, green, blue = (
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour[:3]
    )
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
