"""`review`, `history`, `mark`, `undo` and `digest`."""

import json
import math
import re
import shutil
import sys
import time
from datetime import datetime

import click

from spamnb.cli import tables
from spamnb.cli.options import age, complain, json_option, model_options, settings
from spamnb.config import Config, label_named
from spamnb.errors import ConfigError, InputError, printable
from spamnb.journal.events import KEPT, MOVED, Before, Event
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.mailbox.imap import secret
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import history as past
from spamnb.review import journals, marking, queue, undoing

_UNASKED = 20
_MOST_REVIEWED = 2000
_WIDE = 110


@click.command()
@json_option
@model_options
def review(as_json: bool) -> None:
    """List the mail that deserves a look.

    First comes good mail that may be in Junk, then unsure mail, then labels that look wrong. The
    columns are id, probability of spam, reason, folder, sender and subject. Settle each with
    `mark`, or by a drag in your mail client.
    """
    config = settings()
    with Model(config.db, config.scoring) as model:
        items = queue.items(model, config, _MOST_REVIEWED)
    if not items:
        click.echo("Nothing needs a look.", err=True)
    if as_json:
        sys.stdout.writelines(json.dumps(item._asdict()) + "\n" for item in items)
        return
    rows = [
        (i.id[:12], _chance(i.probability), i.reason, i.folder, i.sender, i.subject) for i in items
    ]
    tables.show(("id", "spam", "why", "folder", "sender", "subject"), rows, whole=2)


@click.command()
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help="Rows to show; 0 for all [50, or all --since].",
)
@click.option("--since", metavar="AGE", callback=age, help="Only this recent, such as 7d.")
@click.option(
    "--verdict", metavar="V", help="Only mail that was scored spam, unsure, ham or a label."
)
@json_option
@model_options
def history(limit: int | None, since: float | None, verdict: str | None, as_json: bool) -> None:
    """List what was moved, learned and left as unsure, newest last.

    When piped, the columns are time, id, action, label or folder, reason, subject, sender and
    probability. Good mail that stayed where it was is listed only by --verdict.
    """
    config = settings()
    earliest = -math.inf if since is None else time.time() - since
    with Model(config.db) as model:
        if verdict is not None:
            verdict = UNSURE if verdict.lower() == UNSURE else _known_label(verdict, model, config)
        rows = [r for r in past.everything(model, config) if _is_listed(r.event, verdict, earliest)]
    limit = (50 if since is None else 0) if limit is None else limit
    if len(rows) > limit > 0 and sys.stdout.isatty():
        click.echo(f"({len(rows) - limit} earlier rows; --limit 0 shows them all)", err=True)
    if not rows and sys.stdout.isatty():
        click.echo("There is nothing to list.", err=True)
    if as_json:
        sys.stdout.writelines(json.dumps(_object(*row)) + "\n" for row in rows[-limit:])
    else:
        _show([row.event for row in rows[-limit:]])


def _is_listed(event: Event, verdict: str | None, earliest: float) -> bool:
    is_routine = event.action == KEPT and event.verdict not in (SPAM, UNSURE)
    return event.time >= earliest and (event.verdict == verdict if verdict else not is_routine)


def _chance(probability: float | None) -> str:
    return "" if probability is None else f"{probability:.4f}"


def _row(event: Event) -> dict[str, str]:
    return {
        "time": datetime.fromtimestamp(event.time).astimezone().isoformat(timespec="seconds"),
        "id": event.identity[:12],
        "action": event.action,
        "target": event.object,
        "reason": event.reason,
        "subject": event.subject,
        "sender": event.sender,
        "probability": _chance(event.probability),
    }


def _object(event: Event, account: str) -> dict[str, object]:
    more = {
        "id": event.identity,
        "probability": event.probability,
        "verdict": event.verdict or None,
    }
    return {**_row(event), **more, "folder": event.folder, "account": account}


def _show(events: list[Event]) -> None:
    rows = [list(_row(event).values()) for event in events]
    if sys.stdout.isatty():
        is_wide = shutil.get_terminal_size().columns >= _WIDE
        rows = [
            [
                when[5:16].replace("T", " "),
                key[:8],
                chance[:4],
                f"{action} {target}" + f" ({why})" * is_wide,
                sender,
                subject,
            ]
            for when, key, action, target, why, subject, sender, chance in rows
        ]
    tables.show(("time", "id", "spam", "what", "sender", "subject"), rows, whole=3)


