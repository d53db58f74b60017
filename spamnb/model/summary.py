"""The small part of a model that every reader needs: labels, totals and calibration."""

import json
import os
from dataclasses import dataclass, field, replace
from typing import Any

from spamnb import tuning
from spamnb.errors import DamagedTables, StoreError
from spamnb.labels import HAM, SPAM
from spamnb.store import FORMAT_VERSION, old_formats


def _random_name() -> str:
    return os.urandom(8).hex()


@dataclass
class Summary:
    """Totals, with an item for each label in each list. A label stays until the next refit."""

    labels: list[str] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    presences: list[int] = field(default_factory=list)  # distinct tokens, summed over messages
    occurrences: list[int] = field(default_factory=list)
    doubted: list[int] = field(default_factory=list)  # the part of `messages` that is set aside
    doubted_presences: list[int] = field(default_factory=list)
    changes: list[int] = field(default_factory=list)  # since the last refit
    vocabulary: int = 0
    alpha: float = tuning.DEFAULT_ALPHA
    slope: float = tuning.DEFAULT_SLOPE
    bias: dict[str, float] = field(default_factory=dict)
    base_rate: dict[str, float] = field(default_factory=dict)  # what the biases assume
    may_junk: bool = False  # the calibration is from enough mail to call spam by
    is_fit_outdated: bool = False  # an earlier release fitted it, and today's refit does better
    # What each sign adds to the log odds of spam.
    sign_weights: dict[str, float] = field(default_factory=tuning.SIGN_WEIGHTS.copy)
    has_zones: bool = True  # most bags had zones when it was fitted, so scores may use them
    good_senders: dict[str, int] = field(default_factory=dict)  # how many have shown each sign
    alarm_limit: float | None = None  # above which mail looks padded: see score/padding.py
    # What each label has won since the last refit, less what it has lost, as in margin.step_of.
    tilts: dict[str, float] = field(default_factory=dict)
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
            return cls(**old_formats.summary_fields(fields))
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedTables(where) from error

    def emptied(self) -> "Summary":
        """Return the same settings and calibration, with nothing counted."""
        empty: dict[str, Any] = {
            k: [] for k, value in vars(self).items() if isinstance(value, list)
        }
        return replace(self, vocabulary=0, **empty)

    def admit(self, label: str) -> None:
        """Add a label, unless it is listed already."""
        if label not in self.labels:
            self.labels.append(label)
            for totals in (self.messages, self.presences, self.occurrences, self.changes):
                totals.append(0)
            self.doubted.append(0)
            self.doubted_presences.append(0)

    def count_changes(self, label: str | None, changes: int = 1) -> None:
        """Bring the next refit nearer."""
        self.changes[self.labels.index(label or "")] += changes

    def tilt(self, label: str, rival: str, step: float) -> None:
        """Note weight that a label has won from its rival, or with a negative step given back."""
        self.tilts = self.tilts | {
            label: self.tilts.get(label, 0) + step,
            rival: self.tilts.get(rival, 0) - step,
        }

    def learned(self) -> dict[str, int]:
        """Count the messages of each label that has any, in the labels' alphabetical order."""
        return {label: n for label, n in sorted(zip(self.labels, self.messages, strict=True)) if n}

    def missing(self, *, is_textbook: bool = False) -> dict[str, int]:
        """Say how many more messages are needed before mail gets a verdict."""
        fewest_good = tuning.FEWEST_GOOD
        fewest_spam = tuning.FEWEST_OF_LABEL
        if is_textbook:
            fewest_good = tuning.TEXTBOOK_FEWEST_GOOD
            fewest_spam = tuning.TEXTBOOK_FEWEST_SPAM
        good = self.learned()
        spam = good.pop(SPAM, 0)
        if spam or len(good) < 2:
            short = {HAM: fewest_good - sum(good.values()), SPAM: fewest_spam - spam}
        else:  # it can junk nothing, and without ham it only names the best of its labels
            short = {HAM: tuning.FEWEST_GOOD - good[HAM]} if HAM in good else {}
        return {label: count for label, count in short.items() if count > 0}

    def untaught_signs(self) -> frozenset[str]:
        """Return the signs of a notice that too little good mail has shown."""
        fewest = tuning.FEWEST_NOTICE_SENDERS
        return frozenset(s for s in tuning.BUILD_WEIGHTS if self.good_senders.get(s, 0) < fewest)

    def awaits_calibration(self) -> bool:
        """Say whether it has enough mail to call spam, and lacks only a refit."""
        return SPAM in self.learned() and not self.missing() and not self.may_junk

    def is_small(self) -> bool:
        """Say whether a refit is so quick that a person may be left to wait for it."""
        return sum(self.messages) <= tuning.MOST_REFITTED_AT_ONCE

    def is_tilted(self) -> bool:
        """Say whether a run of surprising lessons for one label has dragged all scores its way."""
        return max(self.tilts.values(), default=0) > tuning.REFIT_TILT

    def refit_is_due(self) -> bool:
        """Say whether any one label has changed enough. A few spam count beside much good mail.

        Tilts recur at any size, so a large model leaves them to upkeep. Otherwise teaching one
        message at a time would take quadratic time.
        """
        pairs = zip(self.changes, self.messages, strict=True)
        has_changed = any(changes > tuning.REFIT_SHARE * n for changes, n in pairs)
        is_due = has_changed or self.awaits_calibration() or (self.is_tilted() and self.is_small())
        return len(self.learned()) > 1 and is_due

    def upkeep_is_due(self) -> bool:
        """Say whether a refit is worth doing in the background, where nobody waits for it."""
        return self.refit_is_due() or self.is_tilted() or self.is_fit_outdated
