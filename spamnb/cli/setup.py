"""The command that adds an account, step by step: `setup`."""

import os
import shlex
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import click

from spamnb import config, imapurl
from spamnb.cli import finding
from spamnb.cli.login import sign_in, tell_daemon
from spamnb.cli.options import PATH, config_file, given_settings, model_options
from spamnb.config import Config, OAuth
from spamnb.daemon import once
from spamnb.errors import ConfigError, printable
from spamnb.journal import health
from spamnb.mailbox import Folder, LoginRefused, Mailbox, planning
from spamnb.mailbox.accounts import account_named, mailbox_name, open_mailbox
from spamnb.mailbox.imap import providers, secret, tokens
from spamnb.mailbox.imap.oauth import Tokens
from spamnb.mailbox.places import INBOX
from spamnb.model.model import Model
from spamnb.senders import authresults
from spamnb.senders.facts import facts_of
from spamnb.service import managers, setup, systemd
from spamnb.service.log import start_logging
from spamnb.text.fields import fields_of
from spamnb.text.tokenizer import Outline
from spamnb.text.transport import canonical

_PREVIEWED = 500  # messages of each folder on a server, as they will be downloaded again
_AUTH_FIELDS = ("authentication-results",)
_SAMPLED = 100  # of the inbox's newest messages, to see which servers check its mail
_LOGIN_TRIES = 3
_TAKE_UP_SECONDS = 20  # for a daemon to see a request, reload, and open one more mailbox


class _Trial(NamedTuple):
    """What came of opening a mailbox."""

    folders: list[Folder]
    servers: list[str]  # that check the inbox's mail
    new_tokens: Tokens | None  # if it took a sign-in


