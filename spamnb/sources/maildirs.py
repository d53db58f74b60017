"""Find each user's Maildir by a pattern such as /var/vmail/%d/%n/Maildir."""

import glob
import os
import re

from spamnb.errors import ConfigError

_FIELD = re.compile("%([und])")
_EXAMPLES = "such as /var/vmail/%d/%n/Maildir or /home/%u/Maildir"


def by_user(pattern: str) -> list[tuple[str, str]]:
    """List the folders that fit, each after its user's name.

    As in Dovecot, %u is the whole name, %n its part before the @, and %d its domain.
    """
    pattern = os.path.normpath(os.path.expanduser(pattern.removeprefix("maildir:")))
    fields = _FIELD.findall(pattern)
    if not {"u", "n"} & set(fields):
        raise ConfigError(f"put %u or %n where the path has the user's name, {_EXAMPLES}")
    fixed = _FIELD.split(pattern)[::2]
    shape = re.compile("([^/]+)".join(map(re.escape, fixed)))
    found = []
    for path in sorted(glob.glob("*".join(map(glob.escape, fixed)))):
        if os.path.isdir(path) and (match := shape.fullmatch(path)):
            parts = dict(zip(fields, match.groups(), strict=True))
            name = parts.get("u") or "@".join(parts[key] for key in "nd" if key in parts)
            found.append((name, path))
    if not found:
        raise ConfigError(f"no folder that you may read fits {pattern}; give a pattern {_EXAMPLES}")
    return found
