"""The CSS declarations that bear on whether text can be seen, reduced to plain values.

tinycss2 reads the syntax. A declaration that a browser would drop is dropped, and one whose effect
we cannot work out becomes the flag MAYBE_HIDDEN.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from tinycss2.color4 import parse_color

from spamnb.text.memo import memo

Colour = tuple[float, float, float, float]  # red, green, blue and alpha, from 0 to 1
Tokens = list[Any]
Declaration = tuple[bool, Any]  # whether it is important, and its value
Declared = dict[str, Declaration]  # by property

CURRENT = "currentcolor"
PICTURE = "picture"
MAYBE_HIDDEN = "maybe_hidden"
_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.95}
_PIXELS |= {"rem": 16, "vw": 6, "vh": 6, "vmin": 6, "vmax": 6}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5}
_SIZES = {"xx-small": 9, "x-small": 10, "small": 13, "medium": 16, "initial": 16, "large": 18}
_SIZES |= {"x-large": 24, "xx-large": 32, "xxx-large": 48}
_RELATIVE_SIZES = {"smaller": 0.83, "larger": 1.2, "inherit": 1}  # in ems
_COMPUTED = ("var", "calc", "min", "max", "clamp", "env", "color-mix", "light-dark")
_HASHLESS = re.compile(r"(?:[0-9a-fA-F]{3}){1,2}")  # a colour only on a page without a doctype
_KEYWORD = re.compile(
    r"none|contents|list-item|(?:inline|block|flex|grid|table|flow|ruby)(?:-[a-z-]+)?"
    r"|visible|hidden|collapse|static|relative|absolute|fixed|sticky|initial|inherit|unset"
)
_HARMLESS = ("none", "normal", "auto", "visible", "initial", "inherit", "unset")
_EVERY_SCREEN = {"all", "screen", "only"}  # a media query of these words always holds
_MOST_WORD_CHARS = 40  # longer than any keyword, so that a cached style stays small

# tinycss2 is slow, and most declarations are of no interest or have been seen before. So CSS is
# cut up first, if it is so plain that each `;`, `{` and `}` is a separator. What tinycss2 fails on
# (a huge number, an escaped surrogate) is not plain, so that skipping text never hides a failure.
_BARE = r"""[^"'\\;(){}\[\]/\d]++|\d{1,99}+(?!\d)|/(?!\*)"""
_ESCAPE = r"\\[^;{}\n\r\f0dD]"
_STRING = "|".join(rf"{quote}(?:[^{quote}\\;{{}}\n\r\f]++|{_ESCAPE})*+{quote}" for quote in "\"'")
_PLAIN = rf"{_BARE}|{_ESCAPE}|{_STRING}|\((?:{_STRING}|(?:{_BARE})*+)\)"
_PLAIN_BLOCK = re.compile(rf"(?:{_PLAIN}|;)*+")
_PLAIN_RULE = re.compile(rf"((?:{_PLAIN}|/\*[^*]*+\*/)*+)\{{({_PLAIN_BLOCK.pattern})\}}")
_PROPERTY = re.compile(r"\s*+([\w-]++)\s*+:")


class Length(NamedTuple):
    """A length, part of which may depend on the font size."""

    pixels: float = 0
    ems: float = 0

    def at(self, font_size: float) -> float:
        """Return it in pixels."""
        return self.pixels + self.ems * font_size

    @property
    def is_negative(self) -> bool:
        return self.pixels < 0 or self.ems < 0


class StyleRule(NamedTuple):
    """A rule of a style sheet, with its selectors still unparsed."""

    selectors: Tokens
    declared: Declared
    is_conditional: bool  # it depends on the screen or the client


@memo(1 << 18)
def inline(style: str) -> Declared:
    """Read a style attribute, or the inside of a rule. The result is cached, so never change it."""
    if _PLAIN_BLOCK.fullmatch(style):
        return cascaded(map(_plain_declaration, style.split(";")))
    return _parsed(style)


def rules(sheet: str) -> Iterator[StyleRule]:
    """Yield the rules of a style sheet that declare anything of interest."""
    end = 0
    while plain := _PLAIN_RULE.match(sheet, end):
        if declared := inline(plain[2]):
            [empty] = tinycss2.parse_stylesheet(plain[1] + "{}", True, True)
            if empty.type == "qualified-rule":
                yield StyleRule(empty.prelude, declared, is_conditional=False)
        end = plain.end()
    yield from _rules(tinycss2.parse_stylesheet(sheet[end:], True, True), is_conditional=False)


def cascaded(blocks: Iterable[Declared]) -> Declared:
    """Merge blocks of declarations, the weakest first."""
    merged: Declared = {}
    for block in blocks:
        for name, declaration in block.items():
            if name not in merged or _overrides(declaration, merged[name]):
                merged[name] = declaration
    return merged


def _overrides(later: Declaration, earlier: Declaration) -> bool:
    """Say whether the later declaration wins, as it does unless only the earlier is important."""
    later_is_important, _ = later
    earlier_is_important, _ = earlier
    return later_is_important or not earlier_is_important


@lru_cache(512)
def attribute_colour(value: str) -> Colour | None:
    """Read the value of an attribute such as bgcolor.

    HTML's own attributes make a colour of anything, by taking other characters for zeros.
    """
    value = value.strip()
    if value.lower() in ("", "transparent"):
        return None
    is_name_or_short_hex = value.isalpha() or len(value) == 4
    if is_name_or_short_hex and (parsed := parse_color(value)):
        colour = _colour(parsed)
        return colour if isinstance(colour, tuple) else None
    digits = re.sub("[^0-9a-fA-F]", "0", value.removeprefix("#")) or "0"
    size = (len(digits) + 2) // 3  # a third, rounded up
    thirds = (digits[n * size :][:size].ljust(size, "0") for n in range(3))
    red, green, blue = (int(third[:2], 16) / 255 for third in thirds)
    return red, green, blue, 1


@memo(1 << 18)
def _plain_declaration(text: str) -> Declared:
    """Read one declaration, without calling tinycss2 if its property is of no interest."""
    named = _PROPERTY.match(text)
    return {} if named and named[1].lower() not in _READERS else _parsed(text)


def _parsed(declarations: str) -> Declared:
    return _declared(tinycss2.parse_blocks_contents(declarations, True, True))


def _rules(nodes: Tokens, *, is_conditional: bool) -> Iterator[StyleRule]:
    """Yield the rules among tinycss2's nodes, with those inside @media and the like."""
    for node in nodes:
        if node.type == "qualified-rule":
            inside = tinycss2.parse_blocks_contents(node.content, True, True)
            if declared := _declared(inside):
                yield StyleRule(node.prelude, declared, is_conditional)
        elif node.type == "at-rule" and node.content and node.lower_at_keyword != "font-face":
            query = tinycss2.serialize(node.prelude).lower().split()
            is_only_for_print = query[-1:] == ["print"] and len(query) <= 2 and query[0] != "not"
            if is_only_for_print:
                continue
            is_always = node.lower_at_keyword == "media" and set(query) <= _EVERY_SCREEN
            inner = tinycss2.parse_rule_list(node.content, True, True)
            yield from _rules(inner, is_conditional=is_conditional or not is_always)


def _declared(nodes: Tokens) -> Declared:
    """Reduce tinycss2's declarations to values, each by its property's reader."""
    declared: Declared = {}
    for node in nodes:
        if node.type != "declaration" or node.lower_name not in _READERS:
            continue
        tokens = [each for each in node.value if each.type not in ("whitespace", "comment")]
        if not tokens:
            continue
        if _is_unknowable(node.lower_name, tokens):
            values: Values = [(MAYBE_HIDDEN, True)]
        else:
            values = _READERS[node.lower_name](node.lower_name, tokens)
        for name, value in values:
            if value is None:
                continue
            declaration = (node.important, value)
            if name not in declared or _overrides(declaration, declared[name]):
                declared[name] = declaration
    return declared


def _is_unknowable(name: str, tokens: Tokens) -> bool:
    """Say whether a value is computed, or is a colour without its #, which only some pages take."""
    if name.endswith("color") and _HASHLESS.fullmatch(tinycss2.serialize(tokens[:1])):
        return True
    return any(each.type == "function" and each.lower_name in _COMPUTED for each in tokens)


def _word(token: Any) -> str | None:
    return str(token.lower_value) if token.type == "ident" else None


def _number(token: Any) -> float | None:
    """Read a number, or a percentage as a fraction."""
    if token.type not in ("number", "percentage"):
        return None
    value = float(min(token.value, 1e9))
    return value / 100 if token.type == "percentage" else value


def _length(token: Any, whole: Length = Length(pixels=600)) -> Length | None:  # noqa: B008
    """Read a length, or a percentage of `whole`.

    A bare number is pixels, as in the quirks mode that most mail is shown in.
    """
    if token.type not in ("number", "percentage", "dimension"):
        return None
    value = float(max(min(token.value, 1e9), -1e9))
    if token.type == "percentage":
        return Length(whole.pixels * value / 100, whole.ems * value / 100)
    unit = token.lower_unit if token.type == "dimension" else "px"
    if unit in _EMS:
        return Length(ems=value * _EMS[unit])
    return Length(value * _PIXELS[unit]) if unit in _PIXELS else None


def _colour(parsed: Any) -> Colour | str | None:
    """Turn what `parse_color` gave into a Colour, CURRENT or PICTURE. None stays None."""
    if parsed is None:
        return None
    if isinstance(parsed, str):
        return CURRENT
    try:
        red, green, blue = (min(max(each or 0, 0), 1) for each in parsed.to("srgb").coordinates)
    except NotImplementedError:
        return PICTURE  # a colour space that we cannot compare
    return red, green, blue, parsed.alpha


# Each reader below takes a property's name and its tokens, of which there is at least one. It
# returns the values to declare, by name. A value of None declares nothing.
Values = list[tuple[str, Any]]


def _text_colour(name: str, tokens: Tokens) -> Values:
    word = _word(tokens[0])
    colour: Colour | str | None
    if word in ("inherit", "unset"):
        colour = CURRENT
    elif word in ("initial", "windowtext", "canvastext"):
        colour = (0, 0, 0, 1)
    else:
        colour = _colour(parse_color(tokens[0]))
    if colour == PICTURE:
        return [(MAYBE_HIDDEN, True)]
    if len(tokens) > 1:
        return []
    return [("color" if name == "color" else "fill", colour)]


def _background(name: str, tokens: Tokens) -> Values:
    """Read a background's colour, and whether it has a picture. The shorthand resets both."""
    colours = [_colour(parse_color(token)) for token in tokens]
    has_picture = PICTURE in colours or any(map(_is_picture, tokens))
    colour = next((each for each in colours if each and each != PICTURE), None)
    if name == "background" and (colour or has_picture or _word(tokens[0]) == "none"):
        return [("background", colour or (0, 0, 0, 0)), (PICTURE, has_picture)]
    if name == "background-image":
        return [(PICTURE, has_picture)]
    return [("background", colour), (PICTURE, True if has_picture else None)]


def _is_picture(token: Any) -> bool:
    if token.type == "function":
        return bool(token.lower_name == "url" or token.lower_name.endswith(("gradient", "set")))
    return bool(token.type == "url")


def _font_size(name: str, tokens: Tokens) -> Values:
    """Read a font's size. In the shorthand it follows any weight, which is a bare number too."""
    candidates = tokens[:1] if name == "font-size" else tokens[:5]
    for token in candidates:
        word = _word(token)
        if word in _SIZES:
            return [("font-size", Length(_SIZES[word]))]
        if word in _RELATIVE_SIZES:
            return [("font-size", Length(ems=_RELATIVE_SIZES[word]))]
        size = _length(token, Length(ems=1))
        is_weight = name == "font" and token.type == "number" and token.value != 0
        if size and not size.is_negative and not is_weight:
            return [("font-size", size)]
    return []


def _margin(name: str, tokens: Tokens) -> Values:
    """Read the top and left margins from the shorthand, if any side is negative."""
    sides = [_length(token) or Length() for token in tokens]
    if not any(side.is_negative for side in sides):
        return []
    if len(sides) > 3:  # top, right, bottom, left
        left = sides[3]
    elif len(sides) > 1:  # top, both sides, and perhaps bottom
        left = sides[1]
    else:
        left = sides[0]
    return [("margin-top", sides[0]), ("margin-left", left)]


def _arguments(token: Any) -> Tokens:
    return [each for each in token.arguments if each.type not in ("whitespace", "literal")]


def _clip(name: str, tokens: Tokens) -> Values:
    """Flag a shape that leaves nothing as clipped, and any other as maybe hidden."""
    if tokens[0].type != "function":
        return []
    shape = tokens[0].lower_name
    sizes = [_length(each) for each in _arguments(tokens[0])]
    edges = [each.at(16) for each in sizes if each]
    is_empty = False
    if shape == "rect" and len(edges) == 4:
        top, right, bottom, left = edges
        is_empty = min(bottom - top, right - left) <= 1
    elif shape == "inset" and edges:
        is_empty = edges[0] >= 300
    elif shape in ("circle", "ellipse") and edges:
        is_empty = edges[0] <= 1
    return [("is_clipped" if is_empty else MAYBE_HIDDEN, True)]


def _transform(name: str, tokens: Tokens) -> Values:
    """Flag what is scaled down to almost nothing as clipped."""
    calls = [(each.lower_name, _arguments(each)) for each in tokens if each.type == "function"]
    if not calls:  # `scale` and `zoom` take bare numbers
        calls = [("scale", tokens)]
    scales: list[float | None] = []
    for function, arguments in calls:
        if function.startswith("scale"):
            scales += map(_number, arguments)
    is_tiny = any(scale is not None and abs(scale) < 0.2 for scale in scales)
    is_ignored = name == "zoom" and not all(scales)  # a zoom of 0 means 1
    if is_tiny and not is_ignored:
        return [("is_clipped", True)]
    return _unknown_effect(name, tokens)


def _unknown_effect(name: str, tokens: Tokens) -> Values:
    """Flag any value but a plainly harmless one as maybe hidden."""
    is_plain = _word(tokens[0]) in _HARMLESS or _number(tokens[0]) == 1
    return [] if is_plain else [(MAYBE_HIDDEN, True)]


def _if_below(limit: float) -> Callable[[str, Tokens], Values]:
    """Make a reader that flags a length under `limit` pixels as maybe hidden."""

    def reader(name: str, tokens: Tokens) -> Values:
        size = _length(tokens[0])
        return [(MAYBE_HIDDEN, True)] if size and size.at(16) < limit else []

    return reader


def _if_set(flag: str) -> Callable[[str, Tokens], Values]:
    """Make a reader that sets `flag`, unless the value is one keyword or zero."""

    def reader(name: str, tokens: Tokens) -> Values:
        is_nothing = len(tokens) == 1 and (_word(tokens[0]) or _length(tokens[0]) == Length())
        return [] if is_nothing else [(flag, True)]

    return reader


def _keyword(name: str, tokens: Tokens) -> Values:
    words = [_word(token) or "" for token in tokens]
    return [(name, words[0][:_MOST_WORD_CHARS])] if all(map(_KEYWORD.fullmatch, words)) else []


def _overflow(name: str, tokens: Tokens) -> Values:
    word = _word(tokens[0])
    return [] if word is None else [("overflow", word[:_MOST_WORD_CHARS])]


def _background_clip(name: str, tokens: Tokens) -> Values:
    return [(MAYBE_HIDDEN, True)] if _word(tokens[0]) == "text" else []


def _size(name: str, tokens: Tokens) -> Values:
    """Read a width or a height. A keyword such as auto leaves ample room."""
    return [(name, Length(1e4) if _word(tokens[0]) in _HARMLESS else _length(tokens[0]))]


_READERS: dict[str, Callable[[str, Tokens], Values]] = {
    **dict.fromkeys(("color", "-webkit-text-fill-color"), _text_colour),
    **dict.fromkeys(("background", "background-color", "background-image"), _background),
    **dict.fromkeys(("font", "font-size"), _font_size),
    **dict.fromkeys(("display", "visibility", "position"), _keyword),
    **dict.fromkeys(("overflow", "overflow-x", "overflow-y"), _overflow),
    **dict.fromkeys(("width", "height", "max-width", "max-height"), _size),
    **dict.fromkeys(
        ("left", "right", "top", "bottom", "text-indent", "margin-left", "margin-top"),
        lambda name, tokens: [(name, _length(tokens[0]))],
    ),
    **dict.fromkeys(("clip", "clip-path"), _clip),
    **dict.fromkeys(("transform", "scale", "zoom"), _transform),
    **dict.fromkeys(
        (
            "filter",
            "mask",
            "mask-image",
            "mix-blend-mode",
            "content-visibility",
            "translate",
            "mso-hide",
            "animation",
        ),
        _unknown_effect,
    ),
    "opacity": lambda name, tokens: [(name, _number(tokens[0]))],
    "margin": _margin,
    **dict.fromkeys(("min-height", "padding-top", "padding-bottom"), _if_set("is_padded")),
    **dict.fromkeys(("text-shadow", "-webkit-text-stroke"), _if_set("has_shadow")),
    **dict.fromkeys(("background-clip", "-webkit-background-clip"), _background_clip),
    "letter-spacing": _if_below(-3),
    "line-height": _if_below(0.5),
    "z-index": _if_below(0),
}
