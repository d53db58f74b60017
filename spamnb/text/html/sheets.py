"""A style sheet to the rules in it that could hide or show text."""

import re
from collections.abc import Container
from enum import IntEnum
from typing import NamedTuple

from spamnb.text.html import css, selectors
from spamnb.text.memo import memo

_PIECE = re.compile(r"""((?:[^{}"']++|"[^"\n]*+"?|'[^'\n]*+'?)*+)([{}]|\Z)""")
_EVERY_SCREEN = re.compile(r"@media\s++(?:only\s++)?(?:all|screen)\s*+(?:,|\Z)", re.I)
_NO_USUAL_SCREEN = re.compile(
    r"@media\s++(?:only\s++)?print[^,]*+\Z"
    r"|@media(?!\s++not)[^,]*?prefers-color-scheme\s*+:\s*+dark"
    r"|@(?:-\w++-)?(?:keyframes|font-face|page)",
    re.I,
)


class _Applies(IntEnum):
    """Whether the rules inside a block hold on a light screen. `max` gives the less sure."""

    ALWAYS = 0
    PERHAPS = 1  # it depends on the screen's width, or on the client
    NEVER = 2


class StyleRule(NamedTuple):
    """One selector, with the declarations of its rule."""

    selector: selectors.Selector
    declared: css.Block


def rules(sheet: str, classes: Container[str]) -> list[StyleRule]:
    """List the rules for a page that uses `classes`, the weakest first.

    One that may not apply can only show text.
    """
    found = []
    for listed, inside, applies in _blocks(sheet):
        used = list(selectors.split(listed, classes))
        if not (used and any(declared := css.block(inside))):
            continue
        for selector in filter(None, map(selectors.parsed, used)):
            is_sure = selector.is_exact and applies == _Applies.ALWAYS
            rule = StyleRule(selector, declared if is_sure else css.only_showing(declared))
            if any(rule.declared):
                found.append(rule)
    return sorted(found, key=lambda rule: rule.selector.specificity)


@memo(1 << 20)
def _blocks(sheet: str) -> list[tuple[str, str, _Applies]]:
    """List the selectors and declarations of each rule that may apply, and how surely it does."""
    sheet = css.COMMENT.sub("", sheet).replace("<!--", "").replace("-->", "")
    opened: list[tuple[str, _Applies]] = []  # what precedes each open brace, and if that applies
    inside = _Applies.ALWAYS
    found: list[tuple[str, str, _Applies]] = []
    for text, brace in _PIECE.findall(sheet):
        if brace == "{":
            prelude = text.rpartition(";")[2].strip()
            opened.append((prelude, inside))
            inside = max(inside, _within(prelude))
        elif opened:
            prelude, inside = opened.pop()
            if inside != _Applies.NEVER and not prelude.startswith("@"):
                found.append((prelude, text, inside))
    return found


def _within(prelude: str) -> _Applies:
    """Say whether the rules that are nested in a block apply."""
    if not prelude.startswith("@"):
        return _Applies.PERHAPS
    if _EVERY_SCREEN.match(prelude):
        return _Applies.ALWAYS
    return _Applies.NEVER if _NO_USUAL_SCREEN.match(prelude) else _Applies.PERHAPS
