"""The report's plots, as SVG. They show numbers only, never text from mail."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spamnb.evaluation.metrics import Flags, Prediction
from spamnb.labels import SPAM


def _axes(title: str, across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.2, 3.5), layout="constrained").subplots()
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)
    return axes


def _svg(axes: Axes) -> bytes:
    image = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()


def roc(run: Sequence[Prediction], *, has_spam: bool) -> bytes:
    """Plot the ROC curve. Without spam, it shows how well the score tells right from wrong."""
    names = ("ham lost, %", "spam caught, %") if has_spam else ("wrong kept, %", "right kept, %")
    axes = _axes("ROC", *names)
    wanted = np.array([o.label == (SPAM if has_spam else o.best) for o in run])
    ranks = np.unique([-outcome.score for outcome in run], return_inverse=True)[1]

    def percent_passed(kind: Flags) -> Any:
        """Return how much of one kind of message lies above each cutoff, from the highest down."""
        return 100 * np.append(0, np.bincount(ranks, kind).cumsum()) / max(kind.sum(), 1)

    axes.plot(percent_passed(~wanted), percent_passed(wanted))
    axes.set_xscale("symlog", linthresh=0.1)
    axes.set_xticks([0, 0.1, 1, 10, 100], ["0", "0.1", "1", "10", "100"])
    axes.set_xlim(0, 100)
    return _svg(axes)


def learning_curve(points: Sequence[tuple[int, float]]) -> bytes:
    """Plot the error rate against the number of messages learned."""
    axes = _axes("Learning curve", "messages learned", "errors, %")
    axes.plot([size for size, _ in points], [100 * error for _, error in points], marker="o")
    axes.set_ylim(bottom=0)
    return _svg(axes)


def reliability(rows: Sequence[dict[str, Any]]) -> bytes:
    """Plot the observed share against the predicted probability, a dot for each row."""
    axes = _axes("Reliability (area shows messages)", "predicted probability", "observed share")
    sizes = np.array([row["messages"] for row in rows])
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
    predicted = [row["predicted"] for row in rows]
    observed = [row["observed"] for row in rows]
    axes.scatter(predicted, observed, 10 + 200 * sizes / sizes.max())
    return _svg(axes)
