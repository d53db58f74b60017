"""The commands for a server with many users: `serve`, `tell`, `health` and `rebuild-site`."""

import os
import sys
from contextlib import ExitStack

import click

from spamnb import paths
from spamnb.cli.options import (
    PATH,
    complain,
    model_options,
    scoring_options,
    settings,
    users_options,
)
from spamnb.errors import ConfigError, SpamnbError, printable

_SHORTEST_TOKEN = 16
_HEALTH_SECONDS = 10
_CRITICAL = 2  # the exit status by which monitoring knows a failed check

_socket_option = click.option(
    "--socket", "path", type=PATH, help="The server's unix socket [$XDG_RUNTIME_DIR/spamnb.sock]."
)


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
@click.option("--http", metavar="HOST:PORT", help="Serve the HTTP API, guarded by SPAMNB_TOKEN.")
@users_options
@click.option("--allow-tell", is_flag=True, help="Let clients teach (spamc -L, tell, /v1/learn).")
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
@click.option(
    "--workers",
    type=click.IntRange(1, 64),
    default=1,
    metavar="N",
    help="Share the load among this many cores [1].",
)
@scoring_options
def serve(
    path: str | None,
    socket_mode: str,
    listen: tuple[str, ...],
    http: str | None,
    allow_tell: bool,
    max_size: int,
    timeout: float,
    workers: int,
) -> None:
    """Answer spamc, Exim and other clients of spamd, or HTTP.

    With --users, the client's User: or ?user= picks a model. Whoever can connect may name anyone.
    """
    import asyncio

    from spamnb.model.admin.users import Users
    from spamnb.server import connections, running, sockets
    from spamnb.server.dispatcher import Dispatcher
    from spamnb.service.log import start_logging

    config = settings()
    token = os.environ.get("SPAMNB_TOKEN", "").strip()
    if http and not token:
        raise ConfigError("--http needs a token; set SPAMNB_TOKEN=$(openssl rand -hex 24)")
    if http and len(token) < _SHORTEST_TOKEN:
        complain("warning", f"SPAMNB_TOKEN could be guessed; use {_SHORTEST_TOKEN} characters")
    start_logging()
    users = Users(config.users, config.user_domains) if config.users else None
    dispatcher = Dispatcher(config, users, workers)
    with ExitStack() as stack:
        web = stack.enter_context(sockets.tcp(http, "--http")) if http else None
        listeners = sockets.inherited()
        if not listeners:
            listeners = [stack.enter_context(sockets.tcp(address)) for address in listen]
            if path or not (listen or http):
                unix = sockets.unix(path or paths.socket_path(), int(socket_mode, 8))
                listeners.append(stack.enter_context(unix))
        options = connections.Options(allow_tell, max_size, timeout)
        asyncio.run(running.run(dispatcher, options, listeners, web, token))


@click.command()
@click.option("--folder", metavar="NAME", required=True, help="Where the message was put.")
@click.option("--user", metavar="NAME", help="Whose model learns it.")
@_socket_option
def tell(**_: object) -> None:
    """Tell `serve` that a person moved the message on stdin.

    Junk teaches spam, and the inbox or a folder of good mail teaches ham. Trash and its like teach
    nothing. This is for IMAPSieve.
    """
    # This gives the help and completion. `__main__` runs it, outside click.
    raise click.UsageError("run this as: spamnb tell")


@click.command()
@_socket_option
@click.option("--connect", metavar="HOST:PORT", help="Ask the server that has this --listen.")
def health(path: str | None, connect: str | None) -> None:
    """Have `serve` score a message; exit 0 if it can, else 2."""
    from spamnb.delivery import client
    from spamnb.server import sockets

    try:
        address = sockets.host_and_port(connect, "--connect") if connect else path
        client.ask(address or paths.running_socket(), "HEALTH", {}, b"", _HEALTH_SECONDS)
    except SpamnbError as error:
        click.echo(f"CRITICAL: {printable(error)}")
        sys.exit(_CRITICAL)
    click.echo("OK: the server gives verdicts")


@click.command("rebuild-site")
@users_options
@click.option(
    "--max-share",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.1,
    metavar="SHARE",
    help="The most of each label that one user may supply [0.1].",
)
@model_options
def rebuild_site(max_share: float) -> None:
    """Teach the site model its users' firm lessons, afresh.

    What you taught it yourself stays. A message on which users disagree is left out.
    """
    from spamnb.model.admin.site import rebuild
    from spamnb.model.admin.users import Users
    from spamnb.model.model import Model

    config = settings()
    if not (config.users and config.scoring.site_db):
        raise click.UsageError("give both --users and --site-db, or set them in the config")
    with Model(config.scoring.site_db) as site:
        done = rebuild(site, Users(config.users), share=max_share, most=config.max_messages)
        needs = site.shortfall()
    click.echo(
        f"{done.taken['ham']} ham and {done.taken['spam']} spam from {done.users} users;"
        f" {done.over_cap} over the cap, {done.disputed} disputed, {done.withdrawn} withdrawn"
    )
    if needs:
        complain("the site model is not ready", f"it needs {needs}; train it, or raise --max-share")
