"""The click commands. Each parses, calls one layer below, and prints."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from spamnb import __version__
from spamnb.cli.options import model_options
from spamnb.errors import SpamnbError, printable

# For each section of the help: a module, and its commands. It is imported only when one runs.
_SECTIONS = {
    "Begin": ("setup", ["setup"]),
    "Teach": ("teach", ["train", "forget"]),
    "Senders": ("senders", ["allow", "block", "senders"]),
    "Score": ("score", ["classify", "explain", "tokens"]),
    "Sort mail": ("services", ["watch", "filter", "unit"]),
    "Serve a site": ("serve", ["serve", "tell", "health", "rebuild-site"]),
    "Look after a site's users": ("users", ["users"]),
    "See how it is doing": ("status", ["status"]),
    "Look back": ("review", ["review", "history", "digest"]),
    "Mend": ("review", ["mark", "undo"]),
    "Or do both in a browser": ("web", ["web"]),
    "Sign in again": ("login", ["login"]),
    "Measure": ("evaluate", ["evaluate"]),
    "Look after the model": ("maintain", ["check", "refit", "expire", "export", "import"]),
    "Leave": ("remove", ["remove"]),
}
_MODULES = {name: module for module, names in _SECTIONS.values() for name in names}


class _Commands(click.Group):
    """Loads each command on demand, lists them in sections, and prints errors as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        found = vars(import_module(f"spamnb.cli.{_MODULES[cmd_name]}")).values()
        return next(
            each for each in found if isinstance(each, click.Command) and each.name == cmd_name
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, (_, names) in _SECTIONS.items():
            rows = []
            for name in names:
                if command := self.get_command(ctx, name):
                    rows.append((f"{name:12}", command.get_short_help_str(64)))
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try the write again
            raise click.ClickException(printable(error)) from error
        except SpamnbError as error:
            raise click.ClickException(printable(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@model_options
@click.version_option(__version__, prog_name="spamnb")
def cli() -> None:
    """A streaming naive Bayes spam and text filter.

    \b
    To be guided:       spamnb setup
    To sort a Maildir:  spamnb watch ~/Maildir
    Or on a server:     spamnb watch imaps://USER@HOST
    To teach by hand:   spamnb train --spam PATH --ham PATH
    """
