"""The CSS declarations that bear on whether text can be seen, reduced to plain values.

tinycss2 reads the syntax. A declaration that a browser would drop is dropped, and one whose effect
we cannot work out becomes a `doubt`.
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
Declared = dict[str, tuple[bool, Any]]  # by property: whether it is important, and its value

CURRENT = "currentcolor"
PICTURE = "picture"
_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.95}
_PIXELS |= {"rem": 16, "vw": 6, "vh": 6, "vmin": 6, "vmax": 6}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5}
_SIZES = {"xx-small": 9, "x-small": 10, "small": 13, "medium": 16, "initial": 16, "large": 18}
_SIZES |= {"x-large": 24, "xx-large": 32, "xxx-large": 48}
_COMPUTED = ("var", "calc", "min", "max", "clamp", "env", "color-mix", "light-dark")
_HASHLESS = re.compile(r"(?:[0-9a-fA-F]{3}){1,2}")  # a colour only on a page without a doctype
_KEYWORD = re.compile(
    r"none|contents|list-item|(?:inline|block|flex|grid|table|flow|ruby)(?:-[a-z-]+)?"
    r"|visible|hidden|collapse|static|relative|absolute|fixed|sticky|initial|inherit|unset"
)
_HARMLESS = ("none", "normal", "auto", "visible", "initial", "inherit", "unset")
_MOST_WORD_CHARS = 40  # longer than any keyword, so that a cached look stays small

# tinycss2 is slow, and most declarations are of no interest or have been seen before. So CSS is
# cut up first, if it is so plain that each `;`, `{` and `}` is a separator. What tinycss2 fails on
# (a huge number, an escaped surrogate) is not plain, so that skipping text never hides a failure.
_BARE = r"""[^"'\\;(){}\[\]/\d]++|\d{1,99}+(?!\d)|/(?!\*)"""
_ESCAPE = r"\\[^;{}\n\r\f0dD]"
_STRING = "|".join(rf"{mark}(?:[^{mark}\\;{{}}\n\r\f]++|{_ESCAPE})*+{mark}" for mark in "\"'")
_PLAIN = rf"{_BARE}|{_ESCAPE}|{_STRING}|\((?:{_STRING}|(?:{_BARE})*+)\)"
_PLAIN_BLOCK = re.compile(rf"(?:{_PLAIN}|;)*+")
_PLAIN_RULE = re.compile(rf"((?:{_PLAIN}|/\*[^*]*+\*/)*+)\{{({_PLAIN_BLOCK.pattern})\}}")
_PROPERTY = re.compile(r"\s*+([\w-]++)\s*+:")


class Length(NamedTuple):
    pixels: float = 0
    ems: float = 0

    def at(self, font_size: float) -> float:
        return self.pixels + self.ems * font_size


class Rule(NamedTuple):
    selectors: Tokens
    declared: Declared
    is_conditional: bool  # it depends on the screen or the client


@memo(1 << 18)
def inline(style: str) -> Declared:
    if _PLAIN_BLOCK.fullmatch(style):
        return cascaded(map(_plain_declaration, style.split(";")))
    return _parsed(style)


def rules(sheet: str) -> Iterator[Rule]:
    end = 0
    while plain := _PLAIN_RULE.match(sheet, end):
        if declared := inline(plain[2]):
            [empty] = tinycss2.parse_stylesheet(plain[1] + "{}", True, True)
            if empty.type == "qualified-rule":
                yield Rule(empty.prelude, declared, is_conditional=False)
        end = plain.end()
    yield from _rules(tinycss2.parse_stylesheet(sheet[end:], True, True), is_conditional=False)


def cascaded(layers: Iterable[Declared]) -> Declared:
    """The later declaration wins, unless only the earlier is important."""
    merged: Declared = {}
    for layer in layers:
        for name, declaration in layer.items():
            if name not in merged or declaration[0] >= merged[name][0]:
                merged[name] = declaration
    return merged


@lru_cache(512)
def attribute_colour(value: str) -> Colour | None:
    """HTML's own attributes make a colour of anything, by taking other characters for zeros."""
    if (value := value.strip()).lower() in ("", "transparent"):
        return None
    if (value.isalpha() or len(value) == 4) and (named := parse_color(value)):
        return found if isinstance(found := _colour(named), tuple) else None
    digits = re.sub("[^0-9a-fA-F]", "0", value.removeprefix("#")) or "0"
    size = -(-len(digits) // 3)
    thirds = (digits[n * size :][:size].ljust(size, "0") for n in range(3))
    red, green, blue = (int(third[:2], 16) / 255 for third in thirds)
    return red, green, blue, 1


@memo(1 << 18)
def _plain_declaration(text: str) -> Declared:
    named = _PROPERTY.match(text)
    return {} if named and named[1].lower() not in _READERS else _parsed(text)


def _parsed(declarations: str) -> Declared:
    return _declared(tinycss2.parse_blocks_contents(declarations, True, True))


def _rules(nodes: Tokens, *, is_conditional: bool) -> Iterator[Rule]:
    for node in nodes:
        if node.type == "qualified-rule":
            inside = tinycss2.parse_blocks_contents(node.content, True, True)
            if declared := _declared(inside):
                yield Rule(node.prelude, declared, is_conditional)
        elif node.type == "at-rule" and node.content and node.lower_at_keyword != "font-face":
            query = tinycss2.serialize(node.prelude).lower().split()
            if query[-1:] != ["print"] or len(query) > 2 or query[0] == "not":
                is_always = node.lower_at_keyword == "media" and set(query) <= {
                    "all",
                    "screen",
                    "only",
                }
                inner = tinycss2.parse_rule_list(node.content, True, True)
                yield from _rules(inner, is_conditional=is_conditional or not is_always)


def _declared(nodes: Tokens) -> Declared:
    declared: Declared = {}
    for node in nodes:
        if node.type != "declaration" or not (reader := _READERS.get(node.lower_name)):
            continue
        tokens = [each for each in node.value if each.type not in ("whitespace", "comment")]
        is_hashless = node.lower_name.endswith("color") and _HASHLESS.fullmatch(
            tinycss2.serialize(tokens[:1])
        )
        if is_hashless or any(t.type == "function" and t.lower_name in _COMPUTED for t in tokens):
            values: Iterable[tuple[str, Any]] = [("doubt", True)]
        else:
            values = reader(node.lower_name, tokens) if tokens else ()
        for name, value in values:
            if value is not None and node.important >= declared.get(name, (False,))[0]:
                declared[name] = node.important, value
    return declared


def _word(token: Any) -> str | None:
    return str(token.lower_value) if token.type == "ident" else None


def _number(token: Any) -> float | None:
    if token.type in ("number", "percentage"):
        return float(min(token.value, 1e9) / (100 if token.type == "percentage" else 1))
    return None


def _length(token: Any, whole: Length = Length(pixels=600)) -> Length | None:  # noqa: B008
    """A bare number is pixels, as in the quirks mode that most mail is shown in."""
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
    if parsed is None or isinstance(parsed, str):
        return parsed and CURRENT
    try:
        red, green, blue = (min(max(each or 0, 0), 1) for each in parsed.to("srgb").coordinates)
    except NotImplementedError:
        return PICTURE  # a colour space that we cannot compare
    return red, green, blue, parsed.alpha


Values = list[tuple[str, Any]]


def _text_colour(name: str, tokens: Tokens) -> Values:
    colour = (
        CURRENT if _word(tokens[0]) in ("inherit", "unset") else _colour(parse_color(tokens[0]))
    )
    if _word(tokens[0]) in ("initial", "windowtext", "canvastext"):
        colour = 0, 0, 0, 1
    if colour == PICTURE:
        return [("doubt", True)]
    return [("color" if name == "color" else "fill", colour)] if len(tokens) == 1 else []


def _background(name: str, tokens: Tokens) -> Values:
    colours = [found for token in tokens if (found := _colour(parse_color(token)))]
    functions = (each.lower_name for each in tokens if each.type == "function")
    has_picture = PICTURE in colours or any(each.type == "url" for each in tokens)
    has_picture |= any(each == "url" or each.endswith(("gradient", "set")) for each in functions)
    colour = next((each for each in colours if each != PICTURE), None)
    if name == "background" and (colour or has_picture or _word(tokens[0]) == "none"):
        return [("background", colour or (0, 0, 0, 0)), (PICTURE, has_picture)]
    if name == "background-image":
        return [(PICTURE, has_picture)]
    return [("background", colour), (PICTURE, has_picture or None)]


def _font_size(name: str, tokens: Tokens) -> Values:
    """In the shorthand, the size follows any weight, which is a bare number too."""
    for token in tokens[: 1 if name == "font-size" else 5]:
        word = _word(token)
        size = _length(token, Length(ems=1))
        if word in _SIZES:
            return [("font-size", Length(_SIZES[word]))]
        if word in ("smaller", "larger", "inherit"):
            return [("font-size", Length(ems={"smaller": 0.83, "larger": 1.2}.get(word, 1)))]
        if (
            size
            and min(size) >= 0
            and not (name == "font" and token.type == "number" and token.value)
        ):
            return [("font-size", size)]
    return []


def _margin(name: str, tokens: Tokens) -> Values:
    sides = [_length(token) or Length() for token in tokens]
    left = sides[3 if len(sides) > 3 else 1 if len(sides) > 1 else 0]
    return [("margin-top", sides[0]), ("margin-left", left)] if min(map(min, sides)) < 0 else []


def _arguments(token: Any) -> Tokens:
    return [each for each in token.arguments if each.type not in ("whitespace", "literal")]


def _clip(name: str, tokens: Tokens) -> Values:
    if tokens[0].type != "function":
        return []
    shape = tokens[0].lower_name
    sizes = [_length(each) for each in _arguments(tokens[0])]
    edges = [each.at(16) for each in sizes if each]
    is_empty = (
        (shape == "rect" and len(edges) == 4 and min(edges[2] - edges[0], edges[1] - edges[3]) <= 1)
        or (shape == "inset" and edges and edges[0] >= 300)
        or (shape in ("circle", "ellipse") and edges and edges[0] <= 1)
    )
    return [("is_clipped" if is_empty else "doubt", True)]


def _transform(name: str, tokens: Tokens) -> Values:
    calls = [(each.lower_name, _arguments(each)) for each in tokens if each.type == "function"]
    scales = [
        _number(a)
        for call, given in calls or [("scale", tokens)]
        if call.startswith("scale")
        for a in given
    ]
    if any(scale is not None and abs(scale) < 0.2 for scale in scales) and (
        name != "zoom" or all(scales)
    ):
        return [("is_clipped", True)]
    return _unknown_effect(name, tokens)


def _unknown_effect(name: str, tokens: Tokens) -> Values:
    is_plain = _word(tokens[0]) in _HARMLESS or _number(tokens[0]) == 1
    return [] if is_plain else [("doubt", True)]


def _if_below(limit: float) -> Callable[[str, Tokens], Values]:
    def reader(name: str, tokens: Tokens) -> Values:
        size = _length(tokens[0])
        return [("doubt", True)] if size and size.at(16) < limit else []

    return reader


def _if_set(flag: str) -> Callable[[str, Tokens], Values]:
    def reader(name: str, tokens: Tokens) -> Values:
        is_nothing = len(tokens) == 1 and (_word(tokens[0]) or _length(tokens[0]) == Length())
        return [] if is_nothing else [(flag, True)]

    return reader


def _keyword(name: str, tokens: Tokens) -> Values:
    words = [_word(token) or "" for token in tokens]
    return [(name, words[0][:_MOST_WORD_CHARS])] if all(map(_KEYWORD.fullmatch, words)) else []


def _overflow(name: str, tokens: Tokens) -> Values:
    word = _word(tokens[0])
    return [("overflow", word and word[:_MOST_WORD_CHARS])]


def _size(name: str, tokens: Tokens) -> Values:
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
    **dict.fromkeys(
        ("background-clip", "-webkit-background-clip"),
        lambda _, t: [("doubt", _word(t[0]) == "text" or None)],
    ),
    "letter-spacing": _if_below(-3),
    "line-height": _if_below(0.5),
    "z-index": _if_below(0),
}
