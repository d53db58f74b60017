"""One round of the daemon, from top to bottom: see `Syncer.sync`."""

import logging
import math
import time
from collections.abc import Collection
from typing import NamedTuple

from spamnb.daemon import changes, flagging, policy, reconcile, report, scan, teaching, unread
from spamnb.daemon.account import Account
from spamnb.daemon.clock import Clock
from spamnb.daemon.context import DAY, Context
from spamnb.daemon.digests import DigestSender
from spamnb.daemon.failures import RETRY_SECONDS
from spamnb.daemon.initial_scan import initial_scan
from spamnb.daemon.mending import Mender
from spamnb.daemon.refresh import Refresher
from spamnb.daemon.sent import read_sent
from spamnb.daemon.sorting import Sorter
from spamnb.journal.records import Record, State
from spamnb.mailbox import NoSuchFolder
from spamnb.mailbox.planning import Plan

_QUIET_SECONDS = 4  # between timed rounds while nothing happens
_PRUNE_SECONDS = 6 * 3600
_WAITS = (State.MOVING_BY_COMMAND, State.HALF_MOVED, State.RESCUED, State.GRACE_PERIOD)
_RETRIES = (State.MOVING, State.UNSCORED)
log = logging.getLogger("spamnb")


class Round(NamedTuple):
    """What one round is to cover."""

    folders: Collection[str] | None = ()  # those to look at, or None for all of them
    takes_up_waiting: bool = False  # the mail that waits for time to pass, or for a retry
    is_live: bool = True  # what it finds was seen as it happened
    is_first: bool = False
    is_last: bool = False


FIRST = Round(None, True, is_live=False, is_first=True)  # catches up after a stop
TIMED = Round((), True)  # every few seconds
LAST = Round((), True, is_live=False, is_last=True)  # before a single run exits


