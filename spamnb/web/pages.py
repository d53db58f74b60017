"""Every screen. Nothing here changes mail, the model or the journals."""

import re
from itertools import groupby
from typing import Any

from flask import Blueprint, abort, render_template, request

from spamnb.errors import InputError, NoModel
from spamnb.journal import queries
from spamnb.journal.events import Outcome
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.model.admin.estimate import advice
from spamnb.model.model import Model
from spamnb.reading.message import Content
from spamnb.review import figures, history, journals, message, queue
from spamnb.senders import LIST, TO
from spamnb.senders.reputation import SIGNS_IN_WORDS
from spamnb.sources import Item, bulk
from spamnb.web import charts, display
from spamnb.web.state import model, state

blueprint = Blueprint("pages", __name__)

_DAYS = 30
_PAGE = 50
_MOST_REVIEWED = 100
_MOST_SENDERS = 200
_MOST_MARKED = 60
_MOST_LISTED = 8  # words in the text, and tokens on each side
_HEADER = re.compile(r"^(?:from|to|subject|received|date|message-id):", re.I | re.M)


@blueprint.get("/")
def overview() -> str:
    config = state().config
    summary = model().summary()
    days = figures.days(model(), config, _DAYS)
    outlook = state().outlook(model())
    needs = model().shortfall()
    return render_template(
        "overview.html",
        accounts=figures.accounts(model(), config),
        elsewhere=[each.name for each in config.accounts if each.db != config.db],
        days=days,
        totals=figures.totals(days),
        mail=charts.stacked(days, (Outcome.GOOD, Outcome.UNSURE, Outcome.CAUGHT)),
        mistakes=charts.stacked(days, (Outcome.MISSED, Outcome.RESCUED)),
        learned=summary.learned(),
        needs=needs,
        outlook=None if needs else outlook,
        helps=[] if needs else advice(outlook, summary),
    )


@blueprint.get("/review")
def review() -> str:
    items = queue.items(model(), state().config, _MOST_REVIEWED)
    groups = [(queue.TITLES[group], list(own)) for group, own in groupby(items, lambda i: i.group)]
    has_accounts = len({item.account for item in items}) > 1
    return render_template(
        "review.html", groups=groups, most=_MOST_REVIEWED, has_accounts=has_accounts
    )


@blueprint.get("/message/<prefix>")
def one_message(prefix: str) -> str:
    config = state().config
    try:
        identity = journals.identity_starting(prefix, model(), config)
    except InputError:
        abort(404, "No message has that id. It may be older than the history.")
    found = message.find(model(), config, identity)
    events = history.about(model(), config, [identity])
    return render_template(
        "message.html",
        found=found,
        events=events,
        can_undo=bool(history.standing(events, model())),
        **(_explained(found.raw, found.model) if found.raw else {}),
    )


@blueprint.get("/history")
def past() -> str:
    search = request.args.get("q", "")
    verdict = request.args.get("verdict", "")
    before = None
    if found := re.fullmatch(r"([\d.]{1,30})_(\w+)_(\w+)", request.args.get("before", "")):
        before = float(".".join(found[1].split(".")[:2]).strip(".") or 0), found[2], found[3]
    rows = history.page(
        model(), state().config, search=search, verdict=verdict, before=before, size=_PAGE + 1
    )
    older = "{!r}_{}_{}".format(*queries.position(rows[_PAGE - 1].event)) if rows[_PAGE:] else None
    return render_template(
        "history.html",
        rows=rows[:_PAGE],
        search=search,
        verdict=verdict,
        verdicts=dict.fromkeys([SPAM, UNSURE, HAM, *model().summary().learned()]),
        older=older,
        is_first=not before,
    )


@blueprint.get("/senders")
def senders() -> str:
    search = request.args.get("q", "").strip().lower()
    listed = model().book.search(LIST, search, _MOST_SENDERS)
    people = model().book.search(TO, search, _MOST_SENDERS) if search else {}
    unprotected = model().book.unprotected(people)
    return render_template(
        "senders.html",
        search=search,
        listed=listed,
        people=people,
        unprotected=unprotected,
        most=_MOST_SENDERS,
    )


@blueprint.route("/try", methods=["GET", "POST"])
def try_it() -> str:
    """A POST only because the text is long and private. Nothing is learned or kept."""
    text = request.form.get("text", "").strip()
    is_mail = bool(re.match(r"[\w-]+:|From ", text) and _HEADER.search(text, 0, 20_000))
    explained = (
        _explained(text.encode(errors="replace") if is_mail else text, model()) if text else {}
    )
    return render_template("try.html", pasted=text, is_mail=is_mail, **explained)


def _explained(content: Content, judge: Model) -> dict[str, Any]:
    [document] = bulk.documents([Item("", content)])  # in the reader, in case it is deadly
    if isinstance(document, InputError):
        return {"problem": f"It cannot be read: {document}."}
    address = document.facts.sender if document.facts else ""
    shown: dict[str, Any] = {"document": document, "address": address}
    try:
        judgement, shares, _ = judge.explain(content)
    except NoModel:
        problem = "Nothing has been learned yet, so there is no verdict."
        return shown | {"problem": problem, "pieces": display.pieces(display.text_of(content), {})}
    spam = [s for s in shares if s[1] > 0]
    good = [s for s in reversed(shares) if s[1] < 0]
    words = sorted((pair for pair in shares if ":" not in pair[0]), key=lambda pair: -abs(pair[1]))
    marked = {
        word: share for word, share in words[:_MOST_MARKED] if abs(share) > abs(words[0][1]) / 4
    }
    return shown | {
        "judgement": judgement,
        "why": [
            judgement.why,
            *(SIGNS_IN_WORDS[sign] for sign in judgement.signs),
            *(part.in_words() for part in judgement.parts),
        ],
        "label": SPAM if SPAM in judgement.chances else judgement.verdict,
        "sides": (spam[:_MOST_LISTED], good[:_MOST_LISTED]),
        "pieces": display.pieces(display.text_of(content), marked),
    }
