"""The commands that sort mail, and set that going: `watch`, `filter` and `unit`."""

import os
import sys

import click

from spamnb import imapurl
from spamnb.cli.options import (
    PATH,
    complain,
    given_settings,
    model_options,
    scoring_options,
    setting,
    settings,
)
from spamnb.config import Config
from spamnb.service import units
from spamnb.service.log import start_logging


@click.command()
@click.argument("accounts", nargs=-1, type=PATH, metavar="[ACCOUNT]...")
@click.option("--once", is_flag=True, help="Catch up, then exit.")
@click.option("--dry-run", is_flag=True, help="Show what --once would do, and change nothing.")
@click.option("--sort-unread", is_flag=True, help="Also sort the older unread mail in the inbox.")
@setting("--infer/--no-infer", help="Learn from mail that is kept or left in Junk [on].")
@scoring_options
def watch(accounts: tuple[str, ...], once: bool, dry_run: bool, sort_unread: bool) -> None:
    """Sort new mail, and learn from what you move.

    An ACCOUNT is a Maildir, imaps://USER@HOST[:PORT], the same with imap:// for STARTTLS, or a
    name from the config. With none, it watches all of the config's. A password comes from the
    config, SPAMNB_PASSWORD or a prompt.

    The first start learns from the folders as they are. After that, drag a mistake into or out of
    Junk in any mail client. No message is ever edited or deleted.
    """
    from spamnb.daemon import supervisor
    from spamnb.daemon.once import run_once
    from spamnb.mailbox.accounts import chosen
    from spamnb.mailbox.imap import secret

    def load() -> list[Config]:
        return chosen(accounts, settings())

    start_logging()
    for account in load():
        secret.ask_if_needed(account)
    if once or dry_run:
        sys.exit(not run_once(load(), is_dry_run=dry_run, sort_unread=sort_unread))
    supervisor.Supervisor(load, sort_unread=sort_unread).run()


@click.command("filter")
@click.option(
    "--on-error",
    type=click.Choice(["pass", "defer"]),
    help="Pass the mail on unchanged, or exit 75 [pass].",
)
@click.option("--deadline", metavar="SECONDS", help="Give up on a verdict after this long [5].")
@click.option(
    "--exit-status", is_flag=True, help="Exit 0 spam, 1 ham, 2 unsure, 3 error. Not for delivery."
)
@scoring_options
def filter_(**_: object) -> None:
    """Copy a message from stdin to stdout, adding verdict headers.

    On any failure the message goes out unchanged, with the cause on stderr. It is far quicker
    beside a `spamnb serve` of your own that has the same model and settings.
    """
    # This gives the help and completion. `__main__` runs the filter, outside click.
    raise click.UsageError("run this as: spamnb filter")


@click.command()
@click.argument("name", type=click.Choice(units.NAMES), default=units.NAMES[0], metavar="[NAME]")
@click.option(
    "--maildir",
    "maildirs",
    type=PATH,
    multiple=True,
    help="A Maildir to watch; repeat it for more [the config's accounts, else ~/Maildir].",
)
@click.option("--force", is_flag=True, help="With --install, replace a unit that differs.")
@click.option(
    "--install", is_flag=True, help="Save it where systemd looks, in place of printing it."
)
@model_options
def unit(name: str, maildirs: tuple[str, ...], force: bool, install: bool) -> None:
    """Print or install a systemd unit that runs this copy of spamnb.

    \b
    spamnb.service        user unit for `watch` (the default)
    spamnb@.service       system template for `watch`, one instance a user
    spamnb-serve.service  system unit for `serve`
    spamnb-serve.socket   its socket
    """
    given = given_settings()
    is_user_unit = name == units.USER_UNIT
    # A unit can be written for a config that is still to come.
    has_config = os.path.exists(os.path.expanduser(given.get("config", ".")))
    accounts = [each.name for each in settings().accounts] if is_user_unit and has_config else []
    if "account" in given:
        raise click.UsageError("one unit serves all the accounts, so drop --account")
    text = units.render(name, maildirs, accounts, given)
    if any(map(imapurl.is_url, maildirs)):
        raise click.UsageError("a service needs its password in the config; run: spamnb setup")
    if not install:
        click.echo(text, nl=False)
        return
    if is_user_unit and not (maildirs or accounts):
        maildirs = ("~/Maildir",)  # which the unit then watches
    for maildir in maildirs:
        if not os.path.isdir(os.path.expanduser(maildir)):
            complain(maildir, "no such folder yet; create it, or pass --maildir")
    path = units.install(name, text, force=force)
    click.echo(f"Wrote {path}. Start it with:\n  {units.start_command(name)}")
