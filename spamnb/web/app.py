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
    app = Flask(__name__)
    app.config.update(MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES)
    app.extensions["state"] = shared = PageState(config)
    app.jinja_env.filters.update(when=_when, percent=_percent)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    guard.protect(app, token, host_names)
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(actions.blueprint)
    app.context_processor(lambda: {"notice": state().notices.get(request.args.get("done", ""))})
    app.register_error_handler(Exception, _explain)
    app.teardown_appcontext(lambda _: g.pop("model").release() if "model" in g else None)
    for name in app.jinja_env.list_templates():  # now, and not while someone waits
        app.jinja_env.get_template(name)
    with suppress(SpamnbError), shared.open_model() as model:
        shared.outlook(model)
    return app


def _explain(error: Exception) -> tuple[str, int]:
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
    moment = datetime.fromtimestamp(time)
    return (
        f"{moment:%H:%M}"
        if moment.date() == datetime.now().date()
        else f"{moment.day} {moment:%b %H:%M}"
    )


def _percent(probability: float | None) -> str:
    if probability is None:
        return ""
    return ">99%" if probability > 0.994 else "<1%" if probability < 0.005 else f"{probability:.0%}"
