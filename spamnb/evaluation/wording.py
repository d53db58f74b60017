"""An evaluation's figures in words and tables, for the terminal and the report alike."""

from typing import Any

from spamnb.labels import UNSURE

Figures = dict[str, Any]
Grid = list[list[str]]


def headline(figures: Figures) -> Grid:
    def with_interval(source: Figures, name: str, interval: str) -> str:
        low, high = source[interval]
        return f"{source[name]:.4f} (95% interval {low:.4f} to {high:.4f})"

    is_stream = figures["method"] == "stream"
    method = (
        "each scored before it was learned" if is_stream else f"after learning {figures['learned']}"
    )
    rows = [["model", figures["model"]], ["messages", f"{figures['messages']}, {method}"]]
    if repeats := figures["repeats"]:
        meaning = (
            "repeat an earlier message" if is_stream else "copies of test messages were not learned"
        )
        rows.append(["repeats", f"{repeats} {meaning}"])
    for trial in figures.get("validation", []):
        chosen = ", chosen" if trial["alpha"] == figures["alpha"] else ""
        rows.append(
            [f"alpha {trial['alpha']:g}", f"validation accuracy {trial['accuracy']:.4f}{chosen}"]
        )
    rows.append(["accuracy", with_interval(figures, "accuracy", "accuracy_interval")])
    if "ham_lost" in figures:
        rows.append(
            ["1-ROCA%", with_interval(figures, "one_minus_roca_percent", "one_minus_roca_interval")]
        )
        rows.append(["ham lost", f"{figures['ham_lost']:.2%}"])
        rows.append(["spam caught", f"{figures['spam_caught']:.2%}"])
    rows += [["unsure", f"{figures['unsure']:.2%}"], ["ECE", f"{figures['ece']:.4f}"]]
    if other := figures.get("comparison"):
        for title, name in (
            ("accuracy", "accuracy_difference"),
            ("1-ROCA%", "one_minus_roca_difference"),
        ):
            if name in other:
                rows.append(
                    [f"{title} less the other's", with_interval(other, name, name + "_interval")]
                )
        counts = (
            f"only ours right {other['only_ours_right']}, only theirs {other['only_theirs_right']}"
        )
        rows.append(["McNemar's test", f"p = {other['mcnemar_p']:.3g} ({counts})"])
    return rows


def confusion(figures: Figures) -> Grid:
    counts = figures["confusion"]
    names = {*counts, *(verdict for row in counts.values() for verdict in row)}
    verdicts = sorted(names, key=lambda name: (name == UNSURE, name))
    rows = [
        [label, *(str(row.get(verdict, 0)) for verdict in verdicts)]
        for label, row in counts.items()
    ]
    return [["label \\ verdict", *verdicts], *rows]


def reliability(figures: Figures) -> Grid:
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
    def aligned(table: Grid, side: str) -> str:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join(
                f"{cell:{side if n else '<'}{widths[n]}}" for n, cell in enumerate(row)
            ).rstrip()
            for row in table
        )

    return "\n\n".join(
        [
            aligned(headline(figures), "<"),
            aligned(confusion(figures), ">"),
            aligned(reliability(figures), ">"),
        ]
    )
