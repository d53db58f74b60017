"""From the names that the owner gives to accounts, and from an account to its mailbox."""

import os
from collections.abc import Callable, Sequence

from spamnb import imapurl
from spamnb.config import Config
from spamnb.errors import ConfigError
from spamnb.mailbox import Mailbox
from spamnb.mailbox.imap import secret
from spamnb.mailbox.maildir.tree import root_of


def chosen(names: Sequence[str], config: Config) -> list[Config]:
    """Return the accounts to watch, each once. With no names, they are the config's.

    A name is one from the config, or else a mailbox's own.
    """
    if names:
        accounts = [account_named(name, config) for name in names]
    elif config.name:  # from --account
        accounts = [config]
    else:
        accounts = list(config.accounts)
    if not accounts:
        raise ConfigError(
            "say what to watch: name a Maildir or imaps://USER@HOST, "
            "or list [[accounts]] in the config, as spamnb setup does"
        )
    secret.refuse_sharing(accounts)
    distinct: dict[str, Config] = {}
    for account in accounts:
        distinct.setdefault(mailbox_name(account), account)
    return list(distinct.values())


def account_named(name: str, config: Config) -> Config:
    """Return the settings for a name, a Maildir or a URL: its account's, if the config lists it."""
    for account in config.accounts:
        if account.name == name:
            return account
    # With --account, `config` is that account, whose secret must go to no other server.
    unlisted = config.shared or config
    unlisted = unlisted._replace(
        password_command=None, password_file=None, token_command=None, oauth=None
    )
    if imapurl.is_url(name):
        url = imapurl.account_of(name)
        unlisted = unlisted._replace(name=url, url=url, maildir=None)
    else:
        unlisted = unlisted._replace(name=name, url=None, maildir=name)
    for account in config.accounts:
        if mailbox_name(account) == mailbox_name(unlisted):
            return account
    return unlisted


def mailbox_name(account: Config) -> str:
    """Return the name that an account's mailbox gives itself, without opening it."""
    name = account.url or account.maildir or ""
    return root_of(name) if account.maildir and os.path.isdir(name) else name


def open_mailbox(account: Config, heartbeat: Callable[[], None] = lambda: None) -> Mailbox:
    """Open an account's mailbox. One on a server calls `heartbeat` while it waits for an answer."""
    if account.url:
        from spamnb.mailbox.imap.backend import Imap

        return Imap(account, heartbeat)
    from spamnb.mailbox.maildir.backend import Maildir  # watchdog is slow to import

    assert account.maildir
    if not os.path.exists(account.maildir):
        names = [each.name for each in account.accounts]
        if "@" in account.name and account.name not in names:
            listed = f"use an account's name ({', '.join(names)}), " if names else ""
            raise ConfigError(
                f"there is no such Maildir; for mail on a server, {listed}"
                "write imaps://USER@HOST, or run: spamnb setup"
            )
        if names and account.name not in names and os.sep not in account.maildir:
            raise ConfigError(
                f"{account.name} is no Maildir or account; use one of: {', '.join(names)}"
            )
    return Maildir(account.maildir, account.layout, account.control)
