"""Every change that the page can make. Each acts once, and leaves a notice that can undo it."""

import hashlib
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial, wraps

from flask import Blueprint, abort, redirect, request
from werkzeug import Response

from spamnb.errors import InputError, SpamnbError
from spamnb.journal.events import MARKED
from spamnb.labels import HAM, SPAM
from spamnb.model.model import Model
from spamnb.review import history, journals, marking, people, undoing
from spamnb.senders import ALLOW, BLOCK, LIST, Note
from spamnb.senders.patterns import parse
from spamnb.web.links import link
from spamnb.web.state import Notice, config, model, state

blueprint = Blueprint("actions", __name__)

_IDENTITY = re.compile("[0-9a-f]{32}")
_REMOVE = "remove"  # in place of a list's name: on neither
_VERBS = {ALLOW: "Allowed", BLOCK: "Blocked", _REMOVE: "Removed"}
_MOST_NAMED = 3


def _action(change: Callable[[], Notice]) -> Callable[[], Response]:
    """Turn a change into a view, which makes it and sends the browser back to where it was.

    Each showing of a form has its own `once`. If one is sent again, it gets the same notice.
    """

    @wraps(change)
    def view() -> Response:
        sent = (
            request.path,
            request.form.get("once") or secrets.token_hex(),
            request.form.to_dict(False),
        )
        key = hashlib.sha256(ascii(sent).encode()).hexdigest()[:16]
        with state().changing:
            if key not in state().notices:
                try:
                    notice = change()
                except SpamnbError as error:
                    notice = Notice([f"That did not work: {error}."])
                state().post(key, notice)
        return redirect(link(request.form.get("back", ""), done=key), 303)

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
    results = marking.mark(model(), config(), label, identities)
    state().upkeep.start_if_due(model().summary(), config().db)
    rows = history.about(model(), config(), [each.identity for each in results if each.is_taught])
    marks = {
        r.event.identity: r for r in rows if r.event.reason == MARKED and r.event.time >= began
    }
    take_back = partial(_take_back, list(marks.values())) if marks else None
    return Notice(_marks_in_words(label, results), take_back)


def _marks_in_words(label: str, results: list[marking.Marked]) -> list[str]:
    """Return a line for the messages that were marked, and one for each problem."""
    lines = []
    if taught := [each.identity for each in results if each.is_taught]:
        line = f"Marked {_named(taught)} as {'spam' if label == SPAM else 'not spam'}"
        if folders := sorted({each.moved_to for each in results if each.moved_to}):
            line += f", and moved to {', '.join(folders)}"
        lines.append(f"{line}.")
    if partly := [each for each in results if each.missed]:
        accounts = ", ".join(sorted({name for each in partly for name in each.missed}))
        named = _named([each.identity for each in partly])
        lines.append(f"In {accounts}, {named} was deleted or out of reach, and did not move.")
    problems = defaultdict(list)
    for each in results:
        if each.problem:
            problems[each.is_taught, each.problem].append(each.identity)
    for (is_taught, problem), identities in problems.items():
        outcome = "Did not move" if is_taught else "Nothing was changed for"
        lines.append(f"{outcome} {_named(identities)}: {problem}.")
    return lines


def _named(identities: list[str]) -> str:
    """Name messages by their subjects: all of a few, or the first of many."""
    subjects = journals.subjects(model(), config(), identities[:_MOST_NAMED])
    named = ", ".join(f"“{subject or '(no subject)'}”" for subject in subjects)
    others = len(identities) - len(subjects)
    return f"{named} and {others} more" if others else named


@blueprint.post("/undo")
@_action
def undo() -> Notice:
    """Take back the action behind a notice, and offer to take back the one before it."""
    notices = state().notices
    key = request.form.get("done", "")
    notice = notices.get(key)
    if not (notice and notice.undo):
        return Notice(["That was undone already, or this page was restarted since."])
    try:
        remarks = notice.undo(model())
    except SpamnbError as error:
        return Notice([f"It could not be undone: {error}."], offers=key)
    keys = list(notices)
    earlier = next((each for each in reversed(keys[: keys.index(key)]) if notices[each].undo), "")
    notices[key] = Notice(remarks or [f"Undone: {notice.lines[0]}"], offers=earlier)
    return notices[key]


