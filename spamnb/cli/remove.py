"""The command that takes an account, or everything, away again: `remove`."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from spamnb import paths, store
from spamnb.cli.options import config_file, given_settings, model_options, settings
from spamnb.cli.refitting import wait_for_detached_refit
from spamnb.config import Config
from spamnb.errors import ConfigError, SpamnbError, printable
from spamnb.journal import health, journal
from spamnb.mailbox.accounts import account_named, mailbox_name
from spamnb.mailbox.imap import tokens
from spamnb.model.model import Model
from spamnb.service import managers, setup

_APPLICATION_ID = slice(68, 72)  # in a SQLite file's header
_OF_A_MODEL = b"SpNB"
# What spamnb keeps for a mailbox is named by a hash: its journal, health, tokens and locks.
_OF_A_MAILBOX = re.compile(
    r"[0-9a-f]{16}(\.(db(-wal|-shm|-journal)?|health|reload|json(\.lock)?))?"
)


class _Removal(NamedTuple):
    """The files to erase, notes on what stays, and the folders that go if that empties them."""

    erased: list[Path]
    kept: list[str]
    folders: Sequence[Path] = ()


@click.command()
@click.argument("name", required=False, metavar="ACCOUNT")
@click.option("--everything", is_flag=True, help="Erase all that spamnb has stored for you.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@model_options
def remove(name: str | None, everything: bool, yes: bool) -> None:
    """Take an account, or everything, away again.

    An ACCOUNT leaves the config, and its saved password or tokens and its history are erased. What
    it taught stays in the model. With --everything the models, the config and the service go too.

    It lists what will go, and asks first. No mail or mail folder is touched.
    """
    name = name or given_settings().get("account")
    if bool(name) == everything:
        raise click.UsageError("name an account, or give --everything")
    if everything:
        _refuse_other_places()
    config = settings()
    config_path = config_file()
    account = account_named(name, config) if name else None
    is_listed = account in config.accounts
    removal = _of_account(account, config_path) if account else _of_all(config, config_path)
    erased = [path for path in dict.fromkeys(removal.erased) if os.path.lexists(path)]
    if not (erased or is_listed):
        if name:
            names = ", ".join(each.name for each in config.accounts) or "none"
            raise ConfigError(f"there is no account named {name}; the config has: {names}")
        click.echo("spamnb has stored nothing here.")
        _print_kept(removal)
        return

    _refuse_while_watched(erased)
    if account and is_listed:
        click.echo(printable(f"remove  the account {account.name} from {config_path}"))
    for path in erased:
        click.echo(printable(f"erase   {path}"))
    _print_kept(removal)
    if not yes:
        click.confirm("No mail is touched. Go ahead?", abort=True)
        _refuse_while_watched(erased)

    for folder in removal.folders:
        if folder.suffix == ".journals":  # or the refit would make its model's file again
            wait_for_detached_refit(str(folder))
    for path in removal.erased:  # a refit may have left a file that was not there to be listed
        if os.path.lexists(path):
            path.unlink()
    if account and is_listed:  # last, so that a run that failed can be repeated
        setup.remove_account(config_path, account.name)
    for folder in removal.folders:
        with suppress(OSError):  # it holds something that is not ours
            folder.rmdir()
    click.echo("Done.")
    manager = managers.of_this_system()
    if is_listed and len(config.accounts) == 1 and manager.is_ours():
        service = manager.files()[0]
        click.echo(printable(f"No account is left for {service}; --everything removes that too."))


def _refuse_other_places() -> None:
    """Raise if a config or a model is named, as its owner would expect the usual ones to stay."""
    for key in ("config", "db"):
        variable = f"SPAMNB_{key.upper()}"
        if key in given_settings() or os.environ.get(variable):
            named = f"--{key}" if key in given_settings() else variable
            raise click.UsageError(
                f"--everything erases the usual config, model and service, so it refuses {named}. "
                "For another config or model, remove each ACCOUNT, and then delete the file"
            )


def _print_kept(removal: _Removal) -> None:
    for note in removal.kept:
        click.echo(printable(f"keep    {note}"))


def _of_account(account: Config, config_path: str) -> _Removal:
    """List an account's journal, and the secrets that were saved for it."""
    model = Model(account.db).location
    its_journal = Path(journal.path_for(model, mailbox_name(account)))
    erased, foreign = _by_author(its_journal.parent.glob(f"{its_journal.stem}.*"))
    if account.url:
        its_tokens = tokens.path_for(account.url)
        secrets = (setup.password_path(config_path, account.url), its_tokens, its_tokens + ".lock")
        erased += map(Path, secrets)
    kept = [f"the model {model}, with what this account taught it", *_not_ours(foreign)]
    return _Removal(erased, kept + _owners_secrets([account], erased))


