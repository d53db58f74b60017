"""A log line and a count for each verdict and lesson."""

import logging
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.model.score.verdict import Judgement

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2, 5)

log = logging.getLogger("spamnb")


class Metrics:
    """The server's Prometheus metrics, in a registry of their own."""

    def __init__(self, open_models: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("spamnb_open_models", "Users' models held open", registry=registry).set_function(
            open_models
        )
        verdicts = Counter("spamnb_verdicts", "Verdicts given", ["verdict"], registry=registry)
        self._verdicts = {name: verdicts.labels(name) for name in (SPAM, HAM, UNSURE, "other")}
        self._lessons = Counter(
            "spamnb_lessons", "Lessons received", ["label", "outcome"], registry=registry
        )
        failures = Counter(
            "spamnb_failures", "Messages not scored, or not learned", ["task"], registry=registry
        )
        self.unscored = failures.labels("classify")
        self.unlearned = failures.labels("learn")
        self.seconds = Histogram(
            "spamnb_classify_seconds",
            "From a request to its verdicts",
            buckets=_SECONDS,
            registry=registry,
        )

    def verdict(self, user: str | None, identity: str, judged: Judgement) -> None:
        """Count and log a verdict."""
        self._verdicts[_bounded(judged.verdict)].inc()
        log.info(
            "scored user=%s id=%s probability=%.4f reason=%s verdict=%s",
            user or "-",
            identity[:12],
            judged.probability,
            judged.reason,
            judged.verdict,
        )

    def lesson(self, user: str | None, identity: str, label: str | None, outcome: str) -> None:
        """Count and log a lesson."""
        self._lessons.labels(_bounded(label) if label else "none", outcome).inc()
        log.info(
            "told user=%s id=%s outcome=%s label=%s",
            user or "-",
            identity[:12],
            outcome,
            label or "-",
        )


def _bounded(label: str) -> str:
    """Count users' own labels as "other", as each would be a time series for ever."""
    return label if label in (SPAM, HAM, UNSURE) else "other"
