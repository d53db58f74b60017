"""The limit that the pipe filter must know before it loads anything."""

MAX_MESSAGE_BYTES = 100 << 20
