"""What `spamnb setup` writes: an account in the config, and a private file for its password."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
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


def save_account(path: str, known_as: str | None, keys: Mapping[str, Any]) -> None:
    """Add an account, or change the one with the name `known_as`. A key of None is removed.

    Comments, order and all other settings stay as they are.
    """
    path = os.path.realpath(path)
    text = ""
    mode = 0o600
    with suppress(FileNotFoundError), open(path, "rb") as file:
        text, _ = webencodings.decode(file.read(), "utf-8")
        mode = os.fstat(file.fileno()).st_mode
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    document: Any = tomlkit.parse(text)
    given = {key: _inline(value) for key, value in keys.items() if value is not None}
    if known_as is not None:
        names = [account.name for account in config.load(path).accounts]
        table = document["accounts"][names.index(known_as)]
        for key in keys.keys() - given.keys():
            table.pop(key, None)
        table.update(given)
        text = tomlkit.dumps(document)
    elif isinstance(document.get("accounts"), tomlkit.items.Array):
        document["accounts"].append(_inline(given))
        text = tomlkit.dumps(document)
    else:
        while text and not text.endswith("\n\n"):  # a blank line comes before the new table
            text += "\n"
        text += f"[[accounts]]\n{tomlkit.dumps(given)}"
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
