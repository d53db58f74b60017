"""The screens that show one message and explain its verdict: a message of the owner's, and Try."""

import re
import secrets
from typing import Any

from flask import Blueprint, abort, redirect, render_template, request
from werkzeug import Response

from spamnb.errors import InputError, NoModel
from spamnb.model.model import Model
from spamnb.reading.message import Content
from spamnb.review import explaining, history, journals, message
from spamnb.senders import RECIPIENT
from spamnb.sources import Item, bulk
from spamnb.web import display
from spamnb.web.links import link
from spamnb.web.state import config, model, state

blueprint = Blueprint("reading", __name__)

MAX_TRIED_CHARS = 1_000_000
_MOST_HIGHLIGHTED = 60  # words in a message's text
_MOST_LISTED = 15  # tokens on each side
_MAIL = "mail"
_TEXT = "text"
_HEAD = re.compile(r"(?:From .*\n)?(?:[\w-]+:.*(?:\n[ \t].*)*+(?:\n|$))++")
_MAIL_FIELD = re.compile(r"^(?:(?:from|to|message-id):.*@|received:|subject:)", re.I | re.M)


@blueprint.get("/message/<prefix>")
def one_message(prefix: str) -> str:
    """Show a message, what was done to it, and its verdict on arrival and now."""
    try:
        identity = journals.identity_starting(prefix, model(), config())
    except InputError:
        abort(404, "No message has that id. It may be older than the history.")
    found = message.find(model(), config(), identity, request.args.get("account", ""))
    rows = history.about(model(), config(), [identity], found.account)
    in_effect = history.in_effect(rows, model())
    return render_template(
        "message.html",
        found=found,
        events=[row.event for row in rows],
        last=in_effect[-1].event if in_effect else None,
        then=explaining.Reasons.unpack(found.record.explanation),
        came_from=link(request.args.get("from", "")),
        **(_explained(found.raw, found.model) if found.raw else {}),
    )


@blueprint.post("/try")
def take_text() -> Response:
    """Hold a pasted text in memory, so that its result has an address to go back to."""
    text = request.form.get("text", "").replace("\r\n", "\n").strip()
    if len(text) > MAX_TRIED_CHARS:
        abort(413)
    key = secrets.token_hex(8)
    state().keep_tried(key, text, request.form.get("as", ""))
    return redirect(link("/try", text=key), 303)


@blueprint.get("/try")
def try_it() -> str:
    """Explain the verdict on pasted mail or text. Nothing is learned or saved."""
    key = request.args.get("text", "")
    text, kind = state().tried.get(key, ("", ""))
    is_mail = kind == _MAIL if kind in (_MAIL, _TEXT) else _looks_like_mail(text)
    content = text.encode(errors="replace") + b"\n" if is_mail else text
    return render_template(
        "try.html",
        pasted=text,
        is_mail=is_mail,
        is_forgotten=bool(key) and key not in state().tried,
        most=MAX_TRIED_CHARS,
        **(_explained(content, model()) if text else {}),
    )


def _looks_like_mail(text: str) -> bool:
    """Say whether a text opens with header lines, one of which only mail would have.

    >>> _looks_like_mail("Note: lunch\\nDate: Friday"), _looks_like_mail("From: a@b.org\\n\\nHi")
    (False, True)
    """
    head = _HEAD.match(text)
    return bool(head and _MAIL_FIELD.search(head[0]))


def _explained(content: Content, judge: Model) -> dict[str, Any]:
    """Return what verdict.html shows of a message: its text and verdict, or the problem."""
    [document] = bulk.documents([Item("", content)])  # in the reader, in case it is deadly
    if isinstance(document, InputError):
        return {"problem": f"It cannot be read: {document}."}
    readable = display.readable(content)
    address = document.facts.sender if document.facts else ""
    if address.startswith(RECIPIENT):  # as an entry, it would stand for a recipient
        address = ""
    shown: dict[str, Any] = {"document": document, "address": address, "readable": readable}
    try:
        judgement, shares, _ = judge.explain(content)
    except NoModel:
        problem = "Nothing has been learned yet, so there is no verdict."
        return shown | {"problem": problem, "pieces": display.pieces(readable.text, {})}
    in_favour = [(token, share) for token, share in shares if share > 0]
    against = [(token, share) for token, share in reversed(shares) if share < 0]
    return shown | {
        "judgement": judgement,
        "headline": explaining.headline(judgement),
        "reasons": explaining.reasons(judgement, shares, is_text=document.is_text),
        "label": explaining.scored_label(judgement),
        "sides": (in_favour[:_MOST_LISTED], against[:_MOST_LISTED]),
        "pieces": display.pieces(readable.text, _highlighted(shares)),
    }


def _highlighted(shares: list[tuple[str, float]]) -> dict[str, float]:
    """Choose the words to highlight: those with over a quarter of the strongest one's share."""
    words = {token: share for token, share in shares if ":" not in token}
    strongest = sorted(words, key=lambda word: -abs(words[word]))[:_MOST_HIGHLIGHTED]
    least = max(map(abs, words.values()), default=0) / 4
    return {word: words[word] for word in strongest if abs(words[word]) > least}
