"""The command that shows how the filter is doing: `status`."""

import json
import sys
from typing import NamedTuple

import click

from spamnb.cli.options import json_option, model_options, settings
from spamnb.config import Config
from spamnb.errors import SpamnbError, printable
from spamnb.journal import health
from spamnb.journal.health import Health
from spamnb.mailbox.accounts import mailbox_name
from spamnb.model.admin.estimate import Estimate, advice, estimate
from spamnb.model.model import Model
from spamnb.model.summary import Summary
from spamnb.review import figures, filing
from spamnb.senders import ALLOW, BLOCK, LIST, TO, authresults

_CRITICAL = 2  # the exit status by which monitoring knows a failed check


class _Overview(NamedTuple):
    """What `status` reports, whether as text or as JSON."""

    db: str
    exists: bool
    summary: Summary
    needs: str  # before mail gets a verdict, or "" if it is ready
    stale: int  # messages whose tokens are from an older tokenizer
    site_db: str | None
    site_messages: dict[str, int]  # by label
    expected: Estimate | None
    helps: list[str]  # what would make a weak model better
    senders: dict[str, int]  # by kind
    suggested_servers: list[str]  # that check the mail, and are not yet believed
    days: list[figures.Day]
    offers: list[filing.Offer]
    accounts: dict[str, Health]


@click.command()
@click.option("--check", is_flag=True, help="Exit 0 if every account is being sorted, else 2.")
@json_option
@model_options
def status(check: bool, as_json: bool) -> None:
    """Show what it has learned, how it has done, and what it lacks."""
    if check and as_json:
        raise click.UsageError("--check prints one line for a monitor, so drop --json")
    if check:
        sys.exit(_check())
    config = settings()
    with Model(config.db, config.scoring) as model:
        overview = _gather(model, config)
    if as_json:
        click.echo(json.dumps(_json_object(overview, config)))
    else:
        _print_contents(overview)
        _print_server_advice(overview, config)
        _print_performance(overview, config)


def _check() -> int:
    """Print one line for a monitor, and return its exit status."""
    try:
        found = _healths(settings())
        problems = [
            f"{name} is {each.in_words()}" for name, each in found.items() if not each.is_sorting
        ]
        if not found:
            problems = ["there is no account; add one with: spamnb setup"]
    except SpamnbError as error:
        problems = [str(error)]
    if problems:
        click.echo(printable(f"CRITICAL: {'; '.join(problems)}"))
        return _CRITICAL
    click.echo(printable(f"OK: sorting {', '.join(found)}"))
    return 0


def _healths(config: Config) -> dict[str, Health]:
    """Return the health of the --account, or else of each in the config, whatever its model.

    Where the config lists none, the accounts are those that have been watched with its model.
    """
    if not config.accounts:
        with Model(config.db) as model:
            return figures.accounts(model, config)
    accounts = [config] if config.name else config.accounts
    return {a.name: health.read(Model(a.db).location, mailbox_name(a)) for a in accounts}


def _gather(model: Model, config: Config) -> _Overview:
    """Read the model and the journals."""
    summary = model.summary()
    exists = bool(model.name())
    needs = model.shortfall()
    stale = len(model.stale())
    site = model.site
    site_messages = site.summary().learned() if site else {}
    expected = estimate(model)
    trusted = [each.scoring.authserv_id for each in (config, *config.accounts)]
    accounts = figures.accounts(model, config)
    shown = [name for name in accounts if config.name in ("", name)]
    return _Overview(
        db=model.location,
        exists=exists,
        summary=summary,
        needs=needs,
        stale=stale,
        site_db=site.location if site else None,
        site_messages=site_messages,
        expected=expected,
        helps=[] if needs else advice(expected, summary),
        senders=_count_senders(model),
        suggested_servers=authresults.unbelieved(model.book.usual_servers(), trusted),
        days=[day for day in figures.days(model, config, figures.MONTH) if day.account in shown],
        offers=[offer for offer in filing.offers(model, config) if offer.account in shown],
        accounts={name: accounts[name] for name in shown},
    )


def _count_senders(model: Model) -> dict[str, int]:
    people = model.book.people()
    lists = [note.text for key, note in people.items() if key.startswith(LIST)]
    return {
        "correspondents": sum(key.startswith(TO) for key in people),
        "allowed": lists.count(ALLOW),
        "blocked": lists.count(BLOCK),
    }


