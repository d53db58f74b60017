"""The commands that look after a model: `check`, `refit`, `expire`, `export` and `import`."""

import sys
from collections.abc import Iterator

import click

from spamnb.cli.options import PATH, age, complain, model_options, settings
from spamnb.config import merged
from spamnb.errors import InputError, StoreError, printable
from spamnb.model.admin import exchange, expiry
from spamnb.model.admin.check import check as check_model
from spamnb.model.admin.check import risks
from spamnb.model.learn import lessons
from spamnb.model.model import Model
from spamnb.sources import Item, files, texts


@click.command()
@click.option("--repair", is_flag=True, help="Rebuild the tables from the ledger.")
@model_options
def check(repair: bool) -> None:
    """Verify the count tables against the ledger."""
    with Model(settings().db) as model:
        model.require()
        for risk in risks(model):
            click.echo(f"warning: {printable(risk)}", err=True)
        messages, faults = check_model(model, repair=repair)
        if faults and not repair:
            raise StoreError(f"{'; '.join(faults)}; run: spamnb check --repair")
        if faults:
            model.refit_if_due()
            click.echo(f"repaired: {'; '.join(faults)}")
    click.echo(f"ok: the tables agree with the ledger's {messages} messages")


@click.command()
@click.option("--alpha", metavar="NUMBER", help="Change the margin model's pseudocount.")
@model_options
def refit(alpha: str | None) -> None:
    """Relearn the weights and calibration from the ledger.

    This happens by itself as the ledger changes.
    """
    with Model(settings().db) as model:
        model.require()
        model.refit(merged({}, {"alpha": alpha}).scoring.alpha)
        click.echo(f"refitted {sum(model.summary().messages)} messages")


@click.command()
@click.option(
    "--older-than",
    metavar="AGE",
    callback=age,
    help="Forget what was learned before this, such as 365d.",
)
@click.option(
    "--keep", type=click.IntRange(1), metavar="N", help="Keep this many messages [max_messages]."
)
@model_options
def expire(older_than: float | None, keep: int | None) -> None:
    """Forget the oldest messages, sparing the rarer labels.

    Age alone never takes a label below 200 messages.
    """
    config = settings()
    with Model(config.db) as model:
        model.require()
        if keep is None and older_than is None:
            keep = config.max_messages
        expired = expiry.expire(model, keep=keep, age=older_than)
        if model.refit_if_due(is_upkeep=True):
            model.refit_if_due(is_upkeep=True)  # for lessons that were given meanwhile
        click.echo(f"{expired} expired, {sum(model.summary().messages)} kept")
        if expired and (needs := model.shortfall()):
            complain("most mail is now unsure", f"the model needs {needs}")


@click.command()
@model_options
def export() -> None:
    """Write the whole model to standard output, as JSON Lines."""
    with Model(settings().db) as model:
        model.require()
        for line in exchange.export(model):
            print(line)


@click.command("import")
@click.argument("file", type=PATH, default="-")
@model_options
def import_(file: str) -> None:
    """Restore an export, or merge it into this model."""
    lines = lines_of_export(file)
    with Model(settings().db) as model:
        counts = exchange.import_lines(model, lines, file)
    outcomes = (
        lessons.NEW,
        lessons.KNOWN,
        lessons.RELABELLED,
        lessons.FORGOTTEN,
        lessons.OUTRANKED,
    )
    click.echo(", ".join(f"{counts[outcome]} {outcome}" for outcome in outcomes))
    if counts[lessons.OUTRANKED]:
        complain(
            lessons.OUTRANKED,
            "this model has a newer word on those, or has expired them; "
            "to restore a backup as it was, import it into a new --db",
        )


def lines_of_export(file: str) -> Iterator[str]:
    if file == "-" and sys.stdin.isatty():
        raise click.UsageError("name the FILE that `export` wrote")
    return (_text_of(line) for batch in texts.lines(files.File(file), "utf-8") for line in batch)


def _text_of(line: Item) -> str:
    """Return a line of an export, or raise InputError if it could not be read."""
    if isinstance(line.content, texts.WrongEncoding):
        raise InputError(
            f"{line.source}: not what `spamnb export` writes; unpack it, if it is compressed"
        )
    if not isinstance(line.content, str):
        raise InputError(f"{line.source}: {line.content!s}")
    return line.content
