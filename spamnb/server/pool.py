"""The models that a worker process keeps open: the most recently used, within a bound."""

import resource
from collections import OrderedDict

from spamnb.model.model import Model

MOST_MODELS = 1024
_DESCRIPTORS_EACH = 3  # for an open model
_OTHER_DESCRIPTORS = 800  # for connections
_CLOSED_AT_ONCE = 8


def raise_descriptor_limit() -> int:
    """Ask for the descriptors that MOST_MODELS need, and return how many models may be open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_MODELS * _DESCRIPTORS_EACH + _OTHER_DESCRIPTORS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max((allowed - _OTHER_DESCRIPTORS) // _DESCRIPTORS_EACH, 1)


class Pool:
    """The config's own model, and the users' that are open. Its length counts only the latter."""

    def __init__(self, main: Model, most: int) -> None:
        self.main = main
        self._most = most
        self._open: OrderedDict[str, Model] = OrderedDict()

    def __len__(self) -> int:
        return len(self._open)

    def model_at(self, db: str | None) -> Model:
        """Return a user's model, closing another if need be, or for None the config's own."""
        if db is None:
            return self.main
        if db not in self._open:
            if len(self._open) >= self._most:
                self._release_oldest()
            self._open[db] = self.main.beside(db)
        self._open.move_to_end(db)
        return self._open[db]

    def release_some(self) -> None:
        """Close the few that have been idle longest, and with the last of them the config's own."""
        for _ in range(min(len(self._open), _CLOSED_AT_ONCE)):
            self._release_oldest()
        if not self._open:
            self.main.release()

    def _release_oldest(self) -> None:
        _, model = self._open.popitem(last=False)
        model.release(with_site=False)
