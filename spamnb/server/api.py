"""The HTTP API, which openapi.json describes."""

import hmac
import json
import logging
import socket
import threading
from concurrent.futures import Future, wait
from importlib import resources
from typing import Any, TypeVar

import prometheus_client
import waitress
from flask import Flask, Response, abort, jsonify, request
from waitress.task import ErrorTask
from werkzeug.exceptions import HTTPException

from spamnb.config import label_named
from spamnb.errors import ConfigError, InputError, SpamnbError, cause_of
from spamnb.model.learn import lessons
from spamnb.reading.message import Content
from spamnb.server.connections import Options
from spamnb.server.dispatcher import Dispatcher
from spamnb.slicing import sliced

MAX_TEXTS = 1000
MAX_JSON_BYTES = 4 << 20
DEADLINE_SECONDS = 30
_THREADS = 8
_MOST_WAITING = 4  # of those threads, how many may wait for a busy model
_TEXTS_A_TURN = 100  # so that mail does not wait for the whole of a large batch

T = TypeVar("T")

log = logging.getLogger("spamnb")


def server(dispatcher: Dispatcher, options: Options, listener: socket.socket, token: str) -> Any:
    """Return a waitress server for the API, ready to run."""
    made = waitress.create_server(
        application(dispatcher, options, token),
        sockets=[listener],
        ident="",
        threads=_THREADS,
        max_request_body_size=max(options.max_size, MAX_JSON_BYTES) + 1,
        channel_timeout=max(round(options.timeout), 1),
        asyncore_use_poll=True,  # select() fails once the users' models hold 1,024 descriptors
    )
    made.channel_class = type("Channel", (made.channel_class,), {"error_task_class": _JsonError})
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    return made


class _JsonError(ErrorTask):  # type: ignore[misc]
    """Answers in JSON when waitress itself refuses a malformed or oversized request.

    It would otherwise do so in plain text.
    """

    def execute(self) -> None:
        error = self.request.error
        body = json.dumps({"error": f"{error.reason}: {error.body}"}).encode()
        self.status = f"{error.code} {error.reason}"
        self.content_length = len(body)
        self.response_headers.append(("Content-Type", "application/json"))
        self.set_close_on_finish()
        self.write(body)


def application(dispatcher: Dispatcher, options: Options, token: str) -> Flask:
    """Build the API's routes. All but /healthz need the token."""
    app = Flask(__name__, static_folder=None)
    app.register_error_handler(Exception, _error)
    waiting_slots = threading.Semaphore(_MOST_WAITING)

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
        user = _user(dispatcher)
        contents = _contents(options.max_size)
        return _answer(contents, _verdicts(dispatcher, user, contents, is_recorded=True))

    @app.post("/v1/learn")
    def learn() -> Response:
        """Teach the label, and reply with each outcome and the verdict that follows."""
        if not options.allow_tell:
            abort(403, "start the server with --allow-tell")
        if "label" not in request.args:
            abort(400, "name the label, as in /v1/learn?label=spam")
        user = _user(dispatcher, "label")
        label = _label()
        contents = _contents(options.max_size)
        teaching = dispatcher.teach(user, contents, label, "HTTP")
        _awaited(teaching.accepted)
        outcomes = _outcomes(teaching.stored, waiting_slots)
        results = _verdicts(dispatcher, user, contents, is_recorded=False)
        for result, outcome in zip(results, outcomes, strict=True):
            result["outcome"] = lessons.KNOWN if outcome == lessons.CORRECTED else outcome
        return _answer(contents, results)

    @app.get("/healthz")
    def healthz() -> tuple[Response, int]:
        if problem := dispatcher.problem():  # it names paths, and anyone may ask
            log.error("unhealthy: %s", problem)
            return jsonify(error="the server gives no verdicts; see its log"), 503
        return jsonify(status="ok"), 200

    @app.get("/metrics")
    def metrics() -> Response:
        text = prometheus_client.generate_latest(dispatcher.metrics.registry)
        return Response(text, content_type=prometheus_client.CONTENT_TYPE_LATEST)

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


def _contents(max_size: int) -> list[Content]:
    """Return the request's body, as one message or a list of texts. Refuse any other."""
    is_mail = request.mimetype == "message/rfc822"
    if not (is_mail or request.is_json):
        abort(415, 'send mail as message/rfc822, or {"texts": [...]} as application/json')
    most = max_size if is_mail else MAX_JSON_BYTES
    if (request.content_length or 0) > most:
        abort(413, f"the body is larger than {most} bytes")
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


def _verdicts(
    dispatcher: Dispatcher, user: str | None, contents: list[Content], *, is_recorded: bool
) -> list[dict[str, object]]:
    """Score the contents, and return each verdict's public fields. Raise if one is unreadable."""
    results = []
    for turn in sliced(contents, _TEXTS_A_TURN):
        for judged in _awaited(dispatcher.judge(user, turn, is_recorded=is_recorded)):
            if isinstance(judged, InputError):
                raise judged
            results.append(judged.public(source="-"))
    return results


def _answer(contents: list[Content], results: list[dict[str, object]]) -> Response:
    """Reply with one object for mail, or with a list of them for texts."""
    is_mail = contents and isinstance(contents[0], bytes)
    return jsonify(results[0] if is_mail else {"results": results})


def _awaited(answer: Future[T]) -> T:
    """Return a future's result, or past the deadline cancel it and reply 503."""
    try:
        return answer.result(DEADLINE_SECONDS)
    except TimeoutError:
        answer.cancel()
        abort(503, f"no answer within {DEADLINE_SECONDS} s; try again")


def _outcomes(stored: Future[list[str]], waiting_slots: threading.Semaphore) -> list[str]:
    """Return the outcomes of accepted lessons, or reply 503 if they are still in the backlog.

    Only a few threads may wait for them, so that the others are free to score.
    """
    if not stored.done() and waiting_slots.acquire(blocking=False):
        wait([stored], DEADLINE_SECONDS)
        waiting_slots.release()
    if not stored.done():
        abort(503, "the model is busy, so the lesson is queued; repeat it to see its outcome")
    return stored.result()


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
