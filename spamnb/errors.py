"""Failures that the user can mend. Each message names the cause and its cure."""


class SpamnbError(Exception):
    """Base of every expected failure."""


class ConfigError(SpamnbError):
    """A setting or option is wrong."""


class InputError(SpamnbError):
    """One message, file or table cannot be read; others are unaffected."""


class StoreError(SpamnbError):
    """The model is missing, damaged, too new or out of reach."""


class Busy(StoreError):
    """Another process is writing; the model can still be read."""


class NoModel(StoreError):
    """Nothing has been taught yet."""

    @classmethod
    def at(cls, *places: str) -> "NoModel":
        where = " or ".join(places)
        return cls(
            f"there is no model at {where}; make one with: spamnb train --spam PATH --ham PATH"
        )


class DamagedTables(StoreError):
    """The count tables are damaged, but can be rebuilt from the ledger."""

    def __str__(self) -> str:
        return f"the tables of {self.args[0]} are damaged; run: spamnb check --repair"


def printable(text: object) -> str:
    """Escape whatever could drive a terminal, forge a log line or split a column."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)


def cause_of(error: BaseException) -> str:
    """Describe an error in one safe line. An unexpected one is called internal."""
    is_expected = isinstance(error, SpamnbError | OSError)
    return printable(error if is_expected else f"internal error: {error!r}")
