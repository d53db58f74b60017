"""Where each user's model lies. A name comes from a client, so it is never taken for a path."""

import os
import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import quote

from spamnb.errors import ConfigError, InputError
from spamnb.store import is_url
from spamnb.store.opening import models_at, url_of_model

MAX_NAME_CHARS = 255  # once encoded: the longest name of a file
_FILE = "model.db"
_PREFIX = "user."


def name_of(user: str) -> str:
    """Return the one spelling of a name that is safe in a path, a Redis key and the log.

    >>> name_of("Alice@Example.org"), name_of("../x y")
    ('alice@example.org', '%2E.%2Fx%20y')
    """
    folded = unicodedata.normalize("NFC", user[: MAX_NAME_CHARS + 1].strip().lower())
    name = re.sub(r"^\.", "%2E", quote(folded, "@+", errors="replace")).replace("~", "%7E")
    if not (folded.isprintable() and 0 < len(name) <= MAX_NAME_CHARS):
        raise InputError(f"a user's name must be 1 to {MAX_NAME_CHARS} printable characters")
    return name


def _plain(name: str, domains: Sequence[str]) -> str:
    """Drop a name's +tag, and its domain if that is listed. All are as `name_of` spells them.

    >>> _plain("ann+bills@home.example", ["home.example"]), _plain("ann+x@b.org", ["home.example"])
    ('ann', 'ann@b.org')
    """
    local, at, domain = name.rpartition("@") if "@" in name else (name, "", "")
    local = local.partition("+")[0] or local
    return local if local and domain in domains else local + at + domain


class Users:
    """The users of a site. With `domains`, all the spellings of one address are one user."""

    def __init__(self, place: str, domains: Sequence[str] = ()) -> None:
        """`place` is a folder, or a Redis URL."""
        self._place = place if is_url(place) else os.path.abspath(os.path.expanduser(place))
        if os.path.isfile(self._place):
            raise ConfigError(f"{place} is a file; give --users a folder, or a Redis URL")
        self._domains = list(map(name_of, domains))
        # For each plain name, the spellings that have a model from before the domains were set.
        self._stored: dict[str, list[str]] = {}
        if domains and (is_url(place) or os.path.exists(self._place)):
            for name in sorted(self.names(), key=lambda name: ("+" in name, "@" in name)):
                self._stored.setdefault(_plain(name, self._domains), []).append(name)

    def named(self, given: str) -> str:
        """Return the user that a client's name stands for.

        A spelling that has a model keeps it, and the plainest of those serves the others.
        """
        name = name_of(given)
        if not self._domains:
            return name
        plain = _plain(name, self._domains)
        stored = self._stored.get(plain, [plain])
        return name if name in stored else stored[0]

    def divided(self) -> list[list[str]]:
        """List the names of each user who has several models, the plainest first."""
        return [names for names in self._stored.values() if len(names) > 1]

    def db_of(self, name: str) -> str:
        if is_url(self._place):
            return url_of_model(self._place, _PREFIX + name)
        return os.path.join(self._place, name, _FILE)

    def names(self) -> list[str]:
        """List the users who have a model."""
        if is_url(self._place):
            return sorted(each.removeprefix(_PREFIX) for each in models_at(self._place, _PREFIX))
        try:
            return sorted(name for name in os.listdir(self._place) if self._has_model(name))
        except OSError as error:
            raise ConfigError(f"cannot list the users ({error}); check --users") from error

    def _has_model(self, name: str) -> bool:
        """Look for a model. An unreadable folder raises, or a rebuild would drop its lessons."""
        folder = os.path.join(self._place, name)
        return name != "lost+found" and os.path.isdir(folder) and _FILE in os.listdir(folder)
