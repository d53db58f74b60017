"""`setup`."""

import os
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import closing
from email.utils import parseaddr
from pathlib import Path
from typing import Any

import click

from spamnb import config, imapurl
from spamnb.cli.options import PATH, model_options
from spamnb.config import Config
from spamnb.daemon import once
from spamnb.errors import ConfigError, SpamnbError, printable
from spamnb.mailbox import Folder, LoginRefused, Mailbox, planning
from spamnb.mailbox.accounts import account_named, open_mailbox
from spamnb.mailbox.imap import providers, secret
from spamnb.mailbox.places import INBOX
from spamnb.paths import config_path
from spamnb.senders import authresults
from spamnb.senders.facts import facts_of
from spamnb.service import setup, units
from spamnb.service.log import start_logging
from spamnb.text.fields import fields_of
from spamnb.text.transport import canonical

_PREVIEWED = 500  # messages of each folder on a server, as they will be downloaded again
_VOUCHING = ("authentication-results",)
_SAMPLED = 100
_TRIES = 3


@click.command("setup")
@click.argument("address", required=False, type=PATH)
@click.option("--server", metavar="HOST[:PORT]", help="The IMAP server [known, for big providers].")
@click.option("--user", metavar="NAME", help="The name to log in with [ADDRESS].")
@click.option("--password-command", metavar="COMMAND", help="Prints the password.")
@click.option("--password-file", type=PATH, metavar="FILE", help="Holds the password.")
@click.option("--token-command", metavar="COMMAND", help="Prints an OAuth access token.")
@click.option("--ca-file", type=PATH, metavar="FILE", help="Certificates to trust [the system's].")
@click.option("--authserv-id", metavar="ID", help="Whose Authentication-Results to believe.")
@click.option("--name", metavar="NAME", help="The account's name in the config.")
@click.option("--preview/--no-preview", default=True, help="Show a dry run first [on].")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, as without a terminal.")
@click.option("--unit/--no-unit", default=None, help="Install the systemd service [ask, else no].")
@click.option("--start/--no-start", default=None, help="Install and start it [ask, else no].")
@model_options
def setup_(
    address: str | None,
    server: str | None,
    user: str | None,
    name: str | None,
    authserv_id: str | None,
    preview: bool,
    yes: bool,
    unit: bool | None,
    start: bool | None,
    **keys: Any,
) -> None:
    """Add a mailbox to the config, and offer to run it as a service.

    ADDRESS is a mail address, imaps://USER@HOST or a Maildir. It tests the login, and changes
    nothing in the mailbox. A password that you type, or that is in SPAMNB_PASSWORD, is saved in a
    file that only you can read. Run it again to change an account's password.
    """
    asks = sys.stdin.isatty() and not yes
    given = click.get_current_context().meta.get("settings", {})
    own_path = given.get("config") or os.environ.get("SPAMNB_CONFIG")
    path = os.path.expanduser(own_path or config_path())
    present = config.load(path if os.path.exists(path) else os.devnull, db=given.get("db"))
    names = [each.name for each in present.accounts]
    address = address or given.get("account")
    if not (address or asks):
        raise click.UsageError("give a mail address, imaps://USER@HOST or a Maildir")
    address = (address or click.prompt("Your mail address, or the path of a Maildir")).strip()
    account = account_named(
        address if address in names else _mailbox(address, server, user, asks), present
    )
    if (server or user) and (address in names or imapurl.is_url(address)):
        raise click.UsageError("--server and --user go with a mail address; a URL holds its own")
    if account.url and not (keys["ca_file"] or account.ca_file):  # a service would not have it
        keys["ca_file"] = os.environ.get("SSL_CERT_FILE")
    known_as = account.name if account in present.accounts else None
    if name and name != known_as and name in names:
        raise ConfigError(f"another account is named {name}; choose a new --name")
    keys = _checked(keys, account) | {"name": name or known_as or setup.name_for(account, names)}
    is_ours = account.url and account.password_file == setup.password_path(path, account.url)
    if is_ours and (asks or os.environ.get(secret.VARIABLE)):  # it may have changed
        account = account._replace(password_file=None)
    account = account._replace(**keys)

    start_logging()
    listed, servers = _log_in(account, asks=asks)
    click.echo(
        printable(f"Opened {account.url or account.maildir}, which has {len(listed)} folders.")
    )
    if authserv_id := authserv_id or _chosen_server(account, servers, asks=asks):
        keys["authserv_id"] = config.merged({}, {"authserv_id": authserv_id}).scoring.authserv_id
        account = account._replace(
            scoring=account.scoring._replace(authserv_id=keys["authserv_id"])
        )
    if preview:
        _preview(account)
    if asks:
        click.confirm(printable(f"Save this account in {path}?"), default=True, abort=True)
    if account.url and not secret.has_own_source(account):
        keys["password_file"] = setup.save_password(path, account.url, secret.read(account))
        click.echo(printable(f"Saved the password in {keys['password_file']}, for you alone."))
    if "db" in given:
        keys["db"] = given["db"] if "://" in given["db"] else _absolute(given["db"])
    where = {"url": account.url} if account.url else {"maildir": _absolute(account.maildir or "")}
    setup.save_account(path, known_as, {"name": keys["name"]} | ({} if known_as else where) | keys)
    if is_ours and not keys.get("password_file", True):  # another source has replaced it
        Path(setup.password_path(path, account.url or "")).unlink(missing_ok=True)
    click.echo(printable(f"Saved the account {keys['name']} in {path}."))
    _offer_service(path if own_path else None, unit=unit, start=start, asks=asks)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _mailbox(address: str, server: str | None, user: str | None, asks: bool) -> str:
    """Return the URL or the Maildir that an answer stands for."""
    if imapurl.is_url(address):
        return address
    if os.path.isdir(_absolute(address)) or not ("@" in address or server):
        return _absolute(address)
    address = parseaddr(address)[1] or address
    domain = address.rpartition("@")[2]
    provider = providers.of_domain(domain)
    if asks and not server:
        server = click.prompt("IMAP server", provider.host if provider else f"imap.{domain}")
    if not (server := server or (provider and provider.host)):
        raise click.UsageError(
            printable(
                f"the server for {domain} is not known; give it, as in --server imap.{domain}"
            )
        )
    if asks and not user:
        user = click.prompt("User name", address)
    return setup.url_for(user or address, server)