class Syncer:
    """Runs an account's rounds, and holds the little that passes from one to the next."""

    def __init__(self, account: Account, *, sort_unread: bool = False) -> None:
        self._account = account
        self._sort_unread = sort_unread
        self._sorter = Sorter(account)
        self._refresher = Refresher(account)
        self._mender = Mender(account)
        self._digests = DigestSender(account)
        self._clock = Clock(account.journal)
        self._plan: Plan
        self._started = 0.0
        self._next_timed_round = 0.0
        self._next_pruning = 0.0
        self._bulk_rescue_until = 0.0
        self._has_said_unready = False
        self.has_missed_changes = False  # so what is found next was not seen as it happened

    def sync(self, round_: Round) -> None:
        """Run one round."""
        account = self._account
        sorter = self._sorter
        looks_at_all = round_.folders is None
        if round_.is_first:
            self._begin()
        if round_.takes_up_waiting:
            account.failures.begin_retries(at_once=round_.is_last)

        # 1. List the folders, and see what each is for.
        must_list = account.failures.must_list_folders or account.failures.of_creation.standing()
        if looks_at_all or (round_.is_last and must_list):
            self._plan = reconcile.plan_folders(account, creates=round_.is_first or round_.is_last)
        if round_.is_first:
            report.describe_folders(account, self._plan)
        context = self._context(round_)

        # 2. Complete any move of ours that broke off, so that nothing below sees half of one.
        sorter.mover.finish_broken_moves(context)

        # 3. Deal with the folders that came, went or changed their role.
        folders = reconcile.UNCHANGED
        if looks_at_all:
            folders = reconcile.reconcile_folders(account, context)
        context = context._replace(
            folders_were_replaced=folders.were_replaced,
            knows_old_keywords=not folders.is_first_ever,
        )

        # 4. Read new sent mail, so that its recipients are protected before anything is scored.
        account.sent_to_read.update(self._plan.sent if looks_at_all else round_.folders or ())
        read_sent(account, self._plan)

        # 5. Learn from the folders that are new to us, as they lie.
        self._plan = self._plan.without(initial_scan(account, sorter, context, folders.to_scan))
        context = context._replace(plan=self._plan)
        if folders.is_first_ever:
            unread.queue_piled_up(account.journal, context)
        if folders.has_withdrawn or folders.is_first_ever:
            teaching.teach_queued(account, self._plan)
        if looks_at_all and (account.found or account.withdrawn):
            account.maintain_model(wait=True)
            report.describe_initial_scan(account, self._plan)

        # 6. Sort the mail that has changed. A first round leaves the scoring to step 9.
        hinted = {*(round_.folders or ()), *self._folders_to_recheck(round_)}
        changed = [key for key in self._plan.watched if looks_at_all or key in hinted]
        for batch in scan.changed_mail(account, context, changed, folders.departed):
            sorter.sort(batch, scores=not round_.is_first)
        reconcile.conclude(account, self._plan, folders)

        # 7. Take up the mail whose wait is over.
        if round_.takes_up_waiting:
            context = self._with_rescues_counted(self._context(round_), round_)
            for batch in scan.waiting_mail(account, context, _WAITS):
                sorter.sort(batch, scores=not round_.is_first)

        # 8. After a stop, learn all that the owner did meanwhile before anything is scored.
        if round_.is_first:
            teaching.teach_queued(account, self._plan)
            account.maintain_model(wait=True)
            if self._sort_unread:
                sorter.request_unread(context)

        # 9. Score and move the mail that had to wait for the model or for a folder.
        if round_.takes_up_waiting:
            for batch in scan.waiting_mail(account, context, _RETRIES):
                sorter.sort(batch)
            unread.queue_piled_up(account.journal, context)

        # 10. Give the model the lessons that were queued above.
        if teaching.teach_queued(account, self._plan) or looks_at_all:
            account.maintain_model(wait=False)
        self._mender.return_mail_of_rescued_senders(context)  # by those lessons, or by `mark`

        # 11. If the owner has asked for them, set flags and put the digest into the inbox.
        flagging.set_owed(account, self._plan)
        if round_.takes_up_waiting and not round_.is_first:
            self._digests.deliver_if_due(context)

        # 12. Tidy up, and set the time of the next timed round.
        if round_.takes_up_waiting and not round_.is_first:
            self._tidy(round_)
        if looks_at_all or round_.is_last:
            self._say_if_unready()
        self._schedule(round_)

    def react(self, hinted: Collection[str] | None) -> None:
        """Run a round on the folders that have changed, if any. None means that any may have."""
        failures = self._account.failures
        if self.has_missed_changes or failures.must_list_folders:
            hinted = None
        if hinted is not None and not hinted:
            return
        round_ = Round(hinted, is_live=not self.has_missed_changes)
        try:
            self.sync(round_)
        except NoSuchFolder:
            failures.must_list_folders = True
            self._schedule(round_)
        self.has_missed_changes = False

    def seconds_to_wait(self) -> float:
        """Say how long it is until the next timed round."""
        return self._next_timed_round - time.monotonic()

    def awaits_deletion(self) -> bool:
        """Say whether a client may have just uploaded mail, and be about to delete the old copy."""
        now = self._clock.now()
        return any(0 <= now - each.since < changes.UPLOAD_SECONDS for each in self._half_uploaded())

    def _begin(self) -> None:
        journal = self._account.journal
        now = self._clock.now()
        with journal.transaction():
            self._started = float(journal.get("started") or now)
            journal.put("started", str(self._started))
            journal.put("mailbox", self._account.mailbox.name)
            journal.forget_unreadable()

    def _context(self, round_: Round) -> Context:
        config = self._account.config
        return Context(
            self._plan,
            self._account.mailbox.traits,
            self._clock.now(),
            self._started,
            infers=config.infer,
            grace_seconds=config.infer_after_days * DAY,
            is_live=round_.is_live,
            is_last_round=round_.is_last,
        )

    def _with_rescues_counted(self, context: Context, round_: Round) -> Context:
        """See whether the mail that has just left Junk is a crowd, or may yet become one."""
        if policy.is_bulk_rescue(self._in_state(State.RESCUED)):
            if time.monotonic() > self._bulk_rescue_until:
                log.info("much mail left Junk at once, as in a restore; it teaches only once read")
            self._bulk_rescue_until = time.monotonic() + policy.STRAGGLER_SECONDS
        is_bulk = time.monotonic() < self._bulk_rescue_until
        may_grow = round_.is_live and not is_bulk
        until = context.now - policy.RESCUE_SECONDS if may_grow else math.inf
        return context._replace(is_bulk_rescue=is_bulk, rescues_counted_until=until)

    def _folders_to_recheck(self, round_: Round) -> list[str]:
        """List the targets that half-moved mail may have left. A server does not say so unasked."""
        records = self._half_uploaded() if round_.takes_up_waiting else ()
        places = {place for record in records for place in record.places if place.is_target}
        return [key for key, place in self._plan.watched.items() if place in places]

    def _half_uploaded(self) -> Collection[Record]:
        is_possible = self._account.mailbox.traits.uploads_look_delivered
        return self._in_state(State.HALF_MOVED) if is_possible else ()

    def _in_state(self, state: State) -> Collection[Record]:
        journal = self._account.journal
        with journal.reading():
            waiting = journal.in_state(state)
            return journal.records(waiting).values() if waiting else ()

    def _tidy(self, round_: Round) -> None:
        """Refresh stale bags: a batch at a time, or at the last all. Then prune the journal."""
        account = self._account
        self._refresher.refresh_batch(self._plan)
        if round_.is_last:
            while self._refresher.has_work and not account.failures.has_failed:
                self._refresher.refresh_batch(self._plan)
            account.maintain_model(wait=True)
        account.failures.end_retries()
        if time.monotonic() > self._next_pruning:
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS
            now = self._clock.now()
            with account.journal.transaction():
                account.journal.prune(now)

    def _say_if_unready(self) -> None:
        with self._account.failures.of_storage():
            needs = self._account.model.shortfall()
            if needs and not self._has_said_unready:
                sorts = "it sorts only near copies of spam dragged to Junk"
                log.info("until the model has %s, %s", needs, sorts)
            self._has_said_unready = bool(needs)

    def _schedule(self, round_: Round) -> None:
        """Set the time of the next timed round, which is sooner if something is pressing."""
        failures = self._account.failures
        has_work = failures.must_list_folders or self._refresher.has_work
        seconds: float = _QUIET_SECONDS
        if self._in_state(State.RESCUED) or (has_work and not failures.has_failed):
            seconds = policy.RESCUE_SECONDS
        elif round_ != TIMED or failures.has_failed or self._in_state(State.HALF_MOVED):
            seconds = RETRY_SECONDS
        due = time.monotonic() + seconds
        self._next_timed_round = due if round_ == TIMED else min(self._next_timed_round, due)
