"""The systemd units, fitted to this installation."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from spamnb.errors import ConfigError

USER_UNIT = "spamnb.service"
NAMES = (USER_UNIT, "spamnb@.service", "spamnb-serve.service", "spamnb-serve.socket")
_PACKAGE = Path(__file__).parents[1]


def render(
    name: str,
    maildirs: Sequence[str],
    accounts: Sequence[str],
    paths: Mapping[str, str],
) -> str:
    """Return the text of a unit that runs this copy of spamnb.

    `accounts` are the names in the config. The unit watches those and the `maildirs`.
    `paths` are the options that name files, by their keys in the config.
    """
    text = _template(name)
    if name != USER_UNIT and (maildirs or paths):
        raise ConfigError(f"only {USER_UNIT} takes paths; change this one with: systemctl edit")
    for key, path in paths.items():
        if "://" in path:
            raise ConfigError(
                f"a unit is no place for a password; put the URL in the config as {key}"
            )
    if maildirs or accounts:
        # With no argument it also watches the accounts that are added later.
        named = [*map(_word, accounts), *map(_path_word, maildirs)] if maildirs else []
        text = text.replace("watch %h/Maildir", " ".join(["watch", *named]))
    options = [f"--{key.replace('_', '-')} {_path_word(path)}" for key, path in paths.items()]
    command = " ".join([f"ExecStart={_path_word(sys.executable)} -P -m spamnb", *options])
    return text.replace("ExecStart=/usr/bin/env spamnb", command)


def is_rendered(name: str) -> bool:
    """Say whether the installed unit came from `render`, by its opening comment and its command."""
    try:
        text = Path(destination(name)).read_text(errors="replace")
    except OSError:
        return False
    return text.startswith(_template(name).partition("\n")[0]) and " -P -m spamnb" in text


def _template(name: str) -> str:
    folder = _PACKAGE / "systemd"
    if not folder.is_dir():  # in a checkout they lie beside the package instead
        folder = _PACKAGE.parent / "systemd"
    return (folder / name).read_text()


def _path_word(path: str) -> str:
    return _word(os.path.abspath(os.path.expanduser(path)))


def _word(word: str) -> str:
    """Escape one word of a unit's command line, and quote it if need be."""
    if not word.isprintable():
        raise ConfigError(f"{word} has a control character, which no unit can hold; rename it")
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("$", "$$")
    return escaped if re.fullmatch(r"[\w/.+-]+", escaped) else f'"{escaped}"'


def destination(name: str) -> str:
    if name != USER_UNIT:
        return os.path.join("/etc/systemd/system", name)
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(home, "systemd", "user", name)


def install(name: str, text: str, *, force: bool) -> str:
    """Write a unit where systemd looks, and return its path. Only `force` replaces another."""
    path = destination(name)
    if not force and os.path.exists(path) and Path(path).read_bytes() != text.encode():
        raise ConfigError(
            f"{path} exists and differs, so it is kept. One unit serves all accounts: name each "
            "with --maildir or under [[accounts]] in the config, and replace it with: "
            "spamnb unit --install --force"
        )
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    return path


def start_command(name: str) -> str:
    """Return the command that enables and starts a unit, for its owner to type."""
    if name == USER_UNIT:
        return "systemctl --user enable --now spamnb"
    if "@" in name:
        return "systemctl enable --now spamnb@USER"
    return "systemctl enable --now spamnb-serve.socket"
