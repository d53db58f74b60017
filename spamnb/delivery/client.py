"""Ask a running `serve`. A process starts for each message, so this imports next to nothing."""

import _socket  # `socket` would double Python's start
import os
import sys

from spamnb import __version__, paths
from spamnb.errors import SpamnbError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from socket import socket

MOST_BYTES = 4 << 20  # of a message that `filter` sends; a larger one costs more than a start
_PATHS = ("db", "site-db")
_VARIABLES = ("SPAMNB_DB", "XDG_DATA_HOME")


def ask(
    address: str | tuple[str, int],
    verb: str,
    fields: dict[str, str],
    message: bytes,
    seconds: float,
    *,
    only_own: bool = False,
) -> tuple[dict[str, str], bytes]:
    """Send one spamd request, and return the reply's fields and body, or raise SpamnbError.

    It waits `seconds` at each step. With `only_own`, the server must be this user's.
    """
    if any(character < " " for value in fields.values() for character in value):
        raise SpamnbError("a name has a control character; rename it")
    lines = [
        f"{verb} SPAMC/1.5",
        *map(": ".join, fields.items()),
        f"Content-length: {len(message)}",
    ]
    try:
        server = _connection(address, seconds)
        try:
            if only_own and not is_own(server):
                raise SpamnbError(f"{address} belongs to another user")
            request = "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
            server.sendall(request + message)
            received = b"".join(iter(lambda: server.recv(1 << 20), b""))
        except TimeoutError:
            raise SpamnbError(
                f"the server is busy, and gave no answer within {seconds:g} s; "
                "it may yet do as asked, so see its log"
            ) from None
        finally:
            server.close()
    except OSError as error:
        raise SpamnbError(
            f"cannot ask {address} ({error}); check that spamnb serve runs"
        ) from error
    head, _, body = received.partition(b"\r\n\r\n")
    status, *rest = head.decode(errors="replace").strip().split("\r\n")
    if status.split()[1:3] != ["0", "EX_OK"]:
        raise SpamnbError(f"the server says: {status.partition(' ')[2][:500] or 'nothing'}")
    pairs = (line.partition(": ") for line in rest)
    return {name: value for name, _, value in pairs}, body


def filtered(message: bytes, options: dict[str, str], seconds: float) -> tuple[str, bytes] | None:
    """Return the verdict and the stamped message, if our own server would judge as we would."""
    path = paths.running_socket()
    if len(message) > MOST_BYTES or not os.path.exists(path):
        return None
    try:
        settings = {"Settings": _packed(options)}
        fields, body = ask(path, "PROCESS", settings, message, seconds, only_own=True)
    except (SpamnbError, OSError):
        return None
    # Any other spamd would ignore the settings, and name no verdict.
    is_whole = "Verdict" in fields and body and fields.get("Content-length") == str(len(body))
    return (fields["Verdict"], body) if is_whole else None


def is_own(connection: "_socket.socket | socket") -> bool:
    """Say whether the process at the other end is this user's. Only Linux tells."""
    if connection.family != _socket.AF_UNIX or sys.platform != "linux":
        return False
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    uid = int.from_bytes(credentials[4:8], sys.byteorder)  # between the pid and the gid
    return uid == os.geteuid()


def _packed(options: dict[str, str]) -> str:
    """Pack all that decides a verdict, for the server to compare with its own settings.

    The config is only named, as reading it here would cost more than Python's start.
    """
    named = options.get("config") or os.environ.get("SPAMNB_CONFIG")
    path = _absolute(named or paths.config_path())
    if not named and not os.path.exists(path):
        path = os.devnull
    if path != os.devnull and (path.startswith(("/dev/", "/proc/")) or not os.path.isfile(path)):
        raise SpamnbError("another process would not read the same config")
    given = {}
    for name, value in options.items():
        given[name.replace("-", "_")] = _absolute(value) if name in _PATHS else value
    given |= {name: _absolute(os.environ[name]) for name in _VARIABLES if os.environ.get(name)}
    given |= {"config": path, "version": __version__, "home": os.path.expanduser("~")}
    return os.fsencode("\0".join(map("=".join, given.items()))).hex()


def unpacked(packed: str) -> dict[str, str]:
    """Read the Settings field that `filtered` sends."""
    pairs = (each.partition("=") for each in os.fsdecode(bytes.fromhex(packed)).split("\0"))
    return {name: value for name, _, value in pairs}


def _absolute(path: str) -> str:
    """Make a path mean the same to another process. A URL stays as it is."""
    if not path or "://" in path:
        return path
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def _connection(address: str | tuple[str, int], seconds: float) -> _socket.socket:
    if not isinstance(address, str):
        from socket import create_connection

        return create_connection(address, seconds)
    server = _socket.socket(_socket.AF_UNIX)
    server.settimeout(seconds)
    server.connect(address)
    return server
