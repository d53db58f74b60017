"""The commands that look back and mend: `review`, `history`, `mark`, `undo` and `digest`."""

import json
import math
import re
import shutil
import sys
import time
from collections.abc import Iterable
from datetime import datetime

import click

from spamnb.cli import tables
from spamnb.cli.options import age, complain, json_option, model_options, settings
from spamnb.cli.refitting import refit_without_delay
from spamnb.config import Config, label_named
from spamnb.errors import ConfigError, InputError, printable
from spamnb.journal.events import KEPT, MOVED, RETURNED, Before, Event
from spamnb.labels import HAM, SPAM, UNSURE
from spamnb.mailbox.imap import secret
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.review import figures, journals, marking, queue, undoing
from spamnb.review import history as past

_MOST_UNDONE_UNASKED = 20
_USUAL_ROWS = 50
_WIDE_COLUMNS = 110  # from which a terminal has room for the reasons in the history


@click.command()
@click.option(
    "--all", "shows_all", is_flag=True, help="Add the rest of Junk, and each account's copy."
)
@json_option
@model_options
def review(shows_all: bool, as_json: bool) -> None:
    """List the mail that deserves a look.

    First comes the mail in Junk that you are likeliest to want, then unsure mail, and then labels
    that look wrong. The columns are id, today's probability of spam, reason, folder, sender and
    subject. Settle each with `mark`, or by a drag in your mail client.
    """
    config = settings()
    with Model(config.db, config.scoring) as model:
        is_watched = bool(figures.accounts(model, config))
        groups = queue.complete(model, config, config.name)
    shown = groups if shows_all else queue.worth_a_look(groups)
    items = [item for own in shown.values() for item in own]
    if as_json:
        for group, own in shown.items():
            for item in own:
                click.echo(json.dumps({**item._asdict(), "group": group.name.lower()}))
    else:
        names_accounts = _names_accounts(item.account for item in items)
        rows = [_review_row(item, names_accounts) for item in items]
        tables.show(("id", "spam", "why", "folder", "sender", "subject"), rows, whole=2)
    if not is_watched:
        click.echo(figures.UNWATCHED, err=True)
    elif not items:
        click.echo("Nothing needs a look.", err=True)
    left_out = {item.id for item in groups[queue.Group.REST_OF_JUNK]} - {item.id for item in items}
    if left_out and sys.stdout.isatty():
        click.echo(f"Junk holds {len(left_out)} more; see them with: spamnb review --all", err=True)


def _names_accounts(accounts: Iterable[str]) -> bool:
    """Say whether a table should name them. The columns that a pipe gets cannot change."""
    return sys.stdout.isatty() and len(set(accounts) - {""}) > 1


def _review_row(item: queue.ReviewItem, names_account: bool) -> list[str]:
    why = item.reason
    if sys.stdout.isatty() and item.remarks:
        why += f": {item.remarks}"
    folder = f"{item.account}: {item.folder}" if names_account and item.account else item.folder
    return [item.id[:12], _chance(item.probability), why, folder, item.sender, item.subject]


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
        rows = _of_the_account(past.everything(model, config), config)
    rows = [row for row in rows if _is_listed(row.event, verdict, earliest)]
    if limit is None:
        limit = _USUAL_ROWS if since is None else 0
    if len(rows) > limit > 0 and sys.stdout.isatty():
        click.echo(f"({len(rows) - limit} earlier rows; --limit 0 shows them all)", err=True)
    if not rows and sys.stdout.isatty():
        click.echo("There is nothing to list.", err=True)
    shown = rows[-limit:] if limit else rows
    if as_json:
        sys.stdout.writelines(json.dumps(_json_object(row)) + "\n" for row in shown)
    else:
        _show(shown, _names_accounts(row.account for row in shown))


def _of_the_account(rows: list[past.HistoryRow], config: Config) -> list[past.HistoryRow]:
    """With --account, leave out what happened in the others."""
    return [row for row in rows if row.account in ("", config.name)] if config.name else rows


def _is_listed(event: Event, verdict: str | None, earliest: float) -> bool:
    """Say whether `history` shows an event. Good mail that stayed is shown only on request."""
    is_recent = event.time >= earliest
    if verdict:
        return is_recent and event.verdict == verdict
    is_routine = event.action == KEPT and event.verdict not in (SPAM, UNSURE)
    return is_recent and not is_routine


def _chance(probability: float | None) -> str:
    return "" if probability is None else f"{probability:.4f}"


def _columns(event: Event) -> dict[str, str]:
    """Return an event's columns, in the order that a pipe gets them."""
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


def _json_object(row: past.HistoryRow) -> dict[str, object]:
    """Return an event for --json: its columns, with the id and probability in full, and more."""
    event = row.event
    return {
        **_columns(event),
        "id": event.identity,
        "probability": event.probability,
        "verdict": event.verdict or None,
        "folder": event.folder,
        "account": row.account,
    }


