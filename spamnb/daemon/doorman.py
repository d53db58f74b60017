"""Sort new mail while a long first look is under way."""

import time
from contextlib import suppress

from spamnb.daemon.scanner import BATCH, Scanner
from spamnb.daemon.sorter import Round
from spamnb.errors import StoreError
from spamnb.journal.records import State
from spamnb.mailbox import FolderChanges, Mailbox
from spamnb.model.model import Model
from spamnb.slicing import sliced

_REST_SECONDS = 2


class Doorman:
    def __init__(
        self,
        mailbox: Mailbox,
        model: Model,
        scanner: Scanner,
        round_: Round,
        listings: dict[str, FolderChanges],
    ) -> None:
        """Mail is new if it is not in `listings`, which are those of the inboxes."""
        self._mailbox = mailbox
        self._model = model
        self._scanner = scanner
        self._round = round_
        self._seen = {key: set(each.present) for key, each in listings.items() if each.is_whole}
        self._cursors = {key: each.cursor for key, each in listings.items()}
        self._not_before = 0.0
        self._is_first = True

    def sort_new_mail(self) -> None:
        """Each message is scored only once, so it waits until the model is ready."""
        if time.monotonic() < self._not_before:
            return
        if self._is_first and self._make_ready():  # mail that came while we were stopped
            self._is_first = False
            self._scanner.resume(self._round, [State.UNSCORED])
        for folder, seen in self._seen.items():
            changes = self._mailbox.changes(folder, self._cursors[folder])
            new = [key for key in changes.present if key not in seen]
            if new and not self._make_ready():
                break
            now = self._round.moment._replace(now=max(time.time(), self._round.moment.now))
            for keys in sliced(new, BATCH):
                cache = self._scanner.cache().sight(folder, {k: changes.present[k] for k in keys})
                self._scanner.take_in(self._round._replace(moment=now), cache)
            seen.update(new)
            self._cursors[folder] = changes.cursor
        self._not_before = time.monotonic() + _REST_SECONDS

    def _make_ready(self) -> bool:
        with suppress(StoreError):  # reported as soon as a lesson needs the model
            if not self._model.summary().missing():
                self._scanner.hooks.tend(True)
            return not self._model.shortfall()
        return False
