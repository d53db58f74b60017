"""The command that signs in by OAuth, `login`, and the steps of it that `setup` shares."""

import shlex
from contextlib import closing

import click

from spamnb.cli.options import given_settings, model_options, settings
from spamnb.config import Config
from spamnb.errors import ConfigError, printable
from spamnb.journal import health
from spamnb.mailbox import Unreachable
from spamnb.mailbox.accounts import account_named, mailbox_name, open_mailbox
from spamnb.mailbox.imap import oauth, secret, tokens
from spamnb.model.model import Model


@click.command()
@click.argument("name", required=False, metavar="ACCOUNT")
@model_options
def login(name: str | None) -> None:
    """Sign in to an account by OAuth, and keep its tokens.

    It prints an address and a code, and waits while you sign in with any browser. A running
    `watch` then tries again by itself. `setup` does this too, so you need it only after a sign-in
    has expired or was revoked.
    """
    config = settings()
    name = name or given_settings().get("account")
    candidates = [each for each in config.accounts if each.oauth]
    if name:
        account = _listed(name, config)
    elif len(candidates) == 1:
        [account] = candidates
    elif candidates:
        names = ", ".join(each.name for each in candidates)
        raise click.UsageError(printable(f"name one of: {names}"))
    else:
        raise ConfigError("no account uses OAuth; add one with: spamnb setup --client-id ID")
    if not account.oauth:
        raise ConfigError(
            f"{account.name} does not use OAuth; change its password, or give it a --client-id, "
            f"with: spamnb setup {shlex.quote(account.name)}"
        )
    new = sign_in(account)
    try:
        with closing(open_mailbox(account)) as mailbox:  # before tokens that may work are replaced
            mailbox.folders()
    except Unreachable as error:
        raise Unreachable(
            f"the sign-in could not be tested and was not kept, so run this again later: {error}"
        ) from error
    tokens.save(account, new)
    click.echo(printable(f"Signed in to {account.name}."))
    tell_daemon(account)


def sign_in(account: Config) -> oauth.Tokens:
    """Lead the owner through a sign-in. This process then uses its token, but nothing is saved."""

    def show(address: str, code: str) -> None:
        click.echo(printable(f"To sign in to {account.url}, open {address}"))
        click.echo(printable(f"and enter the code {code}. Waiting for that..."))

    new = oauth.sign_in(account, show)
    secret.try_out(account, new.access)
    return new


def tell_daemon(account: Config) -> bool:
    """Have the daemon that watches an account take up what has changed. Say if there is one."""
    is_watched = health.request_reload(Model(account.db).location, mailbox_name(account))
    if is_watched:
        click.echo("The running spamnb watch will take this up in a few seconds.")
    return is_watched


def _listed(name: str, config: Config) -> Config:
    """Return the config's account with this name, URL or Maildir."""
    account = account_named(name, config)
    if account not in config.accounts:
        names = ", ".join(each.name for each in config.accounts)
        cure = f"use one of: {names}" if names else "add it with: spamnb setup"
        raise ConfigError(f"there is no account named {name}; {cure}")
    return account
