"""Judge one message in a child process, which may crash or hang."""

import os
import select
from contextlib import suppress

from spamnb.delivery.stamp import Stamp, stamp_of
from spamnb.errors import SpamnbError, cause_of


def judge_in_child(message: bytes, options: dict[str, str], deadline: float) -> Stamp:
    """Return a message's stamp. Raise SpamnbError if the child fails, crashes or is too slow."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            _send_answer(writer, message, options)
        finally:
            os._exit(0)
    os.close(writer)
    kind, _, answer = _receive_answer(reader, child, deadline).partition("\t")
    if kind != "ok":
        raise SpamnbError(answer)
    verdict, probability, points, remarks = answer.split("\t")
    return Stamp(verdict, float(probability), float(points), remarks)


def _send_answer(writer: int, message: bytes, options: dict[str, str]) -> None:
    """In the child, write the stamp or the error. Two NULs set it apart from any other output."""
    os.dup2(writer, 1)  # a stray print must not reach the mail
    os.dup2(writer, 2)  # nor may the delivery agent wait on this process
    try:
        answer = "ok\t" + "\t".join(map(str, _judge(message, options)))
    except BaseException as error:
        answer = "error\t" + cause_of(error)[:1000]
    os.write(writer, b"\0" + answer.encode(errors="replace") + b"\0")


def _receive_answer(reader: int, child: int, deadline: float) -> str:
    """In the parent, read the answer. Whether or not it comes, end the child and close the pipe."""
    received = b""
    has_answered = False
    try:
        while not has_answered:
            readable, _, _ = select.select([reader], [], [], deadline)
            if not readable:
                raise SpamnbError(f"no verdict within {deadline:g} s; raise --deadline if need be")
            block = os.read(reader, 1 << 16)
            if not block:
                raise SpamnbError("the classifier crashed; please report this")
            received += block
            has_answered = received.count(b"\0") >= 2
    finally:
        with suppress(OSError):  # already gone, if the delivery agent ignores SIGCHLD
            os.kill(child, 9)
            os.waitpid(child, 0 if has_answered else os.WNOHANG)
        os.close(reader)
    _, answer, _ = received.split(b"\0", 2)
    return answer.decode()


def _judge(message: bytes, options: dict[str, str]) -> Stamp:
    """Load the settings and the model, and score the message. Only the child imports those."""
    import gc

    gc.disable()  # imports would set off dozens of collections, with nothing to collect
    from spamnb import config
    from spamnb.model.model import Model

    given = {name.replace("-", "_"): value for name, value in options.items()}
    settings = config.load(given.pop("config", None), **given)
    with Model(settings.db, settings.scoring) as model:
        judged = model.judge_one(message)
    return stamp_of(judged, settings.scoring.spam_cutoff)
