"""The CSS declarations that could hide or show text, reduced to plain values.

Most become true or false: "does this value hide?" One that cannot be worked out, such as calc(),
hides nothing. Patterns do the reading, as a full parser takes ten times as long.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from spamnb.text.html import colours
from spamnb.text.html.colours import Colour
from spamnb.text.memo import memo

Declared = dict[str, Any]
Values = tuple[tuple[str, Any], ...]  # by name. Of two with one name, the later wins.

UNKNOWN = "unknown"  # in place of a colour
CURRENT = "currentcolor"
USUAL_FONT = 16

# In pixels.
_TINY_BOX = 2
_FAR_OFF = -900
_FAR_INDENT = 3000
_PAGE_WIDTH = 600

_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "rem": 16}
_PIXELS |= {"em": USUAL_FONT, "%": _PAGE_WIDTH / 100}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5, "%": 0.01}
_RELATIVE_SIZES = {"smaller": 0.83, "larger": 1.2, "inherit": 1, "unset": 1}  # in ems

COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_QUOTED = re.compile(r""""[^"\n]*+"?|'[^'\n]*+'?|url\([^)]*+\)?""")
_ESCAPE = re.compile(r"\\(?:0{0,4}([46][1-9a-f]|[57][0-9a])(?![0-9a-f]) ?|([g-z]))")  # of a letter
_IMPORTANT = re.compile(r"!\s*+important\s*+\Z")
_NUMBER = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d*+)?|\.\d++))([a-z%]*+)")
_WORD = re.compile(r"[^\s,/()]++(?:\([^)]*+\)?)?")  # or a function, with its arguments
_HASHLESS = re.compile(r"(?:[0-9a-f]{3}){1,2}")  # a colour only on a page without a doctype
_SHOWN_DISPLAY = re.compile(
    r"inline|block|flex|grid|table|flow|ruby|list|contents|in[hi]|unset|.*\("
)
_SCALE = re.compile(r"scale[xy]?\(\s*+0*+(?:\.[01]\d*+)?\s*+[,)]")  # to under a fifth


class Block(NamedTuple):
    """The declarations of a style attribute, or of one rule."""

    normal: Values = ()
    important: Values = ()


class FontSize(NamedTuple):
    """A font's size, in pixels or as a multiple of the parent's."""

    pixels: float = 0
    ems: float = 0


@memo(1 << 20)
def block(text: str) -> Block:
    """Read a style attribute, or the inside of a rule.

    >>> block("cursor: help; DISPLAY: none !important; height: calc(0px)")
    Block(normal=(('height', False),), important=(('display', True),))
    """
    text = text.lower()
    if "/*" in text:
        text = COMMENT.sub(" ", text)
    if "\\" in text:
        text = _ESCAPE.sub(lambda letter: letter[2] or chr(int(letter[1], 16)).lower(), text)
    if "'" in text or '"' in text or "url(" in text:
        text = _QUOTED.sub("url()", text)  # a semicolon in there ends nothing
    normal: Declared = {}
    important: Declared = {}
    for is_important, declared in filter(None, map(_declaration, text.split(";"))):
        (important if is_important else normal).update(declared)
    return Block(tuple(normal.items()), tuple(important.items()))


def only_showing(declared: Block) -> Block:
    """Weaken a block that may not apply, so that it can show text and never hide any."""

    def weakened(values: Values) -> Values:
        kept = []
        for name, value in values:
            if name in _HARMLESS:
                kept.append((name, _HARMLESS[name]))
            elif value == (name in _SHOWING_WHEN_TRUE):  # the others show when false
                kept.append((name, value))
        return tuple(kept)

    return Block(weakened(declared.normal), weakened(declared.important))


@memo(1 << 19)
def _declaration(text: str) -> tuple[bool, Declared] | None:
    """Return whether a declaration is important and its values, or None if it tells nothing."""
    name, _, value = text.partition(":")
    name = name.strip()
    if name not in _READERS:
        return None
    value, is_important = _IMPORTANT.subn("", value)
    words = _WORD.findall(value[:200])
    if not words:
        return None
    declared = _READERS[name](name, words)
    return bool(is_important), {key: each for key, each in declared.items() if each is not None}


def _pixels(word: str) -> float | None:
    """Read a length. A bare number is pixels, as in the quirks mode that most mail is shown in."""
    found = _NUMBER.fullmatch(word)
    return float(found[1]) * _PIXELS[found[2]] if found and found[2] in _PIXELS else None


def _font_size(word: str) -> FontSize | None:
    if word in _RELATIVE_SIZES:
        return FontSize(ems=_RELATIVE_SIZES[word])
    found = _NUMBER.fullmatch(word)
    if found and found[2] in _EMS:
        return FontSize(ems=float(found[1]) * _EMS[found[2]])
    pixels = _pixels(word)
    return None if pixels is None else FontSize(pixels)


def _colour_of(word: str) -> Colour | str | None:
    """Return a colour, CURRENT or UNKNOWN, or None if the word could be no colour."""
    if word == CURRENT:
        return CURRENT
    is_unknown = "(" in word or word == "initial" or _HASHLESS.fullmatch(word)
    return colours.of_css(word) or (UNKNOWN if is_unknown else None)


