"""Tell systemd how the service is doing, if it is listening."""

import os
import socket
from contextlib import suppress

SUPERVISED = "SPAMNB_SUPERVISED"  # set by a launchd job or a container


def is_supervised() -> bool:
    """Say whether something would start the daemon again at once, if it gave up."""
    return bool(os.environ.get("NOTIFY_SOCKET") or os.environ.get(SUPERVISED))


def notify(state: str) -> None:
    """Send systemd a state such as READY=1. It never waits, and never fails."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # an abstract socket
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(state.encode(), socket.MSG_DONTWAIT, address)


def heartbeat_seconds() -> float:
    """Return how often to notify the watchdog: three times within its limit."""
    limit_microseconds = int(os.environ.get("WATCHDOG_USEC") or 10**9)
    return min(5, limit_microseconds / 3e6)
