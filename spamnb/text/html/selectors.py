"""Find the elements that a CSS selector names, in time linear in the page.

Lexbor matches each compound. We join them, as its own combinators backtrack, which on a deep page
takes time exponential in the selector's length.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from spamnb.text.html.css import Tokens

# Before a page is parsed, these tags get the prefix "x-". See _FORMATTING_TAG in __init__.py.
RENAMED = frozenset("a b big code em font i nobr option s select small strike strong tt u".split())

_MOST_STEPS = 150_000
_NODES_A_STEP = 20  # lexbor is about this much quicker than we are
_TRANSIENT = ("hover", "active", "focus", "visited", "target", "checked", "before", "after")
_CHEAP = ("root", "first-child", "last-child", "only-child")


class TooMuchWork(Exception):
    """A page's CSS is too long, or would take too long to match."""


class Selector(NamedTuple):
    """One selector, cut at its combinators."""

    steps: list[tuple[str, str]]  # each compound, after the combinator that leads to it
    specificity: tuple[int, int, int]
    is_exact: bool  # false if a pseudo-class was left out, so that it may name too much


def parsed(tokens: Tokens) -> Iterator[Selector]:
    """Yield each selector of a comma-separated list.

    Those for a pseudo-element, or for a state such as :hover, are left out.
    """
    own: Tokens = []
    token: Any
    for token in [*tokens, ","]:
        if token == ",":
            if selector := _selector(own):
                yield selector
            own = []
        elif token.type != "comment":
            own.append(token)


def _selector(tokens: Tokens) -> Selector | None:
    """Read one selector, or return None if it is empty or is to be left out."""
    steps = []
    compound = ""
    combinator = " "
    ids = classes = tags = 0  # its specificity
    is_exact = True
    remaining: Iterator[Any] = iter([*tokens, ">"])  # the ">" ends the last compound
    for token in remaining:
        if token in (">", "+", "~") or token.type == "whitespace":
            if compound:
                steps.append((combinator, compound))
                compound = ""
                combinator = " "
            combinator = next((each for each in ">+~" if token == each), combinator)
        elif token == ":":
            pseudo = next(remaining)
            name = getattr(pseudo, "lower_value", "")
            if pseudo in (":", ">") or name in _TRANSIENT:
                return None
            classes += 1
            inner = _lone_argument(pseudo)
            if inner and not (compound and inner[0].isalpha()):  # a tag can only come first
                compound += inner
                continue
            compound = compound or "*"
            if name in _CHEAP:
                compound += f":{name}"
            elif name != "link":
                is_exact = False
        elif token.type == "ident" and not compound:
            tags += 1
            prefix = "x-" if token.lower_value in RENAMED else ""
            compound = prefix + token.serialize()
        else:
            if token.type == "hash":
                ids += 1
            elif token == "." or token.type == "[] block":
                classes += 1
            compound += tinycss2.serialize([token])
    return Selector(steps, (ids, classes, tags), is_exact) if steps else None


def _lone_argument(pseudo: Any) -> str | None:
    """Return the argument of :is() or :where(), if that is one exact compound."""
    if getattr(pseudo, "lower_name", "") not in ("is", "where"):
        return None
    inner = list(parsed(pseudo.arguments))
    if len(inner) != 1 or len(inner[0].steps) != 1 or not inner[0].is_exact:
        return None
    [(_, compound)] = inner[0].steps
    return compound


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
            step = self._previous_element if combinator in "+~" else _parent
            may_repeat = combinator in " ~"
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
