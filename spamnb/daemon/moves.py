"""Make the moves that the policy has decided on, and record their results."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from spamnb.daemon import changes, policy
from spamnb.daemon.account import Account
from spamnb.daemon.context import Context
from spamnb.daemon.policy import Decision
from spamnb.daemon.scan import MailBatch
from spamnb.journal.events import MOVED, verdict_event
from spamnb.journal.records import Copy, State
from spamnb.mailbox import CannotMove, Key, MoveRefused, NoSuchFolder

_LONGEST_REST_SECONDS = 300

Route = tuple[str, str]  # from one folder to another


class Mover:
    """Each intention is in the journal before its move, so a restart knows our moves."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._journal = account.journal
        self._may_have_broken_off = True  # a move, in this run or the last
        self._refusal: MoveRefused | None = None
        self._rest = 0.0
        self._not_before = 0.0

    def move(self, batch: MailBatch, decisions: Sequence[Decision]) -> None:
        """Move each decision's copies. What cannot be moved now is tried again later."""
        if not decisions or self._is_resting():
            return
        plan = batch.context.plan
        routes: dict[Route, list[Copy]] = defaultdict(list)
        aimless = []
        for decision in decisions:
            target = decision.record.moving_to
            assert target
            if target in plan.destinations:
                for copy in decision.to_move:
                    routes[copy.folder, plan.destinations[target]].append(copy)
            elif target in plan.missing:
                self._account.failures.must_list_folders = True  # which makes it
            else:
                aimless.append(decision.record.identity)

        with self._surviving():
            for route, copies in routes.items():
                self._move(batch, route, copies)
            self._rest = 0
        if aimless:
            with self._journal.transaction():
                self._journal.save(
                    policy.decide(record, [], batch.context, changes.TargetDropped()).record
                    for record in self._journal.records(aimless).values()
                )

    def finish_broken_moves(self, context: Context) -> None:
        """Complete any move that was cut off between its copy and its deletion."""
        if self._may_have_broken_off and not self._is_resting():
            with self._surviving():
                self._finish(MailBatch(context, self._account.new_cache()))

    def _move(self, batch: MailBatch, route: Route, copies: list[Copy]) -> None:
        if self._may_have_broken_off:
            self._finish(batch)
        folder, to = route
        self._may_have_broken_off = True
        moved = self._account.mailbox.move(folder, [copy.key for copy in copies], to)
        self._record(batch, route, moved)
        self._may_have_broken_off = False
        if stuck := [copy for copy in copies if copy.key not in moved]:
            self._recheck(stuck)

    def _finish(self, batch: MailBatch) -> None:
        destinations = batch.context.plan.destinations
        with self._journal.reading():
            moving = self._journal.in_state(State.MOVING)
            records = self._journal.records(moving)
            copies = batch.copies(self._journal, moving)
        routes: dict[Route, list[Key]] = defaultdict(list)
        for identity, record in records.items():
            if record.moving_to and record.moving_to in destinations:
                for copy in copies[identity]:
                    if copy.place.is_source:
                        routes[copy.folder, destinations[record.moving_to]].append(copy.key)
        for (folder, to), keys in routes.items():
            if finished := self._account.mailbox.finish_moves(folder, keys, to):
                self._record(batch, (folder, to), finished)
        self._may_have_broken_off = False

    def _record(self, batch: MailBatch, route: Route, moved: Mapping[Key, Key | None]) -> None:
        """Make the journal follow a move, and put it in the history and the log."""
        journal = self._journal
        context = batch.context
        folder, to = route
        with journal.transaction():
            identities = journal.follow_move(folder, moved, to)
            copies = batch.copies(journal, identities)
            ours = [r for r in journal.records(identities).values() if r.state == State.MOVING]
            journal.save(
                policy.decide(
                    record, copies[record.identity], context, changes.OurMoveDone()
                ).record
                for record in ours
            )
            events = [verdict_event(context.now, MOVED, context.plan.name_of(to), r) for r in ours]
            journal.add_events(events)
        self._account.announcer.announce(events)

    def _recheck(self, stuck: list[Copy]) -> None:
        """Read copies that would not move. Each has vanished, or is not what we took it for."""
        cache = self._account.new_cache()
        cache.documents({copy.identity: [copy] for copy in stuck if copy.identity})
        with self._journal.transaction():
            self._journal.add_copies(cache.changed_copies)

    def _is_resting(self) -> bool:
        """Say whether a server has refused a move too lately to be asked again."""
        if self._refusal and time.monotonic() < self._not_before:
            self._account.failures.report(self._refusal)
            return True
        return False

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Let a folder that has gone, or takes no mail, hold up only the moves."""
        failures = self._account.failures
        try:
            yield
        except NoSuchFolder:
            failures.must_list_folders = True
        except CannotMove as error:
            failures.must_list_folders = True
            failures.report(error)
            if isinstance(error, MoveRefused):
                self._refusal = error
                self._rest = min(2 * self._rest + 4, _LONGEST_REST_SECONDS)
                self._not_before = time.monotonic() + self._rest * random.uniform(0.8, 1.2)
