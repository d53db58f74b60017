"""The `spamnb` command. `filter` is sent to its guard before anything that could fail is loaded."""

import gc
import os
import sys

_COMMANDS = frozenset(
    "allow block check classify digest evaluate expire explain export filter forget health"
    " history import login mark rebuild-site refit remove review senders serve setup status tell"
    " tokens train undo unit users watch web".split()
)

_WITH_VALUE = ("--db", "--site-db", "--config", "--account")


def main() -> None:
    """Run the command. `filter` and `tell` start for each message, so they bypass click."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        sys.exit("spamnb does not run on Windows itself; run it in WSL, or in its container")
    # Starting BLAS threads is much of numpy's import time, and no array here is large enough.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and reading make many objects and few cycles, so the usual 700 only wastes time.
    gc.set_threshold(50_000)
    arguments = sys.argv[1:]
    position = _command_position(arguments)
    wants_help = "-h" in arguments or "--help" in arguments
    if position is not None and not wants_help:
        rest = arguments[:position] + arguments[position + 1 :]
        if arguments[position] == "filter":
            from spamnb.delivery import pipe

            # Its output is flushed, and an orderly shutdown would add several milliseconds.
            os._exit(pipe.run(rest))
        if arguments[position] == "tell":
            from spamnb.delivery import tell

            sys.exit(tell.run(rest))
    from spamnb.cli import cli

    try:
        cli(prog_name="spamnb")
    finally:
        gc.freeze()  # or shutting down would search every object for cycles, several times


def _command_position(arguments: list[str]) -> int | None:
    """Return the index of the argument that names the command, if any does."""
    named = [number for number, word in enumerate(arguments) if word in _COMMANDS]
    # `--db filter train` names a file, but `--db $UNSET filter` must still pass mail on.
    certain = [n for n in named if n == 0 or arguments[n - 1] not in _WITH_VALUE]
    return next(iter(certain or named), None)


if __name__ == "__main__":
    main()
