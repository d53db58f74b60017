"""What an evaluation learns, what it tests, and the choice of alpha."""

import math
from typing import TYPE_CHECKING, NamedTuple

from spamnb.config import Scoring
from spamnb.errors import ConfigError, InputError
from spamnb.evaluation import metrics, replay
from spamnb.evaluation.replay import Example, Observer
from spamnb.model.score.verdict import Judgement
from spamnb.slicing import sliced

if TYPE_CHECKING:
    from spamnb.evaluation.report import Collector

_VALIDATION_SHARE = 0.25
_CURVE_POINTS = 15  # at most, along a stream


class Experiment(NamedTuple):
    """The examples to learn and to test. Each run of it starts from an empty model."""

    training: list[Example] | None  # None for a stream, which learns what it has just scored
    testing: list[Example]
    mistakes_only: bool = False

    def judgements(self, scoring: Scoring, observe: Observer | None = None) -> list[Judgement]:
        """Replay it through a scratch model, and return a judgement for each test example."""
        with replay.scratch_model(scoring) as model:
            if self.training is not None:
                return replay.split(model, self.training, self.testing, observe=observe)
            return replay.stream(
                model, self.testing, mistakes_only=self.mistakes_only, observe=observe
            )

    def run(self, scoring: Scoring, observe: Observer | None = None) -> list[metrics.Prediction]:
        """Replay it, and return each test example's label beside what was predicted."""
        labels = [example.label for example in self.testing]
        return metrics.outcomes(labels, self.judgements(scoring, observe))

    def learning_curve(
        self, scoring: Scoring, run: list[metrics.Prediction]
    ) -> list[tuple[int, float]]:
        """Return error rates by messages learned: along a stream, or for parts of the training."""
        if self.training is None:
            step = math.ceil(len(run) / _CURVE_POINTS)
            parts = [(n * step + step // 2, part) for n, part in enumerate(sliced(run, step))]
        else:
            mixed = sorted(self.training, key=lambda example: example.document.identity)
            sizes = [len(mixed) >> halvings for halvings in (4, 3, 2, 1)]
            parts = [(n, Experiment(mixed[:n], self.testing).run(scoring)) for n in sizes if n > 1]
            parts.append((len(mixed), run))
        return [(learned, _error_rate(part)) for learned, part in parts]

    def description(self) -> dict[str, object]:
        """Return the figures that give the method, and how many messages were repeats."""
        tested = {example.document.identity for example in self.testing}
        if self.training is None:
            return {"method": "stream", "repeats": len(self.testing) - len(tested)}
        leaked = sum(example.document.identity in tested for example in self.training)
        return {"method": "split", "learned": len(self.training) - leaked, "repeats": leaked}


def _error_rate(run: list[metrics.Prediction]) -> float:
    return sum(each.best != each.label for each in run) / len(run)


def plan(
    examples: list[Example],
    share: float | None,
    held_out: list[Example] | None,
    *,
    mistakes_only: bool,
) -> Experiment:
    """Test on `held_out`, or else on what follows the first `share`, or else as a stream."""
    if held_out is not None:
        made = Experiment(examples, held_out)
    elif share:
        cut = round(share * len(examples))
        made = Experiment(examples[:cut], examples[cut:])
    else:
        made = Experiment(None, examples, mistakes_only)
    taught = made.testing if made.training is None else made.training
    if len({example.label for example in taught}) < 2 or not made.testing:
        raise InputError(
            "there must be two labels to learn and a message to test; give more examples"
        )
    return made


def choose_alpha(
    whole: Experiment, scoring: Scoring, alphas: list[float]
) -> tuple[float, list[dict[str, float]]]:
    """Return the best of `alphas`, and the figures of each.

    It picks by accuracy, then log loss, on part of the training data. Test data stays unseen.
    """
    mixed = sorted(whole.training or [], key=lambda example: example.document.identity)
    trial = plan(mixed, 1 - _VALIDATION_SHARE, None, mistakes_only=False)
    labels = [example.label for example in trial.testing]
    tried = []
    for alpha in alphas:
        judgements = trial.judgements(scoring._replace(alpha=alpha))
        run = metrics.outcomes(labels, judgements)
        accuracy = sum(outcome.best == outcome.label for outcome in run) / len(run)
        tried.append(
            {"alpha": alpha, "accuracy": accuracy, "log_loss": metrics.log_loss(labels, judgements)}
        )
    best = min(tried, key=lambda row: (-row["accuracy"], row["log_loss"]))
    return best["alpha"], tried


def report_collector() -> "Collector":
    """Return a new Collector, or raise ConfigError if matplotlib is missing."""
    try:
        from spamnb.evaluation.report import Collector
    except ModuleNotFoundError as error:
        raise ConfigError(
            "--report needs matplotlib; install spamnb with its [plot] extra"
        ) from error
    return Collector()
