"""What the page's requests share: the settings, and the little that is remembered between them."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from flask import current_app, g

from spamnb.config import Config
from spamnb.model.admin.estimate import Estimate, estimate
from spamnb.model.model import Model
from spamnb.review import queue
from spamnb.service.upkeep import Upkeep
from spamnb.web.background import Background

_MOST_NOTICES = 1000
_MOST_TRIED = 10
_TIMEOUT_SECONDS = 10
_JUDGING_SECONDS = 0.1  # that a page waits for today's verdicts

T = TypeVar("T")


class Notice(NamedTuple):
    """What an action did, shown once the browser has been sent back."""

    lines: list[str]
    undo: Callable[[Model], list[str]] | None = None  # returns lines, unless it went plainly
    offers: str = ""  # the key of another notice, whose action this one offers to undo
    refused: Mapping[str, str] = {}  # what was typed for a list, to be corrected


class _Judged(NamedTuple):
    """Verdicts, and what they were worked out from."""

    basis: object
    verdicts: queue.Verdicts


class PageState:
    """The recent notices, and the results that are slow to work out. All threads share one."""

    def __init__(self, load_config: Callable[[], Config], command: Sequence[str]) -> None:
        """`command` is how to run spamnb with the page's config and model."""
        self.load_config = load_config
        self.command = command
        self.upkeep = Upkeep(load_config())
        self.changing = threading.Lock()  # held by an action
        self.notices: dict[str, Notice] = {}  # the oldest first
        self.tried: dict[str, tuple[str, str]] = {}  # pasted texts, and how to read each
        self._changes = 0
        self._estimate = Background[Estimate | None](None)
        self._verdicts = Background(_Judged(None, {}))

    def post(self, key: str, notice: Notice) -> None:
        self._changes += 1
        _keep(self.notices, key, notice, _MOST_NOTICES)

    def keep_tried(self, key: str, text: str, kind: str) -> None:
        with self.changing:
            _keep(self.tried, key, (text, kind), _MOST_TRIED)

    def latest_estimate(self, model: Model, config: Config) -> Estimate | None:
        """Return the last estimate, and start a new one if the model has been refitted."""
        summary = model.summary()
        fit = summary.name, summary.slope, summary.may_junk
        return self._estimate.latest(fit, partial(_with_model, config, estimate))

    def latest_verdicts(self, model: Model, config: Config) -> tuple[queue.Verdicts, bool]:
        """Return the verdicts on the mail under review, and whether they are up to date.

        If today's are slow to come, these are the last.
        """
        basis = model.summary().pack(), config, self._changes

        def judge(opened: Model) -> _Judged:
            return _Judged(basis, queue.judge_again(opened, config))

        # A list changed by a command leaves the summary as it was, so the time counts too.
        version = basis, time.time() // 60
        last = self._verdicts.latest(version, partial(_with_model, config, judge), _JUDGING_SECONDS)
        return last.verdicts, last.basis == basis


def _keep(recent: dict[str, T], key: str, value: T, most: int) -> None:
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]


def _with_model(config: Config, work: Callable[[Model], T]) -> T:
    with open_model(config) as opened:
        return work(opened)


def open_model(config: Config) -> Model:
    return Model(config.db, config.scoring, timeout=_TIMEOUT_SECONDS)


def state() -> PageState:
    found: PageState = current_app.extensions["state"]
    return found


def config() -> Config:
    """Return the settings, read afresh for each request, since `setup` may have changed them."""
    if "config" not in g:
        g.config = state().load_config()
    loaded: Config = g.config
    return loaded


def model() -> Model:
    """Return this request's own model, as threads cannot share one."""
    if "model" not in g:
        g.model = open_model(config())
    opened: Model = g.model
    return opened
