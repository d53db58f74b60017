"""An evaluation's figures in words and tables, for the terminal and the report alike."""

from collections.abc import Callable
from typing import Any

from spamnb.labels import UNSURE

Figures = dict[str, Any]
Grid = list[list[str]]


def headline(figures: Figures) -> Grid:
    """Return the main figures, each as a row of its title and its value."""
    if figures["method"] == "stream":
        method = "each scored before it was learned"
        meaning_of_repeats = "repeat an earlier message"
    else:
        method = f"after learning {figures['learned']}"
        meaning_of_repeats = "copies of test messages were not learned"
    rows = [["model", figures["model"]], ["messages", f"{figures['messages']}, {method}"]]
    if repeats := figures["repeats"]:
        rows.append(["repeats", f"{repeats} {meaning_of_repeats}"])
    for trial in figures.get("validation", []):
        chosen = ", chosen" if trial["alpha"] == figures["alpha"] else ""
        rows.append(
            [f"alpha {trial['alpha']:g}", f"validation accuracy {trial['accuracy']:.4f}{chosen}"]
        )
    rows.append(["accuracy", _with_interval(figures, "accuracy", "accuracy_interval")])
    if "ham_lost" in figures:
        error = _with_interval(figures, "one_minus_roca_percent", "one_minus_roca_interval")
        rows.append(["1-ROCA%", error])
        rows.append(["ham lost", f"{figures['ham_lost']:.2%}"])
        rows.append(["spam caught", f"{figures['spam_caught']:.2%}"])
    rows += [["unsure", f"{figures['unsure']:.2%}"], ["ECE", f"{figures['ece']:.4f}"]]
    if comparison := figures.get("comparison"):
        rows += _comparison(comparison)
    return rows


def _comparison(figures: Figures) -> Grid:
    """Return the headline's rows for the figures of `metrics.compare`."""
    titles = {"accuracy_difference": "accuracy", "one_minus_roca_difference": "1-ROCA%"}
    rows = [
        [f"{title} less the other's", _with_interval(figures, name, name + "_interval")]
        for name, title in titles.items()
        if name in figures
    ]
    ours = figures["only_ours_right"]
    theirs = figures["only_theirs_right"]
    counts = f"only ours right {ours}, only theirs {theirs}"
    rows.append(["McNemar's test", f"p = {figures['mcnemar_p']:.3g} ({counts})"])
    return rows


def _with_interval(figures: Figures, name: str, interval: str) -> str:
    low, high = figures[interval]
    return f"{figures[name]:.4f} (95% interval {low:.4f} to {high:.4f})"


def confusion(figures: Figures) -> Grid:
    """Return the confusion matrix, with its headings. Unsure is the last column."""
    counts = figures["confusion"]
    names = {*counts, *(verdict for row in counts.values() for verdict in row)}
    verdicts = sorted(names, key=lambda name: (name == UNSURE, name))
    rows = [
        [label, *(str(row.get(verdict, 0)) for verdict in verdicts)]
        for label, row in counts.items()
    ]
    return [["label \\ verdict", *verdicts], *rows]


def reliability(figures: Figures) -> Grid:
    """Return the table of predicted against observed probability, with its headings."""
    rows = [
        [
            f"{r['from']:.1f} to {r['to']:.1f}",
            str(r["messages"]),
            f"{r['predicted']:.3f}",
            f"{r['observed']:.3f}",
        ]
        for r in figures["reliability"]
    ]
    return [["probability", "messages", "predicted", "observed"], *rows]


def as_text(figures: Figures) -> str:
    """Return all three tables, laid out for the terminal."""
    return "\n\n".join(
        [
            _aligned(headline(figures), str.ljust),
            _aligned(confusion(figures), str.rjust),
            _aligned(reliability(figures), str.rjust),
        ]
    )


def _aligned(table: Grid, pad: Callable[[str, int], str]) -> str:
    """Lay a table out in columns. The first is flush left, and `pad` fills out the others."""
    title_width, *widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for title, *cells in table:
        padded = [title.ljust(title_width), *map(pad, cells, widths)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
