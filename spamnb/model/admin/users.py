"""Where each user's model lies. A name comes from a client, so it is never taken for a path."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote, unquote

from spamnb.errors import ConfigError, InputError
from spamnb.model.table import NO_KEYS
from spamnb.store import is_url
from spamnb.store.opening import models_at, open_store, url_of_model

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


def respelt(stored: str) -> str:
    """Return what a stored name should be. It differs only if it was made by hand.

    >>> respelt("Carol"), respelt("zoë"), respelt("zo%C3%AB")
    ('carol', 'zo%C3%AB', 'zo%C3%AB')
    """
    return name_of(unquote(stored))


class Users:
    """The users of a site. With `domains`, all the spellings of one address are one user."""

    def __init__(self, place: str, domains: Sequence[str] = ()) -> None:
        """`place` is a folder, or a Redis URL."""
        self._place = place if is_url(place) else os.path.abspath(os.path.expanduser(place))
        if os.path.isfile(self._place):
            raise ConfigError(f"{place} is a file; give --users a folder, or a Redis URL")
        self.domains = [name_of(domain).removesuffix(".") for domain in domains]

    def plain(self, name: str) -> str:
        """With domains, drop a name's +tag, and its domain if listed. `name_of` has spelt it.

        >>> users = Users("users", ["home.example"])
        >>> users.plain("ann+bills@home.example"), users.plain("ann+x@b.org")
        ('ann', 'ann@b.org')
        """
        if not self.domains:
            return name
        local, at, domain = name.rpartition("@") if "@" in name else (name, "", "")
        local = re.sub("^%22(.+)%22$", r"\1", local)  # "ann"@ is ann@
        domain = domain.removesuffix(".")  # the root of the DNS
        local = local.partition("+")[0] or local
        return local if local and domain in self.domains else local + at + domain

    def stored_name(self, name: str) -> str:
        """Return the name under which a user's model is now, or else is to be made.

        An address that has a model keeps it. The others get the plain name's, or failing that the
        one at the first domain. Only this user's models are looked for.
        """
        plain = self.plain(name)
        at_domains = [] if "@" in plain else [f"{plain}@{domain}" for domain in self.domains]
        spellings = dict.fromkeys([name, plain, *at_domains])
        if len(spellings) == 1:
            return name
        return next(filter(self._may_have_model, spellings), plain)

    def divided(self) -> list[list[str]]:
        """List the names of each user who has several models, the plainest first."""
        by_user = defaultdict(list)
        for name in sorted(self.names(), key=lambda name: ("+" in name, "@" in name)):
            by_user[self.plain(name)].append(name)
        return [names for names in by_user.values() if len(names) > 1]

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

    def required_names(self) -> list[str]:
        """List the users, or raise if there are none, as when a disk is not mounted."""
        if not (names := self.names()):
            raise ConfigError("no user has a model there, so nothing was done; check --users")
        return names

    def _may_have_model(self, name: str) -> bool:
        """Look for a model. An unreadable folder counts, or its user would get a second one."""
        if len(name) > MAX_NAME_CHARS:
            return False
        if is_url(self._place):
            return open_store(self.db_of(name), timeout=0).snapshot(NO_KEYS).summary is not None
        try:
            return self._has_model(name)
        except OSError:
            return True

    def _has_model(self, name: str) -> bool:
        """Look for a model. An unreadable folder raises, or a rebuild would drop its lessons."""
        folder = os.path.join(self._place, name)
        return name != "lost+found" and os.path.isdir(folder) and _FILE in os.listdir(folder)
