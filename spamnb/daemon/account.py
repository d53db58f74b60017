"""One mailbox, with its journal and its model: what happens at the start, and at each step."""

import logging
import time
from collections.abc import Callable, Collection

from spamnb import service
from spamnb.config import Config
from spamnb.daemon import policy
from spamnb.daemon.clock import Clock
from spamnb.daemon.correspondence import Correspondence
from spamnb.daemon.logbook import Voice
from spamnb.daemon.policy import Context
from spamnb.daemon.refresher import Refresher
from spamnb.daemon.scanner import Hooks, Scanner
from spamnb.daemon.sorter import Round, Sorter
from spamnb.daemon.stocktaking import Stocktaking
from spamnb.daemon.survey import Survey
from spamnb.daemon.teacher import Teacher
from spamnb.errors import Busy, ConfigError, StoreError
from spamnb.journal.journal import Journal
from spamnb.journal.records import State
from spamnb.mailbox import Mailbox, MailboxError, NoSuchFolder, planning
from spamnb.mailbox.planning import Plan
from spamnb.model.model import Model

RETRY_SECONDS = 2
_PRUNE_SECONDS = 6 * 3600
_TIMED = (State.RETURNING, State.HELD, State.RESCUED, State.GRACE_PERIOD)
_RETRIED = (State.MOVING, State.UNSCORED)

log = logging.getLogger("spamnb")

Tend = Callable[[bool], None]  # refit and expire the model if that is due; True waits for it


