"""`spamnb filter`: whatever goes wrong, the mail goes out.

This process only holds the mail. It asks a running `serve`, or else a child loads the model and
judges, so that not even a crash or a hang in a native library can take the message with it.
"""

import os

from spamnb.delivery import client
from spamnb.delivery.arguments import parse
from spamnb.errors import ConfigError, cause_of
from spamnb.limits import MAX_MESSAGE_BYTES

DEFAULT_DEADLINE = 5.0  # Sieve gives up after 10 s, and LMTP then crashes
EX_TEMPFAIL = 75
ERROR_STATUS = 3
_SERVER_SECONDS = 0.5  # past which it is quicker to judge here
_STATUS = {"spam": 0, "unsure": 2}
_SETTINGS = (
    "db",
    "site-db",
    "account",
    "model",
    "alpha",
    "prior",
    "spam-cutoff",
    "ham-cutoff",
    "config",
)


def run(arguments: list[str]) -> int:
    """Pass the message from stdin to stdout, stamped if it can be, and return the exit status."""
    options, problem = _parse(arguments)
    try:
        with open(0, "rb", closefd=False) as stdin, open(1, "wb", closefd=False) as stdout:
            message = stdin.read(MAX_MESSAGE_BYTES + 1)
            is_oversized = len(message) > MAX_MESSAGE_BYTES
            try:
                if problem:
                    raise ConfigError(f"{problem}; see: spamnb filter --help")
                verdict, pieces = _filtered(message, options)
                status = _STATUS.get(verdict, 1) if "exit-status" in options else 0
            except Exception as error:
                pieces = [message]
                # Oversized mail would be deferred for ever.
                if options.get("on-error") == "defer" and not is_oversized:
                    _complain(f"{cause_of(error)} (the message is deferred)")
                    status = EX_TEMPFAIL
                else:
                    _complain(f"{cause_of(error)} (the message is unchanged)")
                    status = ERROR_STATUS if "exit-status" in options else 0
            stdout.writelines(pieces)
            if is_oversized:  # so the rest is yet to be read
                while block := stdin.read(1 << 20):
                    stdout.write(block)
    except BaseException as error:
        _complain(f"cannot pass the message on ({str(error) or repr(error)}); it is deferred")
        return EX_TEMPFAIL
    return status


def _parse(arguments: list[str]) -> tuple[dict[str, str], str | None]:
    """Return the options and any mistake. `--on-error` is obeyed even after a mistake."""
    options, problem = parse(arguments, (*_SETTINGS, "on-error", "deadline"), ("exit-status",))
    if options.get("on-error", "pass") not in ("pass", "defer"):
        problem = "--on-error must be pass or defer"
    deadline = options.get("deadline", "1")
    if not (deadline.replace(".", "", 1).isdecimal() and float(deadline) > 0):
        problem = "--deadline must be a number of seconds"
    return options, problem


def _filtered(message: bytes, options: dict[str, str]) -> tuple[str, list[bytes | memoryview]]:
    """Return the verdict and the stamped message in pieces, from a server or else a child."""
    deadline = float(options.get("deadline", DEFAULT_DEADLINE))
    settings = {name: options[name] for name in _SETTINGS if name in options}
    if served := client.filtered(message, settings, min(deadline, _SERVER_SECONDS)):
        verdict, stamped_message = served
        return verdict, [stamped_message]
    from spamnb.delivery.child import judge_in_child
    from spamnb.delivery.stamp import stamped

    stamp = judge_in_child(message, settings, deadline)
    return stamp.verdict, stamped(message, stamp)


def _complain(text: str) -> None:
    try:  # noqa: SIM105, since contextlib is slow to import
        os.write(2, f"spamnb: {text}\n".encode(errors="replace"))
    except OSError:
        pass
