"""The files that `setup` and `remove` edit: the config, and a private one for a password."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
import webencodings

from spamnb import config, imapurl
from spamnb.config import Config
from spamnb.errors import ConfigError
from spamnb.service.files import replace_file


def name_for(account: Config, taken: list[str]) -> str:
    """Make up a name that is not taken, from an account's user or its Maildir.

    >>> name_for(Config("", url="imaps://al@imap.example.org"), taken=["al"])
    'al-2'
    """
    if account.url:
        own = imapurl.parse(account.url).user
    else:
        own = os.path.basename(account.name.rstrip("/"))
    name = re.sub(r"[^\w.-]+", "-", own).strip(".-").lower() or "mail"
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)


def password_path(config_path: str, url: str) -> str:
    """Return where an account's password is saved: beside the config, by its URL's hash."""
    folder = os.path.dirname(os.path.abspath(config_path))
    return os.path.join(folder, hashlib.sha256(url.encode()).hexdigest()[:12] + ".password")


def save_password(config_path: str, url: str, password: str) -> str:
    """Write a password to a file that only its owner can read, and return the path."""
    path = password_path(config_path, url)
    _replace(path, f"{password}\n".encode(), 0o600)
    return path


def saved_passwords(config_path: str) -> list[Path]:
    """List the files that `save_password` has written beside a config."""
    return sorted(Path(config_path).absolute().parent.glob("[0-9a-f]" * 12 + ".password"))


def save_account(path: str, known_as: str | None, keys: Mapping[str, Any]) -> None:
    """Add an account, or change the one with the name `known_as`. A key of None is removed."""
    given = {key: _inline(value) for key, value in keys.items() if value is not None}

    def saved(text: str) -> str:
        document: Any = tomlkit.parse(text)
        if known_as is not None:
            table = document["accounts"][_position(path, known_as)]
            for key in keys.keys() - given.keys():
                table.pop(key, None)
            table.update(given)
            return tomlkit.dumps(document)
        if isinstance(document.get("accounts"), tomlkit.items.Array):
            document["accounts"].append(_inline(given))
            return tomlkit.dumps(document)
        while text and not text.endswith("\n\n"):  # a blank line comes before the new table
            text += "\n"
        return f"{text}[[accounts]]\n{tomlkit.dumps(given)}"

    _edit(path, saved)


def remove_account(path: str, name: str) -> None:
    """Take an account out of the config."""

    def removed(text: str) -> str:
        document: Any = tomlkit.parse(text)
        accounts = document["accounts"]
        if isinstance(accounts, tomlkit.items.Array):
            del accounts[_position(path, name)]
            return tomlkit.dumps(document)
        # To tomlkit the comments above the next table belong to this one. So empty it, and then
        # cut its header, which a mark makes known.
        table = accounts[_position(path, name)]
        for key in list(table):
            del table[key]
        table.comment(mark := secrets.token_hex())
        return re.sub(f"(?m)^.*{mark}\n?", "", tomlkit.dumps(document))

    _edit(path, removed)


def _position(path: str, name: str) -> int:
    return [account.name for account in config.load(path).accounts].index(name)


def _edit(path: str, change: Callable[[str], str]) -> None:
    """Change the config's text. Comments, order, line endings and its mode stay as they are."""
    path = os.path.realpath(path)
    text = ""
    mode = 0o600
    with suppress(FileNotFoundError), open(path, "rb") as file:
        text, _ = webencodings.decode(file.read(), "utf-8")
        mode = os.fstat(file.fileno()).st_mode
    newline = "\r\n" if "\r\n" in text else "\n"
    text = change(text.replace("\r\n", "\n"))
    _replace(path, text.replace("\n", newline).encode(), mode & 0o777, check=config.load)


def _inline(value: Any) -> Any:
    """Make a dictionary an inline TOML table, and leave any other value as it is."""
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _replace(
    path: str, content: bytes, mode: int, check: Callable[[str], object] = lambda _: None
) -> None:
    try:
        replace_file(path, content, mode, check)
    except OSError as error:
        raise ConfigError(
            f"cannot write {path}: {error.strerror}; name another with --config"
        ) from error
