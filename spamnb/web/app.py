"""Put the page together. pages.py and reading.py only read, and actions.py makes every change."""

import logging
import secrets
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime

from flask import Flask, g, render_template, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from spamnb.config import Config
from spamnb.errors import SpamnbError, cause_of
from spamnb.journal.search import readable_domains
from spamnb.review import explaining, figures, history
from spamnb.web import actions, guard, links, pages, reading
from spamnb.web.state import PageState, config, model, open_model, state

_MAX_FORM_BYTES = 4 * reading.MAX_TRIED_CHARS + 100_000
# The server refuses a larger one in its own words. It keeps any large one on disk.
MAX_REQUEST_BYTES = 64 << 20
_TOO_LARGE = (
    f"That is too long. Paste at most {reading.MAX_TRIED_CHARS:,} characters, "
    "or save it as a file and run: spamnb explain FILE"
)

log = logging.getLogger("spamnb")


def create(
    load_config: Callable[[], Config],
    command: Sequence[str],
    token: str,
    host_names: Collection[str],
) -> Flask:
    """Build the application. `token` and `host_names` are what the guard lets in."""
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=_MAX_FORM_BYTES, MAX_FORM_MEMORY_SIZE=_MAX_FORM_BYTES)
    app.extensions["state"] = shared = PageState(load_config, command)
    app.jinja_env.filters.update(
        when=_when, percent=explaining.percent, in_words=history.in_words, readable=readable_domains
    )
    app.jinja_env.globals.update(
        link=links.link,
        here=links.here,
        cure_for=pages.cure_for,
        headline_on_arrival=explaining.headline_on_arrival,
    )
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    guard.protect(app, token, host_names)
    for module in (pages, reading, actions):
        app.register_blueprint(module.blueprint)
    app.context_processor(_on_every_screen)
    app.register_error_handler(Exception, _error_page)
    app.teardown_appcontext(_release_model)
    for name in app.jinja_env.list_templates():  # now, and not while someone waits
        app.jinja_env.get_template(name)
    settings = load_config()
    with suppress(SpamnbError), open_model(settings) as opened:  # start the slow work
        shared.latest_estimate(opened, settings)
        shared.latest_verdicts(opened, settings)
    return app


def _on_every_screen() -> dict[str, object]:
    """Return what frame.html shows. A page about a failure may be a stranger's, and gets none."""
    if "has_failed" in g:
        return {}
    notices = state().notices
    key = request.args.get("done", "")
    notice = notices.get(key)
    undo_key = notice.offers or key if notice else ""
    undoable = notices.get(undo_key)
    return {
        "accounts": figures.accounts(model(), config()),
        "account": request.args.get("account", ""),
        "once": secrets.token_hex(8),
        "notice": notice,
        "undo_key": undo_key,
        "undoable": undoable if undoable and undoable.undo else None,
    }


def _release_model(_error: BaseException | None) -> None:
    if "model" in g:
        g.pop("model").release()


def _error_page(error: Exception) -> tuple[str, int]:
    """Return the page and the status for any failure. Log it, unless the request is at fault."""
    if isinstance(error, HTTPException):
        is_too_large = isinstance(error, RequestEntityTooLarge)
        problem = _TOO_LARGE if is_too_large else error.description or ""
        status = error.code or 400
    else:
        problem = cause_of(error)
        status = 503 if isinstance(error, SpamnbError) else 500
        log.error("%s", problem)
    g.has_failed = True
    return render_template("problem.html", problem=problem), status


def _when(time: float) -> str:
    """Format a time, with its day unless that is today."""
    moment = datetime.fromtimestamp(time)
    if moment.date() == datetime.now().date():
        return f"{moment:%H:%M}"
    return f"{moment.day} {moment:%b %H:%M}"
