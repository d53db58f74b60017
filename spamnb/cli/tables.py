"""Rows that fit a terminal, and are separated by tabs when piped."""

import shutil
import sys
from collections.abc import Sequence
from itertools import accumulate

from wcwidth import wcswidth, wcwidth

from spamnb.errors import printable

_GAP = "  "
_NARROWEST = 6


def show(headings: Sequence[str], rows: Sequence[Sequence[str]], *, whole: int) -> None:
    """Print rows: fitted to a terminal under their headings, or else separated by tabs.

    On a terminal the first `whole` columns are never cut.
    """
    cells = [list(map(printable, row)) for row in rows]
    if not sys.stdout.isatty():
        sys.stdout.writelines("\t".join(row) + "\n" for row in cells)
    elif cells:
        room = shutil.get_terminal_size().columns
        print("\n".join(fitted([list(headings), *cells], room, whole)))


def fitted(rows: list[list[str]], room: int, whole: int) -> list[str]:
    """Align rows within a width, by narrowing the widest column after the first `whole`.

    >>> fitted([["id", "会議の予定です", "ok"], ["7", "short", "no"]], room=16, whole=1)
    ['id  会議の…   ok', '7   short     no']
    """
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    gaps = len(_GAP) * (len(widths) - 1)
    while sum(widths) + gaps > room and max(widths[whole:]) > _NARROWEST:
        widest = widths.index(max(widths[whole:]), whole)
        widths[widest] -= 1
    lines = (_GAP.join(map(_cut, row, widths)).rstrip() for row in rows)
    return [_cut(line, room).rstrip() for line in lines]


def _cut(text: str, width: int) -> str:
    """Cut or pad a text to a width in columns, of which a character may take two."""
    if wcswidth(text) > width:
        used = accumulate(map(wcwidth, text))
        fitting = sum(total < width for total in used)
        text = text[:fitting] + "…"
    return text + " " * (width - wcswidth(text))
