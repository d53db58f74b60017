"""One self-contained page about an evaluation."""

import base64
import heapq
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import NamedTuple

from spamnb.errors import InputError, printable
from spamnb.evaluation import plots, wording
from spamnb.evaluation.metrics import Prediction
from spamnb.evaluation.replay import Example
from spamnb.model.model import Model
from spamnb.model.score.verdict import Judgement
from spamnb.sources import files

_MISTAKES = 15
_TOKENS = 8
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>spamnb evaluation</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
div { overflow-x: auto } table { border-collapse: collapse } img { max-width: 100% }
td, th { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
td { white-space: pre-line; vertical-align: top; overflow-wrap: anywhere; min-width: 3.5rem }
</style>
<h1>spamnb evaluation</h1>
"""


class _Mistake(NamedTuple):
    """A row of the table of mistakes, which sorts by how wrong the model was."""

    wrongness: float
    row: list[str]


class Collector:
    """Explains the worst mistakes as they happen, before the model learns the answers."""

    def __init__(self) -> None:
        self._worst: list[_Mistake] = []

    def __call__(self, model: Model, example: Example, judgement: Judgement) -> None:
        """Keep this example if it is among the worst mistakes so far."""
        chances = judgement.chances
        if not chances or max(chances, key=chances.__getitem__) == example.label:
            return
        wrongness = 1 - chances.get(example.label, 0)
        if len(self._worst) == _MISTAKES and wrongness <= self._worst[0].wrongness:
            return
        with suppress(InputError):  # its file has gone since
            content = files.load(example.item).content
            shares = model.explain(content).shares
            in_favour = [(token, share) for token, share in shares[:_TOKENS] if share > 0]
            against = [(token, share) for token, share in reversed(shares[-_TOKENS:]) if share < 0]
            row = [
                f"{example.document.subject}\n{printable(example.item.source)}",
                example.label,
                f"{judgement.verdict}\n{judgement.probability:.4f}",
                _token_lines(in_favour),
                _token_lines(against),
            ]
            heapq.heappush(self._worst, _Mistake(wrongness, row))
            if len(self._worst) > _MISTAKES:
                heapq.heappop(self._worst)

    def page(
        self, figures: wording.Figures, run: Sequence[Prediction], curve: list[tuple[int, float]]
    ) -> str:
        """Return the report as HTML, with its plots inside it."""
        has_spam = "ham_lost" in figures
        images = {
            "ROC": plots.roc(run, has_spam=has_spam),
            "Learning curve": plots.learning_curve(curve),
            "Reliability diagram": plots.reliability(figures["reliability"]),
        }
        about = "spam" if has_spam else "the verdict"
        mistakes = [["message", "label", "verdict", f"for {about}", f"against {about}"]]
        mistakes += [mistake.row for mistake in sorted(self._worst, reverse=True)]
        return "\n".join(
            [
                _HEAD,
                _table(wording.headline(figures), has_heading=False),
                "<p>",
                *(_image(title, svg) for title, svg in images.items()),
                "<h2>Confusion matrix</h2>" + _table(wording.confusion(figures)),
                "<h2>Reliability</h2>" + _table(wording.reliability(figures)),
                "<h2>Worst mistakes</h2>" + (_table(mistakes) if self._worst else "<p>None."),
                "</html>\n",
            ]
        )


def _token_lines(shares: list[tuple[str, float]]) -> str:
    return "\n".join(f"{share:+.3f} {printable(token[:40])}" for token, share in shares)


def _image(title: str, svg: bytes) -> str:
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'


def _table(rows: wording.Grid, *, has_heading: bool = True) -> str:
    lines = []
    for number, row in enumerate(rows):
        tag = "th" if has_heading and number == 0 else "td"
        lines.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>")
    return "<div><table>" + "\n".join(lines) + "</table></div>"