class Account:
    def __init__(
        self,
        mailbox: Mailbox,
        journal: Journal,
        model: Model,
        config: Config,
        *,
        tend: Tend,
        heartbeat: Callable[[], None] = lambda: None,
        voice: Voice | None = None,
    ) -> None:
        """`heartbeat` is called between batches, and may raise to stop the work."""
        self._mailbox = mailbox
        self._journal = journal
        self._model = model
        self._config = config
        self._tend = tend
        self._voice = voice or Voice()
        hooks = Hooks(
            heartbeat,
            self._fail,
            self._may_use_model,
            self._look_again,
            self._tend_model,
            self._read_sent,
        )
        self._heartbeat = heartbeat
        self._sent = Correspondence(mailbox, journal, model, self._voice, config.max_messages)
        sorter = Sorter(mailbox, journal, model, self._voice)
        teacher = Teacher(journal, model, self._voice)
        self._scanner = Scanner(mailbox, journal, sorter, teacher, hooks, config.max_messages)
        survey = Survey(mailbox, journal, model, self._scanner, config.max_messages // 4)
        self._stocktaking = Stocktaking(journal, model, self._scanner, survey, self._voice)
        self._refresher = Refresher(journal, model, self._scanner.cache)
        self._clock = Clock(journal)
        self._failure_log = service.FailureLog()
        self._plan: Plan
        self._started = self._crowded_until = self._model_rests_until = self._next_pruning = 0.0
        self._must_look_again = self._has_missed_changes = self._was_unready = False
        self.has_failed = False  # some work must be tried again

    def check_folders(self) -> None:
        """Raise ConfigError if the mailbox has no inbox, or the config gives a folder two roles."""
        self._planned(())

    def start(self, *, sort_unread: bool = False) -> None:
        """Catch up with all that happened while we were stopped, learning before sorting."""
        now = self._clock.now()
        with self._journal.transaction():
            self._started = float(self._journal.get("started") or now)
            self._journal.put("started", str(self._started))
            self._journal.put("mailbox", self._mailbox.name)
            self._journal.forget_unreadable()
        self._arrange(creates=True)
        self._describe()
        self._look_at_everything(self._round(is_live=False, scores=False))
        self._resume(_TIMED, is_live=False, is_caught_up=True, scores=False)
        self._tend_model(True)
        if sort_unread:
            self._queue_unread()
        self._resume(_RETRIED, is_live=False)

    def finish(self) -> None:
        """Before a single run exits: end the short waits, and try once more whatever failed."""
        self.has_failed = False
        self._model_rests_until = 0
        if self._must_look_again:
            self._arrange(creates=True)
        self._resume(_TIMED + _RETRIED, is_live=False, is_caught_up=True, is_last_chance=True)
        while self._refresher.has_work and not self.has_failed:
            self._refresh()
        self._tend_model(True)

    def react(self, hinted: Collection[str] | None) -> None:
        """Deal with changes in some folders, or with None in any."""
        is_live = not self._has_missed_changes
        self._has_missed_changes = True
        try:
            if hinted is None or self._must_look_again or not is_live:
                self._arrange(creates=False)
                self._look_at_everything(self._round(is_live=is_live))
                self._tend_model(False)
                self.say_what_is_missing()
            else:
                self._sent.unread |= set(hinted)
                self._read_sent()
                if watched := [folder for folder in hinted if folder in self._plan.watched]:
                    self._scanner.scan(self._round(), watched)
                    self._teach(self._round())
        except NoSuchFolder:
            self._look_again()
        self._has_missed_changes = False

    def miss_changes(self) -> None:
        """The mailbox was out of reach, so what changed meanwhile was not seen as it happened."""
        self._has_missed_changes = True

    def tick(self) -> float:
        """Take up what was waiting for time to pass or for a retry. Say when to call it again."""
        self.has_failed = False
        self._read_sent()
        self._resume(_TIMED + _RETRIED)
        if self._refresher.has_work:
            self._refresh()
        if not self.has_failed:
            self._failure_log.clear()
        if time.monotonic() > self._next_pruning:
            self._next_pruning = time.monotonic() + _PRUNE_SECONDS
            now = self._clock.now()
            with self._journal.transaction():
                self._journal.prune(now)
        return self.seconds_to_tick()

    def seconds_to_tick(self) -> float:
        has_work = self._must_look_again or self._refresher.has_work
        is_urgent = self._scanner.rescues() or (has_work and not self.has_failed)
        return policy.CROWD_SECONDS if is_urgent else RETRY_SECONDS

    def say_what_is_missing(self) -> None:
        try:
            needs = self._model.shortfall()
            if needs and not self._was_unready:
                log.info(
                    "until the model has %s, it sorts only near copies of spam dragged to Junk",
                    needs,
                )
            self._was_unready = bool(needs)
        except StoreError as error:
            self._fail(error, "mail stays where it is")

    def _round(self, *, scores: bool = True, **circumstances: bool) -> Round:
        now = self._clock.now()
        wait = self._config.infer_after_days * policy.DAY
        moment = Context(now, self._started, self._config.infer, wait, **circumstances)
        moment = moment._replace(is_remote=self._mailbox.is_remote)
        return Round(self._plan, moment, scores=scores)

    def _resume(self, states: Collection[State], **circumstances: bool) -> None:
        if policy.is_a_crowd(self._scanner.rescues()):
            if time.monotonic() > self._crowded_until:
                log.info("much mail left Junk at once, as in a restore; it teaches only once read")
            self._crowded_until = time.monotonic() + policy.AFTER_CROWD_SECONDS
        round_ = self._round(is_crowded=time.monotonic() < self._crowded_until, **circumstances)
        self._scanner.resume(round_, states)
        self._teach(round_)

    def _teach(self, round_: Round) -> None:
        if self._scanner.teach(round_) and round_.scores:
            self._tend_model(False)

    def _refresh(self) -> None:
        try:
            if self._may_use_model() and self._refresher.step(self._plan.watched):
                self._tend_model(False)
        except (StoreError, MailboxError) as error:
            self._fail(error, "older lessons are refreshed later")
        self._heartbeat()

    def _queue_unread(self) -> None:
        moment = self._round().moment
        sources = self._plan.watched
        with self._journal.transaction():
            for folder in (key for key, place in sources.items() if place.is_source):
                identities = self._journal.unscored_in(folder)
                copies = self._journal.copies(identities, sources)
                records = self._journal.records(identities).values()
                self._journal.save(policy.queued(r, copies[r.identity], moment) for r in records)

    # The folders

    def _arrange(self, *, creates: bool) -> None:
        """A deleted Junk is made again only for mail, or we would fight a deletion under way."""
        with self._journal.reading():
            suspects = {key for key, known in self._journal.folders().items() if known.is_suspect}
            creates = creates or bool(self._journal.in_state(State.MOVING))
        self._must_look_again = False
        self._plan = self._planned(suspects)
        if creates and self._plan.missing:
            for levels in self._plan.missing.values():
                log.info("%s the folder %s", self._voice.creating, "/".join(levels))
                self._mailbox.create(levels)
            self._plan = self._planned(suspects)

    def _planned(self, suspects: Collection[str]) -> Plan:
        try:
            return planning.plan(self._mailbox.folders(), self._config, suspects)
        except ConfigError as error:
            raise ConfigError(f"{self._mailbox.name}: {error}") from error

    def _describe(self) -> None:
        log.info("%s uses %s", self._mailbox.name, self._mailbox.describe())
        for folder, place in self._plan.places.items():
            log.info("folder %s: %s", self._plan.name_of(folder), planning.describe(place))
        for name in planning.unmatched(self._plan.folders.values(), self._config):
            log.warning("the config names a folder %s, but there is none; check its spelling", name)
        for folder in self._plan.destinations.values():
            for caution in self._mailbox.cautions(folder):
                log.warning("%s", caution)

    def _look_at_everything(self, round_: Round) -> None:
        self._sent.unread |= set(self._plan.sent)
        self._plan = self._stocktaking.run(round_)
        self._teach(round_._replace(plan=self._plan))

    # The scanner's hooks

    def _look_again(self) -> None:
        self._must_look_again = True

    def _tend_model(self, wait: bool) -> None:
        try:
            if self._may_use_model():
                self._tend(wait)
        except StoreError as error:
            self._fail(error, "mail stays where it is")

    def _read_sent(self) -> bool:
        try:
            if self._sent.unread and self._may_use_model():
                self._sent.read(self._plan.sent, self._heartbeat)
        except NoSuchFolder:
            self._look_again()
        except StoreError as error:
            self._fail(error, "mail stays where it is")
        return not self._sent.unread

    def _may_use_model(self) -> bool:
        """A model that is out of reach would cost every batch a timeout."""
        is_resting = time.monotonic() < self._model_rests_until
        self.has_failed |= is_resting
        return not is_resting

    def _fail(self, error: Exception, consequence: str) -> None:
        self._failure_log.report(error, consequence)
        self.has_failed = True
        if isinstance(error, StoreError) and not isinstance(error, Busy):
            self._model_rests_until = time.monotonic() + RETRY_SECONDS / 2
