"""The screens with figures and lists. Nothing here changes mail, the model or the journals."""

import re
import shlex

from flask import Blueprint, abort, render_template, request

from spamnb.journal import health, queries
from spamnb.journal.events import Event
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.model.admin.estimate import advice
from spamnb.review import figures, filing, history, people, queue
from spamnb.review.figures import Outcome
from spamnb.review.queue import Group
from spamnb.web import charts
from spamnb.web.links import paged
from spamnb.web.state import config, model, state

blueprint = Blueprint("pages", __name__)

_PAGE = 50  # rows of a list


def _account() -> str:
    """Return the name of the account that the owner has chosen, or "" for all."""
    name = request.args.get("account", "")
    if name and name not in figures.accounts(model(), config()):
        abort(404, "No account of that name uses this model.")
    return name


@blueprint.get("/")
def overview() -> str:
    """Show the week's or the month's figures, the accounts, and what to expect of the model."""
    span = figures.WEEK if request.args.get("days") == str(figures.WEEK) else figures.MONTH
    summary = model().summary()
    found = figures.days(model(), config(), span)
    days = figures.by_date(found, span, _account())
    expected = state().latest_estimate(model(), config())
    needs = model().shortfall()
    return render_template(
        "overview.html",
        elsewhere=[each.name for each in config().accounts if each.db != config().db],
        days=days,
        totals=figures.totals(days),
        by_account={
            day.account: figures.totals(found, account=day.account) for day in found[::span]
        },
        mail=charts.stacked(days, (Outcome.GOOD, Outcome.UNSURE, Outcome.CAUGHT)),
        mistakes=charts.stacked(days, (Outcome.MISSED, Outcome.RESCUED)),
        offers=[
            each for each in filing.offers(model(), config()) if _account() in ("", each.account)
        ],
        learned=summary.learned(),
        needs=needs,
        expected=None if needs else expected,
        helps=[] if needs else advice(expected, summary),
    )


@blueprint.get("/alerts")
def alerts() -> str:
    """Give the warnings that top every screen. An open page asks for them again and again."""
    return render_template("alerts.html")


def cure_for(name: str, found: health.Health) -> str:
    """Return the command that starts an account's daemon, if it is stopped."""
    return shlex.join([*state().command, "watch", name]) if found.state == health.STOPPED else ""


@blueprint.get("/review")
def review() -> str:
    """Show the mail that deserves a look, in its groups, or else the rest of Junk."""
    today, is_up_to_date = state().latest_verdicts(model(), config())
    groups = queue.groups(model(), config(), today, _account())
    rest = groups.pop(Group.REST_OF_JUNK)
    shows_rest = "rest" in request.args
    if shows_rest:
        groups = {Group.REST_OF_JUNK: rest}
    shown = []
    for group, items in groups.items():
        if items:
            page = paged(items, group.name.lower(), _PAGE)
            described = queue.described(model(), config(), list(page.items))
            shown.append((queue.TITLES[group], page._replace(items=described)))
    return render_template(
        "review.html",
        groups=shown,
        rest=len(rest),
        shows_rest=shows_rest,
        is_up_to_date=is_up_to_date,
    )


@blueprint.get("/history")
def past() -> str:
    """Show a page of the history, newest first. The last ends with what the first start did."""
    search = request.args.get("q", "")
    verdict = request.args.get("verdict", "")
    before = _position_from(request.args.get("before", ""))
    rows = history.page(
        model(),
        config(),
        search=search,
        verdict=verdict,
        account=_account(),
        before=before,
        size=_PAGE + 1,
    )
    older = _position_text(rows[_PAGE - 1].event) if len(rows) > _PAGE else None
    learned = model().summary().learned()
    return render_template(
        "history.html",
        rows=rows[:_PAGE],
        scans=[] if older or search or verdict else history.scans(model(), config(), _account()),
        search=search,
        verdict=verdict,
        verdicts=dict.fromkeys([SPAM, UNSURE, HAM, *learned]),
        learned=sum(learned.values()),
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
    """Show the allowed and blocked senders and the correspondents, or those that a search finds."""
    search = request.args.get("q", "").strip()
    found = people.matching(model(), search)
    pages = {kind: paged(own, kind, _PAGE) for kind, own in found.items()}
    standings = people.standings(model(), list(pages[people.CORRESPONDENTS].items))
    return render_template("senders.html", search=search, pages=pages, standings=standings)