@blueprint.post("/undo-event")
@_action
def undo_event() -> Notice:
    """Take back a move or a lesson, named by its message and its time."""
    identity, _, when = request.form.get("event", "").partition(" ")
    rows = history.about(model(), config(), [identity], request.form.get("account", ""))
    chosen = [row for row in rows if repr(row.event.time) == when][-1:]
    if not chosen:
        return Notice(["That is no longer in the history."])
    undone = f"Undone for {_named([identity])}: {history.in_words(chosen[0].event)}."
    return Notice(_take_back(chosen, model()) or [undone])


def _take_back(rows: list[history.HistoryRow], model: Model) -> list[str]:
    """Undo the events that nothing later has replaced, and say what else came of it."""
    identities = [row.event.identity for row in rows]
    in_effect = history.in_effect(history.about(model, config(), identities), model)
    results = list(undoing.undo(model, config(), [row for row in rows if row in in_effect]))
    undone = dict.fromkeys(each.event.identity for each in results if each.has_worked)
    lines = []
    if failed := [key for key in identities if key not in undone]:
        lines.append(f"Not undone for {_named(failed)}: it was moved, marked or deleted since.")
    if others := [key for key in undone if key not in identities]:
        lines.append(f"Undone for {_named(identities)}, and {_named(others)} went back to Junk.")
    if left := list(dict.fromkeys(each.event.identity for each in results if each.is_left)):
        lines.append(f"Undone, but {_named(left)} was read, moved or deleted since, and stays.")
    return lines


@blueprint.post("/senders")
@_action
def change_lists() -> Notice:
    """Allow or block a sender, or take it off both lists.

    What the owner `typed` is parsed. An `exact` entry comes from the book or from mail, and is not.
    """
    kind = request.form.get("list", "")
    if kind not in _VERBS:
        abort(400)
    typed = request.form.get("sender", "")
    try:
        patterns = request.form.getlist("exact") or parse(typed, kind)
    except InputError as error:
        return Notice([f"That did not work: {error}."], refused={kind: typed})
    if not patterns:
        return Notice(["Type an address or a domain first."])
    rows = model().book.rows(LIST + pattern for pattern in patterns)
    before = {}
    for pattern in patterns:
        row = rows.get(LIST + pattern)
        before[pattern] = row.text if isinstance(row, Note) else _REMOVE
    if set(before.values()) == {kind}:
        return Notice([f"{_VERBS[kind]} already: {', '.join(patterns)}."])
    _set_lists(dict.fromkeys(patterns, kind), model())
    lines = [f"{_VERBS[kind]} {', '.join(patterns)}."]
    if kind != _REMOVE:
        warnings = model().book.warnings(kind, patterns)
        lines += [f"Take care with {pattern}: {warning}." for pattern, warning in warnings.items()]
    return Notice(lines, partial(_set_lists, before))


def _set_lists(wanted: Mapping[str, str], model: Model) -> list[str]:
    """Put each pattern on the list named for it, and on no other. It also serves as an undo."""
    for kind in (ALLOW, BLOCK):
        model.book.unlist(kind, [pattern for pattern in wanted if wanted[pattern] != kind])
        model.book.set_list(kind, [pattern for pattern in wanted if wanted[pattern] == kind])
    return []


@blueprint.post("/erase")
@_action
def erase() -> Notice:
    """Erase a correspondent from the model."""
    address = request.form.get("exact", "")
    notes = people.notes_on(model(), address)
    if not notes:
        return Notice([f"{address} is not in the address book."])
    model().book.erase(address)
    return Notice([f"Erased {address}."], partial(_restore, notes))


def _restore(notes: Mapping[str, Note], model: Model) -> list[str]:
    model.book.merge(notes)
    return []
