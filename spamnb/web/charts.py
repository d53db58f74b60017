"""The geometry of a chart of days. The template draws it as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

from spamnb.review.figures import Day

HEIGHT = 100
STEP = 10
_LEAST_TOP = 4  # so that a lone mistake does not tower


class Bar(NamedTuple):
    """One kind's part of a day's column. As in SVG, `y` is its top, and grows downwards."""

    kind: str
    x: float
    y: float
    height: float
    title: str


class Chart(NamedTuple):
    """The bars of all the days, and their scale."""

    bars: list[Bar]
    most: int  # the count at the top
    width: int


def stacked(days: Sequence[Day], kinds: Sequence[str]) -> Chart:
    """Lay out a column for each day, with the first kind at the bottom."""
    totals = [sum(day.counts[kind] for kind in kinds) for day in days]
    most = max(_LEAST_TOP, *totals)
    bars = []
    for number, day in enumerate(days):
        counts = ", ".join(f"{day.counts[kind]} {kind}" for kind in kinds)
        title = f"{day.date.day} {day.date:%b}: {counts}"
        top: float = HEIGHT
        for kind in kinds:
            if day.counts[kind]:
                height = HEIGHT * day.counts[kind] / most
                top -= height
                bars.append(Bar(kind, number * STEP + 1.5, round(top, 2), round(height, 2), title))
    return Chart(bars, most, STEP * len(days))
