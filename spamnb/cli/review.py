"""`history` and `undo`."""

import json
import sys
import time
from datetime import datetime

import click

from spamnb.cli.options import age, complain, json_option, model_options, settings
from spamnb.daemon import history as past
from spamnb.daemon.journal import MOVED, Event
from spamnb.errors import InputError, printable
from spamnb.model import lessons
from spamnb.model.handle import Model

_UNASKED = 20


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
