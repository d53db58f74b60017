"""The systemd units, fitted to this installation."""

import os
import re
import sys
from pathlib import Path

from spamnb.errors import ConfigError

USER_UNIT = "spamnb.service"
NAMES = (USER_UNIT, "spamnb@.service", "spamnb-serve.service", "spamnb-serve.socket")
_PACKAGE = Path(__file__).parent


def render(name: str, *, maildir: str | None, db: str | None, config: str | None) -> str:
    folder = _PACKAGE / "systemd"  # in a checkout they lie beside the package instead
    text = ((folder if folder.is_dir() else _PACKAGE.parent / "systemd") / name).read_text()
    if name != USER_UNIT and (maildir or db or config):
        raise ConfigError(f"only {USER_UNIT} takes paths; change this one with: systemctl edit")
    if db and "://" in db:
        raise ConfigError("a unit is no place for a password; put the URL in the config file as db")
    if maildir:
        text = text.replace("watch %h/Maildir", f"watch {_quoted(maildir)}")
    options = [f"--{key} {_quoted(path)}" for key, path in (("db", db), ("config", config)) if path]
    command = " ".join([f"ExecStart={_quoted(sys.executable)} -P -m spamnb", *options])
    return text.replace("ExecStart=/usr/bin/env spamnb", command)


def _quoted(path: str) -> str:
    path = os.path.abspath(path)
    if not path.isprintable():
        raise ConfigError(f"{path} has a control character, which no unit can hold; rename it")
    escaped = re.sub(r'["\\]', r"\\\g<0>", path).replace("%", "%%").replace("$", "$$")
    return escaped if re.fullmatch(r"[\w/.+-]+", escaped) else f'"{escaped}"'


def destination(name: str) -> str:
    if name != USER_UNIT:
        return os.path.join("/etc/systemd/system", name)
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(home, "systemd", "user", name)


def start_command(name: str) -> str:
    if name == USER_UNIT:
        return "systemctl --user enable --now spamnb"
    return "systemctl enable --now " + ("spamnb@USER" if "@" in name else "spamnb-serve.socket")
