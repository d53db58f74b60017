"""`status`."""

import json

import click

from spamnb.cli.options import json_option, model_options, settings
from spamnb.errors import printable
from spamnb.model.admin.estimate import advice, estimate
from spamnb.model.model import Model
from spamnb.review import figures
from spamnb.senders import ALLOW, BLOCK, LIST, TO, authresults

_DAYS = 30


@click.command()
@json_option
@model_options
def status(as_json: bool) -> None:
    """Show what it has learned, how it has done, and what it lacks."""
    config = settings()
    with Model(config.db, config.scoring) as model:
        summary = model.summary()
        exists = bool(model.name())
        needs = model.shortfall()
        stale = len(model.stale())
        site = model.site
        at_site = site.summary().learned() if site else {}
        outlook = estimate(model)
        people = model.book.people()
        servers = model.book.usual_servers()
        recent = figures.totals(figures.days(model, config, _DAYS))
        accounts = figures.accounts(model, config)
    book = {
        "correspondents": sum(key.startswith(TO) for key in people),
        "allowed": sum(key.startswith(LIST) and people[key].text == ALLOW for key in people),
        "blocked": sum(key.startswith(LIST) and people[key].text == BLOCK for key in people),
    }
    trusted = [each.scoring.authserv_id for each in (config, *config.accounts)]
    suggested = authresults.unbelieved(servers, trusted)
    learned = summary.learned()
    doubted = sum(summary.doubted)
    helps = [] if needs else advice(outlook, summary)
    if as_json:
        fields = {
            "db": model.location,
            "messages": learned,
            "vocabulary": summary.vocabulary,
            "ready": not needs,
            "missing": summary.missing(is_textbook=config.scoring.model != "margin"),
            "alpha": summary.alpha,
            "stale": stale,
            "doubted": doubted,
            "outlook": outlook and outlook._asdict(),
            "advice": helps,
            **book,
            "last_30_days": recent,
            "accounts": [
                {"name": name, "connected": health.is_connected, **health._asdict()}
                for name, health in accounts.items()
            ],
            "authserv_id": config.scoring.authserv_id,
            "suggested_authserv_ids": suggested,
        }
        under = {"site": {"db": site.location, "messages": at_site}} if site else {}
        click.echo(json.dumps(fields | under))
        return
    counts = ", ".join(f"{count} {label}" for label, count in learned.items())
    click.echo(f"model:      {printable(model.location)}{'' if exists else ' (not created yet)'}")
    click.echo(f"messages:   {counts or 'none; teach some with spamnb train or spamnb watch'}")
    if site:
        counts = ", ".join(f"{count} {label}" for label, count in at_site.items())
        click.echo(printable(f"site model: {site.location}, with {counts or 'nothing in it yet'}"))
    if doubted:
        click.echo(f"doubted:    {doubted} labels look wrong and are set aside; see: spamnb review")
    click.echo(f"vocabulary: {summary.vocabulary} tokens")
    click.echo(f"senders:    {', '.join(f'{count} {kind}' for kind, count in book.items())}")
    for server in suggested:
        click.echo(f"suggested:  {printable(authresults.advice(server))}")
    if needs:
        click.echo(f"ready:      not for mail, which is unsure until the model has {needs}")
    else:
        click.echo(f"ready:      yes{', but weak' if helps else ''}")
    if outlook:
        click.echo(f"expect:     {outlook.in_words()}")
    for each in helps:
        click.echo(f"would help: {each}")
    if accounts:
        click.echo(f"{_DAYS} days:    {figures.in_words(recent)}")
    for name, health in accounts.items():
        click.echo(printable(f"account:    {name} is {health.in_words()}"))
    if others := [each.name for each in config.accounts if each.db != config.db]:
        click.echo(printable(f"not shown:  the models of {', '.join(others)}; use --account NAME"))
    if stale:
        click.echo(f"stale:      {stale} messages have older tokens; watch or train renews them")