def _checked(options: dict[str, Any], account: Config) -> dict[str, Any]:
    """Turn the options into config keys. A new source for the secret replaces the old one."""
    keys = {k: _absolute(v) if k.endswith("_file") else v for k, v in options.items() if v}
    if keys and not account.url:
        raise click.UsageError(f"a Maildir needs no --{min(keys).replace('_', '-')}")
    if len(sources := keys.keys() & set(config.SECRETS)) > 1:
        raise click.UsageError(
            "give one of --password-command, --password-file and --token-command"
        )
    return dict.fromkeys(config.SECRETS if sources else ()) | keys


def _log_in(account: Config, *, asks: bool) -> tuple[list[Folder], list[str]]:
    """Return the folders, and the servers that vouch for the inbox's mail."""
    provider = providers.of_host(imapurl.parse(account.url).host) if account.url else None
    if provider and provider.advice and not secret.has_own_source(account):
        click.echo(f"{provider.advice}.")
    tries = 0
    while True:
        if asks:
            secret.ask_if_needed(account)
        try:
            with closing(open_mailbox(account)) as mailbox:
                listed = mailbox.folders()
                return listed, _usual_servers(mailbox, planning.plan(listed, account))
        except LoginRefused as error:
            if not asks or secret.has_own_source(account) or (tries := tries + 1) == _TRIES:
                raise
            click.echo(printable(error), err=True)
            secret.ask(account)


def _usual_servers(mailbox: Mailbox, plan: planning.Plan) -> list[str]:
    inbox = next(key for key, place in plan.places.items() if place == INBOX)
    newest = list(mailbox.changes(inbox, None).present)[-_SAMPLED:]
    heads = mailbox.heads(inbox, newest, _VOUCHING)
    return authresults.usual(
        Counter(facts_of(fields_of(canonical(head), _VOUCHING)).topmost_server for _, head in heads)
    )


def _chosen_server(account: Config, servers: list[str], *, asks: bool) -> str | None:
    for server in () if account.scoring.authserv_id else servers:
        question = (
            f"Your mail is checked by {server}. Is that your provider, to be believed on forgeries?"
        )
        if not asks:
            click.echo(printable(f"Suggested: {authresults.advice(server)}, or --authserv-id."))
        elif click.confirm(printable(question), default=True):
            return server
    return None


def _preview(account: Config) -> None:
    if account.url:
        account = account._replace(max_messages=min(account.max_messages, 4 * _PREVIEWED))
    sample = f", on up to {_PREVIEWED} messages of each folder" * bool(account.url)
    click.echo(f"A dry run{sample}:")
    once.run_once([account], is_dry_run=True, sort_unread=False, on_stop=_abort)


def _abort() -> None:
    raise click.Abort


def _offer_service(
    config_path: str | None, *, unit: bool | None, start: bool | None, asks: bool
) -> None:
    if asks and unit is None and not start:
        unit = click.confirm("Install it as a systemd service?", default=True)
    if not (unit or start):
        option = f" --config {shlex.quote(config_path)}" if config_path else ""
        click.echo(f"Start sorting with: spamnb watch{option}")
        click.echo(f"Or make it a service with: spamnb unit --install{option}")
        return
    text = units.render(
        units.USER_UNIT, [], ["all"], {"config": config_path} if config_path else {}
    )
    click.echo(printable(f"Wrote {units.install(units.USER_UNIT, text, force=False)}."))
    if not (click.confirm("Start it now?", default=True) if asks and start is None else start):
        click.echo(f"Start it with: {units.start_command(units.USER_UNIT)}")
        return
    for words in (["daemon-reload"], ["enable", "spamnb"], ["restart", "spamnb"]):
        try:
            subprocess.run(["systemctl", "--user", *words], check=True, stdin=subprocess.DEVNULL)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SpamnbError(
                f"the account is saved, but systemctl --user {words[0]} failed; run: spamnb watch"
            ) from error
    click.echo("It is running. Follow it with: journalctl --user -u spamnb -f")