def _of_all(config: Config, config_path: str) -> _Removal:
    """List all that is spamnb's, by name or by content: any folder may hold the owner's files."""
    data = Path(paths.data_folder())
    everyone = [config.shared or config, *config.accounts]
    models = {Model(each.db).location for each in everyone}
    sites = {Model(each.scoring.site_db).location for each in everyone if each.scoring.site_db}
    shared = sites | set(filter(store.is_url, models))
    kept = [f"the model {model}, which others may use" for model in sorted(shared)]
    if config.users:
        kept.append("the models of the users of serve")

    erased = []
    folders = sorted(data.glob("*.journals"))
    watched = [each.with_suffix("") for each in folders]
    for model in [*map(Path, sorted(models - shared)), data / "model.db", *watched]:
        is_ours = model == data / "model.db" or _is_model(model)
        if is_ours and os.path.realpath(model) not in map(os.path.realpath, sites):
            real = os.path.realpath(model)
            erased += [model, *(Path(real + end) for end in ("", "-wal", "-shm"))]
    folders += (Path(journal.folder_for(model)) for model in sorted(models - sites))
    folders += (Path(journal.folder_for(str(model))) for model in watched)
    folders += [data / "locks", Path(paths.tokens_folder())]
    ours, foreign = _by_author({path for folder in folders for path in folder.glob("*")})
    erased += ours

    manager = managers.of_this_system()
    service = [Path(path) for path in manager.files() if os.path.lexists(path)]
    if manager.is_ours():
        erased += service
    else:
        foreign += service
    erased += setup.saved_passwords(config_path)
    if Path(config_path).is_file():  # last, so that a run that failed can be repeated
        erased.append(Path(config_path))
    kept += _not_ours(foreign) + _owners_secrets(config.accounts, erased)
    return _Removal(erased, kept, [*folders, data, Path(config_path).parent])


def _by_author(found: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Divide what lies in spamnb's folders into its own files, and the rest."""
    ours: list[Path] = []
    foreign: list[Path] = []
    for path in sorted(found):
        is_ours = _OF_A_MAILBOX.fullmatch(path.name) and path.is_file()
        (ours if is_ours else foreign).append(path)
    return ours, foreign


def _not_ours(foreign: list[Path]) -> list[str]:
    return [f"{path}, which spamnb did not write" for path in foreign]


def _is_model(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(100)[_APPLICATION_ID] == _OF_A_MODEL


def _owners_secrets(accounts: Sequence[Config], erased: list[Path]) -> list[str]:
    """Name what gives access to the accounts, and is not spamnb's to erase."""
    kept = []
    for account in accounts:
        if account.password_file and Path(account.password_file) not in erased:
            kept.append(f"{account.password_file}, as that is your own file")
        if account.oauth:
            kept.append(f"the app's access to {account.name}; withdraw that at your provider")
    return kept


def _refuse_while_watched(erased: list[Path]) -> None:
    """Raise if a daemon would carry on with the files, or make them again."""
    for path in erased:
        if path.suffix == ".health" and health.read_file(str(path)).state != health.STOPPED:
            manager = managers.of_this_system()
            how = f", as with: {manager.stop_command}" if manager.is_ours() else ""
            raise SpamnbError(f"spamnb watch is running; stop it first{how}")
