"""What each of spamd's requests does, and the fields by which our own client asks for more."""

import logging
import os
import socket

from spamnb import __version__, config
from spamnb.delivery import client
from spamnb.delivery.pipe import DEFAULT_DEADLINE
from spamnb.delivery.stamp import stamp_of
from spamnb.errors import InputError, SpamnbError
from spamnb.mailbox import planning
from spamnb.model.learn import lessons
from spamnb.server import spamd
from spamnb.server.dispatcher import Dispatcher
from spamnb.server.spamd import Refusal, Request
from spamnb.store import is_same_place

log = logging.getLogger("spamnb")


async def reply_to(
    request: Request, dispatcher: Dispatcher, peer: socket.socket, *, may_teach: bool
) -> bytes:
    """Do what a request asks, and return the reply. It raises only Refusal."""
    if request.verb in spamd.FIXED_REPLIES:
        return spamd.FIXED_REPLIES[request.verb]
    if request.verb == "HEALTH":
        if problem := await dispatcher.problem():
            raise Refusal("EX_UNAVAILABLE", problem)
        return spamd.reply([])
    try:
        user = dispatcher.user_named(request.fields.get("user"))
    except InputError as error:
        log.warning("refused a request: %s", error)
        raise Refusal("EX_NOUSER", str(error)) from None
    if request.verb != "TELL":
        return await _verdict(request, dispatcher, user, peer)
    if not may_teach:
        raise Refusal("EX_UNAVAILABLE", "start the server with --allow-tell")
    return await _tell(request, dispatcher, user)


async def _verdict(
    request: Request, dispatcher: Dispatcher, user: str | None, peer: socket.socket
) -> bytes:
    """Score the message. After a failure it passes unscored, unless our own filter asked.

    That one is refused, as it can score the message itself.
    """
    is_for_filter = "settings" in request.fields
    if is_for_filter and not _scores_alike(request.fields["settings"], dispatcher.config, peer):
        raise Refusal("EX_UNAVAILABLE", "this server has another user, model or settings")
    stamp = None
    try:
        [judged] = await dispatcher.judge(user, [request.message], DEFAULT_DEADLINE)
        if not isinstance(judged, InputError):
            stamp = stamp_of(judged, dispatcher.config.scoring.spam_cutoff)
    except Exception:  # the dispatcher has logged it
        pass
    if is_for_filter and not stamp:
        raise Refusal("EX_TEMPFAIL", "there is no verdict")
    return spamd.verdict_reply(request, stamp)


async def _tell(request: Request, dispatcher: Dispatcher, user: str | None) -> bytes:
    """Teach the label that a TELL names, or that its folder stands for."""
    try:
        if "folder" in request.fields:
            label = planning.label_of(request.fields["folder"], dispatcher.config)
            if not label:
                return spamd.reply([])
        else:
            label = spamd.label_told(request)
        [outcome] = (await dispatcher.teach(user, [request.message], label, "TELL")).outcomes
    except Refusal:
        raise
    except InputError as error:
        raise Refusal("EX_DATAERR", str(error)) from None
    except Exception:
        raise Refusal("EX_TEMPFAIL", "the lesson was not stored; see the server's log") from None
    return spamd.told_reply(request, changed=outcome not in (lessons.KNOWN, lessons.UNKNOWN))


def _scores_alike(packed: str, ours: config.Config, peer: socket.socket) -> bool:
    """Say whether the `filter` that sent these settings would give the verdict that we do.

    Working out its settings reads files, which only our own user may have us do.
    """
    try:
        given = client.unpacked(packed)
        if not client.is_own(peer):
            return False
        if given.pop("version") != __version__ or given.pop("home") != os.path.expanduser("~"):
            return False
        environment = {name: given.pop(name) for name in list(given) if name.isupper()}
        theirs = config.load_in(environment, given.pop("config"), given.pop("account", None), given)
    except (SpamnbError, ValueError, KeyError, TypeError):
        return False
    return (
        theirs.scoring._replace(site_db=None) == ours.scoring._replace(site_db=None)
        and _is_same_model(theirs.db, ours.db)
        and _is_same_model(theirs.scoring.site_db, ours.scoring.site_db)
    )


def _is_same_model(one: str | None, other: str | None) -> bool:
    if one and other:
        return is_same_place(os.path.expanduser(one), os.path.expanduser(other))
    return one == other
