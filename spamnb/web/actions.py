"""Every change that the page can make. Each leaves a notice, by which it can be undone."""

import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial, wraps

from flask import Blueprint, abort, redirect, request
from werkzeug import Response

from spamnb.errors import SpamnbError
from spamnb.journal.events import Event
from spamnb.labels import HAM, SPAM
from spamnb.model.model import Model
from spamnb.review import history, marking, undoing
from spamnb.senders import ALLOW, BLOCK, LIST, Note, lists
from spamnb.senders.origins import is_big_provider
from spamnb.web.state import Notice, model, state

blueprint = Blueprint("actions", __name__)

_IDENTITY = re.compile("[0-9a-f]{32}")
_OUR_PAGE = re.compile(r"/(?:review|senders|history|try|message/\w+)?")
_REMOVE = "remove"  # in place of a list's name: on neither
_VERBS = {ALLOW: "Allowed", BLOCK: "Blocked", _REMOVE: "Removed"}


def _action(change: Callable[[], Notice]) -> Callable[[], Response]:
    """Turn a change into a view, which makes it and sends the browser back to where it was."""

    @wraps(change)
    def view() -> Response:
        with state().changing:
            try:
                notice = change()
            except SpamnbError as error:
                notice = Notice([f"That did not work: {error}."])
            key = state().post(notice)
        back = request.form.get("back", "")
        if not _OUR_PAGE.fullmatch(back):
            back = "/review"
        return redirect(f"{back}?done={key}", 303)

    return view


@blueprint.post("/mark")
@_action
def mark() -> Notice:
    """Mark messages as spam or ham, as the command does.

    A row's own button says "LABEL ID". The one for many says only the label.
    """
    label, *own = request.form.get("as", "").split() or [""]
    identities = list(dict.fromkeys(own or request.form.getlist("id")))
    if label not in (SPAM, HAM) or not all(map(_IDENTITY.fullmatch, identities)):
        abort(400)
    if not identities:
        return Notice(["Choose some messages first."])
    began = time.time()
    results = marking.mark(model(), state().config, label, identities)
    state().upkeep.start_if_due(model().summary())
    taught = [each.identity for each in results if each.is_taught]
    events = history.about(model(), state().config, taught)
    marks = {event.identity: event for event in events if event.origin and event.time >= began}
    take_back = partial(_take_back, list(marks.values())) if marks else None
    return Notice(_marks_in_words(label, results), take_back)


def _marks_in_words(label: str, results: list[marking.Marked]) -> list[str]:
    """Return a line for the messages that were marked, and one for each problem."""
    lines = []
    if taught := sum(each.is_taught for each in results):
        line = f"{_count(taught)} marked as {'spam' if label == SPAM else 'not spam'}"
        if folders := sorted({each.moved_to for each in results if each.moved_to}):
            line += f", and moved to {', '.join(folders)}"
        lines.append(f"{line}.")
    problems = Counter((each.is_taught, each.problem) for each in results if each.problem)
    for (is_taught, problem), count in problems.items():
        outcome = "not moved" if is_taught else "left unchanged"
        lines.append(f"{_count(count)} {outcome}: {problem}.")
    return lines


@blueprint.post("/undo")
@_action
def undo() -> Notice:
    """Take back the last thing done to a message, or else the action behind a notice."""
    if identity := request.form.get("id"):
        events = history.in_effect(history.about(model(), state().config, [identity]), model())
        return Notice(_take_back(events[-1:], model()))
    key = request.form.get("done", "")
    notice = state().notices.get(key)
    if not (notice and notice.undo):
        return Notice(["There is nothing to undo."])
    lines = notice.undo(model())
    state().notices[key] = notice._replace(undo=None)
    return Notice(lines)


@blueprint.post("/senders")
@_action
def change_lists() -> Notice:
    """Allow or block a sender, or take it off both lists."""
    kind = request.form.get("list", "")
    patterns = lists.patterns(request.form.get("sender", ""))
    if kind not in _VERBS:
        abort(400)
    if not patterns:
        return Notice(["Type an address or a domain first."])
    rows = model().book.rows(LIST + pattern for pattern in patterns)
    before = {}
    for pattern in patterns:
        row = rows.get(LIST + pattern)
        before[pattern] = row.text if isinstance(row, Note) else _REMOVE
    _set_lists(dict.fromkeys(patterns, kind), model())
    lines = [f"{_VERBS[kind]} {', '.join(patterns)}."]
    if kind != _REMOVE:
        for pattern in filter(is_big_provider, patterns):
            lines.append(f"Take care: millions of people have addresses at {pattern}.")
    return Notice(lines, partial(_set_lists, before))


def _set_lists(wanted: Mapping[str, str], model: Model) -> list[str]:
    """Put each pattern on the list named for it, and on no other. It also serves as an undo."""
    for kind in (ALLOW, BLOCK):
        model.book.unlist(kind, [pattern for pattern in wanted if wanted[pattern] != kind])
        model.book.set_list(kind, [pattern for pattern in wanted if wanted[pattern] == kind])
    return ["Undone."]


def _take_back(events: list[Event], model: Model) -> list[str]:
    """Undo events, and say how that went. One that something later has replaced is left alone."""
    config = state().config
    identities = [event.identity for event in events]
    in_effect = history.in_effect(history.about(model, config, identities), model)
    undone = list(undoing.undo(model, config, [event for event in events if event in in_effect]))
    failed = len(events) - len({each.event.identity for each in undone if each.has_worked})
    if failed or not events:
        return [f"{_count(failed or 1)} could not be put back, having been moved or marked since."]
    if left := sum(each.is_left for each in undone):
        return [f"Undone, but {_count(left)} had been moved since, and stayed there."]
    return ["Undone."]


def _count(messages: int) -> str:
    return "1 message" if messages == 1 else f"{messages} messages"
