"""Read again the mail that was learned under an older tokenizer, if the mailbox still has it."""

import logging

from spamnb.daemon.account import Account
from spamnb.errors import StoreError
from spamnb.mailbox import MailboxError
from spamnb.mailbox.planning import Plan

_BATCH_SIZE = 100  # new mail waits for one
log = logging.getLogger("spamnb")


class Refresher:
    def __init__(self, account: Account) -> None:
        self._account = account
        # None until the model has been asked. A dry run leaves them as they are.
        self._stale: list[str] | None = [] if account.journal.is_scratch else None
        self._refreshed = 0

    @property
    def has_work(self) -> bool:
        return self._stale != []

    def refresh_batch(self, plan: Plan) -> None:
        """Refresh some messages, if any are left. After the last, have the model refitted."""
        account = self._account
        if not (self.has_work and account.failures.may_use_model()):
            return
        try:
            self._refresh(plan)
        except (StoreError, MailboxError) as error:
            account.failures.report(error, "older lessons are refreshed later")
        else:
            if self._refreshed and not self.has_work:
                log.info("refreshed %d messages that an older version had read", self._refreshed)
                account.maintain_model(wait=False)
        account.heartbeat()

    def _refresh(self, plan: Plan) -> None:
        journal = self._account.journal
        model = self._account.model
        if self._stale is None:
            stale = model.stale()
            with journal.reading():
                self._stale = [
                    key for key, own in journal.copies(stale, plan.watched).items() if own
                ]
        with journal.reading():
            copies = journal.copies(self._stale[-_BATCH_SIZE:], plan.watched)
        cache = self._account.new_cache()
        try:
            documents = cache.documents(copies)
        except MailboxError:
            self._stale = []  # until the next start, so that it holds up no new mail
            raise
        self._refreshed += model.refresh(list(documents.values()))
        with journal.transaction():
            journal.add_copies(cache.changed_copies)
            journal.describe(documents)
        del self._stale[-_BATCH_SIZE:]
