"""From the names that the owner gives to accounts, and from an account to its mailbox."""

import os
from collections.abc import Sequence

from spamnb.config import Config
from spamnb.errors import ConfigError
from spamnb.mailbox import Mailbox
from spamnb.mailbox.maildir.tree import root_of


def chosen(names: Sequence[str], config: Config) -> list[Config]:
    """Return each account once. A name is one from the config, or else a mailbox's own."""
    accounts = [account_named(name, config) for name in names]
    accounts = accounts or ([config] if config.name else list(config.accounts))
    if not accounts:
        raise ConfigError("say what to watch: name a Maildir, or list [[accounts]] in the config")
    return list({mailbox_name(account): account for account in reversed(accounts)}.values())[::-1]


def account_named(name: str, config: Config) -> Config:
    """A mailbox that the config lists has its account's settings, however it is named."""
    unlisted = config._replace(name=name, maildir=name)
    listed = [account for account in config.accounts if account.name == name]
    listed += [each for each in config.accounts if mailbox_name(each) == mailbox_name(unlisted)]
    return listed[0] if listed else unlisted


def mailbox_name(account: Config) -> str:
    assert account.maildir
    return root_of(account.maildir) if os.path.isdir(account.maildir) else account.maildir


def open_mailbox(account: Config) -> Mailbox:
    from spamnb.mailbox.maildir.backend import Maildir  # watchdog is slow to import

    assert account.maildir
    names = [each.name for each in account.accounts]
    if names and account.name not in names and not os.path.exists(account.maildir):
        raise ConfigError(
            f"{account.name} is no Maildir or account; use one of: {', '.join(names)}"
        )
    return Maildir(account.maildir, account.layout, account.control)