# Each reader below takes a property's name and its words, of which there is at least one. It
# returns the values to declare, by name. A value of None declares nothing.
Reader = Callable[[str, list[str]], Declared]


def _colour(name: str, words: list[str]) -> Declared:
    if words[0] in ("inherit", "unset"):
        return {name: CURRENT}
    return {name: UNKNOWN if words[0].endswith("text") else _colour_of(words[0])}  # as windowtext


def _background(name: str, words: list[str]) -> Declared:
    """Read a background's colour, and whether it has a picture. The shorthand resets both."""
    found = [_colour_of(word) for word in words[:10]]
    has_picture = UNKNOWN in found
    colour = next((each for each in found if each and each != UNKNOWN), None)
    if name == "background-image":
        return {"picture": has_picture}
    if name == "background-color":
        return {"background": found[0]}
    if colour or has_picture or words[0] == "none":
        return {"background": colour or colours.TRANSPARENT, "picture": has_picture}
    return {}


def _font(name: str, words: list[str]) -> Declared:
    """Read a font's size. In the shorthand it follows any weight, which is a bare number too."""
    for word in words[:5]:
        is_weight = name == "font" and word.isdigit() and word != "0"
        if not is_weight and (size := _font_size(word)):
            return {"font-size": size if min(size) >= 0 else None}
    return {"font-size": FontSize(USUAL_FONT)}


def _display(name: str, words: list[str]) -> Declared:
    if words == ["none"]:
        return {name: True}
    return {name: False if _SHOWN_DISPLAY.match(words[0]) else None}


def _opacity(name: str, words: list[str]) -> Declared:
    found = _NUMBER.fullmatch(words[0])
    opacity = float(found[1]) / (100 if found[2] == "%" else 1) if found else 1
    return {name: min(max(opacity, 0), 1)}


def _clip(name: str, words: list[str]) -> Declared:
    """Say whether a shape leaves nothing."""
    shape, _, arguments = words[0].partition("(")
    edges = [_pixels(word) for word in _WORD.findall(arguments)]
    known = [edge for edge in edges if edge is not None]
    if not known or known != edges:
        return {name: False}
    if shape == "rect" and len(known) == 4:
        top, right, bottom, left = known
        return {name: min(bottom - top, right - left) <= 1}
    if shape == "inset":
        return {name: known[0] >= _PAGE_WIDTH / 2}
    return {name: shape == "circle" and known[0] <= 1}


def _if_length(test: Callable[[float], bool]) -> Reader:
    """Make a reader that says whether the value is a length that passes `test`."""
    return lambda name, words: {name: (size := _pixels(words[0])) is not None and test(size)}


def _if_among(*keywords: str) -> Reader:
    """Make a reader that says whether the value is one of `keywords`."""
    return lambda name, words: {name.removesuffix("-y"): words[0] in keywords}


def _if_set(flag: str) -> Reader:
    """Make a reader that sets `flag`, unless the value is none or zero."""

    def reader(name: str, words: list[str]) -> Declared:
        is_nothing = len(words) == 1 and (words[0] == "none" or _pixels(words[0]) == 0)
        return {} if is_nothing else {flag: True}

    return reader


HEIGHTS = ("height", "max-height")
OFFSETS = ("left", "right", "top", "bottom")
_HARMLESS = {
    "color": UNKNOWN,
    "background": UNKNOWN,
    "font-size": FontSize(USUAL_FONT),
    "opacity": 1,
}
_SHOWING_WHEN_TRUE = ("picture", "painted", "padded", "animated")
_PAINTS = ("text-shadow", "-webkit-text-stroke", "-webkit-text-fill-color")
_READERS: dict[str, Reader] = {
    "color": _colour,
    **dict.fromkeys(("background", "background-color", "background-image"), _background),
    **dict.fromkeys(("font", "font-size"), _font),
    "display": _display,
    "visibility": _if_among("hidden", "collapse"),
    "opacity": _opacity,
    **dict.fromkeys(HEIGHTS, _if_length(lambda size: 0 <= size <= _TINY_BOX)),
    **dict.fromkeys(("overflow", "overflow-y"), _if_among("hidden", "clip", "auto", "scroll")),
    "position": _if_among("absolute", "fixed", "relative"),
    **dict.fromkeys(OFFSETS, _if_length(lambda shift: shift <= _FAR_OFF)),
    "text-indent": _if_length(lambda shift: not _FAR_OFF < shift < _FAR_INDENT),
    **dict.fromkeys(("clip", "clip-path"), _clip),
    "transform": lambda name, words: {name: any(map(_SCALE.match, words))},
    # These can bring back text that the others would hide.
    **dict.fromkeys(_PAINTS, _if_set("painted")),
    **dict.fromkeys(
        ("background-clip", "-webkit-background-clip"),
        lambda name, words: {"painted": True} if words == ["text"] else {},
    ),
    **dict.fromkeys(("min-height", "padding-top", "padding-bottom"), _if_set("padded")),
    "animation": _if_set("animated"),
}
