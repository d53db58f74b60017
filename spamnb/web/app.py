"""Put the page together. pages.py only reads, and actions.py makes every change."""

import logging
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from flask import Flask, g, render_template, request
from werkzeug.exceptions import HTTPException

from spamnb.config import Config
from spamnb.errors import SpamnbError, cause_of
from spamnb.web import actions, guard, pages
from spamnb.web.state import PageState, state

MAX_REQUEST_BYTES = 4 << 20

log = logging.getLogger("spamnb")


def create(config: Config, token: str, host_names: Collection[str]) -> Flask:
    """Build the application. `token` and `host_names` are what the guard lets in."""
    app = Flask(__name__)
    app.config.update(MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES)
    app.extensions["state"] = shared = PageState(config)
    app.jinja_env.filters.update(when=_when, percent=_percent)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    guard.protect(app, token, host_names)
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(actions.blueprint)
    app.context_processor(lambda: {"notice": state().notices.get(request.args.get("done", ""))})
    app.register_error_handler(Exception, _error_page)
    app.teardown_appcontext(_release_model)
    for name in app.jinja_env.list_templates():  # now, and not while someone waits
        app.jinja_env.get_template(name)
    with suppress(SpamnbError), shared.open_model() as model:
        shared.latest_estimate(model)  # which starts the first
    return app


def _release_model(_error: BaseException | None) -> None:
    if "model" in g:
        g.pop("model").release()


def _error_page(error: Exception) -> tuple[str, int]:
    """Return the page and the status for any failure. Log it, unless the request is at fault."""
    if isinstance(error, HTTPException):
        problem = error.description or ""
        status = error.code or 400
    else:
        problem = cause_of(error)
        status = 503 if isinstance(error, SpamnbError) else 500
        log.error("%s", problem)
    # This page is shown to strangers too, so it has no form, and no notice.
    return render_template("problem.html", problem=problem, notice=None), status


def _when(time: float) -> str:
    """Format a time, with its day unless that is today."""
    moment = datetime.fromtimestamp(time)
    if moment.date() == datetime.now().date():
        return f"{moment:%H:%M}"
    return f"{moment.day} {moment:%b %H:%M}"


def _percent(probability: float | None) -> str:
    """Format a probability, never rounding it to a certainty."""
    if probability is None:
        return ""
    if probability > 0.994:
        return ">99%"
    if probability < 0.005:
        return "<1%"
    return f"{probability:.0%}"
