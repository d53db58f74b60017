"""`status`, `history` and `undo`."""

import json
import re
import sys
import time
from datetime import datetime

import click

from spamnb.cli.options import complain, json_option, model_options, settings
from spamnb.daemon import history as past
from spamnb.daemon.journal import MOVED, Event
from spamnb.errors import InputError, printable
from spamnb.model import lessons
from spamnb.model.handle import Model
from spamnb.text.tokenizer import TOKENIZER_VERSION

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def age(context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    """Read an age such as 90m or 30d as seconds. A bare number is days."""
    if value is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwy]?)", value.strip())):
        raise click.BadParameter("write a number and s, m, h, d, w or y, as in 30d")
    return float(found[1]) * _SECONDS[found[2] or "d"]


@click.command()
@json_option
@model_options
def status(as_json: bool) -> None:
    """Show what the model has learned, and what it lacks."""
    with Model(settings().db) as model:
        summary, name = model.summary(), model.store.name
        stale = sum(
            bool(e.label) and e.tokenizer < TOKENIZER_VERSION for e in model.store.all_entries()
        )
    if as_json:
        fields = {
            "db": name,
            "messages": summary.learned(),
            "vocabulary": summary.vocabulary,
            "ready": not summary.missing(),
            "missing": summary.missing(),
            "alpha": summary.alpha,
            "stale": stale,
        }
        click.echo(json.dumps(fields))
        return
    counts = ", ".join(f"{count} {label}" for label, count in summary.learned().items())
    needs = summary.needs()
    click.echo(f"model:      {printable(name)}")
    click.echo(f"messages:   {counts or 'none; teach some with spamnb train or spamnb watch'}")
    click.echo(f"vocabulary: {summary.vocabulary} tokens")
    click.echo(f"ready:      {f'no; mail is unsure until it has {needs}' if needs else 'yes'}")
    if stale:
        click.echo(
            f"stale:      {stale} messages were read by an older tokenizer; train on them again"
        )


@click.command()
@click.option(
    "--limit", type=click.IntRange(0), default=50, metavar="N", help="Rows to show; 0 for all [50]."
)
@json_option
@model_options
def history(limit: int, as_json: bool) -> None:
    """List what was learned and moved, and why, newest last.

    The columns are time, id, action, label or folder, reason and subject.
    """
    with Model(settings().db) as model:
        for event in past.events(model)[-limit:]:
            when = datetime.fromtimestamp(event.time).astimezone().isoformat(timespec="seconds")
            row = {
                "time": when,
                "id": event.identity if as_json else event.identity[:12],
                "action": event.action,
                "target": event.object,
                "reason": event.reason,
                "subject": event.subject,
            }
            print(json.dumps(row) if as_json else "\t".join(map(printable, row.values())))


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--since", metavar="AGE", callback=age, help="Take back every move this recent, such as 2h."
)
@model_options
def undo(ids: tuple[str, ...], since: float | None) -> None:
    """Take back the last lesson, or the last run of moves.

    With IDs from `history`, take back the last thing done to those messages. Moved mail returns
    to the inbox and is never moved again. A lesson is forgotten, and no scan repeats it.
    """
    with Model(settings().db) as model:
        standing = past.standing(past.events(model))
        latest = {event.identity: event for event in standing}
        chosen: list[Event] = [latest[lessons.identity_starting(prefix, latest)] for prefix in ids]
        if since is not None:
            chosen += [e for e in standing if e.action == MOVED and e.time >= time.time() - since]
        elif not ids:
            chosen = past.latest_step(standing)
        if not chosen:
            raise InputError("there is nothing to take back; see: spamnb history")
        results = list(past.undo(model, chosen))
    for event, worked in results:
        if not worked:
            complain(event.identity[:12], f"it is no longer in {event.object}")
        elif event.action == MOVED:
            click.echo(
                printable(f"moved {event.identity[:12]} back from {event.object} to the inbox")
            )
        else:
            click.echo(f"forgot {event.identity[:12]} as {event.object}")
    sys.exit(not any(worked for _, worked in results))
