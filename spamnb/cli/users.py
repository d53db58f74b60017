"""`users`: list a site's users, start them from their mailboxes, back them up and restore them."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from spamnb.cli import tables
from spamnb.cli.maintain import lines_of_export
from spamnb.cli.options import PATH, complain, json_option, model_options, settings, users_options
from spamnb.errors import ConfigError, SpamnbError, printable
from spamnb.labels import HAM, SPAM
from spamnb.model.admin import backup, site
from spamnb.model.admin.users import Users, name_of, respelt
from spamnb.model.model import Model

_HEADINGS = ("user", "ham", "spam", "other", "set aside", "ready")


@click.group(invoke_without_command=True)
@json_option
@users_options
@model_options
@click.pass_context
def users(context: click.Context, as_json: bool) -> None:
    """List a site's users; train, export or import them all.

    The columns are the name; the messages learned as ham, as spam and under other labels; those
    set aside as mislabelled; and whether the user's own model is ready.
    """
    if context.invoked_subcommand:
        return
    everyone = _users()
    rows = []
    with _reporting_failures() as on_failure:
        for name in everyone.names():
            try:
                rows.append(_figures(name, everyone.db_of(name)))
                if name != (right := respelt(name)):
                    complain(name, f"the server never uses this model; rename it to {right}")
            except SpamnbError as error:
                on_failure(name, error)
        if as_json:
            sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            cells = [[_shown(value) for value in row.values()] for row in rows]
            tables.show(_HEADINGS, cells, whole=1)
        if not rows:
            click.echo("No user has a model yet.", err=True)
        for plainest, *others in everyone.divided():
            complain(
                plainest,
                f"is one user with {', '.join(others)}, but each has a model; "
                f"to join them, export those, import them into {plainest}'s, and delete them",
            )


@users.command()
@click.argument("pattern")
@users_options
@model_options
def train(pattern: str) -> None:
    """Teach each user's model from their Maildir, and then the site's from them all.

    In PATTERN, %u stands for a user's name, or %n and %d for its parts before and after the @.
    Folders are judged as by `watch`, and no mail is changed.

    Example: spamnb users train /var/vmail/%d/%n/Maildir --users users --site-db site.db
    """
    from spamnb.daemon.once import learn_as_it_lies
    from spamnb.service.log import log_as, start_logging
    from spamnb.sources import maildirs

    config = settings()
    everyone = _users()
    if config.scoring.site_db:
        with Model(config.scoring.site_db) as model:
            model.summary()  # fails now if it is no model, and not after hours of users' mail
    alone = config.scoring._replace(site_db=None)
    start_logging(only_warnings=True)
    has_learned = False
    with _reporting_failures() as on_failure:
        for given, path in maildirs.by_user(pattern, on_failure):
            log_as(given)
            try:
                maildirs.require_readable(path)
                name = everyone.stored_name(name_of(given))
                db = everyone.db_of(name)
                learn_as_it_lies(config._replace(db=db, scoring=alone, name=name, maildir=path))
                figures = _figures(name, db)
                has_learned |= any(figures[kind] for kind in (HAM, SPAM, "other"))
                click.echo(printable(f"{name}: {figures[HAM]} ham, {figures[SPAM]} spam"))
            except SpamnbError as error:
                on_failure(given, error)
        if not has_learned:
            raise ConfigError(f"no mail was learned; check that {pattern} leads to the Maildirs")
        if not config.scoring.site_db:
            complain("no site model was taught", "give --site-db for one")
            return
        with Model(config.scoring.site_db) as model:
            taken = site.start(model, everyone, most=config.max_messages)
            click.echo(f"the site model: {taken[HAM]} ham, {taken[SPAM]} spam")
            if needs := model.shortfall():
                complain("the site model is not ready", f"it needs {needs}")


@users.command()
@users_options
@model_options
def export() -> None:
    """Write every user's model to standard output, as JSON Lines."""
    everyone = _users()
    everyone.required_names()  # or an empty backup would pass for a good one
    with _reporting_failures() as on_failure:
        for line in backup.export(everyone, on_failure):
            print(line)


@users.command("import")
@click.argument("file", type=PATH, default="-")
@users_options
@model_options
def import_(file: str) -> None:
    """Restore what `users export` wrote, or merge it into the models that exist."""
    with _reporting_failures() as on_failure:
        count = backup.import_lines(_users(), lines_of_export(file), file, on_failure)
        click.echo(f"{count} users imported")


def _users() -> Users:
    config = settings()
    if not config.users:
        raise click.UsageError("give --users, or set it in the config")
    return Users(config.users, config.user_domains)


@contextmanager
def _reporting_failures() -> Iterator[backup.OnFailure]:
    """Give a function that reports one user's failure. After any, exit with 1 at the end."""
    failed = []

    def on_failure(name: str, error: SpamnbError) -> None:
        complain(name, error)
        failed.append(name)

    yield on_failure
    if failed:
        sys.exit(1)


def _figures(name: str, db: str) -> dict[str, object]:
    with Model(db) as model:
        summary = model.summary()
        is_ready = not model.shortfall()
    learned = summary.learned()
    return {
        "user": name,
        HAM: learned.pop(HAM, 0),
        SPAM: learned.pop(SPAM, 0),
        "other": sum(learned.values()),
        "set_aside": sum(summary.doubted),
        "ready": is_ready,
    }


def _shown(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)
