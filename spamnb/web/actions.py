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
from spamnb.senders import ALLOW, BLOCK, LIST, lists
from spamnb.web.state import Notice, model, state

blueprint = Blueprint("actions", __name__)

_IDENTITY = re.compile("[0-9a-f]{32}")
_OUR_PAGE = re.compile(r"/(?:review|senders|history|try|message/\w+)?")


def _action(change: Callable[[], Notice]) -> Callable[[], Response]:
    """Make the change, and send the browser back to where it was."""

    @wraps(change)
    def view() -> Response:
        with state().changing:
            try:
                notice = change()
            except SpamnbError as error:
                notice = Notice([f"That did not work: {error}."])
            key = state().post(notice)
        back = request.form.get("back", "")
        return redirect(f"{back if _OUR_PAGE.fullmatch(back) else '/review'}?done={key}", 303)

    return view


@blueprint.post("/mark")
@_action
def mark() -> Notice:
    """A row's own button says "LABEL ID". The one for many says only the label."""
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
    folders = sorted({each.moved_to for each in results if each.moved_to})
    lines = [f"{_count(len(taught))} marked as {'spam' if label == SPAM else 'not spam'}"] * bool(
        taught
    )
    lines = [f"{line}{', and moved to ' * bool(folders)}{', '.join(folders)}." for line in lines]
    problems = Counter((each.is_taught, each.problem) for each in results if each.problem)
    lines += [
        f"{_count(count)} {'not moved' if is_taught else 'left unchanged'}: {problem}."
        for (is_taught, problem), count in problems.items()
    ]
    marks = {
        e.identity: e
        for e in history.about(model(), state().config, taught)
        if e.origin and e.time >= began
    }
    return Notice(lines, partial(_take_back, list(marks.values())) if marks else None)


@blueprint.post("/undo")
@_action
def undo() -> Notice:
    """Of an action that was just taken, or else of the last thing done to a message."""
    if identity := request.form.get("id"):
        events = history.standing(history.about(model(), state().config, [identity]), model())
        return Notice(_take_back(events[-1:], model()))
    notice = state().notices.get(key := request.form.get("done", ""))
    if not (notice and notice.undo):
        return Notice(["There is nothing to undo."])
    lines = notice.undo(model())
    state().notices[key] = notice._replace(undo=None)
    return Notice(lines)


@blueprint.post("/senders")
@_action
def change_lists() -> Notice:
    kind = request.form.get("list", "")
    patterns = lists.patterns(request.form.get("sender", ""))
    if kind not in (ALLOW, BLOCK, "remove"):
        abort(400)
    if not patterns:
        return Notice(["Type an address or a domain first."])
    rows = model().book.rows(LIST + pattern for pattern in patterns)
    before = {p: str(rows[LIST + p][1]) if LIST + p in rows else "remove" for p in patterns}
    _set_lists(dict.fromkeys(patterns, kind), model())
    verb = {ALLOW: "Allowed", BLOCK: "Blocked"}.get(kind, "Removed")
    wide = [p for p in patterns if kind != "remove" and lists.is_big_provider(p)]
    warnings = [f"Take care: millions of people have addresses at {each}." for each in wide]
    return Notice([f"{verb} {', '.join(patterns)}.", *warnings], partial(_set_lists, before))


def _set_lists(wanted: Mapping[str, str], model: Model) -> list[str]:
    for kind in (ALLOW, BLOCK):
        model.book.unlist(kind, [pattern for pattern in wanted if wanted[pattern] != kind])
        model.book.set_list(kind, [pattern for pattern in wanted if wanted[pattern] == kind])
    return ["Undone."]


def _take_back(events: list[Event], model: Model) -> list[str]:
    """An event that something later has replaced is left alone."""
    config = state().config
    standing = history.standing(history.about(model, config, [e.identity for e in events]), model)
    undone = list(undoing.undo(model, config, [event for event in events if event in standing]))
    failed = len(events) - len({each.event.identity for each in undone if each.has_worked})
    if failed or not events:
        return [f"{_count(failed or 1)} could not be put back, having been moved or marked since."]
    if left := sum(each.is_left for each in undone):
        return [f"Undone, but {_count(left)} had been moved since, and stayed there."]
    return ["Undone."]


def _count(messages: int) -> str:
    return f"{messages} message{'s' * (messages != 1)}"
