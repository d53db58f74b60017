"""The command that serves the page: `web`."""

import ipaddress
import os
import secrets
import shutil
import signal
import socket
import sys
from functools import partial
from urllib.parse import quote

import click

from spamnb import config, store
from spamnb.cli.options import complain, given_settings, scoring_options
from spamnb.errors import ConfigError
from spamnb.server import sockets

_DEFAULT = "127.0.0.1:8025"
_SHORTEST_TOKEN = 16


@click.command()
@click.option(
    "--listen", metavar="HOST:PORT", help=f"Where to listen [{_DEFAULT}, or a free port]."
)
@scoring_options
def web(listen: str | None) -> None:
    """Serve a page for reviewing and mending.

    It prints its address, with a token that is new each time unless SPAMNB_TOKEN sets it.
    """
    import waitress

    from spamnb.reading import contained
    from spamnb.service.log import start_logging
    from spamnb.web import app

    given = given_settings()
    path = given.pop("config", None)
    load_config = partial(config.load, path, **given)
    command = _command(path, given.get("db"), load_config())
    token = os.environ.get("SPAMNB_TOKEN") or secrets.token_urlsafe(24)
    if len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f"SPAMNB_TOKEN could be guessed; make it {_SHORTEST_TOKEN} characters or more"
        )
    listener = _listener(listen)
    address, port = listener.getsockname()[:2]
    host, _, _ = (listen or _DEFAULT).rpartition(":")
    if not ipaddress.ip_address(address).is_loopback:
        complain("warning", "others on the network can read this page's traffic; use an SSH tunnel")
    if ipaddress.ip_address(address).is_unspecified:
        host = socket.gethostname()
    start_logging()
    contained.start_worker()
    application = app.create(load_config, command, token, [host, f"{host}.local"])
    server = waitress.create_server(
        application, sockets=[listener], ident="", max_request_body_size=app.MAX_REQUEST_BYTES
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    click.echo(f"http://{host}:{port}/?token={quote(token, safe='')}")
    sys.stdout.flush()
    server.run()


def _command(path: str | None, db: str | None, settings: config.Config) -> list[str]:
    """Return how to run spamnb with this page's config and model, from any shell of the owner's."""
    from spamnb.model.model import Model

    command = ["spamnb"] if shutil.which("spamnb") else [sys.executable, "-m", "spamnb"]
    if path := path or os.environ.get("SPAMNB_CONFIG"):
        command += ["--config", os.path.abspath(os.path.expanduser(path))]
    if db or os.environ.get("SPAMNB_DB"):
        with Model(settings.db) as model:
            place = model.location  # which leaves out any password
        command += ["--db", place if store.is_url(place) else os.path.abspath(place)]
    return command


def _listener(listen: str | None) -> socket.socket:
    """Listen where asked, or else on the usual port, or if that is taken on any."""
    try:
        return sockets.tcp(listen or _DEFAULT)
    except ConfigError:
        if listen:
            raise
        return sockets.tcp("127.0.0.1:0")
