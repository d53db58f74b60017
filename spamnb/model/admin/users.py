"""Where each user's model lies. A name comes from a client, so it is never taken for a path."""

import os
import re
import unicodedata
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


class Users:
    def __init__(self, place: str) -> None:
        """`place` is a folder, or a Redis URL."""
        self._place = place if is_url(place) else os.path.abspath(os.path.expanduser(place))
        if os.path.isfile(self._place):
            raise ConfigError(f"{place} is a file; give --users a folder, or a Redis URL")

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
