"""What the page's requests share: the settings, and the little that is remembered between them."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from flask import current_app, g

from spamnb.config import Config
from spamnb.errors import SpamnbError
from spamnb.model.admin.estimate import Estimate, estimate
from spamnb.model.model import Model
from spamnb.service.upkeep import Upkeep

_MOST_NOTICES = 200
_TIMEOUT_SECONDS = 10


class Notice(NamedTuple):
    """What an action did, shown once the browser has been sent back."""

    lines: list[str]
    undo: Callable[[Model], list[str]] | None = None


class PageState:
    """The settings, the recent notices and the model's estimate. All threads share one."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.upkeep = Upkeep(config)
        self.changing = threading.Lock()  # so that a double click cannot move a message twice
        self.notices: dict[str, Notice] = {}
        self._estimate: Estimate | None = None
        self._estimating = threading.Lock()
        self._estimated_for = ""

    def post(self, notice: Notice) -> str:
        """Keep a notice, dropping the oldest if there are too many, and return its key."""
        key = secrets.token_hex(8)
        self.notices[key] = notice
        if len(self.notices) > _MOST_NOTICES:
            del self.notices[next(iter(self.notices))]
        return key

    def latest_estimate(self, model: Model) -> Estimate | None:
        """Return the last estimate, and start a new one if the model has been refitted.

        One takes about a second, so the last is shown while a new one is made.
        """
        summary = model.summary()
        fit = f"{summary.name} {summary.slope} {summary.may_junk}"
        if fit != self._estimated_for:
            self._estimated_for = fit
            threading.Thread(target=self._renew_estimate, daemon=True).start()
        return self._estimate

    def _renew_estimate(self) -> None:
        with self._estimating, suppress(SpamnbError), self.open_model() as model:
            self._estimate = estimate(model)

    def open_model(self) -> Model:
        return Model(self.config.db, self.config.scoring, timeout=_TIMEOUT_SECONDS)


def state() -> PageState:
    found: PageState = current_app.extensions["state"]
    return found


def model() -> Model:
    """Return this request's own model, as threads cannot share one."""
    if "model" not in g:
        g.model = state().open_model()
    opened: Model = g.model
    return opened
