"""Settings: their defaults, the TOML file, and the checks that options and keys share."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from spamnb import imapurl
from spamnb.errors import ConfigError
from spamnb.paths import config_path, data_folder

MODELS = ("margin", "multinomial", "bernoulli")
LAYOUTS = ("maildir++", "fs", "siblings")
DIGESTS = ("weekly", "daily")
FOLDER_ROLES = ("inbox", "sort", "junk", "unsure", "archive", "keep", "sent", "ignore")


class Scoring(NamedTuple):
    """The settings that bear on a verdict."""

    model: str = "margin"
    alpha: float | None = None
    prior: Mapping[str, float] | None = None
    spam_cutoff: float = 0.95
    ham_cutoff: float = 0.3
    authserv_id: str | None = None
    site_db: str | None = None
    unsure_below: float | None = None


class OAuth(NamedTuple):
    """Where and as what app an account signs in. What is left empty is its provider's."""

    client_id: str
    scope: str = ""
    device_url: str = ""
    token_url: str = ""

    def given(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value}


class Config(NamedTuple):
    """All the settings: those of the whole file, or of one account."""

    db: str
    scoring: Scoring = Scoring()
    infer: bool = True
    infer_after_days: float = 7
    max_messages: int = 50_000
    folders: Mapping[str, list[str]] = {}  # role to folder names
    labels: Mapping[str, str] = {}  # label to folder name
    layout: str | None = None
    control: str | None = None
    ca_file: str | None = None
    users: str | None = None
    digest: str | None = None  # how often the daemon puts it into the inbox
    mark_junk_read: bool = False
    flag_unsure: bool = False
    user_domains: tuple[str, ...] = ()
    # An account's settings are the file's, overlaid with its own.
    name: str = ""
    maildir: str | None = None
    url: str | None = None
    password_command: str | None = None
    password_file: str | None = None
    token_command: str | None = None
    oauth: OAuth | None = None
    accounts: tuple["Config", ...] = ()
    shared: "Config | None" = None  # the settings without an account's, if these have taken some


def load(path: str | None = None, account: str | None = None, **options: object) -> Config:
    """Return the settings, from the first of these that has each.

    They are the `options` that are not None, the account's keys, the environment, the file, and
    the defaults.
    """
    return load_in(os.environ, path, account, options)


def load_in(
    environment: Mapping[str, str],
    path: str | None,
    account: str | None,
    options: Mapping[str, object],
) -> Config:
    """Load the settings as `load` does, but in another process's environment."""
    path = path or environment.get("SPAMNB_CONFIG")
    usual = config_path(environment)
    values = _read(path or usual) if path or os.path.exists(usual) else {}
    if db := environment.get("SPAMNB_DB"):
        values["db"] = db
    names_a_model = "db" in values or options.get("db") is not None
    values.setdefault("db", os.path.join(data_folder(environment), "model.db"))
    tables = values.pop("accounts", [])
    accounts = tuple(merged(_overlaid(values, table), options) for table in tables)
    if account is None:
        shared = merged(values, options)._replace(accounts=accounts)
        return _as_its_only_account(shared, names_a_model)
    for each in accounts:
        if each.name == account:
            return each._replace(accounts=accounts)
    known = ", ".join(each.name for each in accounts)
    cure = f"use one of: {known}" if known else "add it to the config under [[accounts]]"
    raise ConfigError(f"there is no account named {account}; {cure}")


def _as_its_only_account(shared: Config, names_a_model: bool) -> Config:
    """Take the model and scoring of the one account that uses the model, if just one does.

    Commands then score as the daemon does. Where no model is named and none lies in the usual
    place, any account's will do.
    """
    has_model = names_a_model or os.path.exists(shared.db)
    accounts = [each for each in shared.accounts if each.db == shared.db or not has_model]
    if len(accounts) != 1 or shared.users:  # a server's users have no account
        return shared
    [only] = accounts
    return shared._replace(db=only.db, scoring=only.scoring, shared=shared)