@click.command("setup")
@click.argument("address", required=False, type=PATH)
@click.option("--server", metavar="HOST[:PORT]", help="The IMAP server [known, or looked up].")
@click.option(
    "--user", type=str.strip, metavar="NAME", help="The name to log in with [by the provider]."
)
@click.option("--password-command", metavar="COMMAND", help="Prints the password.")
@click.option("--password-file", type=PATH, metavar="FILE", help="Holds the password.")
@click.option("--token-command", metavar="COMMAND", help="Prints an OAuth access token.")
@click.option("--client-id", metavar="ID", help="Your app's, to sign in to Microsoft by OAuth.")
@click.option("--ca-file", type=PATH, metavar="FILE", help="Certificates to trust [the system's].")
@click.option("--authserv-id", metavar="ID", help="Whose Authentication-Results to believe.")
@click.option("--name", type=str.strip, metavar="NAME", help="The account's name in the config.")
@click.option("--preview/--no-preview", default=True, help="Show a dry run first [on].")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing, as without a terminal.")
@click.option("--unit/--no-unit", default=None, help="Install the service [ask, else no].")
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
    **options: Any,
) -> None:
    """Add a mailbox to the config, and offer to run it as a service.

    ADDRESS is a mail address, imaps://USER@HOST or a Maildir. It tests the login, and changes
    nothing in the mailbox. A password that you type, or that is in SPAMNB_PASSWORD, is saved in a
    file that only you can read. Run it again to change an account's password.

    It knows the servers of the big providers. For another domain it looks up the MX record, and
    asks you to confirm its guess. Microsoft needs a --client-id: see docs/accounts.md.
    """
    asks = sys.stdin.isatty() and not yes
    given = given_settings()
    path = config_file()
    own_path = path if "config" in given or os.environ.get("SPAMNB_CONFIG") else None
    readable = path if os.path.exists(path) else os.devnull
    present = config.load(readable, db=given.get("db"))
    earlier = config.load(readable).accounts  # as a running daemon has them

    # Work out the account, and the keys to write for it.
    account = _account_at(address or given.get("account"), server, user, present, asks=asks)
    known_as = account.name if account in present.accounts else None  # None for a new account
    if not known_as:
        _refuse_second_way_in(account, present.accounts)
    name = _name_for(account, name, known_as, present)
    keys = _login_keys(options | _provider_needs(options, account, asks=asks), account)
    keys["name"] = name
    before = account  # as the config has it, or without any key if it is new
    if _saved_password_file(path, account) and (asks or os.environ.get(secret.VARIABLE)):
        account = account._replace(password_file=None)  # so that a new password is read
    account = account._replace(**keys)

    # Try it out.
    start_logging()
    trial = _log_in(account, asks=asks)
    mailbox = account.url or account.maildir
    click.echo(printable(f"Opened {mailbox}, which has {len(trial.folders)} folders."))
    authserv_id = authserv_id or _chosen_server(account, trial.servers, asks=asks)
    if authserv_id:
        authserv_id = config.merged({}, {"authserv_id": authserv_id}).scoring.authserv_id
        keys["authserv_id"] = authserv_id
        account = account._replace(scoring=account.scoring._replace(authserv_id=authserv_id))
    if preview:
        _preview(account)

    if asks and not known_as:
        keys |= _for_a_phone(account)

    # Save it.
    if asks:
        click.confirm(printable(f"Save this account in {path}?"), default=True, abort=True)
    if account.url and not secret.has_own_source(account):
        keys["password_file"] = setup.save_password(path, account.url, secret.read(account))
        click.echo(printable(f"Saved the password in {keys['password_file']}, for you alone."))
    if trial.new_tokens:
        tokens.save(account, trial.new_tokens)
    if "db" in given:
        keys["db"] = given["db"] if "://" in given["db"] else _absolute(given["db"])
    _save(path, account, known_as, keys)
    _erase_replaced_secrets(path, before, config.load(path, name))
    click.echo(printable(f"Saved the account {name} in {path}."))

    # Have it sorted: by the daemon that has it, by one that has the others, or by a new service.
    has_daemon = tell_daemon(before)
    if not (has_daemon or start):
        has_daemon = _hand_to_daemon(config.load(path, name), earlier, own_path)
    if unit or start or not has_daemon:
        _offer_service(name, own_path, unit=unit, start=start, asks=asks)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _account_at(
    address: str | None, server: str | None, user: str | None, present: Config, *, asks: bool
) -> Config:
    """Return the account for a name, a mail address, a URL or a Maildir. Ask if none is given."""
    if not (address or asks):
        raise click.UsageError("give a mail address, imaps://USER@HOST or a Maildir")
    address = (address or click.prompt("Your mail address, or the path of a Maildir")).strip()
    is_name = any(each.name == address for each in present.accounts)
    if is_name or imapurl.is_url(address):
        if server or user:
            raise click.UsageError(
                "--server and --user go with a mail address; a URL holds its own"
            )
        return account_named(address, present)
    if os.path.isdir(_absolute(address)) or not ("@" in address or server):
        return account_named(_absolute(address), present)
    return account_named(
        finding.url_of(address, server, user, present.accounts, asks=asks), present
    )


def _refuse_second_way_in(new: Config, accounts: Sequence[Config]) -> None:
    """Raise if a listed account has the same user and host. The two would undo each other."""
    for account in accounts:
        if new.url and account.url and _user_and_host(account.url) == _user_and_host(new.url):
            name = shlex.quote(account.name)
            raise ConfigError(
                f"this mailbox is set up already, as {account.url}. To change its password, run: "
                f"spamnb setup {name}. To reach it in this way instead, first run: "
                f"spamnb remove {name}. If it really is another mailbox, add it to the config "
                "by hand"
            )


def _user_and_host(text: str) -> tuple[str, str]:
    url = imapurl.parse(text)
    provider = providers.of_host(url.host)  # which may have several names
    return url.user.casefold(), provider.host if provider else url.host.rstrip(".")


def _name_for(account: Config, wanted: str | None, known_as: str | None, present: Config) -> str:
    """Return an account's name: the one asked for, else the one that it has, else a new one."""
    taken = [each.name for each in present.accounts]
    if wanted and wanted != known_as and wanted in taken:
        raise ConfigError(f"another account is named {wanted}; choose a new --name")
    return wanted or known_as or setup.name_for(account, taken)


