"""The sockets that `serve` listens on: inherited from systemd, unix or TCP."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from spamnb.errors import ConfigError
from spamnb.store.database import make_private_folder

_BACKLOG = 1024
_FIRST_INHERITED = 3  # the descriptor at which systemd's sockets begin


def inherited() -> list[socket.socket]:
    """Return the sockets that systemd has passed to this process, if any."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    count = int(os.environ.get("LISTEN_FDS", "0"))
    return [socket.socket(fileno=_FIRST_INHERITED + number) for number in range(count)]


@contextmanager
def unix(path: str, mode: int) -> Iterator[socket.socket]:
    """Listen on a unix socket, which is private until it has its mode. Remove it at the end."""
    with socket.socket(socket.AF_UNIX) as listener:
        umask = os.umask(0o077)
        try:
            make_private_folder(os.path.dirname(path))
            _remove_if_stale(path)
            listener.bind(path)
            os.chmod(path, mode)
        except OSError as error:
            raise ConfigError(
                f"cannot listen on {path} ({error}); choose another --socket"
            ) from error
        finally:
            os.umask(umask)
        listener.listen(_BACKLOG)
        try:
            yield listener
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)


def _remove_if_stale(path: str) -> None:
    """Remove a socket that nothing listens on, as a crash leaves behind."""
    if os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)


def host_and_port(address: str, option: str) -> tuple[str, int]:
    """Read HOST:PORT. `option` is the one to name in an error."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ConfigError(f"{option} needs HOST:PORT, such as 127.0.0.1:783, not {address}")
    return host.strip("[]"), int(port)


def tcp(address: str, option: str = "--listen") -> socket.socket:
    """Listen on HOST:PORT. `option` is the one to name in an error."""
    host, port = host_and_port(address, option)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {address} ({error}); choose another {option}"
        ) from error
