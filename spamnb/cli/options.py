"""Options that several commands share."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from spamnb import config
from spamnb.paths import config_path

F = TypeVar("F", bound=Callable[..., Any])

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    """Put a setting's value aside for `given_settings`, if it was given."""
    if value is not None:
        context.meta.setdefault("settings", {})[option.name] = value


def setting(*names: str, **attributes: Any) -> Callable[[F], F]:
    """Declare an option that overrides the config key of the same name. `settings` reads it."""
    return click.option(*names, expose_value=False, callback=_remember, default=None, **attributes)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine decorators into one, as if they were stacked in this order."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given_settings() -> dict[str, Any]:
    """Return the settings that were given as options, before the command's name or after it."""
    return dict(click.get_current_context().meta.get("settings", {}))


def settings() -> config.Config:
    """Load the config, with the options laid over it."""
    given = given_settings()
    return config.load(given.pop("config", None), **given)


def config_file() -> str:
    """Return the path of the config that `settings` reads, whether or not it exists."""
    named = given_settings().get("config") or os.environ.get("SPAMNB_CONFIG")
    return os.path.expanduser(named or config_path())


def age(context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    """Read an age such as 90m or 30d as seconds. A bare number is days."""
    if value is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwy]?)", value.strip())):
        raise click.BadParameter("write a number and s, m, h, d, w or y, as in 30d")
    return float(found[1]) * _SECONDS[found[2] or "d"]


def complain(source: str, problem: object) -> None:
    """Print a line about a problem on standard error, and carry on."""
    from spamnb.errors import printable

    click.echo(printable(f"spamnb: {source}: {problem}"), err=True)


PATH = click.Path(readable=False, allow_dash=True)

model_options: Callable[[F], F] = together(
    setting(
        "--db", type=PATH, metavar="PATH|URL", help="The model [~/.local/share/spamnb/model.db]."
    ),
    setting("--site-db", type=PATH, metavar="PATH|URL", help="A shared model under your own."),
    setting("--account", metavar="NAME", help="Use the model and settings of this account."),
    setting("--config", type=PATH, metavar="FILE", help="Settings [~/.config/spamnb/config.toml]."),
)
scoring_options: Callable[[F], F] = together(
    model_options,
    setting("--model", type=click.Choice(config.MODELS), help="How to score [margin]."),
    setting("--alpha", metavar="NUMBER", help="Smoothing pseudocount [0.1 for margin, else 1]."),
    setting("--prior", metavar="P|LABEL=P,...", help="The true share of spam, or of each label."),
    setting("--spam-cutoff", metavar="P", help="The probability needed to call spam [0.95]."),
    setting("--ham-cutoff", metavar="P", help="The probability below which it is ham [0.3]."),
)
users_options: Callable[[F], F] = together(
    setting("--users", type=PATH, metavar="DIR|URL", help="Where each user's model is kept."),
    setting("--user-domains", metavar="DOMAIN,...", help="Take NAME+TAG@DOMAIN for the user NAME."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
text_options: Callable[[F], F] = together(
    click.option("--text", "as_text", is_flag=True, help="Read plain documents, not mail."),
    click.option(
        "--encoding", metavar="NAME", default="utf-8", help="Of texts and tables [utf-8]."
    ),
)
