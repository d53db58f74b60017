"""Where things lie by default. It imports so little that a client of `serve` can use it."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def data_folder(environment: "Mapping[str, str]" = os.environ) -> str:
    home = environment.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(home, "spamnb")


def tokens_folder() -> str:
    return os.path.join(data_folder(), "tokens")


def config_path(environment: "Mapping[str, str]" = os.environ) -> str:
    home = environment.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(home, "spamnb", "config.toml")


def socket_path() -> str:
    """Return where `serve` listens by default."""
    return os.path.join(os.environ.get("XDG_RUNTIME_DIR") or data_folder(), "spamnb.sock")


def running_socket() -> str:
    """Find a server's default socket, although delivery agents drop XDG_RUNTIME_DIR."""
    default = socket_path()
    candidates = (
        default,
        f"/run/user/{os.geteuid()}/spamnb.sock",
        os.path.join(data_folder(), "spamnb.sock"),
    )
    return next(filter(os.path.exists, candidates), default)
