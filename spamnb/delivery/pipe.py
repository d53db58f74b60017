"""`spamnb filter`: whatever goes wrong, the mail goes out.

This process only holds the mail. A child loads the model and judges, so that not even a crash or
a hang in a native library can take the message with it.
"""

import os
import select
from contextlib import suppress

from spamnb.delivery.stamp import Stamp, stamp_of, stamped
from spamnb.errors import ConfigError, SpamnbError, printable
from spamnb.text.transport import MAX_MESSAGE_BYTES

DEFAULT_DEADLINE = 5.0  # Sieve gives up after 10 s, and LMTP then crashes
EX_TEMPFAIL, ERROR_STATUS = 75, 3
_STATUS = {"spam": 0, "unsure": 2}
_SETTINGS = ("db", "account", "model", "alpha", "prior", "spam-cutoff", "ham-cutoff")


def run(arguments: list[str]) -> int:
    options, problem = _parse(arguments)
    try:
        with open(0, "rb", closefd=False) as stdin, open(1, "wb", closefd=False) as stdout:
            message = stdin.read(MAX_MESSAGE_BYTES + 1)
            try:
                if problem:
                    raise ConfigError(f"{problem}; see: spamnb filter --help")
                stamp = _judge_in_child(message, options)
                pieces = stamped(message, stamp)
                status = _STATUS.get(stamp.verdict, 1) if "exit-status" in options else 0
            except Exception as error:
                # Oversized mail would be deferred for ever.
                defers = options.get("on-error") == "defer" and len(message) <= MAX_MESSAGE_BYTES
                _complain(
                    f"{_cause(error)} (the message is {'deferred' if defers else 'unchanged'})"
                )
                pieces = [message]
                status = EX_TEMPFAIL if defers else ERROR_STATUS if "exit-status" in options else 0
            stdout.writelines(pieces)
            while len(message) > MAX_MESSAGE_BYTES and (block := stdin.read(1 << 20)):
                stdout.write(block)
    except BaseException as error:
        _complain(f"cannot pass the message on ({str(error) or repr(error)}); it is deferred")
        return EX_TEMPFAIL
    return status


def _parse(arguments: list[str]) -> tuple[dict[str, str], str | None]:
    """Read on past a mistake, so that `--on-error` is obeyed wherever it stands.

    By hand: importing click takes about four times Python's own start, and it exits 2 on a mistake.
    """
    options, problem, words = {}, None, arguments[::-1]
    while words:
        word = words.pop()
        name, equals, value = word.removeprefix("--").partition("=")
        if word == "--exit-status":
            options[name] = ""
        elif not word.startswith("--") or name not in (
            *_SETTINGS,
            "config",
            "on-error",
            "deadline",
        ):
            problem = (
                problem or f"unexpected {'URL' if '://' in word else word} (mail comes on stdin)"
            )
        elif equals or (words and not words[-1].startswith("--")):
            options[name] = value if equals else words.pop()
        else:
            problem = problem or f"{word} needs a value"
    if options.get("on-error", "pass") not in ("pass", "defer"):
        problem = "--on-error must be pass or defer"
    deadline = options.get("deadline", "1")
    if not (deadline.replace(".", "", 1).isdecimal() and float(deadline) > 0):
        problem = "--deadline must be a number of seconds"
    return options, problem


def _judge_in_child(message: bytes, options: dict[str, str]) -> Stamp:
    deadline = float(options.get("deadline", DEFAULT_DEADLINE))
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(writer, 1)  # a stray print must not reach the mail
            os.dup2(writer, 2)  # nor may the delivery agent wait on this process
            try:
                answer = "ok\t" + "\t".join(map(str, _judge(message, options)))
            except BaseException as error:
                answer = "error\t" + _cause(error)[:1000]
            os.write(writer, b"\0" + answer.encode(errors="replace") + b"\0")
        finally:
            os._exit(0)
    os.close(writer)
    received = b""
    try:
        while received.count(b"\0") < 2:
            if not select.select([reader], [], [], deadline)[0]:
                raise SpamnbError(f"no verdict within {deadline:g} s; raise --deadline if need be")
            if not (block := os.read(reader, 1 << 16)):
                raise SpamnbError("the classifier crashed; please report this")
            received += block
    finally:
        with suppress(OSError):  # already gone, if the delivery agent ignores SIGCHLD
            os.kill(child, 9)
            os.waitpid(child, os.WNOHANG if received.count(b"\0") < 2 else 0)
        os.close(reader)
    kind, _, answer = received.split(b"\0")[1].decode().partition("\t")
    if kind != "ok":
        raise SpamnbError(answer)
    verdict, probability, points, remarks = answer.split("\t")
    return Stamp(verdict, float(probability), float(points), remarks)


def _judge(message: bytes, options: dict[str, str]) -> Stamp:
    import gc

    gc.disable()  # imports would set off dozens of collections, with nothing to collect
    from spamnb import config
    from spamnb.model.handle import Model

    given: dict[str, str | None] = {name.replace("-", "_"): options.get(name) for name in _SETTINGS}
    settings = config.load(options.get("config"), **given)
    with Model(settings.db, settings.scoring) as model:
        judged = model.judge_one(message)
    return stamp_of(judged, settings.scoring.spam_cutoff)


def _cause(error: BaseException) -> str:
    return printable(error if isinstance(error, SpamnbError) else f"internal error: {error!r}")


def _complain(text: str) -> None:
    with suppress(OSError):
        os.write(2, f"spamnb: {text}\n".encode(errors="replace"))