def _provider_needs(options: dict[str, Any], account: Config, *, asks: bool) -> dict[str, str]:
    """Ask for the options that an account's provider cannot do without, or else demand them."""
    provider = _provider_of(account)
    if not provider:
        return {}
    has_token = account.oauth or account.token_command or options["token_command"]
    has_certificate = account.ca_file or options["ca_file"] or os.environ.get("SSL_CERT_FILE")
    if provider.oauth and not (has_token or options["client_id"]):
        key, question = "client_id", "Client id"
        need = (
            "Microsoft takes no password, only a sign-in through an app that you register. "
            "At https://entra.microsoft.com, add an app registration for any organisation and "
            "personal accounts, allow public client flows, and copy its client id. "
            "docs/accounts.md has each step."
        )
    elif provider.is_bridge and not has_certificate:
        key, question = "ca_file", "The path of its cert.pem"
        need = (
            "Proton Mail is reached through Proton Mail Bridge, which has a certificate of its "
            "own. Export that in Bridge's advanced settings."
        )
    else:
        return {}
    if not asks:
        raise click.UsageError(f"{need} Then give it with --{key.replace('_', '-')}.")
    click.echo(need)
    return {key: click.prompt(question).strip()}


def _provider_of(account: Config) -> providers.Provider | None:
    if not account.url:
        return None
    url = imapurl.parse(account.url)
    return providers.of_host(url.host, url.port)


def _login_keys(options: dict[str, Any], account: Config) -> dict[str, Any]:
    """Turn the options for logging in into config keys.

    A new source for the secret replaces the old one, so the other sources are then set to None.
    """
    if account.url and not (options["ca_file"] or account.ca_file):
        # A service would not have the variable.
        options = options | {"ca_file": os.environ.get("SSL_CERT_FILE")}
    keys: dict[str, Any] = {}
    for key, value in options.items():
        if value:
            keys[key] = _absolute(value) if key.endswith("_file") else value
    if keys and not account.url:
        raise click.UsageError(f"a Maildir needs no --{min(keys).replace('_', '-')}")
    if client_id := keys.pop("client_id", "").strip():
        keys["oauth"] = (account.oauth or OAuth(client_id))._replace(client_id=client_id)
    sources = keys.keys() & set(config.SECRETS)
    if len(sources) > 1:
        raise click.UsageError(
            "give one of --password-command, --password-file, --token-command and --client-id"
        )
    if sources:
        return dict.fromkeys(config.SECRETS) | keys
    return keys


def _saved_password_file(path: str, account: Config) -> str | None:
    """Return the account's password file, if it is one that an earlier `setup` wrote."""
    if account.url and account.password_file == setup.password_path(path, account.url):
        return account.password_file
    return None


def _erase_replaced_secrets(path: str, before: Config, after: Config) -> None:
    """Erase the password or the tokens that were saved for an account, if it has given them up."""
    saved_password = _saved_password_file(path, before)
    if saved_password and not after.password_file:
        Path(saved_password).unlink(missing_ok=True)
    if before.oauth and not after.oauth:
        Path(tokens.path_for(before.url or "")).unlink(missing_ok=True)


def _log_in(account: Config, *, asks: bool) -> _Trial:
    """Open the mailbox. If that is refused, ask for the password again, or run a sign-in."""
    provider = _provider_of(account)
    if provider and provider.advice and not secret.has_own_source(account):
        click.echo(f"{provider.advice}.")
    new_tokens = None
    tries = 0
    while True:
        if asks:
            secret.ask_if_needed(account)
        try:
            with closing(open_mailbox(account)) as mailbox:
                listed = mailbox.folders()
                servers = _usual_servers(mailbox, planning.plan(listed, account))
                return _Trial(listed, servers, new_tokens)
        except LoginRefused as error:
            tries += 1
            if account.oauth and not new_tokens:
                new_tokens = sign_in(account)
            elif asks and not secret.has_own_source(account) and tries < _LOGIN_TRIES:
                click.echo(printable(error), err=True)
                secret.ask(account)
            else:
                raise


def _usual_servers(mailbox: Mailbox, plan: planning.Plan) -> list[str]:
    """List the servers that usually judge DMARC for the inbox's mail."""
    inbox = next(key for key, place in plan.places.items() if place == INBOX)
    newest = list(mailbox.changes(inbox, None).present)[-_SAMPLED:]
    heads = mailbox.heads(inbox, newest, _AUTH_FIELDS)
    facts = (facts_of(fields_of(canonical(head), _AUTH_FIELDS), Outline()) for _, head in heads)
    return authresults.usual(Counter(each.dmarc_server for each in facts))


