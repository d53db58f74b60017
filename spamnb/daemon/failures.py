"""What has gone wrong with an account lately, and so what must be tried again."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from spamnb.errors import Busy, StoreError, cause_of
from spamnb.service.log import FailureLog

RETRY_SECONDS = 2
MAIL_STAYS = "mail stays where it is"
_LONGEST_REST_SECONDS = 300


class Backoff:
    """Work that a mailbox has refused, and that is to be asked of it ever more seldom."""

    def __init__(self) -> None:
        self._error: Exception | None = None
        self._rest = 0.0
        self._not_before = 0.0

    def note(self, error: Exception) -> None:
        self._error = error
        self._rest = min(2 * self._rest + 4, _LONGEST_REST_SECONDS)
        self._not_before = time.monotonic() + self._rest * random.uniform(0.8, 1.2)

    def clear(self) -> None:
        self._rest = 0

    def standing(self) -> Exception | None:
        """Return the last refusal, if it is too soon to ask again."""
        return self._error if time.monotonic() < self._not_before else None


class Failures:
    """A model or a folder that fails holds up only the work that needs it."""

    def __init__(self) -> None:
        self.has_failed = False  # some work must be tried again
        self.must_list_folders = False  # they, or the model, are not what they were
        self.problem = ""  # the cause of the last failure, until its work has been done
        self.of_creation = Backoff()  # of a folder to sort into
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