def _json_object(overview: _Overview, config: Config) -> dict[str, object]:
    """Return what `status --json` prints. Its keys are public."""
    summary = overview.summary
    fields: dict[str, object] = {
        "db": overview.db,
        "messages": summary.learned(),
        "vocabulary": summary.vocabulary,
        "ready": not overview.needs,
        "missing": summary.missing(is_textbook=config.scoring.model != "margin"),
        "alpha": summary.alpha,
        "stale": overview.stale,
        "doubted": sum(summary.doubted),
        "outlook": overview.expected._asdict() if overview.expected else None,
        "advice": overview.helps,
        **overview.senders,
        **_figures(overview.days),
        "offers": [offer._asdict() for offer in overview.offers],
        "accounts": [
            {
                "name": name,
                "connected": each.is_connected,
                **each._asdict(),
                **_figures(overview.days, name),
            }
            for name, each in overview.accounts.items()
        ],
        "authserv_id": config.scoring.authserv_id,
        "suggested_authserv_ids": overview.suggested_servers,
    }
    if overview.site_db is not None:
        fields["site"] = {"db": overview.site_db, "messages": overview.site_messages}
    return fields


def _figures(days: list[figures.Day], account: str = "") -> dict[str, dict[str, int]]:
    return {
        f"last_{count}_days": figures.totals(days, last=count, account=account)
        for count in (figures.WEEK, figures.MONTH)
    }


def _print_figures(days: list[figures.Day], account: str = "") -> None:
    for count in (figures.WEEK, figures.MONTH):
        title = f"{'  ' if account else ''}{count} days:"
        counts = figures.totals(days, last=count, account=account)
        click.echo(f"{title:12}{figures.in_words(counts)}")


def _print_contents(overview: _Overview) -> None:
    """Print where the model is, and what it holds."""
    summary = overview.summary
    absence = "" if overview.exists else " (not created yet)"
    click.echo(f"model:      {printable(overview.db)}{absence}")
    counts = (
        figures.in_words(summary.learned()) or "none; teach some with spamnb train or spamnb watch"
    )
    click.echo(f"messages:   {counts}")
    if overview.site_db is not None:
        counts = figures.in_words(overview.site_messages) or "nothing in it yet"
        click.echo(printable(f"site model: {overview.site_db}, with {counts}"))
    if doubted := sum(summary.doubted):
        click.echo(f"doubted:    {doubted} labels look wrong and are set aside; see: spamnb review")
    click.echo(f"vocabulary: {summary.vocabulary} tokens")
    click.echo(f"senders:    {figures.in_words(overview.senders)}")


def _print_server_advice(overview: _Overview, config: Config) -> None:
    """Print one line about authserv_id, if it lacks or the mail shows another."""
    is_set = any(each.scoring.authserv_id for each in (config, *config.accounts))
    servers = overview.suggested_servers
    gets_mail = servers or overview.accounts  # a model of plain texts has no senders
    if gets_mail and (line := authresults.advice(servers, is_set=is_set)):
        click.echo(printable(f"{'suggested:' if servers else 'note:':12}{line}"))


def _print_performance(overview: _Overview, config: Config) -> None:
    """Print whether the model is ready, what to expect of it, and how the accounts are doing."""
    if needs := overview.needs:
        click.echo(f"ready:      not for mail, which is unsure until the model has {needs}")
    elif overview.helps:
        click.echo("ready:      yes, but weak")
    else:
        click.echo("ready:      yes")
    if overview.expected:
        click.echo(f"expect:     {overview.expected.in_words()}")
    for each in overview.helps:
        click.echo(f"would help: {each}")
    if overview.accounts:
        _print_figures(overview.days)
    for name, its_health in overview.accounts.items():
        click.echo(printable(f"account:    {name} is {its_health.in_words()}"))
        if len(overview.accounts) > 1:
            _print_figures(overview.days, name)
    for offer in overview.offers:
        click.echo(f"offer:      {offer.in_words()} {printable(offer.setting)}")
    if others := [each.name for each in config.accounts if each.db != config.db]:
        click.echo(printable(f"not shown:  the models of {', '.join(others)}; use --account NAME"))
    if stale := overview.stale:
        click.echo(f"stale:      {stale} messages have older tokens; watch or train renews them")
