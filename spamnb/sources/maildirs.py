"""Find each user's Maildir by a pattern such as /var/vmail/%d/%n/Maildir."""

import os
import re
from collections.abc import Callable

from spamnb.errors import ConfigError, InputError

_FIELD = re.compile("%([und])")
_EXAMPLES = "such as /var/vmail/%d/%n/Maildir or /home/%u/Maildir"
_CURE = "run this as a user who may read all the mail"
_NOT_MAIL = ("lost+found", "tmp")  # folders in a Maildir


def by_user(pattern: str, on_failure: Callable[[str, InputError], None]) -> list[tuple[str, str]]:
    """List the folders that fit, each after its user's name.

    As in Dovecot, %u is the whole name, %n its part before the @, and %d its domain.
    `on_failure` is told of each folder on the way that may hide some.
    """
    pattern = os.path.normpath(os.path.expanduser(pattern.removeprefix("maildir:")))
    fields = _FIELD.findall(pattern)
    if not {"u", "n"} & set(fields):
        raise ConfigError(f"put %u or %n where the path has the user's name, {_EXAMPLES}")
    found = []
    for path in _folders_that_fit(pattern, on_failure):
        if match := _shape(pattern).fullmatch(path):
            parts = dict(zip(fields, match.groups(), strict=True))
            name = parts.get("u") or parts["n"]
            if "d" in parts and "@" not in name:  # or namesakes in two domains would be one user
                name += "@" + parts["d"]
            found.append((name, path))
    if not found:
        raise ConfigError(f"no folder that you may read fits {pattern}; give a pattern {_EXAMPLES}")
    return found


def require_readable(maildir: str) -> None:
    """Raise InputError if any folder or message may not be read, as a scan would pass over it."""
    unreadable = [] if os.access(maildir, os.R_OK | os.X_OK) else [maildir]
    for parent, folders, files in os.walk(maildir):
        folders[:] = sorted(name for name in folders if name not in _NOT_MAIL)
        messages = files if os.path.basename(parent) in ("cur", "new") else []
        for names, access in ((folders, os.R_OK | os.X_OK), (messages, os.R_OK)):
            paths = (os.path.join(parent, name) for name in names)
            unreadable += [p for p in paths if not os.access(p, access) and os.path.exists(p)]
    if unreadable:
        more = f" and {len(unreadable) - 1} more" if unreadable[1:] else ""
        raise InputError(f"cannot read {unreadable[0]}{more}, so nothing was learned; {_CURE}")


def _shape(pattern: str) -> re.Pattern[str]:
    return re.compile("([^/]+)".join(map(re.escape, _FIELD.split(pattern)[::2])))


def _folders_that_fit(pattern: str, on_failure: Callable[[str, InputError], None]) -> list[str]:
    """Follow a pattern level by level. `glob` would be silent about what it may not read."""
    paths = ["/" if os.path.isabs(pattern) else ""]
    for level in filter(None, pattern.split("/")):
        has_field = _FIELD.search(level)
        below = []
        for path in paths:
            folder = path or os.curdir
            if not os.access(folder, os.R_OK | os.X_OK if has_field else os.X_OK):
                on_failure(folder, InputError(f"cannot look in it for mailboxes; {_CURE}"))
                continue
            names = _names_that_fit(folder, level) if has_field else [level]
            below += [os.path.join(path, name) for name in names]
        paths = list(filter(os.path.isdir, below))
    return paths


def _names_that_fit(folder: str, level: str) -> list[str]:
    """List the names that fit one level of a pattern. A hidden one does only if that is too."""
    names = filter(_shape(level).fullmatch, sorted(os.listdir(folder)))
    return [n for n in names if n != "lost+found" and n.startswith(".") == level.startswith(".")]
