"""The geometry of a chart of days. The template draws it as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

from spamnb.review.figures import Day

HEIGHT = 100
STEP = 10
_LEAST_TOP = 4  # so that a lone mistake does not tower


class Bar(NamedTuple):
    kind: str
    x: float
    y: float
    height: float
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    most: int  # the count at the top
    width: int


def stacked(days: Sequence[Day], kinds: Sequence[str]) -> Chart:
    most = max(_LEAST_TOP, *(sum(day.counts[kind] for kind in kinds) for day in days))
    bars = []
    for number, day in enumerate(days):
        top: float = HEIGHT
        counts = ", ".join(f"{day.counts[kind]} {kind}" for kind in kinds)
        for kind in (kind for kind in kinds if day.counts[kind]):
            top -= (height := HEIGHT * day.counts[kind] / most)
            title = f"{day.date.day} {day.date:%b}: {counts}"
            bars.append(Bar(kind, number * STEP + 1.5, round(top, 2), round(height, 2), title))
    return Chart(bars, most, STEP * len(days))