def _chosen_server(account: Config, servers: list[str], *, asks: bool) -> str | None:
    """Ask which server to believe, unless one of them is. If none is chosen, say what is missed."""
    trusted = account.scoring.authserv_id
    if authresults.unbelieved(servers, [trusted]) != servers:
        return None
    for server in servers if asks else ():
        question = (
            f"Your mail is checked by {server}. Is that your provider, to be believed on forgeries?"
        )
        if click.confirm(printable(question), default=not trusted):
            return server
    if advice := authresults.advice(servers, is_set=bool(trusted)):
        click.echo(printable(f"Note: {advice}."))
    return None


def _for_a_phone(account: Config) -> dict[str, Any]:
    """Offer the settings that help an owner who has only a mail app, and return those chosen."""
    offers = {
        "digest": ("Put a digest into your inbox each week?", "weekly"),
        "mark_junk_read": ("Mark the mail that it junks as read?", True),
        "flag_unsure": ("Set the keyword Unsure on mail that it is unsure of?", True),
    }
    return {
        key: value
        for key, (question, value) in offers.items()
        if not getattr(account, key) and click.confirm(question, default=False)
    }


def _preview(account: Config) -> None:
    """Show a dry run. On a server it reads only a sample."""
    if account.url:
        account = account._replace(max_messages=min(account.max_messages, 4 * _PREVIEWED))
        click.echo(f"A dry run, on up to {_PREVIEWED} messages of each folder:")
    else:
        click.echo("A dry run:")
    once.run_once([account], is_dry_run=True, sort_unread=False, on_stop=_abort)


def _abort() -> None:
    raise click.Abort


def _save(path: str, account: Config, known_as: str | None, keys: dict[str, Any]) -> None:
    """Write an account's keys to the config. A new one opens with its name and its mailbox."""
    opening = {"name": keys["name"]}
    if keys.get("oauth"):
        keys = keys | {"oauth": keys["oauth"].given()}
    if not known_as:
        if account.url:
            opening["url"] = account.url
        else:
            opening["maildir"] = _absolute(account.maildir or "")
    setup.save_account(path, known_as, opening | keys)


def _hand_to_daemon(account: Config, earlier: Sequence[Config], own_path: str | None) -> bool:
    """Ask any daemon of the config's earlier accounts to watch this one too. Say if there is one.

    Only one that watches the whole config will, so wait and see.
    """
    if not [a for a in earlier if health.request_reload(Model(a.db).location, mailbox_name(a))]:
        return False
    click.echo("Asking the running spamnb watch to take it up...")
    deadline = time.monotonic() + _TAKE_UP_SECONDS
    while time.monotonic() < deadline:
        found = health.read(Model(account.db).location, mailbox_name(account))
        if found.state != health.STOPPED:
            click.echo(printable(f"It has: {account.name} is {found.in_words()}."))
            return True
        time.sleep(0.1)
    command = f"spamnb watch {shlex.quote(account.name)}{_config_option(own_path)}"
    click.echo("It has not, and will not if it was started for certain accounts only.")
    click.echo(printable(f"Restart it without their names, or run beside it: {command}"))
    return True


def _config_option(own_path: str | None) -> str:
    return f" --config {shlex.quote(own_path)}" if own_path else ""


def _offer_service(
    name: str, own_path: str | None, *, unit: bool | None, start: bool | None, asks: bool
) -> None:
    """Install and start the service if that is wanted, or else say how to go on.

    `own_path` is the config's, if the owner named it.
    """
    if os.environ.get(systemd.SUPERVISED) and not (unit or start):
        click.echo("To begin sorting, start the container, or whatever else runs spamnb watch.")
        return
    manager = managers.of_this_system()
    if asks and unit is None and not start:
        unit = click.confirm(f"Install it as a {manager.noun}?", default=True)
    if not (unit or start):
        option = _config_option(own_path)
        click.echo(f"Start sorting with: spamnb watch{option}")
        click.echo(f"Or make it a service with: {manager.install_command(name)}{option}")
        return
    click.echo(printable(f"Wrote {manager.install(own_path)}."))
    if asks and start is None:
        start = click.confirm("Start it now?", default=True)
    if start:
        manager.start()
        click.echo(f"It is running. Follow it with: {manager.follow_command}")
    else:
        click.echo(f"Start it with: {manager.start_command}")