def _overlaid(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Lay an account's keys over the file's. The folders are merged role by role."""
    folders = shared.get("folders", {}) | own.get("folders", {})
    return shared | own | {"folders": folders}


def merged(values: dict[str, Any], options: Mapping[str, object]) -> Config:
    """Make settings from keys that are checked already, and from options that outrank them."""
    for key, value in options.items():
        if value is not None:
            values[key] = _checked(key, value, "--" + key.replace("_", "-"))
    scoring = Scoring(**{key: values.pop(key) for key in Scoring._fields if key in values})
    if scoring.model == "margin" and options.get("alpha") is None:
        scoring = scoring._replace(alpha=None)  # the file's is for the textbook models
    if scoring.ham_cutoff > scoring.spam_cutoff:
        raise ConfigError(f"ham_cutoff ({scoring.ham_cutoff}) is above spam_cutoff; lower it")
    values.setdefault("db", os.path.join(data_folder(), "model.db"))
    return Config(scoring=scoring, **values)


def label_named(name: str) -> str:
    """Return a label's stored form.

    >>> label_named(" Spam ")
    'spam'
    """
    import unicodedata

    label = " ".join(unicodedata.normalize("NFKC", name.strip()[:1000]).casefold().split())
    if label == "unsure":
        raise ConfigError("the label 'unsure' is reserved for a verdict; choose another")
    if not (0 < len(label) <= 100 and label.isprintable()):
        raise ConfigError(f"{name[:40]!r} cannot be a label; use 1 to 100 printable characters")
    return label


def _read(path: str) -> dict[str, Any]:
    """Return a config file's checked keys, with each account's own under "accounts"."""
    import tomllib

    import webencodings

    try:
        with open(os.path.expanduser(path), "rb") as file:
            text, _ = webencodings.decode(file.read(), "utf-8", "strict")
        values = tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check --config") from error
    except UnicodeError as error:
        raise ConfigError(f"{path} is not UTF-8; save it in that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f'{path}: {error}; write each setting as key = value, with text in straight "quotes"'
        ) from error
    except RecursionError as error:
        raise ConfigError(
            f"{path} is nested too deeply; write each setting as key = value"
        ) from error
    folder = os.path.dirname(os.path.abspath(os.path.expanduser(path)))
    tables = values.pop("accounts", [])
    shared = _settings(values, [*_SHARED, "accounts"], path, folder)
    return shared | {"accounts": _accounts(tables, path, folder)}


def _accounts(tables: Any, path: str, folder: str) -> list[dict[str, Any]]:
    """Check the [[accounts]] tables. Each needs a mailbox and a name of its own."""
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ConfigError(f"{path}: begin each account with [[accounts]], in double brackets")
    accounts: list[dict[str, Any]] = []
    for number, table in enumerate(tables, 1):
        where = f"{path}, account {number}"
        own = _settings(table, list(_CHECKS), where, folder)
        if "maildir" not in own and "url" not in own:
            raise ConfigError(
                f'{where} has no mailbox; add maildir = "~/Maildir" or url = "imaps://USER@HOST"'
            )
        for rivals in (("maildir", "url"), ("maildir", *SECRETS)):
            given = [key for key in rivals if key in own]
            if len(given) > 1:
                raise ConfigError(f"{where} has both {given[0]} and {given[1]}; remove one")
        if imapurl.is_url(table.get("maildir", "")):
            raise ConfigError(f"{where} has an IMAP URL as its maildir; call that key url")
        own.setdefault("name", own.get("url") or table["maildir"])
        for key in ("name", "maildir", "url"):
            if key in own and any(other.get(key) == own[key] for other in accounts):
                raise ConfigError(
                    f"{where} has the same {key} as an earlier one; give each its own"
                )
        accounts.append(own)
    return accounts


def _settings(table: dict[str, Any], known: list[str], where: str, folder: str) -> dict[str, Any]:
    """Check a table's keys and values, and resolve its paths from the config's folder."""
    _require_known(table, known, where)
    values: dict[str, Any] = {}
    for key, value in table.items():
        values[key] = _checked(key, value, f"{where}: {key}")
    for key in _PATHS:  # a delivery agent's working folder is anyone's guess
        if key in values and "://" not in values[key]:
            values[key] = os.path.normpath(os.path.join(folder, os.path.expanduser(values[key])))
    return values


def _require_known(table: Mapping[str, object], known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise ConfigError(f"{where}: unknown key {key}; {_cure_for_unknown(key, known)}")


def _cure_for_unknown(key: str, known: list[str]) -> str:
    """Say what to do about a key that is misplaced or misspelt."""
    import difflib

    if key in _OWN:
        return "move it directly below a line [[accounts]]"
    if key in _CHECKS:
        return "move it above the first [section]"
    if key == "password":
        return "keep it in a file of its own, and name that with password_file"
    if close := difflib.get_close_matches(key.lower(), known, 1):
        return f"did you mean {close[0]}?"
    return f"use one of: {', '.join(known)}"


def _checked(key: str, value: object, where: str) -> object:
    """Return a value as it is used, or raise a ConfigError that shows no secret."""
    check, wanted = _CHECKS[key]
    if key == "folders" and isinstance(value, dict):
        _require_known(value, list(FOLDER_ROLES), where)
    if key == "oauth" and isinstance(value, dict):
        _require_known(value, list(OAuth._fields), where)
    try:
        return check(value)
    except (ValueError, TypeError, AttributeError, ConfigError) as error:
        if key in ("url", "oauth") and isinstance(error, ConfigError):
            raise ConfigError(f"{where}: {error}") from error
        may_be_secret = key in ("db", "site_db", "users", "url", *SECRETS)
        shown = "" if may_be_secret else f", not {value!r}"
        raise ConfigError(f"{where} must be {wanted}{shown}") from error


def _only_if(is_valid: Callable[[Any], object]) -> Callable[[Any], Any]:
    """Make a check that passes a value on unchanged, if a test accepts it."""

    def check(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError
        return value

    return check


def _number(above: float, below: float = math.inf) -> Callable[[Any], float]:
    """Make a check for a number that lies strictly between two bounds."""

    def check(value: Any) -> float:
        if isinstance(value, bool) or not above < float(value) < below:
            raise ValueError
        return float(value)

    return check


def _prior(value: Any) -> dict[str, float]:
    """Read a prior: the share of spam, or shares by label as a table or LABEL=P,..."""
    if isinstance(value, str) and "=" in value:
        value = dict(pair.split("=") for pair in value.split(","))
    pairs = value.items() if isinstance(value, Mapping) else [("spam", value)]
    prior = {label_named(label): _number(0, 1)(share) for label, share in pairs}
    if sum(prior.values()) > 1 + 1e-6:
        raise ValueError
    return prior


_text = _only_if(lambda value: isinstance(value, str) and value and "\0" not in value)


def _server_id(value: Any) -> str:
    """Check an authserv_id. As pasted from a header, it may end in a semicolon."""
    name = _text(value).strip(" ;").removeprefix("*").strip(".").lower()
    if not name.replace(".", "").replace("-", "").replace("_", "").isalnum():
        raise ValueError
    return str(name)


def _domains(value: Any) -> tuple[str, ...]:
    """Check domains, given as a list or with commas between them."""
    names = value.split(",") if isinstance(value, str) else value
    names = [name.strip().removeprefix("@") for name in names]
    if any(name.startswith(("*", ".")) for name in names):  # no subdomain would match
        raise ValueError
    return tuple(map(_server_id, names))


def _folders(table: Any) -> dict[str, list[str]]:
    """Check [folders], in which a role has one name or a list of them."""
    listed = {role: [names] if isinstance(names, str) else names for role, names in table.items()}
    return {role: [_text(name) for name in names] for role, names in listed.items()}


def _labels(table: Any) -> dict[str, str]:
    """Check [labels], which gives a folder to labels other than spam and ham."""
    labels = {label_named(label): _text(folder) for label, folder in table.items()}
    if labels.keys() & {"spam", "ham"}:
        raise ValueError
    return labels


def _oauth(table: Any) -> OAuth:
    """Check an account's oauth. Tokens may go unencrypted only to this machine."""
    from urllib.parse import urlsplit

    oauth = OAuth(**{key: _text(_text(value).strip()) for key, value in table.items()})
    for url in filter(None, (oauth.device_url, oauth.token_url)):
        parts = urlsplit(url)
        is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        is_secure = parts.scheme == "https" or is_local
        if not (is_secure and parts.hostname and parts.port != 0 and url.isascii()):
            raise ConfigError("device_url and token_url must be addresses that begin with https://")
    return oauth


def _digest(value: Any) -> str | None:
    """Check how often the digest comes. With false, an account can do without the file's."""
    if value is not False and value not in DIGESTS:
        raise ValueError
    return value or None


_SWITCH = (_only_if(lambda value: isinstance(value, bool)), "true or false, without quotes")

# For each key: what checks and converts its value, and the words for what that wants.
_CHECKS: dict[str, tuple[Callable[[Any], object], str]] = {
    "db": (_text, "a path or a Redis URL"),
    "site_db": (_text, "a path or a Redis URL"),
    "users": (_text, "a folder or a Redis URL"),
    "user_domains": (_domains, 'domains, each written in full, such as ["example.org"]'),
    "model": (_only_if(MODELS.__contains__), "margin, multinomial or bernoulli"),
    "alpha": (_number(0), "a number above 0"),
    "prior": (_prior, "the share of spam, such as 0.3, or shares by label that total 1 at most"),
    "spam_cutoff": (_number(0, 1), "a probability between 0 and 1, such as 0.99"),
    "ham_cutoff": (_number(0, 1), "a probability between 0 and 1, such as 0.3"),
    "unsure_below": (_number(0, 1), "a probability between 0 and 1, such as 0.8"),
    "authserv_id": (_server_id, 'a host\'s name in quotes, such as "mx.example.org"'),
    "infer": _SWITCH,
    "mark_junk_read": _SWITCH,
    "flag_unsure": _SWITCH,
    "digest": (_digest, '"weekly" or "daily", or else false'),
    "infer_after_days": (_number(-1e-12), "a number of days"),
    "max_messages": (_only_if(lambda n: type(n) is int and n >= 500), "a whole number from 500"),
    "folders": (_folders, 'a table of folder names, such as junk = "Spam"'),
    "labels": (_labels, 'a table of labels other than spam and ham, such as bills = "Bills"'),
    "layout": (_only_if(LAYOUTS.__contains__), '"maildir++", "fs" or "siblings"'),
    "control": (_text, "the folder that Dovecot's CONTROL= names"),
    "name": (_only_if(lambda name: _text(name).isprintable()), 'a word in quotes, such as "work"'),
    "maildir": (_text, "a path"),
    "url": (imapurl.account_of, 'in quotes, such as "imaps://alice@imap.example.org"'),
    "password_command": (_text, "a shell command, in quotes"),
    "password_file": (_text, "a path"),
    "token_command": (_text, "a shell command, in quotes"),
    "oauth": (_oauth, 'a table such as { client_id = "ID" }'),
    "ca_file": (_text, "a path"),
}
SECRETS = ("password_command", "password_file", "token_command", "oauth")
_OWN = ("name", "maildir", "url", *SECRETS)  # only an account has these
_SHARED = [key for key in _CHECKS if key not in _OWN]
_PATHS = ("db", "site_db", "users", "maildir", "control", "password_file", "ca_file")