def _known_label(typed: str, model: Model, config: Config) -> str:
    """A slip of the fingers must not make a new label."""
    named = {label for each in (config, *config.accounts) for label in each.labels}
    known = sorted({SPAM, HAM, *named, *model.summary().learned()})
    if (label := label_named(typed)) not in known:
        raise ConfigError(f"{typed} is no label here; use one of: {', '.join(known)}")
    return label


@click.command()
@click.argument("label")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@model_options
def mark(label: str, ids: tuple[str, ...]) -> None:
    """Say what messages are, which teaches and moves them.

    LABEL is spam, ham or one of your own. An ID is from `review`, `history` or `digest`. Spam goes
    to Junk, and ham back out of it. `undo` takes back both the lesson and the move.
    """
    config = settings()
    secret.may_ask()
    with Model(config.db, config.scoring) as model:
        label = _known_label(label, model, config)
        identities = [journals.identity_starting(prefix, model, config) for prefix in ids]
        results = marking.mark(model, config, label, list(dict.fromkeys(identities)))
        for identity, is_taught, folder, problem in results:
            if is_taught:
                moved = f", and moved it to {folder}" if folder else ""
                click.echo(printable(f"learned {identity[:12]} as {label}{moved}"))
            if problem:
                complain(identity[:12], problem)
        model.refit_if_due()
    sys.exit(any(each.problem for each in results))


@click.command()
@click.option(
    "--since", metavar="AGE", default="7d", callback=age, help="Count this many days [7d]."
)
@click.option("--mail", "as_mail", is_flag=True, help="Write it as a message, for you to deliver.")
@click.option("--to", metavar="ADDRESS", help="Whom that message is to and from.")
@model_options
def digest(since: float, as_mail: bool, to: str | None) -> None:
    """Sum up the week, and list the mail worth a look.

    It sends nothing. From cron: spamnb digest --mail --to you@example.org | sendmail -t
    """
    from spamnb.review import digest as summary
    from spamnb.text import addresses

    if to and not (to.isascii() and re.fullmatch(r"[^\s<>,]+", to) and addresses.address(to)):
        raise click.BadParameter(
            "write one bare address, such as you@example.org", param_hint="--to"
        )
    config = settings()
    with Model(config.db, config.scoring) as model:
        title, body = summary.text(model, config, min(max(math.ceil(since / 86400), 1), 366))
        if as_mail or to:
            sys.stdout.buffer.write(summary.message(model, title, body, to))
        else:
            click.echo(body, nl=False)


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
    secret.may_ask()
    with Model(config.db) as model:
        standing = past.standing([row.event for row in past.everything(model, config)], model)
        latest = {event.identity: event for event in standing}
        chosen: list[Event] = [latest[lessons.identity_starting(prefix, latest)] for prefix in ids]
        if since is not None:
            chosen += [e for e in standing if e.action == MOVED and e.time >= time.time() - since]
        elif not ids:
            chosen = past.latest_step(standing)
        if not chosen:
            raise InputError("there is nothing to take back; see: spamnb history")
        if dry_run:
            _show(chosen)
            return
        if len(chosen) > _UNASKED and sys.stdin.isatty():
            click.confirm(f"Take back {len(chosen)} moves or lessons?", abort=True)
        has_worked = False
        for undone in undoing.undo(model, config, chosen):
            _say(undone)
            has_worked |= undone.has_worked
    sys.exit(not has_worked)


def _say(undone: undoing.Undone) -> None:
    event = undone.event
    identity = undone.event.identity[:12]
    if not undone.has_worked:
        or_stub = ", or only as a placeholder or a deleted copy" * (event.action == MOVED)
        complain(identity, f"it is no longer in {event.object}{or_stub}")
    elif event.action == MOVED:
        home = "the inbox" if str(undone.now).upper() == "INBOX" else undone.now
        click.echo(printable(f"moved {identity} back from {event.object} to {home}"))
    else:
        again = f", so it is {undone.now} again" if undone.now else ""
        back = ", and moved it back" * bool(event.origin and Before.unpack(event.origin).copies)
        back = f"; it had left {event.folder}, and stays where it is" if undone.is_left else back
        click.echo(f"forgot {identity} as {event.object} ({event.reason}){again}{back}")
