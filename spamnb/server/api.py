"""The HTTP API, which openapi.json describes."""

import asyncio
import hmac
import json
import logging
import socket
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import resources
from typing import Any, TypeVar

from flask import Flask, Response, abort, jsonify, request
from prometheus_client.exposition import choose_encoder
from werkzeug.exceptions import HTTPException

from spamnb.config import label_named, merged
from spamnb.errors import ConfigError, InputError, SpamnbError, cause_of
from spamnb.model.learn import lessons
from spamnb.model.score.verdict import Judgement
from spamnb.reading.message import Content
from spamnb.server import backlog, http_server
from spamnb.server.connections import Options
from spamnb.server.dispatcher import Dispatcher
from spamnb.slicing import sliced

MAX_TEXTS = 1000
MAX_JSON_BYTES = 4 << 20
DEADLINE_SECONDS = 30
_TEXTS_A_TURN = 100  # so that mail does not wait for the whole of a large batch
_METRICS_TYPES = ("text/plain", "text/*", "*/*", "application/openmetrics-text")

T = TypeVar("T")
Fields = dict[str, object]

log = logging.getLogger("spamnb")


def server(dispatcher: Dispatcher, options: Options, listener: socket.socket, token: str) -> Any:
    """Return a server for the API, ready to run in a thread. Call this on the event loop."""
    return http_server.server(
        application(dispatcher, asyncio.get_running_loop(), options, token),
        listener,
        cores=dispatcher.cores,
        waiting_paths=("/v1/learn", "/v1/forget"),
        most_waiting=backlog.MOST_REQUESTS,
        max_size=max(options.max_size, MAX_JSON_BYTES),
        size_limits=_size_limits(options.max_size),
        timeout=options.timeout,
    )


def application(
    dispatcher: Dispatcher, loop: asyncio.AbstractEventLoop, options: Options, token: str
) -> Flask:
    """Build the API's routes. All but /healthz need the token. `loop` is the dispatcher's."""
    app = Flask(__name__, static_folder=None)
    app.register_error_handler(Exception, _error)

    def awaited(work: Coroutine[None, None, T]) -> T:
        with suppress(CancelledError):
            if not loop.is_closed():
                return asyncio.run_coroutine_threadsafe(work, loop).result()
        abort(503, "the server is stopping; try again once it is back")

    @app.before_request
    def authorise() -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(
            given.strip().encode("latin-1"), token.encode(errors="replace")
        )
        if request.path != "/healthz" and not (scheme.lower() == "bearer" and is_right):
            abort(401, "send the server's SPAMNB_TOKEN as: Authorization: Bearer TOKEN")

    @app.post("/v1/classify")
    def classify() -> Response:
        user = _user(dispatcher, "unsure_below")
        unsure_below = _unsure_below()
        contents = _contents(options.max_size)
        return _answer(contents, awaited(_verdicts(dispatcher, user, contents, unsure_below)))

    @app.post("/v1/explain")
    def explain() -> Response:
        user = _user(dispatcher, "label")
        label = _label() if "label" in request.args else None
        contents = _contents(options.max_size)
        results = []
        for content in contents:
            explained = awaited(dispatcher.explain(user, content, label, DEADLINE_SECONDS))
            tokens = [{"token": token, "share": share} for token, share in explained.shares]
            results.append(_fields(explained.judgement) | {"tokens": tokens})
        return _answer(contents, results)

    @app.post("/v1/learn")
    def learn() -> Response:
        """Teach the label, and reply with each outcome and the verdict that follows."""
        _require_lessons(options)
        if "label" not in request.args:
            abort(400, "name the label, as in /v1/learn?label=spam")
        user = _user(dispatcher, "label")
        label = _label()
        contents = _contents(options.max_size)
        taught = awaited(dispatcher.teach(user, contents, label, "HTTP"))
        results = awaited(_verdicts(dispatcher, user, contents, is_recorded=False))
        for result, outcome in zip(results, taught.outcomes, strict=True):
            result["outcome"] = lessons.KNOWN if outcome == lessons.CORRECTED else outcome
            if taught.is_new_label:
                result["new_label"] = True
        return _answer(contents, results)

    @app.post("/v1/forget")
    def forget() -> Response:
        _require_lessons(options)
        user = _user(dispatcher)
        contents = _contents(options.max_size)
        taught = awaited(dispatcher.teach(user, contents, None, "HTTP"))
        return _answer(contents, [{"outcome": outcome} for outcome in taught.outcomes])

    @app.get("/healthz")
    def healthz() -> tuple[Response, int]:
        if problem := awaited(dispatcher.problem()):  # it names paths, and anyone may ask
            log.error("unhealthy: %s", problem)
            return jsonify(error="the server gives no verdicts; see its log"), 503
        return jsonify(status="ok"), 200

    @app.get("/metrics")
    def metrics() -> Response:
        encode, content_type = choose_encoder(_preferred_metrics_type())
        return Response(encode(dispatcher.metrics.registry), content_type=content_type)

    @app.get("/openapi.json")
    def description() -> Response:
        text = resources.files(__package__).joinpath("openapi.json").read_bytes()
        return Response(text, content_type="application/json")

    return app


