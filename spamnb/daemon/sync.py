"""One round of the daemon, from top to bottom: see `Syncer.sync`."""

import logging
import math
import time
from collections.abc import Collection
from enum import Enum, auto

from spamnb.daemon import lessons, policy, reconcile, report, scan
from spamnb.daemon.account import Account
from spamnb.daemon.clock import Clock
from spamnb.daemon.context import DAY, Context
from spamnb.daemon.failures import RETRY_SECONDS
from spamnb.daemon.initial_scan import initial_scan
from spamnb.daemon.refresh import Refresher
from spamnb.daemon.sent import read_sent
from spamnb.daemon.sorting import Sorter
from spamnb.journal.records import Record, State
from spamnb.mailbox import NoSuchFolder
from spamnb.mailbox.planning import Plan

_PRUNE_SECONDS = 6 * 3600
_WAITS = (State.MOVING_BY_COMMAND, State.HALF_MOVED, State.RESCUED, State.GRACE_PERIOD)
_RETRIES = (State.MOVING, State.UNSCORED)
log = logging.getLogger("spamnb")


class Round(Enum):
    FIRST = auto()  # catches up with all that happened while we were stopped
    USUAL = auto()
    LAST = auto()  # before a single run exits: ends the short waits, and retries what failed


class Syncer:
    """Runs an account's rounds, and holds the little that passes from one to the next."""

    def __init__(self, account: Account, *, sort_unread: bool = False) -> None:
        self._account = account
        self._sort_unread = sort_unread
        self._sorter = Sorter(account)
        self._refresher = Refresher(account)
        self._clock = Clock(account.journal)
        self._plan: Plan
        self._started = 0.0
        self._next_timed_round = 0.0
        self._next_pruning = 0.0
        self._bulk_rescue_until = 0.0
        self._has_said_unready = False
        self.has_missed_changes = False  # so what is found next was not seen as it happened

    def sync(self, round_: Round, hinted: Collection[str] | None = ()) -> None:
        """Run one round. `hinted` are the folders that have changed, or None if any may have."""
        account = self._account
        failures = account.failures
        is_first = round_ == Round.FIRST
        is_live = round_ == Round.USUAL and not self.has_missed_changes
        # A whole round looks at every folder. A timed one takes up the mail that is waiting.
        is_whole = is_first or (
            round_ == Round.USUAL and (hinted is None or not is_live or failures.must_list_folders)
        )
        is_timed = round_ != Round.USUAL or hinted is None or self.seconds_to_wait() <= 0
        if is_timed:
            failures.begin_retries(at_once=round_ == Round.LAST)

        # 1. List the folders, and see what each is for.
        if is_first:
            self._begin()
        if is_whole or failures.must_list_folders:
            self._plan = reconcile.plan_folders(account, creates=round_ != Round.USUAL)
        if is_first:
            report.describe_folders(account, self._plan)
        context = self._context(round_, is_live)

        # 2. Complete any move of ours that broke off, so that nothing below sees half of one.
        self._sorter.mover.finish_broken_moves(context)

        # 3. Deal with the folders that came, went or changed their role.
        folders = reconcile.reconcile_folders(account, context) if is_whole else reconcile.UNCHANGED
        context = context._replace(
            folders_were_replaced=folders.were_replaced,
            knows_old_keywords=not folders.is_first_look,
        )

        # 4. Read new sent mail, so that its recipients are protected before anything is scored.
        account.unread_sent.update(self._plan.sent if is_whole else hinted or ())
        read_sent(account, self._plan)

        # 5. Learn from the folders that are new to us, as they lie.
        if is_whole:
            suspects = initial_scan(account, self._sorter, context, folders.to_scan)
            self._plan = self._plan.without(suspects)
            context = context._replace(plan=self._plan)
            report.describe_initial_scan(account, self._plan)

        # 6. Sort what has changed, and learn from it. A first round learns before it scores.
        changed = [key for key in self._plan.watched if is_whole or key in (hinted or ())]
        for batch in scan.changed_mail(account, context, changed, folders.departed):
            self._sorter.sort(batch, scores=not is_first)
        reconcile.conclude(account, self._plan, folders)
        taught = lessons.teach_queued(account, self._plan)

        # 7. Take up the mail whose wait is over, and learn from it.
        context = self._context(round_, is_live)
        if is_timed:
            context = self._with_rescues_counted(context, round_)
            for batch in scan.waiting_mail(account, context, _WAITS):
                self._sorter.sort(batch, scores=not is_first)
            taught += lessons.teach_queued(account, self._plan)
        if is_whole or taught:
            account.maintain_model(wait=is_first)

        # 8. Score and move the mail that had to wait for the model or for a folder.
        if is_first and self._sort_unread:
            self._sorter.request_unread(context)
        if is_timed:
            for batch in scan.waiting_mail(account, context, _RETRIES):
                self._sorter.sort(batch)
            if lessons.teach_queued(account, self._plan):
                account.maintain_model(wait=False)

        # 9. Tidy up.
        if is_timed:
            self._tidy(round_)
        if is_whole or round_ == Round.LAST:
            self._say_if_unready()
        self.has_missed_changes = False
        self._schedule(is_timed)

    def step(self, hinted: Collection[str] | None) -> None:
        """Run a usual round. If a folder goes meanwhile, the next round lists them all again."""
        try:
            self.sync(Round.USUAL, hinted)
        except NoSuchFolder:
            self._account.failures.must_list_folders = True
            self.has_missed_changes = False
            self._schedule(was_timed=self.seconds_to_wait() <= 0)

    def seconds_to_wait(self) -> float:
        """Say how long it is until the next timed round."""
        return self._next_timed_round - time.monotonic()

    def _begin(self) -> None:
        journal = self._account.journal
        now = self._clock.now()
        with journal.transaction():
            self._started = float(journal.get("started") or now)
            journal.put("started", str(self._started))
            journal.put("mailbox", self._account.mailbox.name)
            journal.forget_unreadable()

    def _context(self, round_: Round, is_live: bool) -> Context:
        config = self._account.config
        return Context(
            self._plan,
            self._account.mailbox.traits,
            self._clock.now(),
            self._started,
            infers=config.infer,
            grace_seconds=config.infer_after_days * DAY,
            is_live=is_live,
            is_last_round=round_ == Round.LAST,
        )

    def _with_rescues_counted(self, context: Context, round_: Round) -> Context:
        """See whether the mail that has just left Junk is a crowd, or may yet become one."""
        if policy.is_bulk_rescue(self._rescues()):
            if time.monotonic() > self._bulk_rescue_until:
                log.info("much mail left Junk at once, as in a restore; it teaches only once read")
            self._bulk_rescue_until = time.monotonic() + policy.STRAGGLER_SECONDS
        is_bulk = time.monotonic() < self._bulk_rescue_until
        may_grow = round_ == Round.USUAL and not is_bulk
        until = context.now - policy.RESCUE_SECONDS if may_grow else math.inf
        return context._replace(is_bulk_rescue=is_bulk, rescues_counted_until=until)

    def _rescues(self) -> Collection[Record]:
        journal = self._account.journal
        with journal.reading():
            waiting = journal.in_state(State.RESCUED)
            return journal.records(waiting).values() if waiting else ()

    def _tidy(self, round_: Round) -> None:
        """Refresh stale bags: a batch at a time, or at the last all. Then prune the journal."""
        account = self._account
        if round_ == Round.USUAL:
            self._refresher.refresh_batch(self._plan)
        if round_ == Round.LAST:
            while self._refresher.has_work and not account.failures.has_failed:
                self._refresher.refresh_batch(self._plan)
            account.maintain_model(wait=True)
        account.failures.end_retries()
        if round_ == Round.USUAL and time.monotonic() > self._next_pruning:
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS
            now = self._clock.now()
            with account.journal.transaction():
                account.journal.prune(now)

    def _say_if_unready(self) -> None:
        with self._account.failures.of_the_model():
            needs = self._account.model.shortfall()
            if needs and not self._has_said_unready:
                sorts = "it sorts only near copies of spam dragged to Junk"
                log.info("until the model has %s, %s", needs, sorts)
            self._has_said_unready = bool(needs)

    def _schedule(self, was_timed: bool) -> None:
        """Set the time of the next timed round, which is sooner if something is pressing."""
        failures = self._account.failures
        has_work = failures.must_list_folders or self._refresher.has_work
        is_pressing = self._rescues() or (has_work and not failures.has_failed)
        due = time.monotonic() + (policy.RESCUE_SECONDS if is_pressing else RETRY_SECONDS)
        self._next_timed_round = due if was_timed else min(self._next_timed_round, due)
