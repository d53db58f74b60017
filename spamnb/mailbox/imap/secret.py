"""An account's password or token. No message here shows it, or the command that may hold it."""

import getpass
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import webencodings

from spamnb import imapurl
from spamnb.config import SECRETS, Config
from spamnb.errors import ConfigError
from spamnb.mailbox import LoginRefused, MailboxError

VARIABLE = "SPAMNB_PASSWORD"
_TIMEOUT_SECONDS = 90  # in which an owner can unlock a keyring
_MOST_FILE_BYTES = 1 << 16

_typed: dict[str, str] = {}  # by account, for as long as this process lives
_on_trial: dict[str, str] = {}  # likewise: the token of a sign-in that is not yet saved
_prompting = threading.Event()
_given_to: list[Config] = []  # an account that has had the variable's password

log = logging.getLogger("spamnb")


def has_own_source(account: Config) -> bool:
    """Say whether the account's config names where its password or token comes from."""
    return any(getattr(account, key) for key in SECRETS)


def in_words(account: Config) -> str:
    """Name an account's password by where its owner can change it."""
    if account.password_command:
        return "the password that password_command prints"
    return f"the password in {account.password_file}" if account.password_file else "the password"


def ask_if_needed(account: Config) -> None:
    """Prompt for the password, if nothing else supplies one and there is a terminal.

    Call it from the main thread, before any signal handler is set.
    """
    is_known = has_own_source(account) or os.environ.get(VARIABLE) or account.url in _typed
    if account.url and not is_known and sys.stdin and sys.stdin.isatty():
        ask(account)


def may_ask() -> None:
    """Have `read` prompt for a password that it lacks. Only for a command with a single thread."""
    _prompting.set()


def ask(account: Config) -> None:
    """Prompt for the password, and keep it for `read`."""
    try:
        _typed[account.url or ""] = getpass.getpass(f"Password for {account.url}: ")
    except EOFError:
        raise KeyboardInterrupt from None


def try_out(account: Config, token: str) -> None:
    """Have `read` give this token for an OAuth account, in place of any that is saved."""
    _on_trial[account.url or ""] = token


def refuse_sharing(accounts: Sequence[Config]) -> None:
    """Raise ConfigError if the variable's password would go to more than one host.

    One provider must not be handed the password for another.
    """
    hosts = {imapurl.parse(a.url).host for a in accounts if a.url and not has_own_source(a)}
    if len(hosts) > 1 and os.environ.get(VARIABLE):
        raise ConfigError(
            f"{VARIABLE} would be sent to {' and '.join(sorted(hosts))}; "
            "give each account its own password_file or password_command"
        )


def read(account: Config, *, refused: str | None = None) -> str:
    """Return the account's password or token, and if OAuth allows, another than that `refused`.

    It is read afresh for each connection, as a token lasts only about an hour.
    """
    if account.oauth:
        from spamnb.mailbox.imap import tokens  # oauthlib is slow to import

        return _on_trial.get(account.url or "") or tokens.access_token(account, refused=refused)
    if account.token_command:
        return _output_of(account.token_command, "token_command").strip()
    if account.password_command:
        return _output_of(account.password_command, "password_command")
    if account.password_file:
        return _content_of(account.password_file)
    if _prompting.is_set():
        ask_if_needed(account)
    if typed := _typed.get(account.url or ""):
        return _first_line(os.fsencode(typed), "what you typed")
    if given := os.environ.get(VARIABLE):
        refuse_sharing([*_given_to, account])
        _given_to[:] = [account]
        return _first_line(os.fsencode(given), VARIABLE)
    raise LoginRefused(
        f"{account.url} needs a password; run spamnb setup, or set {VARIABLE}, "
        "or give its account password_command, password_file or token_command in the config"
    )


def _output_of(command: str, key: str) -> str:
    """Run a shell command and return its first line. Errors name only its config `key`."""
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            output, _ = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise MailboxError(
                f"{key} took over {_TIMEOUT_SECONDS} s; run it by hand to see why"
            ) from None
    if status := process.returncode:
        raise MailboxError(f"{key} failed with status {status}; run it by hand to see why")
    return _first_line(output, f"the output of {key}")


def _content_of(path: str) -> str:
    """Return the first line of a password file, with a warning if others can read it."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_FILE_BYTES)
            mode = os.fstat(file.fileno()).st_mode
    except OSError as error:
        raise MailboxError(f"cannot read {path}: {error.strerror}; check password_file") from error
    if mode & 0o044:
        _warn_once(path)
    return _first_line(content, path)


@cache
def _warn_once(path: str) -> None:
    log.warning("others can read your password; run: chmod 600 %s", path)


def _first_line(content: bytes, where: str) -> str:
    """Return the first line that is not empty. Password managers put notes on later lines."""
    with suppress(UnicodeError):
        text: str = webencodings.decode(content, "utf-8", "strict")[0]
        line = text.replace("\r", "\n").lstrip("\n").partition("\n")[0]
        if line.strip() and "\0" not in line:
            return line
    raise MailboxError(f"{where} holds no password; it must be the first line, in UTF-8")