def _user(dispatcher: Dispatcher, *others: str) -> str | None:
    """Return the user that the request names, and refuse any parameter but that and `others`.

    A misspelt or doubled parameter would otherwise reach another user's model.
    """
    for name, values in request.args.lists():
        if name not in ("user", *others) or len(values) > 1:
            abort(400, f"give only {' and '.join(('user', *others))}, once")
    if "user" in request.args and not dispatcher.users:
        abort(400, "this server has one model; drop ?user=, or start it with --users")
    return dispatcher.user_named(request.args.get("user"))


def _label() -> str:
    try:
        return label_named(request.args["label"])
    except ConfigError as error:
        abort(400, str(error))


def _unsure_below() -> float | None:
    given = request.args.get("unsure_below")
    try:
        return merged({}, {"unsure_below": given}).scoring.unsure_below
    except ConfigError:
        abort(400, "unsure_below must be a probability between 0 and 1, such as 0.8")


def _preferred_metrics_type() -> str:
    """Choose among the types in Accept by their q-values, which prometheus_client ignores."""
    accepted = request.accept_mimetypes
    offered = {kind: q for kind, q in accepted if q and kind.startswith(_METRICS_TYPES)}
    return max(offered, key=offered.__getitem__, default="")


def _require_lessons(options: Options) -> None:
    if not options.allow_tell:
        abort(403, "start the server with --allow-tell")


def _size_limits(max_size: int) -> str:
    return (
        f"the body is too large; send at most {max_size} bytes of mail (--max-size), "
        f"or {MAX_JSON_BYTES} bytes of JSON"
    )


def _contents(max_size: int) -> list[Content]:
    """Return the request's body, as one message or a list of texts. Refuse any other."""
    is_mail = request.mimetype == "message/rfc822"
    if not (is_mail or request.is_json):
        abort(415, 'send mail as message/rfc822, or {"texts": [...]} as application/json')
    most = max_size if is_mail else MAX_JSON_BYTES
    if (request.content_length or 0) > most:
        abort(413, _size_limits(max_size))
    if is_mail:
        message = request.get_data()
        if not message:
            abort(400, "the message is empty")
        return [message]
    try:
        body = json.loads(request.get_data())
    except (ValueError, RecursionError) as error:
        abort(400, f"the body is not JSON in UTF-8 ({error})")
    texts = body.get("texts") if isinstance(body, dict) else None
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        abort(400, 'send an object such as {"texts": ["a first text", "a second"]}')
    if len(texts) > MAX_TEXTS:
        abort(413, f"send at most {MAX_TEXTS} texts at a time")
    return texts


async def _verdicts(
    dispatcher: Dispatcher,
    user: str | None,
    contents: list[Content],
    unsure_below: float | None = None,
    *,
    is_recorded: bool = True,
) -> list[Fields]:
    """Score the contents, and return each verdict's fields. Raise if one is unreadable."""
    results = []
    for turn in sliced(contents, _TEXTS_A_TURN):
        for judged in await dispatcher.judge(
            user, turn, DEADLINE_SECONDS, unsure_below=unsure_below, is_recorded=is_recorded
        ):
            if isinstance(judged, InputError):
                raise judged
            results.append(_fields(judged))
    return results


def _fields(judged: Judgement) -> Fields:
    return judged.public(source="-", probabilities=judged.probabilities())


def _answer(contents: list[Content], results: list[Fields]) -> Response:
    """Reply with one object for mail, or with a list of them for texts."""
    is_mail = contents and isinstance(contents[0], bytes)
    return jsonify(results[0] if is_mail else {"results": results})


def _error(error: Exception) -> tuple[Response, int]:
    """Return the JSON and the status for any failure. Log it if it was not foreseen."""
    if isinstance(error, HTTPException):
        response = jsonify(error=error.description)
        for name, value in error.get_headers():
            if name == "Allow":
                response.headers.add(name, value)
        if error.code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response, error.code or 500
    if isinstance(error, InputError):
        status = 400
    elif isinstance(error, SpamnbError):
        status = 503
    else:
        status = 500
        log.error("%s", cause_of(error))
    return jsonify(error=cause_of(error)), status
