"""`watch --once` and `--dry-run`: catch up with each account in turn, and then return."""

import logging
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from spamnb.config import Config
from spamnb.daemon.account import Heartbeat, Stopped, open_account
from spamnb.daemon.sync import FIRST, LAST, Syncer
from spamnb.errors import SpamnbError, cause_of
from spamnb.model.admin.expiry import expire
from spamnb.model.model import Model
from spamnb.reading import contained
from spamnb.service.log import log_as
from spamnb.service.upkeep import to_keep

_TIMEOUT_SECONDS = 60  # for another writer of the model
log = logging.getLogger("spamnb")


def run_once(
    accounts: Sequence[Config],
    *,
    is_dry_run: bool,
    sort_unread: bool,
    on_stop: Callable[[], None] = lambda: log.info("stopped"),
) -> bool:
    """Return whether all the work was done."""
    is_done = True
    scratch_models: dict[str, Model] | None = {} if is_dry_run else None
    contained.start_worker()
    with _stopping_between_steps() as heartbeat:
        for config in accounts:
            log_as(config.name if len(accounts) > 1 else "")
            try:
                if not _catch_up(config, heartbeat, scratch_models, sort_unread):
                    is_done = False
                heartbeat()
            except Stopped:
                on_stop()
                break
            except Exception as error:
                if len(accounts) == 1:
                    raise
                log.error("%s (mail stays where it is)", cause_of(error))
                is_done = False
    return is_done


def learn_as_it_lies(config: Config) -> None:
    """Teach the model what a first start would, but change no mail and keep no journal."""
    with Model(config.db, config.scoring, timeout=_TIMEOUT_SECONDS) as model:
        # A dry run, but on the real model in place of a copy.
        if not _catch_up(config, lambda: None, {model.location: model}, sort_unread=False):
            raise SpamnbError("not all of the mail was learned; see the lines above")


def maintain_here(max_messages: int, model: Model, wait: bool) -> None:
    """Expire and refit in this process, and so only if the caller will wait."""
    if wait and (keep := to_keep(model.summary(), max_messages)):
        if sum(model.summary().messages) > keep:
            expire(model, keep=keep)
        model.refit_if_due(is_upkeep=True)


def _catch_up(
    config: Config, heartbeat: Heartbeat, scratch_models: dict[str, Model] | None, sort_unread: bool
) -> bool:
    maintain = partial(maintain_here, config.max_messages)
    with open_account(
        config, maintain, heartbeat, timeout=_TIMEOUT_SECONDS, scratch_models=scratch_models
    ) as account:
        syncer = Syncer(account, sort_unread=sort_unread)
        syncer.sync(FIRST)
        while syncer.awaits_deletion():  # or mail that is being rescued would be junked
            time.sleep(0.2)
            heartbeat()
        syncer.sync(LAST)
        return not account.failures.has_failed


@contextmanager
def _stopping_between_steps() -> Iterator[Heartbeat]:
    """Give a heartbeat that raises Stopped once a signal has asked for the end."""
    signals: list[int] = []

    def heartbeat() -> None:
        if signals:
            raise Stopped

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            before = signal.signal(number, lambda number, _: signals.append(number))
            stack.callback(signal.signal, number, before)
        yield heartbeat
