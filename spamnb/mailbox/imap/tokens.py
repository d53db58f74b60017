"""An account's OAuth tokens, in a private file, renewed when they are due.

A renewal may spend the refresh token. So it is made under a lock that other processes respect,
and from the file as it is by then. The file lies with the data, as a service's sandbox may keep
the config's folder from being written.
"""

import fcntl
import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from spamnb import imapurl
from spamnb.config import Config
from spamnb.mailbox import LoginRefused, MailboxError, Throttled, Unreachable
from spamnb.mailbox.imap import oauth
from spamnb.mailbox.imap.oauth import Tokens
from spamnb.paths import tokens_folder
from spamnb.service.files import replace_file
from spamnb.store.database import make_private_folder

_RENEWED_AT = 0.8  # of an access token's lifetime
_LOCK_SECONDS = 50

# By path: a renewal that could not be saved, and the tokens in the file that it replaces.
_unsaved: dict[str, tuple[Tokens, Tokens]] = {}
# By path: an access token that the IMAP server refused. Sent again, it could lock the account.
_refused: dict[str, str] = {}
# By path: the end of a wait that the OAuth server asked for, and its words.
_waits: dict[str, tuple[float, str]] = {}

log = logging.getLogger("spamnb")


def path_for(url: str) -> str:
    name = hashlib.sha256(imapurl.canonical_name(url).encode()).hexdigest()[:16]
    return os.path.join(tokens_folder(), name + ".json")


def save(account: Config, tokens: Tokens) -> None:
    """Keep what a sign-in gave."""
    with _locked(account) as path:
        _write(path, account, tokens)


def access_token(account: Config, *, refused: str | None = None) -> str:
    """Return a current access token. One that the IMAP server has `refused` is renewed early."""
    with _locked(account) as path:
        saved = _read(path, account)
        tokens, replaced = _unsaved.get(path, (saved, saved))
        if replaced != saved:  # someone has signed in since
            tokens = saved
        age = time.time() - tokens.issued
        if refused:
            _refused[path] = refused
        is_valid = 0 <= age < tokens.lifetime and tokens.access != _refused.get(path)
        if not is_valid or age > _RENEWED_AT * tokens.lifetime:
            try:
                tokens = _renewed(path, account, tokens)
            except Unreachable:
                if not is_valid:
                    raise
        if tokens != saved:
            _save_renewal(path, account, tokens, saved)
        return tokens.access


def _renewed(path: str, account: Config, old: Tokens) -> Tokens:
    """Renew tokens, but not before the time that the server has named."""
    end, words = _waits.get(path, (0, ""))
    if (left := end - time.monotonic()) > 0:
        raise Throttled(words, left)
    try:
        new = oauth.renewed(account, old)
    except Throttled as wait:
        _waits[path] = time.monotonic() + wait.seconds, str(wait)
        raise
    _refused.pop(path, None)  # a server may give the same one again
    return new


def _save_renewal(path: str, account: Config, tokens: Tokens, replaced: Tokens) -> None:
    """Save renewed tokens, or else hold them, to be used and saved at the next connection."""
    _unsaved[path] = tokens, replaced
    try:
        _write(path, account, tokens)
    except OSError as error:
        log.warning("cannot save %s: %s; a restart may need a new sign-in", path, error.strerror)
    else:
        del _unsaved[path]


def _write(path: str, account: Config, tokens: Tokens) -> None:
    stored = {"oauth": oauth.settings_of(account)._asdict(), "tokens": tokens._asdict()}
    replace_file(path, json.dumps(stored).encode())


def _read(path: str, account: Config) -> Tokens:
    """Return the saved tokens. Those from other settings must not go to this token_url."""
    settings = oauth.settings_of(account)._asdict()
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError), open(path) as file:
        stored = json.load(file)
        if stored["oauth"] == settings:
            return Tokens(**stored["tokens"])
    raise LoginRefused(f"{account.url} is not signed in; run: {oauth.login_command(account)}")


@contextmanager
def _locked(account: Config) -> Iterator[str]:
    """Keep other threads and processes from an account's tokens, and give their path."""
    path = path_for(account.url or "")
    deadline = time.monotonic() + _LOCK_SECONDS
    try:
        make_private_folder(os.path.dirname(path))
        with open(os.open(path + ".lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
            while not _take(lock.fileno()):
                if time.monotonic() > deadline:
                    raise Unreachable("another spamnb is still renewing the sign-in")
                time.sleep(0.05)
            yield path
    except OSError as error:
        raise MailboxError(f"cannot use {path}: {error.strerror}; check its folder") from error


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
