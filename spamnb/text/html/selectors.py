"""Find the elements that a CSS selector names, in time linear in the page.

Lexbor matches each compound. We join them, as its own combinators backtrack, which on a deep page
takes time exponential in the selector's length.
"""

import re
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from spamnb.text.memo import memo

# Before a page is parsed, these tags get the prefix "x-". See _FORMATTING_TAG in __init__.py.
RENAMED = frozenset("a b big code em font i nobr option s select small strike strong tt u".split())

_MOST_STEPS = 150_000
_NODES_A_STEP = 20  # lexbor is about this much quicker than we are
_MOST_CHARS = 300  # of one selector
_ANY = ":any"  # stands for a pseudo-class that is left out

_SELECTOR = re.compile(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_STEP = re.compile(r"\s*+([>+~]?)\s*+((?:[^\s>+~\[]++|\[[^\]]*+\]?)++)")
_TRANSIENT = re.compile(r":(?::|hover|active|focus|visited|target|checked|before|after)", re.I)
_NEEDLESS_PSEUDO = re.compile(r":(?:link\b|(?:is|where)\(([.#][\w-]++)\))", re.I)
# Lexbor may take quadratic time over the others, such as :nth-child() and :has().
_COSTLY_PSEUDO = re.compile(
    r":(?!root|(?:first|last|only)-child)[\w-]*+(?:\([^)]*+\)*+)?(?![^\[]*\])"
)
_ATTRIBUTE = re.compile(r"\[[^\]]*+\]?")
_TAG = re.compile(r"[\w-]*+")
_FIRST_CLASS = re.compile(r"[\w\s>#-]*+\.([\w-]++)(?!\\)")


class TooMuchWork(Exception):
    """A page's CSS is too long, or would take too long to match."""


class Selector(NamedTuple):
    """One selector, cut at its combinators."""

    steps: list[tuple[str, str]]  # each compound, after its combinator. "" is for a descendant.
    specificity: tuple[int, int, int]
    is_exact: bool  # false if a pseudo-class was left out, so that it may name too much


def split(listed: str, classes: Container[str]) -> Iterator[str]:
    """Cut up a comma-separated list, less the selectors that plainly need another class.

    Most of a sheet is for classes that its page does not use. `classes` are in lower case.
    """
    for text in _SELECTOR.findall(listed) if "," in listed else [listed]:
        needed = _FIRST_CLASS.match(text)
        if not needed or needed[1].lower() in classes:
            yield text.strip()


@memo(1 << 19)
def parsed(text: str) -> Selector | None:
    """Read one selector, or return None if it is for a pseudo-element or a state such as :hover."""
    if len(text) > _MOST_CHARS or _TRANSIENT.search(text):
        return None
    left_out = 0
    if ":" in text:
        text = _NEEDLESS_PSEUDO.sub(r"\1", text)
        text, left_out = _COSTLY_PSEUDO.subn(_ANY, text)
    steps = []
    tags = 0
    for combinator, compound in _STEP.findall(text):
        tag = _TAG.findall(compound)[0]
        tags += bool(tag)
        prefix = "x-" if tag.lower() in RENAMED else ""
        steps.append((combinator, prefix + (compound.replace(_ANY, "") or "*")))
    if not steps:
        return None
    bare = _ATTRIBUTE.sub("[]", text)
    specificity = (bare.count("#"), sum(map(bare.count, ".[:")), tags)
    return Selector(steps, specificity, not left_out)


class Matcher:
    """Matches selectors against one page, within one budget of steps for them all."""

    def __init__(self, tree: LexborHTMLParser, size: int) -> None:
        self._tree = tree
        self._search_cost = 5 + size // _NODES_A_STEP
        self._steps = 0
        self._found: dict[str, list[LexborNode]] = {}

    def nodes(self, selector: Selector) -> list[LexborNode]:
        """Return the elements that a selector names, or raise TooMuchWork."""
        _, first = selector.steps[0]
        nodes = self._compound(first)
        for combinator, compound in selector.steps[1:]:
            step = self._previous_element if combinator in ("+", "~") else _parent
            may_repeat = combinator in ("", "~")
            known = dict.fromkeys((node.mem_id for node in nodes), True)
            candidates = self._compound(compound) if nodes else []
            nodes = [node for node in candidates if self._reaches(node, step, known, may_repeat)]
        return nodes

    def _compound(self, compound: str) -> list[LexborNode]:
        if compound not in self._found:
            self._spend(self._search_cost)
            try:
                self._found[compound] = self._tree.css(compound)
            except SelectolaxError:
                self._found[compound] = []
        self._spend(2 * len(self._found[compound]))
        return self._found[compound]

    def _reaches(
        self,
        start: LexborNode,
        step: Callable[[LexborNode], LexborNode | None],
        known: dict[int, bool],
        may_repeat: bool,
    ) -> bool:
        """Does `step` lead to a node that `known` holds true? The nodes on the way are added."""
        node = step(start)
        passed = []
        while may_repeat and node and node.mem_id not in known:
            passed.append(node.mem_id)
            node = step(node)
        self._spend(len(passed))
        is_reached = bool(node and known.get(node.mem_id))
        known.update(dict.fromkeys(passed, is_reached))
        return is_reached

    def _previous_element(self, node: LexborNode) -> LexborNode | None:
        previous = node.prev
        while previous and not previous.is_element_node:
            self._spend(1)
            previous = previous.prev
        return previous

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooMuchWork


def _parent(node: LexborNode) -> LexborNode | None:
    return node.parent
