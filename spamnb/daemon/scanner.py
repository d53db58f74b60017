"""Find out what has changed in a mailbox, and see that each change is dealt with."""

import random
import time
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from spamnb.daemon import policy, readahead
from spamnb.daemon.sorter import Round, Sorter, Work
from spamnb.daemon.teacher import Teacher
from spamnb.errors import StoreError
from spamnb.journal.cache import MessageCache
from spamnb.journal.differences import Differences, differences
from spamnb.journal.downloads import Allowance, cache_for
from spamnb.journal.journal import Journal
from spamnb.journal.records import Record, State
from spamnb.mailbox import CannotMove, Key, Mailbox, NoSuchFolder
from spamnb.slicing import sliced

BATCH = 500
_LONGEST_REST_SECONDS = 300


class Hooks(NamedTuple):
    """How the scanner reaches the account that runs it."""

    heartbeat: Callable[[], None]  # called between batches; it may raise to stop the work
    fail: Callable[[Exception, str], None]  # some work must be tried again
    may_use_model: Callable[[], bool]
    look_again: Callable[[], None]  # the folders or the model are not what they were
    tend: Callable[[bool], None]  # refit the model if that is due; True waits for it
    read_sent: Callable[[], bool]  # bring the address book up to date, and say if it is


class Scanner:
    def __init__(
        self,
        mailbox: Mailbox,
        journal: Journal,
        sorter: Sorter,
        teacher: Teacher,
        hooks: Hooks,
        most_messages: int,
    ) -> None:
        self._most_messages = most_messages
        self._mailbox = mailbox
        self._journal = journal
        self.hooks = hooks
        self._sorter = sorter
        self.teacher = teacher
        self._refusal: CannotMove | None = None
        self._rest = self._not_before = 0.0
        self._trusts_cursors = True  # false after a scan that broke off, with changes in hand

    def scan(self, round_: Round, folders: Collection[str]) -> None:
        """Look at some folders. Every departure is known before any arrival is judged."""
        self.finish_moves(round_)
        with self._journal.reading():
            known = self._journal.folders()
        found: dict[str, Differences] = {}
        cursors = {}
        trusts_cursors = self._trusts_cursors
        self._trusts_cursors = False
        for folder in folders:
            changes = self._mailbox.changes(
                folder, known[folder].cursor if trusts_cursors else None
            )
            cursors[folder] = changes.cursor
            with self._journal.reading():
                found[folder] = differences(self._journal, folder, changes)
        gone = [seen for each in found.values() for seen in each.gone]
        entering = sum(len(found[f].new) for f in found if round_.plan.watched[f].is_target)
        round_ = round_._replace(
            leaving={(seen.folder, seen.key) for seen in gone},
            moment=round_.moment._replace(is_bulk=entering >= policy.BULK),
        )
        self._deal_with(round_, found)
        for batch in sliced(gone, BATCH):
            self._carry_out(round_, self._sorter.observe(round_, gone=batch))
        if moved_on := [f for f, cursor in cursors.items() if cursor != known[f].cursor]:
            with self._journal.transaction():
                for folder in moved_on:
                    self._journal.save_folder(known[folder]._replace(cursor=cursors[folder]))
        self._trusts_cursors = True

    def resume(self, round_: Round, states: Collection[State]) -> None:
        """Take up the messages in these states that were waiting for time to pass, or a retry."""
        self.finish_moves(round_)
        for state, latest in policy.due(round_.moment).items():
            if state in states:
                with self._journal.reading():
                    due = self._journal.in_state(state, latest)
                self.revisit(round_, due)

    def finish_moves(self, round_: Round) -> None:
        if self._sorter.may_have_broken_off:
            self._try_moving(lambda: self._sorter.finish_moves(round_))

    def cache(self, allowance: Allowance | None = None) -> MessageCache:
        return cache_for(self._mailbox, self._journal, allowance)

    def allowance(self, round_: Round) -> Allowance:
        return Allowance.half_of_the_rest(self._journal, round_.moment.started, self._most_messages)

    def take_in(self, round_: Round, cache: MessageCache) -> None:
        self._carry_out(round_, self._sorter.observe(round_, new=cache.sighted), cache)

    def revisit(self, round_: Round, identities: Sequence[str]) -> None:
        for batch in sliced(identities, BATCH):
            self._carry_out(round_, self._sorter.observe(round_, batch))

    def rescues(self) -> Collection[Record]:
        with self._journal.reading():
            waiting = self._journal.in_state(State.RESCUED)
            return self._journal.records(waiting).values() if waiting else ()

    def teach(self, round_: Round) -> int:
        """Give the model every waiting lesson, and return how many there were."""
        self.teacher.read_lessons(self.cache(), round_.plan.watched)
        total = 0
        try:
            while self.hooks.may_use_model() and (count := self.teacher.teach()):
                total += count
                self.hooks.heartbeat()
        except StoreError as error:
            self.hooks.fail(error, "lessons are kept for later")
        return total

    def _carry_out(self, round_: Round, work: Work, cache: MessageCache | None = None) -> None:
        """A model or a folder that fails holds up only the work that needs it."""
        cache = cache or self.cache()
        has_lessons = work.has_lessons
        if work.moves:  # unlike a verdict's, these intentions have not been synced
            self._journal.sync()
        moves = dict(work.moves)
        if (
            round_.scores
            and work.to_score
            and (scored := self._score(round_, work.to_score, cache))
        ):
            moves = moves | scored.moves
            has_lessons = has_lessons or scored.has_lessons
        if moves:
            self._try_moving(lambda: self._sorter.move(round_, moves), is_progress=True)
        if has_lessons:
            self.teacher.read_lessons(cache, round_.plan.watched)
        self.hooks.heartbeat()

    def _try_moving(self, move: Callable[[], None], *, is_progress: bool = False) -> None:
        """A server that refuses, when it is full say, is asked ever more seldom."""
        if self._refusal and time.monotonic() < self._not_before:
            self.hooks.fail(self._refusal, "mail stays where it is")
            return
        try:
            move()
            self._rest = 0 if is_progress else self._rest
        except NoSuchFolder:
            self.hooks.look_again()
        except CannotMove as error:
            self.hooks.look_again()
            self.hooks.fail(error, "mail stays where it is")
            if self._mailbox.is_remote:
                self._refusal = error
                self._rest = min(2 * self._rest + 4, _LONGEST_REST_SECONDS)
                self._not_before = time.monotonic() + self._rest * random.uniform(0.8, 1.2)

    def _deal_with(self, round_: Round, found: dict[str, Differences]) -> None:
        """Batches span folders, so that a message's new copies are nearly always seen together."""
        for seen in sliced([seen for each in found.values() for seen in each.reflagged], BATCH):
            self._carry_out(round_, self._sorter.observe(round_, reflagged=seen))
        rewritten = {(s.folder, s.key): s for each in found.values() for s in each.rewritten}
        new = [(folder, key) for folder, each in found.items() for key in each.new]
        # Old mail that turns up in bulk was renumbered, renamed or imported, and may be endless.
        allowance = self.allowance(round_) if len(new) >= policy.BULK else None
        if round_.moment.is_disturbed:
            allowance = Allowance(round_.moment.started)

        def shelve(batch: Sequence[tuple[str, Key]]) -> MessageCache:
            cache = self.cache(allowance)
            for folder, copies in groupby(batch, key=itemgetter(0)):
                cache.sight(folder, {key: found[folder].new[key] for _, key in copies})
            return cache

        for batch, cache in readahead.shelves(sliced(new, BATCH), shelve):
            replaced = [rewritten[copy] for copy in batch if copy in rewritten]
            # A file that was opened for writing may hold just what it did.
            same = {(seen.folder, seen.key, seen.identity) for seen in replaced}
            work = self._sorter.observe(
                round_,
                new=[s for s in cache.sighted if (s.folder, s.key, s.identity) not in same],
                reflagged=[s for s in cache.sighted if (s.folder, s.key, s.identity) in same],
                gone=replaced,
            )
            self._carry_out(round_, work, cache)

    def _score(self, round_: Round, identities: list[str], cache: MessageCache) -> Work | None:
        if not (self.hooks.may_use_model() and self.hooks.read_sent()):
            return None
        try:
            work = self._sorter.score(round_, identities, cache)
        except StoreError as error:
            self.hooks.fail(error, "mail stays where it is")
            return None
        if not work:
            self.hooks.look_again()
        return work
