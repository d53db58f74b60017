"""An account that is open: its mailbox, its journal and its model."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from spamnb.config import Config
from spamnb.daemon.announcer import Announcer
from spamnb.daemon.failures import Failures
from spamnb.journal.cache import MessageCache
from spamnb.journal.downloads import Allowance, cache_for
from spamnb.journal.journal import Journal, path_for
from spamnb.journal.records import KnownFolder
from spamnb.mailbox import FolderChanges, Mailbox
from spamnb.mailbox.accounts import open_mailbox
from spamnb.mailbox.recording import RecordingMailbox
from spamnb.model.admin.exchange import scratch_copy
from spamnb.model.model import Model

Heartbeat = Callable[[], None]  # called between batches. It raises Stopped to end the work.
Maintain = Callable[[Model, bool], None]  # refits and expires if that is due; True waits for it


class Stopped(BaseException):
    """The end was asked for, and no step is half done."""


@dataclass
class Account:
    """What the steps of a round share."""

    config: Config
    mailbox: Mailbox
    journal: Journal
    model: Model
    maintain: Maintain
    heartbeat: Heartbeat = lambda: None
    announcer: Announcer = field(default_factory=Announcer)
    failures: Failures = field(default_factory=Failures)
    # Folders whose reading broke off with changes in hand, so that their cursors are no guide.
    half_read: set[str] = field(default_factory=set)
    sent_to_read: set[str] = field(default_factory=set)  # folders. No mail is scored before them.
    # For the report on an initial scan: its lessons by reason and label, and those withdrawn.
    found: Counter[tuple[str, str]] = field(default_factory=Counter)
    withdrawn: int = 0

    def changes_in(self, folder: KnownFolder) -> FolderChanges:
        """Ask what has changed in a folder. Take it out of `half_read` once that is dealt with."""
        cursor = None if folder.id in self.half_read else folder.cursor
        self.half_read.add(folder.id)
        return self.mailbox.changes(folder.id, cursor)

    def new_cache(self, allowance: Allowance | None = None) -> MessageCache:
        return cache_for(self.mailbox, self.journal, allowance)

    def allowance(self, started: float) -> Allowance:
        """Say how much more old mail may be downloaded for one folder."""
        return Allowance.half_of_the_rest(self.journal, started, self.config.max_messages)

    def maintain_model(self, *, wait: bool) -> None:
        if self.failures.may_use_model():
            with self.failures.of_storage():
                self.maintain(self.model, wait)


@contextmanager
def open_account(
    config: Config,
    maintain: Maintain,
    heartbeat: Heartbeat,
    *,
    timeout: float,
    scratch_models: dict[str, Model] | None = None,
) -> Iterator[Account]:
    """Open an account, and keep other daemons out of it. `timeout` is for the model's writers.

    With `scratch_models` it is a dry run, which changes only copies. It keeps those of the models
    there, so that accounts share them as they do the real ones.
    """
    is_dry_run = scratch_models is not None
    with ExitStack() as stack:
        mailbox = stack.enter_context(closing(open_mailbox(config, heartbeat)))
        model = stack.enter_context(Model(config.db, config.scoring, timeout=timeout))
        path = path_for(model.location, mailbox.name)
        if scratch_models is not None:
            mailbox = RecordingMailbox(mailbox)
            if model.location not in scratch_models:
                scratch_models[model.location] = scratch_copy(model)
            model = scratch_models[model.location].with_settings(config.scoring)
        stack.enter_context(mailbox.exclusive())
        journal = stack.enter_context(closing(Journal(path, scratch=is_dry_run)))
        announcer = Announcer(is_dry_run=is_dry_run)
        yield Account(config, mailbox, journal, model, maintain, heartbeat, announcer)
