"""`review`, `history` and `undo`."""

import json
import sys
import time
from datetime import datetime

import click

from spamnb import review as past
from spamnb.cli.options import age, complain, json_option, model_options, settings
from spamnb.daemon.rows import MOVED, Event
from spamnb.errors import InputError, printable
from spamnb.model import lessons
from spamnb.model.handle import Model

_UNASKED = 20


@click.command()
@json_option
@model_options
def review(as_json: bool) -> None:
    """List labels that look wrong, and good mail that another filter junked.

    The columns are id, label, probability of spam, folder, sender and subject. If the label is
    wrong, drag the message where it belongs. If it is right, save the message from your mail
    client and give `train` that one file, after which it is never doubted.
    """
    config = settings()
    with Model(config.db, config.scoring) as model:
        doubts = past.doubts(model, config)
    if not doubts:
        click.echo("No label is doubted.", err=True)
    for doubt in doubts:
        if as_json:
            print(json.dumps(doubt._asdict()))
        else:
            cells = doubt.id[:12], doubt.label, f"{doubt.probability:.4f}", doubt.folder
            print("\t".join(map(printable, (*cells, doubt.sender, doubt.subject))))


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
    to where it was, and is never moved again. A taught message gets back its earlier label, or is
    forgotten, and no scan repeats the lesson.
    """
    config = settings()
    with Model(config.db) as model:
        standing = past.standing(past.events(model), model)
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
        has_worked = False
        for undone in past.undo(model, config, chosen):
            _say(undone)
            has_worked |= undone.has_worked
    sys.exit(not has_worked)


def _say(undone: past.Undone) -> None:
    event, identity = undone.event, undone.event.identity[:12]
    if not undone.has_worked:
        or_stub = ", or only as a placeholder or a deleted copy" * (event.action == MOVED)
        complain(identity, f"it is no longer in {event.object}{or_stub}")
    elif event.action == MOVED:
        home = "the inbox" if str(undone.now).upper() == "INBOX" else undone.now
        click.echo(printable(f"moved {identity} back from {event.object} to {home}"))
    else:
        again = f", so it is {undone.now} again" if undone.now else ""
        click.echo(f"forgot {identity} as {event.object} ({event.reason}){again}")
