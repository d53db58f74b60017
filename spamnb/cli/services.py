"""`watch`, `filter`, `serve` and `unit`."""

import os
import sys
from contextlib import ExitStack

import click

from spamnb import service, units
from spamnb.cli.options import PATH, complain, model_options, scoring_options, setting, settings


@click.command()
@click.argument("maildir", type=PATH)
@click.option("--once", is_flag=True, help="Catch up, then exit.")
@click.option("--dry-run", is_flag=True, help="Show what --once would do, and change nothing.")
@click.option("--sort-unread", is_flag=True, help="Also sort the older unread mail in the inbox.")
@setting("--infer/--no-infer", help="Learn from mail that is kept or left in Junk [on].")
@scoring_options
def watch(maildir: str, once: bool, dry_run: bool, sort_unread: bool) -> None:
    """Sort a Maildir's new mail, and learn from what you move.

    The first start learns from the folders as they are. After that, drag a mistake into or out of
    Junk in any mail client. No message is ever edited or deleted.
    """
    from spamnb.daemon import watcher

    service.start_logging()
    sys.exit(
        not watcher.watch(maildir, settings, once=once, dry_run=dry_run, sort_unread=sort_unread)
    )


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

    On any failure the message goes out unchanged, with the cause on stderr.
    """
    # This gives the help and completion. `__main__` runs the filter, outside click.
    raise click.UsageError("run this as: spamnb filter")


@click.command()
@click.option(
    "--socket", "path", type=PATH, help="Listen on this unix socket [$XDG_RUNTIME_DIR/spamnb.sock]."
)
@click.option(
    "--socket-mode",
    type=click.Choice(["600", "660", "666"]),
    default="600",
    help="Who may connect [600].",
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    multiple=True,
    help="Listen on TCP, which has no access control.",
)
@click.option("--allow-tell", is_flag=True, help="Let clients teach the model (spamc -L).")
@click.option(
    "--max-size",
    type=click.IntRange(1, 100 << 20),
    default=64 << 20,
    metavar="BYTES",
    help="Refuse larger mail [64 MiB].",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0.01, 3600),
    default=30,
    metavar="SECONDS",
    help="Drop a slower client [30].",
)
@scoring_options
def serve(
    path: str | None,
    socket_mode: str,
    listen: tuple[str, ...],
    allow_tell: bool,
    max_size: int,
    timeout: float,
) -> None:
    """Answer spamc, Exim and other clients of SpamAssassin's spamd."""
    import asyncio

    from spamnb.delivery import server, sockets

    service.start_logging()
    daemon = server.Server(settings(), server.Options(allow_tell, max_size, timeout))
    with ExitStack() as stack:
        if not (listeners := sockets.inherited()):
            listeners = [stack.enter_context(sockets.tcp(address)) for address in listen]
            if path or not listen:
                unix = sockets.unix(path or sockets.default_path(), int(socket_mode, 8))
                listeners.append(stack.enter_context(unix))
        asyncio.run(daemon.run(listeners))


@click.command()
@click.argument("name", type=click.Choice(units.NAMES), default=units.NAMES[0], metavar="[NAME]")
@click.option("--maildir", type=PATH, help="The Maildir to watch [~/Maildir].")
@click.option(
    "--install", is_flag=True, help="Save it where systemd looks, in place of printing it."
)
@model_options
def unit(name: str, maildir: str | None, install: bool) -> None:
    """Print or install a systemd unit that runs this copy of spamnb.

    \b
    spamnb.service        user unit for `watch` (the default)
    spamnb@.service       system template for `watch`, one instance a user
    spamnb-serve.service  system unit for `serve`
    spamnb-serve.socket   its socket
    """
    given = click.get_current_context().meta.get("settings", {})
    text = units.render(name, maildir=maildir, db=given.get("db"), config=given.get("config"))
    if not install:
        click.echo(text, nl=False)
        return
    if name == units.USER_UNIT and not os.path.isdir(maildir or os.path.expanduser("~/Maildir")):
        complain(maildir or "~/Maildir", "no such folder yet; create it, or pass --maildir")
    path = units.destination(name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    click.echo(f"Wrote {path}. Start it with:\n  {units.start_command(name)}")
