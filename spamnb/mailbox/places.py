"""What a folder is for. No I/O."""

from typing import NamedTuple

from spamnb.labels import SPAM
from spamnb.mailbox.roles import Role


class Place(NamedTuple):
    """A folder's role, with its label if it has one. Folders with one purpose are one place."""

    role: Role
    own_label: str = ""  # of a LABEL folder

    @property
    def label(self) -> str | None:
        """The label that mail earns by being put here."""
        if self.role == Role.JUNK:
            return SPAM
        return self.own_label or None

    @property
    def is_source(self) -> bool:
        """Whether new mail is sorted out of it."""
        return self.role in (Role.INBOX, Role.SORT)

    @property
    def is_target(self) -> bool:
        """Whether new mail is sorted into it."""
        return self.role in (Role.JUNK, Role.UNSURE, Role.LABEL)

    def __str__(self) -> str:
        return f"{self.role}:{self.own_label}" if self.own_label else str(self.role)

    @classmethod
    def named(cls, name: str) -> "Place":
        role, _, label = name.partition(":")
        return cls(Role(role), label)


INBOX = Place(Role.INBOX)
JUNK = Place(Role.JUNK)
