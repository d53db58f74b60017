"""Read again the mail that was learned under an older tokenizer, if the mailbox still has it."""

import logging
from collections.abc import Callable, Mapping

from spamnb.journal.cache import MessageCache
from spamnb.journal.journal import Journal
from spamnb.journal.records import Place
from spamnb.mailbox import MailboxError
from spamnb.model.model import Model

_BATCH = 100  # new mail waits for one

log = logging.getLogger("spamnb")


class Refresher:
    def __init__(
        self, journal: Journal, model: Model, new_shelf: Callable[[], MessageCache]
    ) -> None:
        self._journal = journal
        self._model = model
        self._new_shelf = new_shelf
        self._stale: list[str] | None = [] if journal.is_scratch else None
        self._refreshed = 0

    @property
    def has_work(self) -> bool:
        return self._stale != []

    def step(self, places: Mapping[str, Place]) -> bool:
        """Do one batch. Return whether that ended the work, and changed the model."""
        if self._stale is None:
            stale = self._model.stale()
            with self._journal.reading():
                self._stale = [k for k, own in self._journal.copies(stale, places).items() if own]
        with self._journal.reading():
            copies = self._journal.copies(self._stale[-_BATCH:], places)
        cache = self._new_shelf()
        try:
            documents = cache.documents(copies)
        except MailboxError:
            self._stale = []  # until the next start, so that it holds up no new mail
            raise
        self._refreshed += self._model.refresh(list(documents.values()))
        with self._journal.transaction():
            self._journal.add_copies(cache.corrections)
            self._journal.name(documents)
        del self._stale[-_BATCH:]
        if is_done := bool(self._refreshed and not self._stale):
            log.info("refreshed %d messages that an older version had read", self._refreshed)
        return is_done
