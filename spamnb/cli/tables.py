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
    """On a terminal the first `whole` columns are never cut."""
    cells = [list(map(printable, row)) for row in rows]
    if not sys.stdout.isatty():
        sys.stdout.writelines("\t".join(row) + "\n" for row in cells)
    elif cells:
        print(
            *fitted([list(headings), *cells], shutil.get_terminal_size().columns, whole), sep="\n"
        )


def fitted(rows: list[list[str]], room: int, whole: int) -> list[str]:
    """
    >>> fitted([["id", "会議の予定です", "ok"], ["7", "short", "no"]], room=16, whole=1)
    ['id  会議の…   ok', '7   short     no']
    """
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + len(_GAP) * (len(widths) - 1) > room and max(widths[whole:]) > _NARROWEST:
        widths[max(range(whole, len(widths)), key=widths.__getitem__)] -= 1
    lines = (_GAP.join(map(_cut, row, widths)).rstrip() for row in rows)
    return [_cut(line, room).rstrip() for line in lines]


def _cut(text: str, width: int) -> str:
    if wcswidth(text) > width:
        used = accumulate(map(wcwidth, text))
        text = text[: sum(total < width for total in used)] + "…"
    return text + " " * (width - wcswidth(text))
