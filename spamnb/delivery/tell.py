"""`spamnb tell`: pass a dragged message to `serve`, while the mail client waits."""

import sys

from spamnb import paths
from spamnb.delivery import client
from spamnb.delivery.arguments import parse
from spamnb.errors import SpamnbError, printable

_SECONDS = 6  # Sieve ends us after 10. The server goes on trying, for 30 in all.


def run(arguments: list[str]) -> int:
    """Send the message on stdin to the server, and return the exit status."""
    options, problem = parse(arguments, ("folder", "user", "socket"))
    if problem or not options.get("folder"):
        print(
            f"spamnb: {printable(problem or 'give --folder')}; see: spamnb tell --help",
            file=sys.stderr,
        )
        return 2
    fields = {name.title(): options[name] for name in ("folder", "user") if name in options}
    try:
        address = options.get("socket") or paths.running_socket()
        client.ask(address, "TELL", fields, sys.stdin.buffer.read(), _SECONDS)
    except SpamnbError as error:
        print(f"spamnb: {printable(error)}", file=sys.stderr)
        return 1
    return 0
