"""The small part of a model that every reader needs: labels, totals and calibration."""

import json
import os
from dataclasses import dataclass, field, replace
from typing import Any

from spamnb.bayes import calibration, margin
from spamnb.errors import DamagedTables, StoreError
from spamnb.store import FORMAT_VERSION

SPAM, HAM, UNSURE = "spam", "ham", "unsure"
# With 20 ham and much spam, 7% of ham was junked.
FEWEST_HAM, FEWEST_SPAM = 200, 20
_REFIT_SHARE, _ONE_SIDED_SHARE, _SHORTEST_RUN = 0.2, 0.03, 15
_ROUTINE_SHARE, _ROUTINE_SPAN, _ROUTINE_PAUSE = 0.5, 40, 30


def _random_name() -> str:
    return os.urandom(8).hex()


@dataclass
class Summary:
    """The lists have an item for each label. A label stays listed until the next refit."""

    labels: list[str] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    presences: list[int] = field(default_factory=list)  # distinct tokens, summed over messages
    occurrences: list[int] = field(default_factory=list)
    changes: list[int] = field(default_factory=list)  # since the last refit
    vocabulary: int = 0
    alpha: float = margin.DEFAULT_ALPHA
    slope: float = calibration.DEFAULT_SLOPE
    bias: dict[str, float] = field(default_factory=dict)
    base_rate: dict[str, float] = field(default_factory=dict)  # what the biases assume
    alarm: float | None = None  # what little ham exceeds; see margin.alarm
    routine: float = 0  # the share of the latest single lessons that the model already knew
    routine_time: float = 0
    name: str = field(default_factory=_random_name)  # tells a new model from the one it replaced
    format: int = FORMAT_VERSION

    def pack(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def unpack(cls, packed: bytes, where: str) -> "Summary":
        try:
            fields = json.loads(packed)
            if fields["format"] > FORMAT_VERSION:
                raise StoreError(
                    f"{where} has format {fields['format']}, which is newer; upgrade spamnb"
                )
            return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedTables(where) from error

    def emptied(self) -> "Summary":
        """Return the same settings and calibration, with nothing counted."""
        empty: dict[str, Any] = {
            k: [] for k, value in vars(self).items() if isinstance(value, list)
        }
        return replace(self, vocabulary=0, **empty)

    def note_single_lesson(self, *, was_needed: bool, now: float) -> bool:
        """Say whether single lessons are coming as a script would send them: fast, and unneeded."""
        recent = self.routine if now - self.routine_time < _ROUTINE_PAUSE else 0
        self.routine, self.routine_time = recent + (1 - was_needed - recent) / _ROUTINE_SPAN, now
        return self.routine > _ROUTINE_SHARE

    def admit(self, label: str) -> None:
        if label not in self.labels:
            self.labels.append(label)
            for totals in (self.messages, self.presences, self.occurrences, self.changes):
                totals.append(0)

    def learned(self) -> dict[str, int]:
        """Count the messages of each label that has any, in the labels' alphabetical order."""
        return {label: n for label, n in sorted(zip(self.labels, self.messages, strict=True)) if n}

    def missing(self) -> dict[str, int]:
        """Say how many more messages are needed before mail gets a verdict."""
        learned = self.learned()
        spam = learned.pop(SPAM, 0)
        if not spam and len(learned) > 1:  # it sorts by other labels, and can junk nothing
            return {}
        short = {HAM: FEWEST_HAM - sum(learned.values()), SPAM: FEWEST_SPAM - spam}
        return {label: count for label, count in short.items() if count > 0}

    def needs(self) -> str:
        return " and ".join(f"{count} more {label}" for label, count in self.missing().items())

    def refit_is_due(self) -> bool:
        """Each label counts alone, and a run of one label, which tilts the weights, counts more."""
        is_one_sided = max(self.changes, default=0) == sum(self.changes) >= _SHORTEST_RUN
        share = _ONE_SIDED_SHARE if is_one_sided else _REFIT_SHARE
        pairs = zip(self.changes, self.messages, strict=True)
        return len(self.learned()) > 1 and any(changes > share * n for changes, n in pairs)
