"""What has gone wrong with an account lately, and so what must be tried again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from spamnb.errors import Busy, StoreError, cause_of
from spamnb.service.log import FailureLog

RETRY_SECONDS = 2
MAIL_STAYS = "mail stays where it is"


class Failures:
    """A model or a folder that fails holds up only the work that needs it."""

    def __init__(self) -> None:
        self.has_failed = False  # some work must be tried again
        self.must_list_folders = False  # they, or the model, are not what they were
        self.problem = ""  # the cause of the last failure, until its work has been done
        self._log = FailureLog()
        self._model_rests_until = 0.0

    def report(self, error: Exception, consequence: str = MAIL_STAYS) -> None:
        self._log.report(error, consequence)
        self.has_failed = True
        if not isinstance(error, Busy):
            self.problem = cause_of(error)
        if isinstance(error, StoreError) and not isinstance(error, Busy):
            self._model_rests_until = time.monotonic() + RETRY_SECONDS / 2

    @contextmanager
    def of_storage(self, consequence: str = MAIL_STAYS) -> Iterator[None]:
        """Report a failure of the model or the journal, and go on after the block."""
        try:
            yield
        except StoreError as error:
            self.report(error, consequence)

    def may_use_model(self) -> bool:
        """Say no just after a failure: a model out of reach would cost every batch a timeout."""
        if time.monotonic() < self._model_rests_until:
            self.has_failed = True
            return False
        return True

    def begin_retries(self, *, at_once: bool = False) -> None:
        self.has_failed = False
        if at_once:
            self._model_rests_until = 0

    def end_retries(self) -> None:
        if not self.has_failed:
            self.problem = ""
            self._log.clear()
