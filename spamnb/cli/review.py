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

_UNASKED = 20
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
        summary, name, exists = model.summary(), model.store.name, bool(model.name())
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
    click.echo(f"model:      {printable(name)}{'' if exists else ' (not created yet)'}")
    click.echo(f"messages:   {counts or 'none; teach some with spamnb train or spamnb watch'}")
    click.echo(f"vocabulary: {summary.vocabulary} tokens")
    ready = f"not for mail, which is unsure until there are {needs}" if needs else "yes"
    click.echo(f"ready:      {ready}")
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
        events = past.events(model)
    if len(events) > limit > 0 and sys.stdout.isatty():
        click.echo(f"({len(events) - limit} earlier rows; --limit 0 shows them all)", err=True)
    for event in events[-limit:]:
        if as_json:
            print(json.dumps(_row(event) | {"id": event.identity}))
        else:
            print("\t".join(map(printable, _row(event).values())))


def _row(event: Event) -> dict[str, str]:
    return {
        "time": datetime.fromtimestamp(event.time).astimezone().isoformat(timespec="seconds"),
        "id": event.identity[:12],
        "action": event.action,
        "target": event.object,
        "reason": event.reason,
        "subject": event.subject,
    }


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--since", metavar="AGE", callback=age, help="Take back every move this recent, such as 2h."
)
@click.option("--dry-run", is_flag=True, help="List what would be taken back.")
@model_options
def undo(ids: tuple[str, ...], since: float | None, dry_run: bool) -> None:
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
        if dry_run:
            for event in chosen:
                print("\t".join(map(printable, _row(event).values())))
            return
        if len(chosen) > _UNASKED and sys.stdin.isatty():
            click.confirm(f"Take back {len(chosen)} moves or lessons?", abort=True)
        results = list(past.undo(model, chosen))
    for event, worked in results:
        if not worked:
            or_stub = ", or only as mbsync's placeholder" * (event.action == MOVED)
            complain(event.identity[:12], f"it is no longer in {event.object}{or_stub}")
        elif event.action == MOVED:
            click.echo(
                printable(f"moved {event.identity[:12]} back from {event.object} to the inbox")
            )
        else:
            click.echo(f"forgot {event.identity[:12]} as {event.object} ({event.reason})")
    sys.exit(not any(worked for _, worked in results))
