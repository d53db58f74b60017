"""Make the moves that the policy has decided on, and record their results."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from spamnb.daemon import changes, policy
from spamnb.daemon.account import Account
from spamnb.daemon.context import Context
from spamnb.daemon.failures import Backoff
from spamnb.daemon.policy import Decision
from spamnb.daemon.scan import MailBatch
from spamnb.journal.events import MOVED, verdict_event
from spamnb.journal.records import Copy, Location, State
from spamnb.mailbox import CannotMove, Key, MoveInDoubt, MoveRefused, NoSuchFolder
from spamnb.review import moving

Route = tuple[str, str]  # from one folder to another
_MOST_IN_DOUBT = 3  # of single moves in one retry, as each may cost a login


class Mover:
    """Each intention is in the journal before its move, so a restart knows our moves."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._journal = account.journal
        # The copies that we have tried to move, without success. Such a move may be half done.
        self._tried: set[Location] = set()
        self._knows_last_run = False  # whose unfinished moves count as tried
        self._backoffs: dict[Route, Backoff] = defaultdict(Backoff)
        self._commands_backoff = Backoff()

    def move(self, batch: MailBatch, decisions: Sequence[Decision]) -> None:
        """Move each decision's copies. What cannot be moved now is tried again later."""
        if not decisions:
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
                self._ask_for_missing_folder()
            else:
                aimless.append(decision.record.identity)

        # What has failed before goes apart and rests, so that it holds up no new mail.
        for route, copies in routes.items():
            again = [copy for copy in copies if copy.location in self._tried]
            is_retry_due = again and not self._is_resting(self._backoffs[route])
            if new := [copy for copy in copies if copy.location not in self._tried]:
                with self._surviving(batch, route):
                    self._move(batch, route, new)
            if is_retry_due:
                self._retry(batch, route, again)
        if aimless:
            with self._journal.transaction():
                self._journal.save(
                    policy.decide(record, [], batch.context, changes.TargetDropped()).record
                    for record in self._journal.records(aimless).values()
                )

    def finish_broken_moves(self, context: Context) -> None:
        """Complete any move that was cut off between its copy and its deletion."""
        self._finish_commands(context)
        if self._knows_last_run and not self._tried:
            return
        batch = MailBatch(context, self._account.new_cache())
        routes = self._under_way(batch)
        under_way = [copy for copies in routes.values() for copy in copies]
        locations = {copy.location for copy in under_way}
        self._tried = self._tried & locations if self._knows_last_run else locations
        self._knows_last_run = True
        for route, copies in routes.items():
            tried = [copy for copy in copies if copy.location in self._tried]
            if tried and not self._is_resting(self._backoffs[route]):
                with self._surviving(batch, route):
                    try:
                        self._finish(batch, route, tried)
                    except MoveInDoubt as error:  # `_retry` will find the message at fault
                        self._account.failures.report(error)

    def _finish_commands(self, context: Context) -> None:
        """Complete the moves that `mark` or `undo` has left half done."""
        abandoned = moving.abandoned_moves(self._journal)
        if abandoned and not self._is_resting(self._commands_backoff):
            for each in abandoned:
                try:
                    moving.finish(self._account.mailbox, self._journal, each, context.plan.places)
                except (MoveInDoubt, NoSuchFolder) as error:
                    self._account.failures.report(error)
                    self._commands_backoff.note(error)
        elif not abandoned:
            self._commands_backoff.clear()

    def _retry(self, batch: MailBatch, route: Route, copies: list[Copy]) -> None:
        """Finish or repeat moves: all together, or one by one if that leaves them in doubt."""
        # Both we and the mailbox give up after a few failures, so the same must not always lead.
        copies = random.sample(copies, len(copies))
        doubts = []
        with self._surviving(batch, route):
            if doubt := self._finish_or_move(batch, route, copies):
                doubts = [doubt] if len(copies) == 1 else self._retry_singly(batch, route, copies)
            if doubts:
                self._account.failures.report(doubts[-1])
                self._backoffs[route].note(doubts[-1])
            else:
                self._backoffs[route].clear()

    def _retry_singly(
        self, batch: MailBatch, route: Route, copies: list[Copy]
    ) -> list[MoveInDoubt]:
        doubts: list[MoveInDoubt] = []
        for copy in copies:
            if len(doubts) == _MOST_IN_DOUBT:
                break
            if doubt := self._finish_or_move(batch, route, [copy]):
                doubts.append(doubt)
        return doubts

    def _finish_or_move(
        self, batch: MailBatch, route: Route, copies: list[Copy]
    ) -> MoveInDoubt | None:
        try:
            if uncopied := self._finish(batch, route, copies):
                self._move(batch, route, uncopied)
        except MoveInDoubt as error:
            return error
        return None

    def _under_way(self, batch: MailBatch) -> dict[Route, list[Copy]]:
        """Return the copies that the journal says we are moving."""
        destinations = batch.context.plan.destinations
        with self._journal.reading():
            identities = self._journal.in_state(State.MOVING)
            records = self._journal.records(identities)
            copies = batch.copies(self._journal, identities)
        routes: dict[Route, list[Copy]] = defaultdict(list)
        for identity, record in records.items():
            if record.moving_to and record.moving_to in destinations:
                for copy in copies[identity]:
                    if copy.place.is_source:
                        routes[copy.folder, destinations[record.moving_to]].append(copy)
        return routes

    def _move(self, batch: MailBatch, route: Route, copies: list[Copy]) -> None:
        folder, to = route
        self._tried.update(copy.location for copy in copies)
        moved = self._account.mailbox.move(folder, [copy.key for copy in copies], to)
        self._record(batch, route, moved)
        if stuck := [copy for copy in copies if copy.key not in moved]:
            self._recheck(stuck)

    def _finish(self, batch: MailBatch, route: Route, copies: list[Copy]) -> list[Copy]:
        """Finish those moves that are half done, and return the other copies."""
        folder, to = route
        finished = self._account.mailbox.finish_moves(folder, [copy.key for copy in copies], to)
        if finished:
            self._record(batch, route, finished)
        return [copy for copy in copies if copy.key not in finished]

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
        self._tried -= {(folder, key) for key in moved}
        self._account.announcer.announce(events)

    def _recheck(self, stuck: list[Copy]) -> None:
        """Read copies that would not move. Each has vanished, or is not what we took it for."""
        cache = self._account.new_cache()
        cache.documents({copy.identity: [copy] for copy in stuck if copy.identity})
        with self._journal.transaction():
            self._journal.add_copies(cache.changed_copies)

    def _ask_for_missing_folder(self) -> None:
        failures = self._account.failures
        if refusal := failures.of_creation.standing():
            failures.report(refusal)
        else:
            failures.must_list_folders = True  # which makes it

    def _is_resting(self, backoff: Backoff) -> bool:
        """Say whether some moves have failed too lately to be tried again."""
        if refusal := backoff.standing():
            self._account.failures.report(refusal)
            return True
        return False

    @contextmanager
    def _surviving(self, batch: MailBatch, route: Route) -> Iterator[None]:
        """Let a folder that has gone, or takes no mail, hold up only the moves to it."""
        failures = self._account.failures
        try:
            yield
        except NoSuchFolder:
            failures.must_list_folders = True
        except CannotMove as error:
            failures.must_list_folders = True
            failures.report(error)
            if isinstance(error, MoveRefused):
                self._record(batch, route, error.moved)
                self._backoffs[route].note(error)
