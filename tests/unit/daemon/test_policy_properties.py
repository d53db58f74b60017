"""Whatever happens to a mailbox, and whenever the daemon dies, three things hold."""

import os
import tempfile
from collections import Counter

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from synthetic import message
from world import World

from spamnb.daemon import changes
from spamnb.mailbox import Arrival, Flag

SEED = int(os.environ.get("POLICY_SEED") or 0)
EXAMPLES = int(os.environ.get("POLICY_EXAMPLES") or 150)
MAIL = [message(label, number) for number in (500, 501) for label in ("spam", "ham")]
WATCHED = ["INBOX", "Junk", "Work", "Archive"]
mails, folders = st.sampled_from(MAIL), st.sampled_from(WATCHED)
numbers, coin = st.integers(0, 7), st.booleans()
has_mail = precondition(lambda self: self.copies.total())


class Life(RuleBasedStateMachine):
    trained = None

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.world = World(self.trained, self.scratch.name)
        self.copies = Counter()  # how many of each there should be
        self.said = {raw: set() for raw in MAIL}  # the labels that a person has given
        self.rescued = set()  # the keys of copies that a person took out of Junk
        self.saved = None

    def teardown(self):
        self.world.close()
        self.scratch.cleanup()

    def let_the_daemon_see(self):
        """A copy that comes just as another goes is a move to any observer, so part the two."""
        self.world.fuse = None
        if not self.world.is_running:
            self.world.start()
        self.world.pass_time(changes.SYNC_SECONDS)

    @rule(raw=mails, folder=st.sampled_from(["INBOX", *WATCHED]), is_seen=coin)
    def deliver(self, raw, folder, is_seen):
        self.world.put(raw, folder)
        self.copies[raw] += 1
        if is_seen:
            self.world.step()

    def pick(self, number):
        """Choose among the copies that exist, so that few steps are wasted."""
        found = [(raw, name, key) for raw in MAIL for name, key, _ in self.world.find(raw)]
        raw, name, _ = found[number % len(found)]
        return raw, name, self.world.find(raw, name)[0][1]

    @has_mail
    @rule(number=numbers, to=st.sampled_from(["INBOX", *WATCHED]), by_sync=coin, is_seen=coin)
    def drag(self, number, to, by_sync, is_seen):
        raw, source, key = self.pick(number)
        to = "Junk" if to == source != "Junk" else "INBOX" if to == source else to
        self.rescued.discard(key)
        with self.world.journal.reading():
            # Mail that came and went unseen, with no mark on it, cannot be told from new mail.
            is_known = self.world.journal.copy(source, key) is not None
        how = {"arrival": Arrival.SYNCED, "keeps_date": False} if by_sync else {}
        self.world.drag(raw, to, source, **how)
        self.said[raw].add("spam" if to == "Junk" else "ham")
        if source == "Junk" and is_known:
            self.rescued.add(self.world.find(raw, to)[-1][1])
        if is_seen:
            self.world.pass_time(1)

    @has_mail
    @rule(number=numbers, flag=st.sampled_from([Flag.SEEN, Flag.ANSWERED, Flag.JUNK]))
    def flag(self, number, flag):
        raw, folder, _ = self.pick(number)
        self.world.flag(raw, flag, folder)
        self.world.step()

    @has_mail
    @rule(number=numbers)
    def delete(self, number):
        self.let_the_daemon_see()
        raw, folder, key = self.pick(number)
        self.rescued.discard(key)
        self.world.delete(raw, folder)
        self.copies[raw] -= 1
        self.let_the_daemon_see()

    @has_mail
    @rule(number=numbers, to=folders)
    def a_sync_tool_doubles_a_message(self, number, to):
        raw, source, _ = self.pick(number)
        self.world.copy(raw, to, source, arrival=Arrival.SYNCED, keeps_date=False)
        self.copies[raw] += 1
        self.world.step()

    @rule()
    def back_up(self):
        self.let_the_daemon_see()
        self.saved = self.world.backup(), self.copies.copy()

    @rule(in_place=coin)
    def restore(self, in_place):
        if self.saved:
            self.world.restore(self.saved[0], in_place)
            self.copies, self.rescued = self.saved[1].copy(), set()
            self.world.step()

    @rule(raw=mails)
    def undo(self, raw):
        self.world.undo_move(raw)

    @rule(calls=st.integers(0, 40))
    def kill_soon(self, calls):
        self.world.fuse = calls

    @rule()
    def stop_or_start(self):
        self.world.stop() if self.world.is_running else self.world.start()

    @rule(seconds=st.sampled_from([1, 5, 200, 8 * 86400]))
    def wait(self, seconds):
        self.world.pass_time(seconds)

    @rule(days=st.sampled_from([-30, -1, 1, 30]))
    def the_clock_jumps(self, days):
        self.world.wall += days * 86400
        self.world.step()

    @invariant()
    def no_message_is_lost_or_doubled(self):
        assert {raw: len(self.world.find(raw)) for raw in MAIL} == {m: self.copies[m] for m in MAIL}

    @invariant()
    def no_firm_lesson_arises_unless_a_person_acted(self):
        for raw in MAIL:
            kind, _, label = (self.world.lesson(raw) or "").partition(" ")
            assert kind != "firm" or label in self.said[raw]

    @invariant()
    def rescued_mail_is_never_junked_again(self):
        mail = self.world.box.mail
        assert self.rescued <= {key for name in mail if name != "Junk" for key in mail[name]}


def test_no_mail_is_lost_no_lesson_is_invented_and_no_rescue_is_undone(trained_once):
    Life.trained = trained_once
    quick = settings(
        max_examples=EXAMPLES,
        stateful_step_count=25,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(SEED)(Life), settings=quick)
