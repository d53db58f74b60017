"""Every screen. Nothing here changes mail, the model or the journals."""

import re
from itertools import groupby
from typing import Any

from flask import Blueprint, abort, render_template, request

from spamnb.errors import InputError, NoModel
from spamnb.journal import queries
from spamnb.journal.events import Event, Outcome
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.model.admin.estimate import advice
from spamnb.model.model import Model
from spamnb.reading.message import Content
from spamnb.review import figures, history, journals, message, queue
from spamnb.senders import LIST, TO
from spamnb.sources import Item, bulk
from spamnb.web import charts, display
from spamnb.web.state import model, state

blueprint = Blueprint("pages", __name__)

_DAYS = 30
_PAGE = 50  # rows of the history
_MOST_REVIEWED = 100
_MOST_SENDERS = 200
_MOST_HIGHLIGHTED = 60  # words in a message's text
_MOST_LISTED = 8  # tokens on each side
_HEADER = re.compile(r"^(?:from|to|subject|received|date|message-id):", re.I | re.M)


@blueprint.get("/")
def overview() -> str:
    """Show the accounts, the last month's figures, and what to expect of the model."""
    config = state().config
    summary = model().summary()
    days = figures.days(model(), config, _DAYS)
    expected = state().latest_estimate(model())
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
        expected=None if needs else expected,
        helps=[] if needs else advice(expected, summary),
    )


@blueprint.get("/review")
def review() -> str:
    """Show the mail that deserves a look, in its groups."""
    items = queue.items(model(), state().config, _MOST_REVIEWED)
    grouped = groupby(items, lambda item: item.group)
    groups = [(queue.TITLES[group], list(own)) for group, own in grouped]
    has_accounts = len({item.account for item in items}) > 1
    return render_template(
        "review.html", groups=groups, most=_MOST_REVIEWED, has_accounts=has_accounts
    )


@blueprint.get("/message/<prefix>")
def one_message(prefix: str) -> str:
    """Show a message, what was done to it, and its verdict now."""
    config = state().config
    try:
        identity = journals.identity_starting(prefix, model(), config)
    except InputError:
        abort(404, "No message has that id. It may be older than the history.")
    found = message.find(model(), config, identity)
    events = history.about(model(), config, [identity])
    can_undo = bool(history.in_effect(events, model()))
    explained = _explained(found.raw, found.model) if found.raw else {}
    return render_template(
        "message.html", found=found, events=events, can_undo=can_undo, **explained
    )


@blueprint.get("/history")
def past() -> str:
    """Show a page of the history, newest first."""
    search = request.args.get("q", "")
    verdict = request.args.get("verdict", "")
    before = _position_from(request.args.get("before", ""))
    rows = history.page(
        model(), state().config, search=search, verdict=verdict, before=before, size=_PAGE + 1
    )
    older = _position_text(rows[_PAGE - 1].event) if len(rows) > _PAGE else None
    return render_template(
        "history.html",
        rows=rows[:_PAGE],
        search=search,
        verdict=verdict,
        verdicts=dict.fromkeys([SPAM, UNSURE, HAM, *model().summary().learned()]),
        older=older,
        is_first=not before,
    )


def _position_text(event: Event) -> str:
    """Write an event's position for the link to the next page."""
    time, identity, action = queries.position(event)
    return f"{time!r}_{identity}_{action}"


def _position_from(text: str) -> queries.Position | None:
    """Read what `_position_text` wrote, or return None if it has another shape."""
    found = re.fullmatch(r"([\d.]{1,30})_(\w+)_(\w+)", text)
    if not found:
        return None
    time, identity, action = found.groups()
    number = ".".join(time.split(".")[:2]).strip(".")  # an edited link may have stray dots
    return float(number or 0), identity, action


@blueprint.get("/senders")
def senders() -> str:
    """Show the allowed and blocked senders, and the correspondents that match a search."""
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
    """Explain the verdict on pasted mail or text. Nothing is learned or kept.

    It is a POST only because the text is long and private.
    """
    text = request.form.get("text", "").strip()
    is_mail = bool(re.match(r"[\w-]+:|From ", text) and _HEADER.search(text, 0, 20_000))
    content = text.encode(errors="replace") if is_mail else text
    explained = _explained(content, model()) if text else {}
    return render_template("try.html", pasted=text, is_mail=is_mail, **explained)


def _explained(content: Content, judge: Model) -> dict[str, Any]:
    """Return what verdict.html shows of a message: its text and verdict, or the problem."""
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
    in_favour = [(token, share) for token, share in shares if share > 0]
    against = [(token, share) for token, share in reversed(shares) if share < 0]
    return shown | {
        "judgement": judgement,
        "why": [
            judgement.why,
            *judgement.signs_in_words().values(),
            *(part.in_words() for part in judgement.parts),
        ],
        "label": SPAM if SPAM in judgement.chances else judgement.verdict,
        "sides": (in_favour[:_MOST_LISTED], against[:_MOST_LISTED]),
        "pieces": display.pieces(display.text_of(content), _highlighted(shares)),
    }


def _highlighted(shares: list[tuple[str, float]]) -> dict[str, float]:
    """Choose the words to highlight: those with over a quarter of the strongest one's share."""
    words = {token: share for token, share in shares if ":" not in token}
    strongest = sorted(words, key=lambda word: -abs(words[word]))[:_MOST_HIGHLIGHTED]
    least = max(map(abs, words.values()), default=0) / 4
    return {word: words[word] for word in strongest if abs(words[word]) > least}
