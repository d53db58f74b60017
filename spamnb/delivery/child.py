"""Judge one message in a child process, which may crash or hang."""

import os
import select
from contextlib import suppress

from spamnb.delivery.stamp import Stamp, stamp_of
from spamnb.errors import SpamnbError, cause_of


def judge_in_child(message: bytes, options: dict[str, str], deadline: float) -> Stamp:
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(writer, 1)  # a stray print must not reach the mail
            os.dup2(writer, 2)  # nor may the delivery agent wait on this process
            try:
                answer = "ok\t" + "\t".join(map(str, _judge(message, options)))
            except BaseException as error:
                answer = "error\t" + cause_of(error)[:1000]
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
    from spamnb.model.model import Model

    given = {name.replace("-", "_"): value for name, value in options.items()}
    settings = config.load(given.pop("config", None), **given)
    with Model(settings.db, settings.scoring) as model:
        judged = model.judge_one(message)
    return stamp_of(judged, settings.scoring.spam_cutoff)