def _show(rows: list[past.HistoryRow], names_accounts: bool) -> None:
    """Print events as a table: with every column for a pipe, and with fewer for a terminal."""
    if sys.stdout.isatty():
        is_wide = shutil.get_terminal_size().columns >= _WIDE_COLUMNS
        cells = [_terminal_row(row, is_wide, names_accounts) for row in rows]
    else:
        cells = [list(_columns(row.event).values()) for row in rows]
    tables.show(("time", "id", "spam", "what", "sender", "subject"), cells, whole=3)


def _terminal_row(row: past.HistoryRow, is_wide: bool, names_account: bool) -> list[str]:
    event = row.event
    when = f"{datetime.fromtimestamp(event.time):%m-%d %H:%M}"
    chance = _chance(event.probability)[:4]
    what = f"{event.action} {event.object}"
    if names_account and row.account:
        what = f"{row.account}: {what}"
    if is_wide:
        what += f" ({event.reason})"
    return [when, event.identity[:8], chance, what, event.sender, event.subject]


def _known_label(typed: str, model: Model, config: Config) -> str:
    """Return a label that is already in use. A slip of the fingers must not make a new one."""
    named = {label for each in (config, *config.accounts) for label in each.labels}
    known = sorted({SPAM, HAM, *named, *model.summary().learned()})
    label = label_named(typed)
    if label not in known:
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
        for identity, is_taught, folder, problem, missed in results:
            if is_taught:
                moved = f", and moved it to {folder}" if folder else ""
                click.echo(printable(f"learned {identity[:12]} as {label}{moved}"))
            if missed:
                accounts = ", ".join(missed)
                complain(identity[:12], f"in {accounts} it is deleted or out of reach, and stays")
            if problem:
                complain(identity[:12], problem)
        refit_without_delay(model, config.db)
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
        days = min(max(math.ceil(since / 86400), 1), 366)
        title, body = summary.text(model, config, days, account=config.name)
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
        in_effect = past.in_effect(past.everything(model, config), model)
        chosen = _to_undo(_of_the_account(in_effect, config), ids, since)
        names_accounts = len(figures.accounts(model, config)) > 1 and sys.stdout.isatty()
        if not chosen:
            raise InputError("there is nothing to take back; see: spamnb history")
        if dry_run:
            _show(chosen + past.brought_back(model, config, chosen), names_accounts)
            return
        if len(chosen) > _MOST_UNDONE_UNASKED and sys.stdin.isatty():
            click.confirm(f"Take back {len(chosen)} moves or lessons?", abort=True)
        has_worked = False
        for undone in undoing.undo(model, config, chosen):
            _report_undone(undone, names_accounts)
            has_worked |= undone.has_worked
        refit_without_delay(model, config.db)
    sys.exit(not has_worked)


def _to_undo(
    in_effect: list[past.HistoryRow], ids: tuple[str, ...], since: float | None
) -> list[past.HistoryRow]:
    """Choose the events that `undo`'s arguments name. With none, choose the latest step."""
    if not ids and since is None:
        return past.latest_step(in_effect)
    last_action = {event.identity: event.action for event, _ in in_effect}
    named = {lessons.identity_starting(prefix, last_action) for prefix in ids}
    earliest = math.inf if since is None else time.time() - since
    return [
        past.HistoryRow(event, account)
        for event, account in in_effect
        if (event.identity in named and event.action == last_action[event.identity])
        or (event.action == MOVED and event.time >= earliest)
    ]


def _report_undone(undone: undoing.Undone, names_account: bool) -> None:
    """Print what was taken back, or why it could not be."""
    event = undone.event
    identity = event.identity[:12]
    where = f" in {undone.account}" if names_account else ""
    if undone.is_left and event.action == RETURNED:
        click.echo(printable(f"left {identity}{where} as it is, as you have read or moved it"))
    elif not undone.has_worked:
        problem = f"it is no longer in {event.object}{where}"
        if event.action in (MOVED, RETURNED):
            problem += ", or only as a placeholder or a deleted copy"
        complain(identity, problem)
    elif event.action in (MOVED, RETURNED):
        home = "the inbox" if str(undone.now).upper() == "INBOX" else undone.now
        click.echo(printable(f"moved {identity} back from {event.object} to {home}{where}"))
    else:
        line = f"forgot {identity} as {event.object} ({event.reason})"
        if undone.now:
            line += f", so it is {undone.now} again"
        if undone.is_left:
            line += f"; it had left {event.folder}, and stays where it is"
        elif event.before and Before.unpack(event.before).copies:
            line += ", and moved it back"
        click.echo(line)
